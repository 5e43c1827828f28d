"""A folder on this machine, as a source of files."""

import os
import shutil
import stat
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

from tokaudit.core.errors import Unavailable
from tokaudit.source.target import limits
from tokaudit.source.target.links import Boundary
from tokaudit.source.target.safetensors import read_entries
from tokaudit.source.target.source import Entry, Refused, Span

_NEVER_PUBLISHED = ("__pycache__", "node_modules", "site-packages")


class FolderSource:
    """Reads regular files, directly or through links that stay within `boundary`, and writes nothing."""

    commit: str | None = None

    def __init__(self, folder: Path, boundary: Boundary | None = None) -> None:
        self._folder, self._boundary = folder, boundary
        if boundary:
            boundary.require(folder)
        self.files = _list(folder, boundary)

    def copy(self, name: str, destination: Path) -> None:
        copy_file(self._path(name), destination)

    def read(self, name: str, start: int, length: int) -> bytes:
        return read_range(self._path(name), start, length)

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        path = self._path(name)
        return [read_range(path, *span) for span in spans]

    def address(self, name: str) -> Path:
        return self._folder / name

    def tensor_entries(self, name: str) -> dict[str, Entry]:
        return read_header(self._path(name))

    def _path(self, name: str) -> Path:
        path = self._folder / name
        # A link to nothing or to a device is never opened, and --follow-symlinks would be no remedy for it.
        if self._boundary and (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113 (Path's raise)
            self._boundary.require(path)
        return path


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
            # The numbers may be a header's, and `read` reserves the memory before it looks at the file.
            if (length := min(length, os.fstat(file.fileno()).st_size - start)) <= 0:
                return b""
            file.seek(start)
            return file.read(length)
    except OSError as error:
        raise Unavailable(f"{path} could not be read: {error.strerror}. Check the file and its permissions.") from error


def read_header(path: Path) -> dict[str, Entry]:
    """The tensors in a safetensors file, as `Source.tensor_entries` gives them."""
    try:
        size = path.stat().st_size
    except FileNotFoundError:  # git-annex and DVC leave a link to nothing where Git LFS leaves a pointer.
        return {}
    except OSError:
        size = None  # Reading it says what is wrong.
    return read_entries(path.name, partial(read_range, path), size)


def is_published(folder: str) -> bool:
    return not folder.startswith(".") and folder not in _NEVER_PUBLISHED


def _open_regular(path: Path) -> BinaryIO:
    # Merely opening a device can act on it, so look first. O_NONBLOCK covers a FIFO swapped in after the look.
    if stat.S_ISREG(mode := path.stat().st_mode):
        file = os.fdopen(os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)), "rb")
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file
        file.close()
    if stat.S_ISDIR(mode):
        raise Unavailable(f"{path} is a folder that could not be listed. Check its permissions.")
    raise Refused(f"{path} is a pipe, a socket or a device, not a regular file. Replace it with the real file.")


def _list(root: Path, boundary: Boundary | None) -> dict[str, int]:
    files: dict[str, int] = {}
    folders = [""]
    for prefix in folders:  # It grows, level by level.
        limits.require(f"{root} has at least", len(folders), "folders", limits.FOLDERS, "Give the model's own folder.")
        try:
            entries = sorted(os.scandir(root / prefix), key=lambda entry: entry.name)
        except OSError as error:
            if prefix:
                files[prefix.removesuffix("/")] = 0  # If the audit wants what is in it, reading it says what is wrong.
                continue
            if isinstance(error, FileNotFoundError | NotADirectoryError):
                raise Unavailable(f"There is no such folder as {root}. Check the path and --subfolder.") from error
            raise Unavailable(f"{root} could not be listed: {error.strerror}. Check its permissions.") from error
        for entry in entries:
            if boundary and entry.is_symlink() and boundary.is_crossed_by(Path(entry)):
                files[prefix + entry.name] = 0  # Even its size is private. Reading it is what is refused.
                continue
            try:
                status = entry.stat()
            except OSError:
                # Listed all the same: if the audit wants it, copying it says what is wrong.
                files[prefix + entry.name] = 0
                continue
            if not stat.S_ISDIR(status.st_mode):
                files[prefix + entry.name] = status.st_size
            elif is_published(entry.name) and not _leads_back(entry, root):
                folders.append(f"{prefix}{entry.name}/")
    return files


def _leads_back(entry: os.DirEntry[str], root: Path) -> bool:
    """Whether it is a link to a folder that the listing came through."""
    if not entry.is_symlink():
        return False
    path = Path(entry)
    real = path.resolve()
    return any(above.resolve().is_relative_to(real) for above in path.parents if above.is_relative_to(root))
