"""A folder of a git work tree as it was at one commit, as a source of files."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from tokaudit.core.errors import Unavailable
from tokaudit.source.target import limits
from tokaudit.source.target.folder import copy_file, is_published, read_header, read_range
from tokaudit.source.target.git import Blob, WorkTree
from tokaudit.source.target.links import Boundary, leading_out
from tokaudit.source.target.safetensors import read_entries
from tokaudit.source.target.source import Entry, GitFile, NotCached, Span
from tokaudit.source.target.spec import Target

_MOST_LINKS = 40
_CHUNK_BYTES = 2**20


class NotInCommit(Unavailable):
    """The commit has no such folder."""


class CommitSource:
    """Only a file that is copied is fetched from Git LFS, so weights never are."""

    def __init__(self, target: Target, *, offline: bool) -> None:
        assert target.path and target.revision
        if not (git := WorkTree.around(target.path)):
            raise Unavailable(f"{target.path} is in no git work tree. Leave out @{target.revision}.")
        self._git, self._name, self._offline = git, target.name, offline
        self._top, self._folder = target.path, target.path / (target.subfolder or "")
        self._boundary = None if target.follow_symlinks else Boundary(target.path)
        self.commit = git.commit(target.revision)
        self._blobs = git.blobs(self.commit, target.path if self._boundary else git.root)
        self.files = self._list()

    def copy(self, name: str, destination: Path) -> None:
        if isinstance(found := self._find(name, fetch=True), Path):
            copy_file(found, destination)
        else:
            destination.write_bytes(self.read(name, 0, found.size))

    def read(self, name: str, start: int, length: int) -> bytes:
        if isinstance(found := self._find(name), Path):
            return read_range(found, start, length)
        if (length := min(length, found.size - start)) <= 0:
            return b""
        with self._git.stream(found) as stream:  # Git compresses a file as a whole, so there is no seeking.
            for at in range(0, start, _CHUNK_BYTES):
                stream.read(min(_CHUNK_BYTES, start - at))
            if len(content := stream.read(length)) < length:
                raise Unavailable(f"Git could not read {name} of {self._name}. Check the repository with `git fsck`.")
        return content

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        if not spans or isinstance(self._find(name), Path):
            return [self.read(name, *span) for span in spans]
        first = min(spans)[0]
        whole = self.read(name, first, max(map(sum, spans)) - first)
        return [whole[start - first : start - first + length] for start, length in spans]

    def address(self, name: str) -> Path | GitFile:
        return found if isinstance(found := self._find(name), Path) else GitFile(self._git.printing(found))

    def tensor_entries(self, name: str) -> dict[str, Entry]:
        try:
            found = self._find(name)
        except NotCached:
            return {}
        if isinstance(found, Path):
            return read_header(found)
        return read_entries(name, partial(self.read, name), found.size)

    def _find(self, name: str, fetch: bool = False) -> Blob | Path:
        """What git stores under this name, or the file on the disk that holds its content."""
        path = self._followed(self._folder / name)
        if not (blob := self._blobs.get(path)) or blob.link is not None:
            return self._outside_the_commit(name, path)
        if not blob.lfs_id:
            return blob
        if fetch and not (self._offline or self._git.in_lfs_store(blob)):
            self._git.fetch_lfs(blob, self.commit)
        if stored := self._git.in_lfs_store(blob):
            return stored
        why = f"{name} of {self._name} is in Git LFS, and not in this clone. {self._git.lfs_remedy(path, self.commit)}"
        raise Unavailable(why) if fetch else NotCached(why)

    def _outside_the_commit(self, name: str, path: Path) -> Path:
        """Where a link leads to git-annex's objects, or with --follow-symlinks out of the work tree."""
        if self._boundary and (not path.is_relative_to(self._top) or self._boundary.is_crossed_by(path)):
            raise leading_out(f"{name} of {self._name}")
        if path.is_relative_to(self._git.root) and not path.is_relative_to(self._git.root / ".git"):
            raise NotCached(f"{name} of {self._name} is a link to a file that the commit lacks. Commit that file.")
        return path

    def _followed(self, path: Path) -> Path:
        """Like `realpath`, with the commit's links in place of those on the disk."""
        done, parts, links = Path(), list(reversed(path.parts)), 0
        while parts:
            done = done.parent if (part := parts.pop()) == ".." else done / part
            if (blob := self._blobs.get(done)) and blob.link and (links := links + 1) <= _MOST_LINKS:
                done = done.parent
                parts += reversed(Path(blob.link).parts)
        return done

    def _list(self) -> dict[str, int]:
        children: dict[Path, set[str]] = defaultdict(set)
        for path in self._blobs:
            while path != self._git.root and path.name not in children[path.parent]:
                children[path.parent].add(path.name)
                path = path.parent
        if (start := self._followed(self._folder)) not in children:
            with suppress(NotCached):
                self._find("")  # A link that leads out is refused as such.
            raise NotInCommit(f"Commit {self.commit[:12]} has no folder {self._folder}. Check the path and the commit.")
        files, folders = {}, [("", [start])]
        for prefix, way in folders:  # It grows, level by level.
            limits.require(f"{self._name} has at least", len(folders), "folders", limits.FOLDERS)
            for name in sorted(children[way[-1]]):
                if (path := self._followed(way[-1] / name)) not in children:
                    files[prefix + name] = blob.size if (blob := self._blobs.get(path)) else 0
                elif is_published(name) and not any(each.is_relative_to(path) for each in way):
                    folders.append((f"{prefix}{name}/", [*way, path]))
        return files
