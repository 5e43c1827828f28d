"""Where a finding is, as a code host wants it: a path from the repository's root, and always a line."""

import posixpath
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tokaudit.core.errors import TokauditError
from tokaudit.core.finding import Location
from tokaudit.core.options import Options
from tokaudit.report.model import AuditResult
from tokaudit.source.target.git import WorkTree
from tokaudit.source.target.spec import parse_target

_MAIN_FILES = ("tokenizer_config.json", "tokenizer.json", "config.json")


@dataclass(frozen=True)
class Place:
    path: str
    line: int


class Places:
    def __init__(self, audit: AuditResult) -> None:
        try:
            target = parse_target(audit.target, Options())
            self.repo_id, folder = target.repo_id, _from_root(target.path)
        except (TokauditError, OSError):
            self.repo_id, folder = None, ""
        self._folder = PurePosixPath(folder, audit.subfolder or "")
        known = [name for name in _MAIN_FILES if name in audit.files] or [*audit.files, _MAIN_FILES[0]]
        self._main = Location(known[0])

    def of(self, location: Location | None) -> Place:
        """What has no place of its own is put at the top of the tokenizer's main file."""
        location = location or self._main
        return Place(posixpath.normpath(self._folder / location.file.lstrip("/")), max(location.line or 1, 1))


def _from_root(folder: Path | None) -> str:
    """A local target's way down from its repository's root. A Hub target is a root itself."""
    if folder is None:
        return ""
    here = Path.cwd()
    roots = [*(git.root for git in map(WorkTree.around, (here, folder)) if git), here]
    root = next((root for root in roots if folder.is_relative_to(root)), folder)
    return folder.relative_to(root).as_posix()
