"""The Git repository that the workflow checked out."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from tokaudit.core.errors import UsageError
from tokaudit.source.target.git import WorkTree

# Git LFS gives both the first line and this limit in its specification.
_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\n")
_MAX_POINTER_BYTES = 1024
_LFS_OFF = ("-c", "filter.lfs.process=", "-c", "filter.lfs.smudge=", "-c", "filter.lfs.required=false")


@dataclass(frozen=True)
class Checkout:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Checkout | None":
        """None in a job that checked nothing out, as for a model on the Hub."""
        return cls(git.root) if (git := WorkTree.around(folder)) else None

    @cache  # noqa: B019 (the config and the comparison need the same commit)
    def export(self, commit: str, scratch: Path) -> Path:
        """A folder in `scratch` with the commit's files, LFS pointers as they are. The checkout's index stays."""
        if not re.fullmatch(r"[0-9a-f]{40,64}", commit):
            raise UsageError(f"The base of the pull request, {commit!r}, is not a commit.")
        folder = Path(tempfile.mkdtemp(dir=scratch), "base")
        index = {"GIT_INDEX_FILE": str(folder.with_suffix(".index"))}
        failure = (
            f"The base commit {commit[:12]} could not be read. "
            "Give actions/checkout `fetch-depth: 0`, or let it keep its credentials."
        )
        try:
            self._git(failure, "read-tree", commit, env=index)
        except UsageError:
            self._git(failure, "fetch", "--quiet", "--no-tags", "--depth=1", "origin", commit)
            self._git(failure, "read-tree", commit, env=index)
        folder.mkdir()
        self._git(failure, *_LFS_OFF, "checkout-index", "--all", f"--prefix={folder}/", env=index)
        return folder

    def fetch_lfs(self, file: Path, within: Path) -> None:
        """Put its content in place of a pointer. Any other file, and one that a link leads out to, is left alone."""
        file = Path(os.path.realpath(file))
        if not (file.is_relative_to(within) and file.is_file() and file.stat().st_size <= _MAX_POINTER_BYTES):
            return
        if not _POINTER.match(pointer := file.read_bytes()):
            return
        name = file.relative_to(within).as_posix()
        failure = (
            f"{name} could not be fetched from Git LFS. Check that it was pushed, that the runner has git-lfs, "
            "and that actions/checkout keeps its credentials."
        )
        # Unlike `git lfs pull`, this takes a name, not a pattern, and works for a commit that is not checked out.
        unfiltered = ("-c", "lfs.fetchinclude=", "-c", "lfs.fetchexclude=", "-c", "lfs.skipdownloaderrors=false")
        smudge = (*unfiltered, "lfs", "smudge", "--", name)
        with tempfile.TemporaryFile() as content:  # A GGUF file may be larger than the memory.
            self._git(failure, *smudge, input=pointer, env={"GIT_LFS_SKIP_SMUDGE": "0"}, output=content)
            content.seek(0)
            with file.open("wb") as fetched:
                shutil.copyfileobj(content, fetched)

    def _git(
        self,
        failure: str,
        *arguments: str,
        input: bytes = b"",
        env: Mapping[str, str] | None = None,
        output: IO[bytes] | None = None,
    ) -> bytes:
        try:
            done = subprocess.run(
                # In a container job the checkout belongs to another user.
                ["git", "-c", f"safe.directory={self.root}", *arguments],
                cwd=self.root,
                input=input,
                stdout=output or subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, "GIT_TERMINAL_PROMPT": "0", **(env or {})},
            )
        except OSError as error:
            raise UsageError(f"{failure} Git did not start: {error.strerror}.") from error
        if done.returncode:
            raise UsageError(f"{failure} Git said: {' '.join(done.stderr.decode(errors='replace').split())[:400]}")
        return done.stdout
