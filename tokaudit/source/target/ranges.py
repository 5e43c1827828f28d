"""A part of a file on the Hub, through huggingface_hub's own session and token."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status  # type: ignore[attr-defined]

_CHUNK = 2**16
_CONTENT_RANGE = re.compile(r"bytes (\d{1,19})-\d{1,19}/(?:(\d{1,19})|\*)", re.IGNORECASE)


class RangeIgnored(Exception):
    """The reply is not the part that was asked for. Asking again would not help."""


class CutShort(ConnectionError):
    """The reply ended early, though the HTTP library saw nothing wrong."""


def fetch_range(url: str, start: int, length: int, size: int | None) -> bytes:
    """Exactly these bytes, or fewer at the file's end. `size` is the file's, where a listing gave it.

    The status and headers are judged before the body is touched, since a mirror that ignores the range sends all the
    weights.
    """
    if length <= 0:  # HTTP cannot spell an empty range, and a server answers a malformed one with the whole file.
        return b""
    with _streamed(url, f"bytes={start}-{start + length - 1}") as (response, chunks):
        if response.status_code == 416 and start >= (size or 0):
            return b""
        if response.status_code >= 400:
            hf_raise_for_status(response)
        span = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "").strip())
        if response.status_code != 206 or not span or int(span[1]) != start:
            raise RangeIgnored
        size = int(span[2]) if span[2] else size
        wanted, data = length if size is None else max(min(length, size - start), 0), bytearray()
        for chunk in chunks:
            data += chunk
            if len(data) > wanted:
                break
        if len(data) < wanted:
            raise CutShort
        return bytes(data[:wanted])


@contextmanager
def _streamed(url: str, span: str) -> Iterator[tuple[Any, Iterator[bytes]]]:
    """A reply and its unread body. Leaving the block hangs up on what is left of that."""
    headers = {**build_hf_headers(), "Range": span, "Accept-Encoding": "identity"}
    asking = {"headers": headers, "timeout": constants.HF_HUB_DOWNLOAD_TIMEOUT}
    session: Any = get_session()
    if callable(session.stream):
        with session.stream("GET", url, follow_redirects=True, **asking) as response:
            yield response, response.iter_bytes(_CHUNK)
    else:  # Releases before 1.0 use requests.
        with session.get(url, stream=True, **asking) as response:
            yield response, response.iter_content(_CHUNK)
