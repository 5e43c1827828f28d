"""A part of a file on the Hub, through huggingface_hub's own session and token."""

from contextlib import ExitStack
from typing import Any

from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status  # type: ignore[attr-defined]

_CHUNK = 2**16


def fetch_range(url: str, start: int, length: int) -> bytes:
    """Streamed, since a mirror that ignores the range would send all the weights."""
    headers = {**build_hf_headers(), "Range": f"bytes={start}-{start + length - 1}", "Accept-Encoding": "identity"}
    asking = {"headers": headers, "timeout": constants.HF_HUB_DOWNLOAD_TIMEOUT}
    session: Any = get_session()
    with ExitStack() as stack:
        if callable(session.stream):
            response = stack.enter_context(session.stream("GET", url, follow_redirects=True, **asking))
            chunks = response.iter_bytes(_CHUNK)
        else:  # Releases before 1.0 use requests.
            response = stack.enter_context(session.get(url, stream=True, **asking))
            chunks = response.iter_content(_CHUNK)
        if response.status_code == 416:
            return b""
        hf_raise_for_status(response)
        skipped, data = 0 if response.status_code == 206 else start, bytearray()
        for chunk in chunks:
            data += chunk
            if len(data) >= skipped + length:
                break
        return bytes(data[skipped : skipped + length])
