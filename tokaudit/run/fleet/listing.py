"""The targets that `--from` lists."""

import json
import sys

from tokaudit.core.errors import UsageError
from tokaudit.core.userfiles import expanded, read_text


def read_targets(name: str) -> list[str]:
    """One target a line, from a file or from stdin for `-`. Blank lines and lines that start with `#` are left out."""
    text = _stdin() if name == "-" else read_text(expanded(name), "list of targets")
    where = "on stdin" if name == "-" else name
    if "\0" in text:
        raise UsageError(f"The list of targets {where} is not text. Give a file with one target a line.")
    targets = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    if not targets:
        raise UsageError(f"The list of targets {where} is empty. Write one Hub id or folder a line.")
    return targets


def _stdin() -> str:
    try:
        data = sys.stdin.buffer.read() if sys.stdin else b""
        return data.decode(json.detect_encoding(data))
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"The list of targets on stdin cannot be read: {error}. Send it as UTF-8.") from None
