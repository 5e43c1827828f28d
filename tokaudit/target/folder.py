"""A folder on this machine, as a source of files."""

import json
import os
import shutil
import stat
from collections import deque
from pathlib import Path
from typing import BinaryIO

from tokaudit.errors import Unavailable
from tokaudit.target.source import Shapes

# The format's own limit. A Git LFS pointer, read as a header, declares far more.
_MAX_HEADER_BYTES = 100_000_000
# The listing goes level by level and stops here, so a home directory given by mistake is refused quickly.
_MAX_FOLDERS = 2_000
_NEVER_PUBLISHED = ("__pycache__", "node_modules", "site-packages")


class FolderSource:
    """Reads regular files, directly or through links, and writes nothing."""

    commit: str | None = None

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files = _list(folder)

    def copy(self, name: str, destination: Path) -> None:
        copy_file(self._folder / name, destination)

    def read(self, name: str, start: int, length: int) -> bytes:
        return read_range(self._folder / name, start, length)

    def tensor_shapes(self, name: str) -> Shapes:
        return read_header(self._folder / name)


def copy_file(path: Path, destination: Path) -> None:
    """Copy a regular file's bytes, or raise Unavailable."""
    try:
        with _open_regular(path) as original, destination.open("wb") as copy:
            shutil.copyfileobj(original, copy)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and path.is_symlink():
            raise Unavailable(f"{path} is a link to a file that does not exist. Restore that file.") from error
        raise Unavailable(
            f"{path} could not be copied: {error.strerror}. Check that it is readable and that the disk has room."
        ) from error


def read_range(path: Path, start: int, length: int) -> bytes:
    """A part of a regular file, or raise Unavailable."""
    try:
        with _open_regular(path) as file:
            file.seek(start)
            return file.read(length)
    except OSError as error:
        raise Unavailable(f"{path} could not be read: {error.strerror}. Check the file and its permissions.") from error


def read_header(path: Path) -> Shapes:
    """The shapes in a safetensors file. The safetensors library would map the whole file, and refuses a partial one."""
    try:
        with _open_regular(path) as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(length)) if length <= _MAX_HEADER_BYTES else None
    except (OSError, ValueError, RecursionError, Unavailable):
        return {}
    if not isinstance(header, dict):
        return {}
    return {
        name: tuple(entry["shape"])
        for name, entry in header.items()
        if isinstance(entry, dict) and isinstance(entry.get("shape"), list)
    }


def _open_regular(path: Path) -> BinaryIO:
    # Merely opening a device can act on it, so look first. O_NONBLOCK covers a FIFO swapped in after the look.
    if stat.S_ISREG(path.stat().st_mode):
        file = os.fdopen(os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)), "rb")
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file
        file.close()
    raise Unavailable(f"{path} is a pipe, a socket or a device, not a regular file. Replace it with the real file.")


def _list(root: Path) -> dict[str, int]:
    files: dict[str, int] = {}
    pending = deque([""])
    for _ in range(_MAX_FOLDERS):
        if not pending:
            break
        prefix = pending.popleft()
        try:
            entries = sorted(os.scandir(root / prefix), key=lambda entry: entry.name)
        except OSError as error:
            if prefix:
                continue
            if isinstance(error, FileNotFoundError | NotADirectoryError):
                raise Unavailable(f"There is no such folder as {root}. Check the path and --subfolder.") from error
            raise Unavailable(f"{root} could not be listed: {error.strerror}. Check its permissions.") from error
        for entry in entries:
            try:
                status = entry.stat()
            except OSError:
                # Listed all the same: if the audit wants it, copying it says what is wrong.
                files[prefix + entry.name] = 0
                continue
            if not stat.S_ISDIR(status.st_mode):
                files[prefix + entry.name] = status.st_size
            elif not (entry.is_symlink() or entry.name.startswith(".") or entry.name in _NEVER_PUBLISHED):
                pending.append(f"{prefix}{entry.name}/")
    return files
