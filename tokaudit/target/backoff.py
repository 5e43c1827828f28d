"""Asks a busy Hub again, on the schedule of huggingface_hub's `http_backoff`.

The client applies that to parts of a download only, differently in each release, and never to a listing or a
safetensors header. `http_backoff` takes a URL, so it cannot wrap those calls.
"""

import re
from collections.abc import Callable, Mapping
from time import monotonic, sleep
from typing import Any, TypeVar

T = TypeVar("T")

_BUSY = (408, 429, 500, 502, 503, 504)
_WAITS = (1, 2, 4, 8, 8)
# The Hub counts requests in windows of five minutes. A much longer wait is an outage, and is better reported.
_LONGEST_WAIT = 600


def patiently(ask: Callable[[], T]) -> T:
    """What `ask` returns, or its last error."""
    for usual in _WAITS:
        started = monotonic()
        try:
            return ask()
        except Exception as error:
            response = _response(error)
            if getattr(response, "status_code", None) not in _BUSY:
                raise
            wait = _asked_wait(response.headers) or usual
            # An attempt as long as the whole schedule is one in which the client went through it.
            if wait > _LONGEST_WAIT or monotonic() - started >= sum(_WAITS):
                raise
        sleep(wait)
    return ask()


def _response(error: BaseException) -> Any:
    """A download hides the Hub's answer behind an error of its own."""
    response = getattr(error, "response", None)
    return getattr(error.__cause__, "response", None) if response is None else response


def _asked_wait(headers: Mapping[str, str]) -> int | None:
    """With a second more, since the Hub rounds down."""
    spent = re.search(r"\br=0\s*;\s*t=(\d{1,9})", headers.get("RateLimit", ""))
    asked = spent or re.fullmatch(r"\s*(\d{1,9})\s*", headers.get("Retry-After", ""))
    return int(asked[1]) + 1 if asked else None
