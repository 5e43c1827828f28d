"""The one interface behind which a folder, a git commit and a Hub repository look alike."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from tokaudit.core.errors import Unavailable

Span = tuple[int, int]
"""A start and a length."""


class Entry(NamedTuple):
    """What a safetensors header says of one tensor."""

    shape: tuple[int, ...]
    dtype: str
    data: int
    """Where the header ends."""
    span: Span | None
    """Where its bytes are in the file, unless the header gives no usable offsets."""


class HubFile(NamedTuple):
    repo_id: str
    name: str
    commit: str


class GitFile(NamedTuple):
    command: list[str]
    """What prints its content."""


def opening(address: Path | GitFile) -> str:
    """A snippet's expression for the file, open for reading. That of a GitFile needs `io` and `subprocess`."""
    if isinstance(address, Path):
        return f"open({str(address)!r}, 'rb')"
    return f"io.BytesIO(subprocess.check_output({address.command!r}))"


class NotCached(Unavailable):
    """The repository has this file, but the offline cache or the clone does not."""


class Refused(Unavailable):
    """A file is past a limit, is a pipe or a device, or lies behind a link that leads out. It is never passed over."""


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

    def read(self, name: str, start: int, length: int) -> bytes:
        """Exactly this part of a file, shorter only at the file's end, or else it raises Unavailable.

        On the Hub it is one range request, tried again if it fails, and the rest of the file is never downloaded.
        """

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        """`read` for each span. On the Hub, several requests run at once."""

    def address(self, name: str) -> Path | GitFile | HubFile:
        """Where a snippet finds the file."""

    def tensor_entries(self, name: str) -> dict[str, Entry]:
        """The tensors in a safetensors file's header. Raises Unavailable for weights that cannot be read.

        Empty where there are no weights to read: a Git LFS pointer, another format, a file that was never fetched.
        """


class Subfolder:
    """One folder of a source that is already open, less the files in `without`."""

    def __init__(self, source: Source, folder: str, without: Collection[str] = ()) -> None:
        self._source, self._prefix, self.commit = source, f"{folder}/" if folder else "", source.commit
        self.files = {name: size for name, size in below(source.files, folder).items() if name not in without}

    def copy(self, name: str, destination: Path) -> None:
        self._source.copy(self._prefix + name, destination)

    def read(self, name: str, start: int, length: int) -> bytes:
        return self._source.read(self._prefix + name, start, length)

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        return self._source.read_spans(self._prefix + name, spans)

    def address(self, name: str) -> Path | GitFile | HubFile:
        return self._source.address(self._prefix + name)

    def tensor_entries(self, name: str) -> dict[str, Entry]:
        return self._source.tensor_entries(self._prefix + name)


def below(files: Mapping[str, int], subfolder: str | None) -> dict[str, int]:
    """The part of a repository's listing that lies in `subfolder`, less any name that could escape from a copy."""
    prefix = f"{subfolder}/" if subfolder else ""
    return {
        name.removeprefix(prefix): size
        for name, size in files.items()
        if name.startswith(prefix) and not {"", ".", ".."} & set(name.split("/")) and not {"\\", "\0"} & set(name)
    }
