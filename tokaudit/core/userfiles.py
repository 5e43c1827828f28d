"""Reads the files that a user hands in: a config, a baseline, a corpus."""

import gzip
import hashlib
import io
import json
import os
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

from tokaudit.core.errors import UsageError

PARQUET, ARROW_FILE, ARROW_STREAM, _GZIP = b"PAR1\x15", b"ARROW1\0", b"\xff" * 4, b"\x1f\x8b"
_HEAD_BYTES, _MOST_HELD_BYTES = 256, 4 << 20
_UNPACK = "Unpack it first."
# How a file starts -> what it is, and the remedy.
_NOT_TEXT = {
    rb"version https://git-lfs\.github\.com/spec/v1\s+oid ": ("a Git LFS pointer", "Fetch it with `git lfs pull`."),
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
    with _explained(path, what, if_missing):
        data = path.read_bytes()
        _require_text(data, path, what)
        try:
            text = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise UsageError(f"The {what} {path} is not UTF-8 text, at line {line}. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


class LargeFile:
    """A file of any size, or a pipe, to be streamed as often as needed, also by a process that gets it pickled.

    A small one is held, so it travels to other machines. A large pipe is copied to a temporary file.
    """

    def __init__(self, path: Path, what: str, among: int = 1) -> None:
        """`among` is the number of files that share the room for being held."""
        self.path, self._what = path, what
        with _explained(path, what), path.open("rb") as file:
            head = file.read(room := max(_MOST_HELD_BYTES // among, 1))
            self._stored: bytes | Path = head
            if len(head) == room:
                # Resolved, since /dev/stdin is another file in each process.
                self._stored = path.resolve() if path.is_file() else self._copy(head, file)
            self.digest = self._digest()

    @property
    def suffix(self) -> str:
        """In lower case, and that of what a gzip file holds."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def is_unchanged(self) -> bool:
        try:
            return self._digest() == self.digest
        except OSError:
            return False

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """Its bytes, unpacked if it is gzip."""
        with _explained(self.path, self._what), ExitStack() as stack:
            file = stack.enter_context(self._open())
            is_packed = file.read(len(_GZIP)) == _GZIP
            file.seek(0)
            yield cast("IO[bytes]", stack.enter_context(gzip.GzipFile(fileobj=file))) if is_packed else file

    def head(self) -> bytes:
        with self.binary() as file:
            return file.read(_HEAD_BYTES)

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """What `read_text` gives, as a stream. A byte that is no UTF-8 becomes a lone surrogate, and spoils one row."""
        _require_text(head := self.head(), self.path, self._what)
        with self.binary() as file:
            yield (stream := io.TextIOWrapper(file, json.detect_encoding(head), "surrogateescape"))
            stream.detach()

    def opening(self) -> str:
        """Python that opens it as `text` does."""
        with self._open() as file:
            function = "gzip.open" if file.read(len(_GZIP)) == _GZIP else "open"
        encoding = json.detect_encoding(self.head())
        return f"{function}({str(self.path.absolute())!r}, 'rt', encoding={encoding!r}, errors='replace')"

    def _open(self) -> IO[bytes]:
        return (
            io.BytesIO(self._stored) if isinstance(self._stored, bytes) else self._stored.open("rb", buffering=1 << 20)
        )

    def _digest(self) -> str:
        with self._open() as file:
            return hashlib.file_digest(cast("io.BufferedReader", file), "sha256").hexdigest()

    def _copy(self, head: bytes, rest: IO[bytes]) -> Path:
        with tempfile.NamedTemporaryFile(prefix="tokaudit-", delete=False) as copy:
            weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
            copy.write(head)
            shutil.copyfileobj(rest, copy)
        return Path(copy.name)


@contextmanager
def _explained(path: Path, what: str, if_missing: str = "Check the path.") -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except FileNotFoundError:
        raise UsageError(f"The {what} {path} does not exist. {if_missing}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UsageError(f"The {what} {path} is a damaged gzip file: {error}. Fetch or pack it again.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"The {what} {path} cannot be read: {cause}. Give a file that you can read.") from None


def _require_text(head: bytes, path: Path, what: str) -> None:
    for start, (kind, remedy) in _NOT_TEXT.items():
        if re.match(start, head):
            raise UsageError(f"The {what} {path} is {kind}, not the text itself. {remedy}")
