"""The one interface behind which a folder and a Hub repository look alike."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from tokaudit.errors import Unavailable

Shapes = dict[str, tuple[int, ...]]


class NotCached(Unavailable):
    """The repository has this file, but the offline cache does not."""


class Source(Protocol):
    """A target's files, read-only. Names are POSIX paths relative to the target's subfolder."""

    @property
    def commit(self) -> str | None:
        """The commit that every read is pinned to, or None for a folder."""

    @property
    def files(self) -> Mapping[str, int]:
        """Each file's size in bytes, or 0 where that is unknown."""

    def copy(self, name: str, destination: Path) -> None:
        """Write the file's bytes to `destination`, or raise Unavailable."""

    def tensor_shapes(self, name: str) -> Shapes:
        """The shapes in a safetensors file's header; empty if that cannot be read."""


class Subfolder:
    """One folder of a source that is already open."""

    def __init__(self, source: Source, folder: str) -> None:
        self._source, self._prefix = source, f"{folder}/"
        self.commit, self.files = source.commit, below(source.files, folder)

    def copy(self, name: str, destination: Path) -> None:
        self._source.copy(self._prefix + name, destination)

    def tensor_shapes(self, name: str) -> Shapes:
        return self._source.tensor_shapes(self._prefix + name)


def below(files: Mapping[str, int], subfolder: str | None) -> dict[str, int]:
    """The part of a repository's listing that lies in `subfolder`, less any name that could escape from a copy."""
    prefix = f"{subfolder}/" if subfolder else ""
    return {
        name.removeprefix(prefix): size
        for name, size in files.items()
        if name.startswith(prefix) and not {"", ".", ".."} & set(name.split("/")) and not {"\\", "\0"} & set(name)
    }
