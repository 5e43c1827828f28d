"""A repository on the Hub, as a source of files pinned to one commit."""

import logging
import re
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from huggingface_hub import HfApi, hf_hub_download, hf_hub_url
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

from tokaudit.core.errors import Unavailable
from tokaudit.source.target.backoff import announce_wait, with_retries
from tokaudit.source.target.cache import COMMIT, remember, storage_of
from tokaudit.source.target.folder import copy_file, read_range
from tokaudit.source.target.hub_errors import explain
from tokaudit.source.target.ranges import fetch_range
from tokaudit.source.target.safetensors import read_entries
from tokaudit.source.target.source import Entry, HubFile, Span, below
from tokaudit.source.target.spec import Target

_LISTING_SECONDS = 30
_AT_ONCE = 8


class HubSource:
    """Downloads through the standard cache, with the standard token."""

    def __init__(self, target: Target, repo_id: str) -> None:
        self._repo_id = repo_id
        self._revision = target.revision or "main"
        self._prefix = f"{target.subfolder}/" if target.subfolder else ""
        self._entries: dict[str, dict[str, Entry]] = {}
        with self._asking():
            info = with_retries(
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
            cached = Path(
                with_retries(lambda: hf_hub_download(self._repo_id, self._prefix + name, revision=self.commit))
            )
        copy_file(cached, destination)

    def read(self, name: str, start: int, length: int) -> bytes:
        return self.read_spans(name, [(start, length)])[0]

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        if (cached := self._snapshot / (self._prefix + name)).is_file():
            return [read_range(cached, *span) for span in spans]
        with self._asking():
            url = hf_hub_url(self._repo_id, self._prefix + name, revision=self.commit)

            def fetch(span: Span) -> bytes:
                return with_retries(lambda: fetch_range(url, *span, self.files.get(name) or None), by_client=False)

            # The first goes alone, so that a server which refuses is not asked for the rest.
            first = [fetch(span) for span in spans[:1]]
            return [*first, *_fetch_all(fetch, spans[1:])]

    def address(self, name: str) -> HubFile:
        return HubFile(self._repo_id, self._prefix + name, self.commit)

    def tensor_entries(self, name: str) -> dict[str, Entry]:
        if name in self.files and name not in self._entries:
            self._entries[name] = read_entries(name, partial(self.read, name), self.files[name] or None)
        return self._entries.get(name, {})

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
                # A traceback would show the client's error, whose addresses are not masked.
                raise Unavailable(explain(error, self._repo_id, self._revision)) from None


def _fetch_all(fetch: Callable[[Span], bytes], spans: Sequence[Span]) -> list[bytes]:
    """On daemon threads. Python waits for an executor's, so Ctrl-C would have to wait for a stalled request."""
    results: list[Future[bytes]] = [Future() for _ in spans]
    pending = deque(zip(spans, results, strict=True))

    def work() -> None:
        with suppress(IndexError):
            while True:
                span, result = pending.popleft()
                try:
                    result.set_result(fetch(span))
                except Exception as error:
                    result.set_exception(error)

    try:
        for _ in spans[:_AT_ONCE]:
            threading.Thread(target=work, daemon=True).start()
        return [each.result() for each in results]
    finally:
        pending.clear()


def _only_waits(record: logging.LogRecord) -> bool:
    """The client waits by itself within a download. Its own words would name signed addresses."""
    if wait := re.match(r"(Rate limited\. Waiting|Retrying in) (\d+(?:\.\d+)?)s", record.getMessage()):
        announce_wait(float(wait[2]), rate_limited=wait[1].startswith("Rate"))
    return False


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the library but for its waits, and then put its settings back for a program that uses it too."""
    logger, retries = logging.getLogger("huggingface_hub"), logging.getLogger("huggingface_hub.utils._http")
    level, retries_level, had_bars = logger.level, retries.level, not are_progress_bars_disabled()
    with warnings.catch_warnings(action="ignore"):
        logger.setLevel(logging.CRITICAL)
        retries.setLevel(logging.WARNING)
        retries.addFilter(_only_waits)
        disable_progress_bars()
        try:
            yield
        finally:
            logger.setLevel(level)
            retries.setLevel(retries_level)
            retries.removeFilter(_only_waits)
            if had_bars:
                enable_progress_bars()
