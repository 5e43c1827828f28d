"""Reads the files that a user hands in: a config, a baseline, a corpus."""

import json
import os
import re
from pathlib import Path

from tokaudit.errors import UsageError

_EXPORT = "Save its rows as JSON Lines, such as with `Dataset.to_json` of the datasets library."
_UNPACK = "Unpack it first."
# How a file starts -> what it is, and the remedy.
_NOT_TEXT = {
    rb"version https://git-lfs\.github\.com/spec/v1\s+oid ": ("a Git LFS pointer", "Fetch it with `git lfs pull`."),
    rb"PAR1\x15": ("a Parquet file", _EXPORT),
    rb"ARROW1\0|\xff{4}": ("an Arrow file", _EXPORT),
    rb"\x1f\x8b": ("a gzip file", "Unpack it with `gunzip`, or pipe it from `zcat`."),
    rb"\x28\xb5\x2f\xfd": ("a Zstandard file", _UNPACK),
    rb"\xfd7zXZ": ("an xz file", _UNPACK),
    rb"BZh\d1AY&SY": ("a bzip2 file", _UNPACK),
    rb"PK\x03\x04": ("a zip archive or a workbook", "Give a text file from it."),
}


def expanded(name: str) -> Path:
    """No shell expands the `~` in `--config=~/x`, or in a config."""
    return Path(os.path.expanduser(name))  # noqa: PTH111 - unlike Path's, it does not raise on an unknown user


def read_text(path: Path, what: str, if_missing: str = "Check the path.") -> str:
    """The text without its BOM, and with LF at the end of each line."""
    try:
        data = path.read_bytes()
        for start, (kind, remedy) in _NOT_TEXT.items():
            if re.match(start, data):
                raise UsageError(f"The {what} {path} is {kind}, not the text itself. {remedy}")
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
