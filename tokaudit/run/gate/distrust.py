"""Under the security profile, a target has no say in its own audit."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.options import Options
from tokaudit.source.target.spec import Target, parse_target


class Distrust:
    """Knows which files belong to a target, and keeps a notice for each one that it turned away."""

    def __init__(self, targets: Sequence[str], options: Options) -> None:
        self.notices: list[str] = []
        self._targets: list[Target] = []
        for name in filter(None, [*targets, options.base]) if options.profile == "security" else ():
            with suppress(Unavailable, UsageError):  # Its audit says what is wrong with it.
                self._targets.append(parse_target(name, Options()))

    def refuses(self, path: Path, what: str) -> bool:
        # Each step is resolved, since a link in the target may lead out of it, and one outside may lead in.
        steps = [path.absolute(), *path.absolute().parents] if self._targets else []
        if ".." in (names := [step.name for step in steps]):  # `target/../mine.toml` only passes through.
            steps = steps[: names.index("..") + 1]
        real = [Path(os.path.realpath(step)) for step in steps]
        folders = {folder for each in real for folder in (each, *each.parents)}
        if not (owner := next((each for each in self._targets if _is_among(each, folders)), None)):
            return False
        self.notices.append(
            f"--profile security ignored the {what} {path}, since it lies inside the target {owner.name}. "
            f"To use one, keep it outside and name it with --{what}."
        )
        return True


def _is_among(target: Target, folders: set[Path]) -> bool:
    if target.repo_id:  # Its folder in the Hub's cache.
        return f"models--{target.repo_id.replace('/', '--')}".lower() in {folder.name.lower() for folder in folders}
    for folder in folders if target.path else ():
        with suppress(OSError):  # Not by name: a file system may ignore case.
            if target.path and folder.samefile(target.path):
                return True
    return False
