"""What `--since` compares a target with. Unlike a `--base`, the earlier version supplies and excuses nothing."""

import hashlib
import json
import os
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from tokaudit.core.errors import Unavailable
from tokaudit.core.options import Options
from tokaudit.source.files.names import ADAPTER_CONFIG
from tokaudit.source.snapshot.copying import has_tokenizer
from tokaudit.source.snapshot.gguf import models_among
from tokaudit.source.snapshot.model import Earlier, Snapshot
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.snapshot.template import named_template, only_template
from tokaudit.source.target import limits
from tokaudit.source.target.commit import NotInCommit
from tokaudit.source.target.git import WorkTree
from tokaudit.source.target.opening import open_source
from tokaudit.source.target.spec import Target

ACCEPTED = ".tokaudit-accepted"


def earlier_version(target: Target, snapshot: Snapshot, options: Options, asked: Collection[str]) -> Earlier | None:
    """None where `--since` is not in force. Raises Unavailable for a commit that the repository lacks."""
    if (ref := options.since) is None or options.base is not None or options.static:
        return None
    if not (target.path and (git := WorkTree.around(target.path))):
        return Earlier(f"The target is in no git work tree, so it was not compared with {ref}.")
    if ref == "HEAD" and git.is_before_first_commit:
        return Earlier("This is the first commit, so there is no earlier tokenizer to compare with.")
    before = replace(target, name=f"{target.name}@{ref}", revision=git.commit(ref))
    with suppress(Unavailable):  # The comparison meets the same, and is blocked by it.
        if not _holds_a_model(before):
            return Earlier(f"The tokenizer is new since {ref}, so there is no earlier one to compare with.")
        with take_snapshot(before, options, asked=asked) as old:
            if old.hashes == snapshot.hashes:
                return Earlier()
    digest = hashlib.sha256(json.dumps(sorted(snapshot.hashes.items())).encode()).hexdigest()[:16]
    file = shlex.quote(os.path.relpath(target.path / (target.subfolder or "") / ACCEPTED))
    may_accept = not options.no_ignores and options.profile != "security"
    # Only a new line counts, or a return to any state that was once accepted would pass.
    if may_accept and _times_accepted(target, digest) > _times_accepted(before, digest):
        return Earlier(f"The change since {ref} is accepted in {file}, so it was not compared.")
    step = f"Run `echo {digest} >> {file}` and commit that file, if the change is meant."
    return Earlier(step if may_accept else "", before)


def _holds_a_model(target: Target) -> bool:
    with suppress(NotInCommit), open_source(target, offline=True) as source:
        if file := target.file or named_template(target) or only_template(source):
            return file in source.files
        return has_tokenizer(source) or ADAPTER_CONFIG in source.files or bool(models_among(source.files))
    return False


def _times_accepted(target: Target, digest: str) -> int:
    with open_source(target, offline=True) as source:
        return source.read(ACCEPTED, 0, limits.FILE_BYTES).count(digest.encode()) if ACCEPTED in source.files else 0
