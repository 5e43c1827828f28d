"""The cache keys of an audit. A stale hit is a false pass, so only what no audit reads is left out."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tokaudit.core.options import NAMES, Options
from tokaudit.core.userfiles import expanded
from tokaudit.run.fleet.configs import CONFIG, GENERATION, relevant_values
from tokaudit.run.fleet.installation import confinement, distributions, installation, matching_id_patterns
from tokaudit.run.pythons import WorkerPython
from tokaudit.source.corpus.reading import audited_corpus
from tokaudit.source.files.code import Code
from tokaudit.source.files.folder import Files
from tokaudit.source.snapshot.model import Snapshot

_FETCHING = ("revision", "subfolder", "offline", "follow_symlinks")
_AFTERWARDS = ("config", "baseline", "write_baseline", "no_ignores", "ignore_inherited")
_SCHEDULING = ("jobs", "no_cache", "dask")
_KEYED_SEPARATELY = ("root", "name", "hashes", "tensors")
_NOT_AUDITED = ("unread", "revision")


class Key(NamedTuple):
    shared: str
    """The same for fine-tunes that share a tokenizer."""
    exact: str
    """The same only for equal files under one name."""


class Keys:
    def __init__(self, options: Options) -> None:
        self._options = options

    def of(self, snapshot: Snapshot, files: Files, pythons: Sequence[WorkerPython] = ()) -> Key:
        """`pythons` are those other than tokaudit's own Python. No vocabulary is parsed."""
        code = Code(files)
        rest = [each.name for each in fields(Snapshot) if each.name not in (*_KEYED_SEPARATELY, *_NOT_AUDITED)]
        common = [
            self._request,
            [getattr(snapshot, name) for name in rest],
            [_libraries(each) for each in pythons],
            confinement(),
            has_values(snapshot),
        ]
        exact = _digest([common, snapshot.name, snapshot.hashes, snapshot.tensors])
        if code.reference and self._options.profile == "security":  # Hostile code may read any value unseen.
            return Key(exact, exact)
        configs = {name: relevant_values(files, name) for name in (CONFIG, GENERATION) if name in files}
        contents = {name: configs.get(name) or digest for name, digest in snapshot.hashes.items()}
        rows = {name: (table.shape[:1], len(table.shape), table.file) for name, table in snapshot.tensors.items()}
        # Without a model type, some releases guess one from the name.
        by_name = pythons or not files.get(CONFIG, "model_type") or _asks_for_its_name(code, files)
        # For a model type that it does not know, transformers takes the config's word for the name.
        names = [snapshot.name, str(files.get(CONFIG, "_name_or_path"))]
        return Key(
            _digest([common, names if by_name else list(map(matching_id_patterns, names)), contents, rows]), exact
        )

    @cached_property
    def _request(self) -> str:
        options = self._options
        given = {name: getattr(options, name) for name in NAMES if name not in (*_FETCHING, *_AFTERWARDS, *_SCHEDULING)}
        plugins = [expanded(name).read_bytes() for name in options.plugin]
        corpus = audited_corpus(options)  # Findings name its files, and their snippets open them.
        return _digest([given, plugins, corpus, [file.path.absolute() for file in corpus.files], installation()])


def has_values(snapshot: Snapshot) -> bool:
    """Whether a check could read rows of the weights, which no key holds."""
    return any(table.stored for table in snapshot.tensors.values())


def _asks_for_its_name(code: Code, files: Files) -> bool:
    return any(b"name_or_path" in files.bytes(name) for name in files.names if code.reference and name.endswith(".py"))


def _libraries(python: WorkerPython) -> list[object]:
    if not python.launcher:
        return [python]
    executable, versions = Path(python.launcher.python.executable), python.launcher.versions()
    home = executable.parent.parent
    installed = distributions([*home.glob("lib/*/site-packages"), home / "Lib/site-packages"])
    return [python.requested, python.release, executable, versions["python"], versions["libraries"], installed]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()
