"""Reads a worker's record of what repository code tried. That code could write to it, so nothing in it is believed."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

MAX_RECORD_BYTES = 2**20
MAX_ATTEMPTS = 300
_KINDS = ("program", "network", "read", "write", "eval", "pickle", "native")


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


def read_attempts(record: Path, scrub: Callable[[str], str]) -> list[Attempt]:
    with record.open("rb") as file:
        return list(_parse(file.read(MAX_RECORD_BYTES), scrub))


def _parse(data: bytes, scrub: Callable[[str], str]) -> Iterator[Attempt]:
    for entry in [line for line in data.split(b"\n") if line][:MAX_ATTEMPTS]:
        try:
            values = json.loads(entry)
        except (ValueError, RecursionError):
            continue
        if type(values) is list and list(map(type, values)) == [str, str, str, str, int] and values[0] in _KINDS:
            kind, event, detail, file, line = values
            name = file.rpartition("/")[2][:255]
            yield Attempt(kind, scrub(event[:40]), scrub(detail[:300])[:120], name, line if 0 < line < 2**31 else 0)
