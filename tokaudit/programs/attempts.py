"""Reads a worker's record of what repository code tried. That code could write to it, so nothing in it is believed."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

MAX_RECORD_BYTES = 2**20
MAX_ATTEMPTS = 300
_KINDS = ("program", "network", "read", "write", "eval", "pickle", "native")
CONFIG_READ = "config"
"""The kind of entry for a config of the model that the repository's own code opened."""
REQUESTS = ("ask", "open", "stray")
"""The kinds of entry that tell which files a loader looked for, and are no attempts of repository code."""


@dataclass(frozen=True)
class Attempt:
    """Something that repository code tried in a worker, whether or not it was let through."""

    kind: str
    """`program`, `network`, `read`, `write`, `eval`, `pickle` or `native`."""
    event: str
    """The name of Python's audit event, such as `subprocess.Popen`."""
    detail: str
    """The command, address or path, where the event has one."""
    file: str
    """The name, without folders, of the repository's file that did it. Empty for a thread with no such frame."""
    line: int


@dataclass(frozen=True)
class Requests:
    """The files that a loader looked for while it loaded."""

    asked: frozenset[str] = frozenset()
    """Names in the repository, whether or not it has them."""
    opened: frozenset[str] = frozenset()
    """Those that Python opened. A native library opens a file unseen, once the loader has asked for it."""
    strays: frozenset[str] = frozenset()
    """Relative paths that it looked for in the working folder."""


def read_attempts(record: Path, scrub: Callable[[str], str]) -> list[Attempt]:
    with record.open("rb") as file:
        return list(_parse(file.read(MAX_RECORD_BYTES), scrub))


def _parse(data: bytes, scrub: Callable[[str], str]) -> Iterator[Attempt]:
    for entry in [line for line in data.split(b"\n") if line][:MAX_ATTEMPTS]:
        try:
            values = json.loads(entry)
        except (ValueError, RecursionError):
            continue
        if type(values) is dict and type(requests := values.get("requests")) is list:
            pairs = (each for each in requests if type(each) is list and list(map(type, each)) == [str, str])
            yield from (Attempt(kind, "", path, "", 0) for kind, path in pairs if kind in (*REQUESTS, CONFIG_READ))
        elif type(values) is list and list(map(type, values)) == [str, str, str, str, int] and values[0] in _KINDS:
            kind, event, detail, file, line = values
            name = file.rpartition("/")[2][:255]
            yield Attempt(kind, scrub(event[:40]), scrub(detail[:300])[:120], name, line if 0 < line < 2**31 else 0)
