"""A repository on the Hub, as a source of files pinned to one commit."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from huggingface_hub import HfApi, constants, errors, hf_hub_download, hf_hub_url
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

from tokaudit.errors import Unavailable
from tokaudit.target.backoff import patiently
from tokaudit.target.cache import COMMIT, remember, storage_of
from tokaudit.target.folder import copy_file, read_range
from tokaudit.target.ranges import RangeIgnored, fetch_range
from tokaudit.target.safetensors import read_entries, shapes_of
from tokaudit.target.source import Entry, HubFile, Shapes, Span, below
from tokaudit.target.spec import Target

_LISTING_SECONDS = 30
_AT_ONCE = 8
_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


class HubSource:
    """Downloads through the standard cache, with the standard token."""

    def __init__(self, target: Target, repo_id: str) -> None:
        self._repo_id = repo_id
        self._revision = target.revision or "main"
        self._prefix = f"{target.subfolder}/" if target.subfolder else ""
        self._entries: dict[str, dict[str, Entry]] = {}
        with self._asking():
            info = patiently(
                lambda: HfApi().model_info(
                    repo_id, revision=target.revision, files_metadata=True, timeout=_LISTING_SECONDS
                ),
                reached=False,
            )
            if not COMMIT.fullmatch(info.sha or ""):
                raise ValueError("its answer names no commit")
            self.commit = str(info.sha)
            self.files = below({file.rfilename: file.size or 0 for file in info.siblings or ()}, target.subfolder)
        self._snapshot = storage_of(repo_id) / "snapshots" / self.commit

    def copy(self, name: str, destination: Path) -> None:
        with self._asking():
            cached = Path(patiently(lambda: hf_hub_download(self._repo_id, self._prefix + name, revision=self.commit)))
        copy_file(cached, destination)

    def read(self, name: str, start: int, length: int) -> bytes:
        return self.read_spans(name, [(start, length)])[0]

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        if (cached := self._snapshot / (self._prefix + name)).is_file():
            return [read_range(cached, *span) for span in spans]
        with self._asking():
            url = hf_hub_url(self._repo_id, self._prefix + name, revision=self.commit)

            def fetch(span: Span) -> bytes:
                return patiently(lambda: fetch_range(url, *span, self.files.get(name) or None), by_client=False)

            # The first goes alone, so that a server which refuses is not asked for the rest.
            first = [fetch(span) for span in spans[:1]]
            with ThreadPoolExecutor(_AT_ONCE) as pool:
                return [*first, *pool.map(fetch, spans[1:])]

    def address(self, name: str) -> HubFile:
        return HubFile(self._repo_id, self._prefix + name, self.commit)

    def tensor_entries(self, name: str) -> dict[str, Entry]:
        if name in self.files and name not in self._entries:
            self._entries[name] = read_entries(name, partial(self.read, name), self.files[name] or None)
        return self._entries.get(name, {})

    def tensor_shapes(self, name: str) -> Shapes:
        return shapes_of(self.tensor_entries(name))

    def keep_for_offline(self) -> None:
        """Call when every file has arrived, so that the revision never points at half a snapshot."""
        if self._snapshot.is_dir():  # Range requests leave nothing in the cache.
            remember(self._repo_id, self._revision, self.commit)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        with _quiet():
            try:
                yield
            # Each major release of huggingface_hub raises the errors of another HTTP library.
            except Exception as error:
                raise Unavailable(_explain(error, self._repo_id, self._revision)) from error


def _explain(error: BaseException, repo_id: str, revision: str) -> str:
    # A download hides the Hub's answer behind "not in the cache".
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, RangeIgnored):
        return (
            f"The Hub at {constants.ENDPOINT} ignores range requests for {repo_id}, and an audit downloads no weights. "
            "Set HF_ENDPOINT to a server that honours them, or `hf download` the weights first."
        )
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return f"{repo_id} is gated. Ask for access at https://huggingface.co/{repo_id}, then {_LOG_IN}."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{repo_id} has no revision {revision}. Give a branch, a tag or a commit that it has."
    if isinstance(error, errors.DisabledRepoError):
        return f"{repo_id} has been disabled on the Hub. Give a folder with a copy of it."
    if isinstance(error, errors.EntryNotFoundError) and status == 404:
        return f"The Hub lists a file of {repo_id} that it does not serve. Try again later, or give a folder."
    if isinstance(error, errors.RepositoryNotFoundError) or status == 404:
        return (
            f"{repo_id} was not found on the Hub, and there is no such folder here. "
            f"Check the spelling; if the repository is private, {_LOG_IN}."
        )
    if status in (401, 403):
        return (
            f"The Hub refused access to {repo_id} (HTTP {status}). "
            f"Check the spelling, and {_LOG_IN}, with a token that may read it."
        )
    if status == 429:
        return f"The Hub's rate limit was reached (HTTP 429). Wait a few minutes, {_LOG_IN}, or use --offline."
    if status is not None:
        return f"The Hub answered HTTP {status} for {repo_id}. Try again later, or use --offline for a cached copy."
    if isinstance(error, OSError) and error.filename:
        return f"The Hub cache could not be written: {error}. Free some room, or set HF_HUB_CACHE to a writable folder."
    return (
        f"The Hub at {constants.ENDPOINT} could not be reached for {repo_id} ({type(error).__name__}). "
        "Check the connection, or use --offline for a cached copy."
    )


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the library, and then put its settings back for a program that uses it too."""
    logger = logging.getLogger("huggingface_hub")
    level, had_bars = logger.level, not are_progress_bars_disabled()
    with warnings.catch_warnings(action="ignore"):
        logger.setLevel(logging.CRITICAL)
        disable_progress_bars()
        try:
            yield
        finally:
            logger.setLevel(level)
            if had_bars:
                enable_progress_bars()
