"""Copy what an audit needs out of a target."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from tokaudit.errors import Unavailable
from tokaudit.options import Options
from tokaudit.snapshot.adapter import takes_a_base, with_base
from tokaudit.snapshot.copying import copy_tokenizer, has_tokenizer
from tokaudit.snapshot.model import Snapshot, hash_files, private_root
from tokaudit.snapshot.names import marks_a_tokenizer
from tokaudit.snapshot.pipeline import Pipeline, tokenizer_folders, with_encoder
from tokaudit.snapshot.tables import read_tables
from tokaudit.target.opening import open_source
from tokaudit.target.source import Source
from tokaudit.target.spec import Target

_SUGGESTIONS = 4


@contextmanager
def take_snapshot(target: Target, options: Options, *, split: bool = False) -> Iterator[Snapshot]:
    """A private copy of the target's tokenizer, removed on exit. Raises Unavailable if there is none to be had.

    With `split`, a target that holds several tokenizers raises Pipeline, which names them.
    """
    with private_root() as root:
        with open_source(target, offline=options.offline) as source:
            folders = tokenizer_folders(source) if split else []
            if not folders:
                if not has_tokenizer(source) and not takes_a_base(source, options):
                    raise Unavailable(_no_tokenizer(target, source))
                name = target.repo_id or "model"
                (folder := root / name).mkdir(parents=True)
                copied = copy_tokenizer(source, folder)
                unread = tuple(sorted(source.files.keys() - copied))
                snapshot = Snapshot(root, name, hash_files(folder, copied), unread, read_tables(source), source.commit)
                snapshot = with_base(with_encoder(snapshot, target, options), source, target, options)
        if folders:  # Raised out here, so that the cache remembers the revision.
            raise Pipeline([target.below(folder, source.commit) for folder in folders])
        yield snapshot


def _no_tokenizer(target: Target, source: Source) -> str:
    where = f"the subfolder {target.subfolder} of {target.name}" if target.subfolder else target.name
    prefix = f"{target.subfolder}/" if target.subfolder else ""
    paths = (name.rpartition("/") for name in source.files)
    folders = {prefix + folder for folder, _, base in paths if folder and marks_a_tokenizer(base)}
    if folders:
        nearest = sorted(folders, key=lambda folder: (folder.count("/"), folder))[:_SUGGESTIONS]
        remedy = "Try " + " or ".join(f"--subfolder {shlex.quote(folder)}" for folder in nearest) + "."
    else:
        remedy = "Give a folder or repository with tokenizer.json, tokenizer_config.json or a vocabulary file."
    return f"There is no tokenizer in {where}. {remedy}"
