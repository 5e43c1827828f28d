"""Asks a busy or unsteady Hub again, on the schedule of huggingface_hub's `http_backoff`.

The client applies that to parts of a download only, differently in each release, and never to a listing or a
ranged read. `http_backoff` takes a URL, so it cannot wrap those calls.
"""

import logging
import re
import threading
from collections.abc import Callable, Mapping
from time import monotonic, sleep
from typing import Any, TypeVar

T = TypeVar("T")

_BUSY = (408, 429, *range(500, 600))
# Each major release of huggingface_hub raises the errors of another of these.
_HTTP_LIBRARIES = ("httpx", "httpcore", "requests", "urllib3")
_WAITS = (1, 2, 4, 8, 8)
# The Hub counts requests in windows of five minutes. A much longer wait is an outage, and is better reported.
_LONGEST_WAIT = 600
_FIRST_TO_WAIT = threading.Lock()


def with_retries(request: Callable[[], T], *, reached: bool = True, by_client: bool = True) -> T:
    """What `request` returns, or its last error.

    A connection that fails is tried again only once the Hub has been `reached`, so that a machine without a network
    is told at once. `by_client` is whether `request` goes through huggingface_hub, which may have tried again itself.
    """
    for usual in _WAITS:
        started = monotonic()
        try:
            return request()
        except Exception as error:
            response = _response(error)
            if not (reached and _is_dropped(error) if response is None else response.status_code in _BUSY):
                raise
            wait = _asked_wait({} if response is None else response.headers) or usual
            # An attempt as long as the whole schedule is one in which the client went through it.
            if wait > _LONGEST_WAIT or (by_client and monotonic() - started >= sum(_WAITS)):
                raise
        _wait(wait, rate_limited=response is not None and response.status_code == 429)
    return request()


def announce_wait(seconds: float, *, rate_limited: bool) -> None:
    """Python writes this to stderr, in a fleet's jobs too, unless the caller has set up logging."""
    cause = "The Hub's rate limit was reached" if rate_limited else "A request to the Hub failed"
    logging.getLogger("tokaudit").warning("tokaudit: %s. Trying again in %g s.", cause, seconds)


def _wait(seconds: int, *, rate_limited: bool) -> None:
    """Requests that run at once meet the same limit, and one of them says so."""
    if not _FIRST_TO_WAIT.acquire(blocking=False):
        return sleep(seconds)
    try:
        announce_wait(seconds, rate_limited=rate_limited)
        return sleep(seconds)
    finally:
        _FIRST_TO_WAIT.release()


def _is_dropped(error: BaseException) -> bool:
    """Whether the connection was refused, broke or timed out."""
    return any(
        isinstance(each, ConnectionError | TimeoutError) or type(each).__module__.startswith(_HTTP_LIBRARIES)
        for each in (error, error.__cause__)
    )


def _response(error: BaseException) -> Any:
    """A download hides the Hub's answer behind an error of its own."""
    response = getattr(error, "response", None)
    return getattr(error.__cause__, "response", None) if response is None else response


def _asked_wait(headers: Mapping[str, str]) -> int | None:
    """With a second more, since the Hub rounds down."""
    spent = re.search(r"\br=0\s*;\s*t=(\d{1,9})", headers.get("RateLimit", ""))
    asked = spent or re.fullmatch(r"\s*(\d{1,9})\s*", headers.get("Retry-After", ""))
    return int(asked[1]) + 1 if asked else None
