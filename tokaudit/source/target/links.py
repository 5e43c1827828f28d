"""Which symbolic links of a local target may be followed. Its author must not choose what else is read here."""

import os
from pathlib import Path

from tokaudit.source.target.source import Refused


class Boundary:
    """A target's folder, and the blobs of the Hub cache if the folder is a snapshot in one."""

    def __init__(self, root: Path) -> None:
        self._root = _real(root)
        self._blobs: list[Path] = []
        for folder in self._root.parents:
            if folder.name == "snapshots" and folder.parent.name.startswith("models--"):
                # Left unresolved, so that a `blobs` that is itself a link admits nothing.
                self._blobs = [folder.parent / "blobs", folder.parent.parent / "blobs"]
                break

    def is_crossed_by(self, path: Path) -> bool:
        real = _real(path)
        if not real.is_relative_to(self._root):
            return not any(map(real.is_relative_to, self._blobs))
        # A checkout's .git is not published, and may hold credentials. git-annex keeps the real files there.
        parts = tuple(part.lower() for part in real.relative_to(self._root).parts)  # A file system may ignore case.
        return ".git" in parts and parts[parts.index(".git") + 1 :][:2] != ("annex", "objects")

    def require(self, path: Path) -> None:
        if self.is_crossed_by(path):
            raise leading_out(str(path))


def leading_out(link: str) -> Refused:
    return Refused(
        f"{link} leads out of the target through a symbolic link, so it was not read. "
        "Replace the link with what it points to, or pass --follow-symlinks if you trust it."
    )


def _real(path: Path) -> Path:
    # Path.resolve raises on a loop of links before Python 3.13.
    return Path(os.path.realpath(path))
