"""The Hub's standard cache on this machine, as a source of files for offline runs."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tokaudit.core.errors import Unavailable
from tokaudit.source.target.folder import FolderSource
from tokaudit.source.target.source import Entry, NotCached, Span, below
from tokaudit.source.target.spec import Target

COMMIT = re.compile(r"[0-9a-f]{40}")
_REMEDY = "Run once without --offline and HF_HUB_OFFLINE, or give a folder."
_GGUF_REMEDY = "An audit caches no GGUF file: run without --offline and HF_HUB_OFFLINE, or `hf download` it first."


class CacheSource:
    """One cached snapshot, whether a Hub client wrote it or someone laid it out by hand."""

    def __init__(self, target: Target, repo_id: str) -> None:
        self._repo_id = repo_id
        self._prefix = f"{target.subfolder}/" if target.subfolder else ""
        storage, revision = storage_of(repo_id), target.revision or "main"
        commit = _cached_commit(storage, revision)
        if commit is None:
            remedy = _GGUF_REMEDY if target.file else _REMEDY
            raise Unavailable(f"{repo_id} at {revision} is not in the Hub cache in {storage.parent}. {remedy}")
        self.commit = commit
        self._cached = FolderSource(storage / "snapshots" / commit)
        self.files = below(_listing(storage, commit) | self._cached.files, target.subfolder)

    def copy(self, name: str, destination: Path) -> None:
        name = self._prefix + name
        if name not in self._cached.files:
            raise NotCached(f"The cached copy of {self._repo_id} is incomplete: it lacks {name}. {_REMEDY}")
        self._cached.copy(name, destination)

    def read(self, name: str, start: int, length: int) -> bytes:
        name = self._prefix + name
        if name not in self._cached.files:
            raise NotCached(f"{name} of {self._repo_id} is not in the Hub cache. {_GGUF_REMEDY}")
        return self._cached.read(name, start, length)

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        return [self.read(name, *span) for span in spans]

    def address(self, name: str) -> Path:
        return self._cached.address(self._prefix + name)

    def tensor_entries(self, name: str) -> dict[str, Entry]:
        return self._cached.tensor_entries(self._prefix + name)


def storage_of(repo_id: str) -> Path:
    """The cache's folder for one model."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE).expanduser() / f"models--{repo_id.replace('/', '--')}"


def remember(repo_id: str, revision: str, commit: str) -> None:
    """Record where a branch or tag points. Downloading by commit does not, and an offline run needs it."""
    storage = storage_of(repo_id)
    if revision == commit or _cached_commit(storage, revision) == commit:
        return
    ref = storage / "refs" / revision
    draft = storage / f"ref.{os.getpid()}.tmp"
    # A read-only cache costs a later offline run, not this one.
    with suppress(OSError):
        ref.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(commit, encoding="ascii")
            draft.replace(ref)
        finally:
            draft.unlink(missing_ok=True)


def _cached_commit(storage: Path, revision: str) -> str | None:
    with suppress(OSError, ValueError):
        ref = storage / "refs" / revision
        commit = ref.read_text(encoding="ascii").strip() if ref.is_file() else revision
        if commit.isalnum() and (storage / "snapshots" / commit).is_dir():
            return commit
    return None


def _listing(storage: Path, commit: str) -> dict[str, int]:
    """Every file of the commit, cached or not, where a recent huggingface_hub has recorded that."""
    try:
        files = json.loads((storage / "trees" / f"{commit}.json").read_bytes())["files"]
        return {name: int(entry["size"]) for name, entry in files.items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
