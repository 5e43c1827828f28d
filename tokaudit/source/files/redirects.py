"""Settings that make transformers read another file than the one that every other program reads."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from importlib import metadata
from typing import NamedTuple

from tokaudit.core.finding import Location
from tokaudit.source.files.folder import Files, Problem

_LISTS = {
    "tokenizer.json": ("tokenizer_config.json", "fast_tokenizer_files", re.compile(r"tokenizer\.(.*)\.json")),
    "config.json": ("config.json", "configuration_files", re.compile(r"^config\.(.*)\.json$")),
}


SETTINGS = {usual: key for usual, (_, key, _) in _LISTS.items()}
"""Usual name -> the setting that lists its substitutes."""


class Substitute(NamedTuple):
    """A file that transformers takes in place of the `usual` one, from the release `version` on."""

    usual: str
    name: str
    version: str
    location: Location


def substitutes(files: Files) -> Iterator[Substitute]:
    for usual, (config, key, pattern) in _LISTS.items():
        listed = files.get(config, key)
        for name in listed if isinstance(listed, list | dict) else ():
            if isinstance(name, str) and (match := pattern.search(name)):
                yield Substitute(usual, name, match[1], files.locate(config, key))


def redirects(files: Files, asked: Collection[str] | None, release: str | None) -> dict[str, str]:
    """Usual name -> the file that is loaded for it: by what a loader `asked` for, else by transformers' rule."""
    chosen = {}
    for each in sorted(substitutes(files), key=lambda each: each.version):
        if _is_due(each.version, release) if asked is None else plain_name(each.name) in asked:
            chosen[each.usual] = plain_name(each.name)
    return {usual: name for usual, name in chosen.items() if name in files}


def plain_name(path: str) -> str:
    return "/".join(part for part in path.split("/") if part != ".").replace("//", "/")


def _is_due(version: str, release: str | None) -> bool:
    try:
        release = release or metadata.version("transformers")
    except metadata.PackageNotFoundError:
        return True
    since, now = ([int(digits) for digits in re.findall(r"\d{1,9}", each)] for each in (version, release))
    return since <= now


class LoadedFiles(Files):
    """The files as a loader sees them: a usual name gives the content of the file that is loaded in its place."""

    def __init__(self, written: Files, redirects: Mapping[str, str]) -> None:
        super().__init__(written.folder)
        self.written, self.redirects = written, redirects
        self.names = tuple(sorted({*self.names, *redirects}))

    def __contains__(self, name: object) -> bool:
        return name in self.redirects or super().__contains__(name)

    def bytes(self, name: str) -> bytes:
        return self.written.bytes(self.redirects.get(name, name))

    @cached_property
    def problems(self) -> tuple[Problem, ...]:
        """A file that has two names here is reported under the usual one."""
        return tuple(filter(None, (self.problem(name) for name in self.names if name not in self.redirects.values())))
