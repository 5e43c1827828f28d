"""Reads the files that a user hands in: a config, a baseline, a corpus."""

import json
import os
from pathlib import Path

from tokaudit.errors import UsageError


def expanded(name: str) -> Path:
    """No shell expands the `~` in `--config=~/x`, or in a config."""
    return Path(os.path.expanduser(name))  # noqa: PTH111 - unlike Path's, it does not raise on an unknown user


def read_text(path: Path, what: str, if_missing: str = "Check the path.") -> str:
    """The text without its BOM, and with LF at the end of each line."""
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except FileNotFoundError:
        raise UsageError(f"The {what} {path} does not exist. {if_missing}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"The {what} {path} is not UTF-8 text, at line {line}. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise UsageError(f"The {what} {path} cannot be read: {cause}. Give a file that you can read.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
