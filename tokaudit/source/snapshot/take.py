"""Copy what an audit needs out of a target."""

import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.options import Options
from tokaudit.core.tempdirs import private_root
from tokaudit.source.files.names import ADAPTER_CONFIG, is_mistral, marks_a_tokenizer
from tokaudit.source.snapshot.adapter import takes_a_base, with_base
from tokaudit.source.snapshot.copying import copy_tokenizer, has_tokenizer, uncached
from tokaudit.source.snapshot.encoding import encoding_snapshot
from tokaudit.source.snapshot.foreign import with_foreign_code
from tokaudit.source.snapshot.gguf import models_among, with_conversion, with_gguf
from tokaudit.source.snapshot.model import Snapshot, hash_files
from tokaudit.source.snapshot.pipeline import Pipeline, tokenizer_folders, with_encoder
from tokaudit.source.snapshot.tables import with_tables
from tokaudit.source.snapshot.template import (
    copy_template,
    given_template,
    named_template,
    only_template,
    other_template,
    with_template,
)
from tokaudit.source.target.opening import open_source
from tokaudit.source.target.source import Source, Subfolder
from tokaudit.source.target.spec import Target

_SUGGESTIONS = 4
_CHECKPOINT = re.compile(r"(checkpoint-(\d{1,18}))/([^/]+)")
_NOT_CACHED = "It is not in the cache. Audit once without --offline."


@contextmanager
def take_snapshot(
    target: Target, options: Options, *, split: bool = False, asked: Collection[str] = ()
) -> Iterator[Snapshot]:
    """A private copy of the target's tokenizer, removed on exit. Raises Unavailable if there is none to be had.

    With `split`, a target that holds several tokenizers raises Pipeline, which names them.
    `asked` are more files to copy, which a loader was seen to look for.
    """
    template = given_template(options)
    with private_root() as root:
        if target.encoding:
            snapshot = encoding_snapshot(root, target.encoding, offline=options.offline)
        else:
            with open_source(target, offline=options.offline) as source:
                folders = tokenizer_folders(source) if split and not (target.file or named_template(target)) else []
                if not folders:
                    snapshot = _copied(root, _narrowed(source, target), target, options, asked)
                    template = template or other_template(source, target, snapshot)
            if folders:  # Raised out here, so that the cache remembers the revision.
                raise Pipeline([target.below(folder, source.commit) for folder in folders])
        if options.base is not None and (snapshot.gguf or snapshot.encoding):
            raise UsageError(f"{target.name} has no base model. Leave out --base, or give --vocab-size.")
        if options.gguf is not None and snapshot.is_lone_template:
            raise UsageError(f"--gguf compares a tokenizer, and {target.name} is a template. Use `tokaudit diff`.")
        if options.scan_weights and snapshot.is_lone_template:
            raise UsageError(f"{target.name} is a template, and has no weights. Leave out --scan-weights.")
        yield with_conversion(with_template(snapshot, target, template), options)


def _copied(root: Path, source: Source, target: Target, options: Options, asked: Collection[str]) -> Snapshot:
    name = target.repo_id or "model"
    (folder := root / name).mkdir(parents=True)
    file = named_template(target) or (None if target.file or options.base else only_template(source))
    if file and not has_tokenizer(source):
        copy_template(source, target, file, folder)
        return Snapshot(root, name, hash_files(folder, [file]), (), {}, source.commit)
    if target.file or not (has_tokenizer(source) or takes_a_base(source, options)):
        if not target.file and not _offers_gguf(source):
            raise Unavailable(_no_tokenizer(target, source))
        return with_gguf(Snapshot(root, name, {}, (), {}, source.commit), source, target)
    copied = copy_tokenizer(source, folder, asked)
    lacking = dict.fromkeys(sorted(uncached(source, folder, copied, asked)), _NOT_CACHED)
    unread = tuple(sorted(source.files.keys() - copied))
    snapshot = Snapshot(root, name, hash_files(folder, copied), unread, {}, source.commit, unfetched=lacking)
    snapshot = with_tables(snapshot, source)
    snapshot = with_base(with_encoder(snapshot, target, options), source, target, options)
    return with_foreign_code(snapshot, target, options)


def _narrowed(source: Source, target: Target) -> Source:
    """Each of Mistral's files is a whole tokenizer, so naming one leaves out the others beside it."""
    if not target.named or not is_mistral(target.named):
        return source
    return Subfolder(source, "", without={name for name in source.files if is_mistral(name)} - {target.named})


def _offers_gguf(source: Source) -> bool:
    """A GGUF file in a subfolder is not taken where another subfolder has a tokenizer."""
    models = models_among(source.files)
    if any("/" not in name for name in models):
        return True
    return bool(models) and not any(marks_a_tokenizer(name.rpartition("/")[2]) for name in source.files)


def _checkpoint_advice(source: Source, prefix: str) -> str | None:
    """Until its run ends, a Trainer's output folder holds nothing but a folder for each saved step."""
    saved = [match for name in source.files if (match := _CHECKPOINT.fullmatch(name))]
    if usable := [match for match in saved if marks_a_tokenizer(match[3]) or match[3] == ADAPTER_CONFIG]:
        latest = shlex.quote(prefix + max(usable, key=lambda match: int(match[2]))[1])
        return f"It holds a Trainer's checkpoints. Audit the latest with --subfolder {latest}."
    if saved and not any(marks_a_tokenizer(name.rpartition("/")[2]) for name in source.files):
        latest = shlex.quote(prefix + max(saved, key=lambda match: int(match[2]))[1])
        return (
            "It holds a Trainer's checkpoints, which were saved without one. "
            f"Name the model that has it, as in --subfolder {latest} --base org/name."
        )
    return None


def _no_tokenizer(target: Target, source: Source) -> str:
    where = f"the subfolder {target.subfolder} of {target.name}" if target.subfolder else target.name
    prefix = f"{target.subfolder}/" if target.subfolder else ""
    paths = (name.rpartition("/") for name in source.files)
    folders = {prefix + folder for folder, _, base in paths if folder and marks_a_tokenizer(base)}
    if advice := _checkpoint_advice(source, prefix):
        remedy = advice
    elif folders:
        nearest = sorted(folders, key=lambda folder: (folder.count("/"), folder))[:_SUGGESTIONS]
        remedy = "Try " + " or ".join(f"--subfolder {shlex.quote(folder)}" for folder in nearest) + "."
    else:
        remedy = "Give a folder or repository with tokenizer.json, tokenizer_config.json, a vocabulary or a GGUF file."
    return f"There is no tokenizer in {where}. {remedy}"
