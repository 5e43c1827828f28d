"""How much a file that an audit reads may hold. Each limit is far above any real repository.

See docs/reference/limits.md.
"""

import re
from array import array
from itertools import accumulate

from tokaudit.source.target.source import Refused

FILE_BYTES, TOTAL_BYTES, FILES = 512 * 2**20, 2**30, 1_000
# A syntax tree takes some hundred times its source's size in memory.
PYTHON_BYTES = 4_000_000
# Parsed, each value or line takes tens of bytes, so a file's size alone does not bound the memory.
JSON_DEPTH, JSON_MARKS, LINES = 128, 2**24, 2**23
FOLDERS = 50_000
ROWS = 100_000_000
HEADER_BYTES, INDEX_BYTES = 100_000_000, 200_000_000

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STRING = re.compile(rb'"[^"]*"?')
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_REMEDY = "Check that it is the right file, or audit a copy of the folder without it."


def require(subject: str, count: int, unit: str, limit: int, remedy: str = _REMEDY) -> None:
    if count > limit:
        # Python refuses to print a number of thousands of digits.
        shown = f"{count:,}" if count < 10**30 else "over 10^30"
        raise Refused(f"{subject} {shown} {unit}, and the limit is {limit:,}. {remedy}")


def require_rows(subject: str, rows: int) -> None:
    require(f"{subject} declares", rows, "embedding rows", ROWS, "No model has that many: correct the number.")


def require_json(name: str, raw: bytes) -> None:
    """Measures without parsing, since parsing is what would exhaust the stack or the memory."""
    unescaped = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    skeleton = unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    require(f"{name} has", len(skeleton), "brackets, commas and other marks of JSON", JSON_MARKS)
    steps = array("b", _STRING.sub(b"", skeleton).translate(_STEPS, b","))
    require(f"{name} is nested", max(accumulate(steps), default=0), "levels deep", JSON_DEPTH)
