"""A git repository's commits and its LFS store. It may be untrusted, so nothing that it configures is run."""

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from tokaudit.core.atomic import write_atomically
from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.tempdirs import private_root

# Git LFS gives the pointer's form and this limit in its specification. No link's path is longer either.
_SMALL_BYTES = 1024
_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*")
# Git sets these for a hook, and they would win over the folder that was named.
_OF_ANOTHER_REPOSITORY = re.compile(r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|(ALTERNATE_)?OBJECT_DIRECTOR\w+)")
# A partial clone would fetch what it lacks, through the programs that its config names.
_NO_FETCH = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_SECONDS = 600


class Blob(NamedTuple):
    id: str
    size: int
    """For a file in Git LFS, that of its content."""
    link: str | None = None
    """Where it leads, if it is a symbolic link."""
    lfs_id: str | None = None


@dataclass(frozen=True)
class WorkTree:
    root: Path

    @classmethod
    def around(cls, path: Path) -> "WorkTree | None":
        # Unlike Path's, this `exists` does not raise on a folder that may not be read.
        return next((cls(each) for each in (path, *path.parents) if os.path.exists(each / ".git")), None)  # noqa: PTH110

    def commit(self, ref: str) -> str:
        if not ref or ref.startswith("-") or not ref.isprintable():
            raise UsageError(f"{ref!r} is not a git revision. Give a branch, a tag or a commit, such as HEAD.")
        if not (commit := self._value("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")):
            raise Unavailable(f"The git repository {self.root} has no commit {ref}. Check the name, or fetch it.")
        return commit

    @property
    def is_before_first_commit(self) -> bool:
        return not self._value("rev-parse", "--verify", "--quiet", "HEAD")

    @lru_cache(maxsize=4)  # noqa: B019 (a commit never changes, and each snippet asks again)
    def blobs(self, commit: str, folder: Path) -> dict[Path, Blob]:
        """The files below a folder at that commit, each by the path that it would have in the work tree."""
        listing = self._output("ls-tree", "-rlz", "--full-tree", commit, "--", folder.relative_to(self.root).as_posix())
        rows = re.findall(rb"(\d+) blob (\w+) +(\w+)\t([^\0]+)\0", listing)
        if not all(size.isdigit() for _, _, size, _ in rows):
            raise Unavailable(f"The git repository {self.root} lacks files of commit {commit[:12]}. Fetch them.")
        small = b"".join(id + b"\n" for _, id, size, _ in rows if int(size) <= _SMALL_BYTES)
        contents, blobs = BytesIO(self._output("cat-file", "--batch=%(objectsize)", input=small)), {}
        for mode, id, size, name in rows:
            content = contents.read(int(contents.readline()) + 1)[:-1] if int(size) <= _SMALL_BYTES else b""
            blob = Blob(id.decode(), int(size))
            if mode == b"120000":
                blob = blob._replace(link=os.fsdecode(content.partition(b"\0")[0]))
            elif pointer := _POINTER.fullmatch(content):
                blob = blob._replace(size=int(pointer[2]), lfs_id=pointer[1].decode())
            if not {b"", b".", b"..", b".git"} & set(name.lower().split(b"/")):  # Git would not check it out.
                blobs[self.root / os.fsdecode(name)] = blob
        return blobs

    def printing(self, blob: Blob) -> list[str]:
        """The command that prints what git stores, with no filter."""
        return self._command("cat-file", "blob", blob.id)

    @contextmanager
    def stream(self, blob: Blob) -> Iterator[IO[bytes]]:
        command, environment = self.printing(blob), _environment() | _NO_FETCH
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as git:
            assert git.stdout
            yield git.stdout

    def in_lfs_store(self, blob: Blob) -> Path | None:
        path = self._lfs_path(blob)
        is_there = os.path.isfile(path) and not path.is_symlink() and path.stat().st_size == blob.size  # noqa: PTH113
        return path if is_there else None

    def fetch_lfs(self, blob: Blob, commit: str) -> None:
        """Try to add a file to the LFS store, from an empty repository that is told only this one's addresses."""
        if not (path := Path(os.path.realpath(self._lfs_path(blob)))).is_relative_to(self._git_folder):
            return  # The repository must not choose where else a file is written.
        remote = self._value("config", "remote.origin.url")
        server = self._value("config", "lfs.url") or self._value("config", f"--blob={commit}:.lfsconfig", "lfs.url")
        settings = {"remote.origin.url": remote, "lfs.url": server}
        given = [word for key, value in settings.items() if value for word in ("-c", f"{key}={value}")]
        pointer = self._output("cat-file", "blob", blob.id)
        with private_root() as empty, suppress(OSError):
            _run(["git", "init", "--quiet", str(empty)])
            smudge = ["git", "-C", str(empty), *given, "lfs", "smudge"]
            content = _run(smudge, pointer, GIT_LFS_SKIP_SMUDGE="0", GIT_TERMINAL_PROMPT="0").stdout
            if hashlib.sha256(content).hexdigest() == blob.lfs_id:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content)

    def lfs_remedy(self, path: Path, commit: str) -> str:
        fetch = ["lfs", "fetch", "origin", commit, "--include", path.relative_to(self.root).as_posix()]
        return f"Fetch it with `{shlex.join(['git', '-C', str(self.root), *fetch])}`."

    def _lfs_path(self, blob: Blob) -> Path:
        assert blob.lfs_id
        return self._lfs_store / "objects" / blob.lfs_id[:2] / blob.lfs_id[2:4] / blob.lfs_id

    @cached_property
    def _lfs_store(self) -> Path:
        return self._git_folder / (self._value("config", "lfs.storage") or "lfs")

    @cached_property
    def _git_folder(self) -> Path:
        return Path(self._value("rev-parse", "--git-common-dir")).resolve()

    def _command(self, *arguments: str) -> list[str]:
        plain = ("--no-replace-objects", "--literal-pathspecs", "-c", "core.fsmonitor=")
        return ["git", f"--git-dir={self.root / '.git'}", *plain, *arguments]

    def _value(self, *arguments: str) -> str:
        """Empty where git has no such commit or setting, which it says with status 1."""
        return os.fsdecode(self._output(*arguments, allowed=(0, 1))).strip()

    def _output(self, *arguments: str, input: bytes = b"", allowed: tuple[int, ...] = (0,)) -> bytes:
        done = _run(self._command(*arguments), input, **_NO_FETCH)
        if done.returncode not in allowed:
            said = " ".join(done.stderr.decode(errors="replace").split())[:400]
            raise Unavailable(f"The git repository {self.root} could not be read. Git said: {said}")
        return done.stdout


def _run(command: list[str], input: bytes = b"", **variables: str) -> subprocess.CompletedProcess[bytes]:
    environment = _environment() | variables
    try:
        return subprocess.run(command, input=input, capture_output=True, env=environment, timeout=_SECONDS)
    except OSError as error:
        raise Unavailable(f"Git did not start: {error.strerror}. Install it to read a commit.") from error
    except subprocess.TimeoutExpired as error:
        raise Unavailable(f"Git did not answer in {_SECONDS} seconds. Check the repository and its remote.") from error


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(name)}
