"""The header of a safetensors file, from ranged reads.

The safetensors library maps the whole file and refuses a partial one, and huggingface_hub's reader downloads all the
weights from a mirror that ignores ranges.
"""

import json
from collections.abc import Callable

from tokaudit.core.errors import Unavailable
from tokaudit.source.target import limits
from tokaudit.source.target.source import Entry, Span

_LENGTH_BYTES = 8
# Enough for most headers, which then cost one request.
_FIRST_READ = 100_000


def read_entries(name: str, read: Callable[[int, int], bytes], size: int | None) -> dict[str, Entry]:
    """Empty for a Git LFS pointer or another format. `read` takes an offset and a length, and `size` is the file's."""
    first = read(0, _FIRST_READ)
    length, raw = int.from_bytes(first[:_LENGTH_BYTES], "little"), first[_LENGTH_BYTES:]
    # Text has no zero bytes, and the length of any real header ends in some.
    if not raw.startswith(b"{") or first[_LENGTH_BYTES - 1]:
        return {}
    if size is not None and _LENGTH_BYTES + length > size:
        raise _damaged(name, "is longer than the file")
    limits.require(f"The header of {name} has", length, "bytes", limits.HEADER_BYTES)
    raw = raw[:length] if len(raw) >= length else raw + read(len(first), length - len(raw))
    limits.require_json(f"The header of {name}", raw)
    try:
        header = json.loads(raw)
    except ValueError:
        raise _damaged(name, "is not JSON") from None
    data = _LENGTH_BYTES + length
    return {
        tensor: Entry(tuple(entry["shape"]), str(entry.get("dtype"))[:20], data, _span(entry.get("data_offsets"), data))
        for tensor, entry in header.items()
        if isinstance(entry, dict) and isinstance(entry.get("shape"), list)
    }


def _span(offsets: object, data: int) -> Span | None:
    if isinstance(offsets, list) and [*map(type, offsets)] == [int, int] and 0 <= offsets[0] <= offsets[1] < 2**62:
        return data + offsets[0], offsets[1] - offsets[0]
    return None


def _damaged(name: str, fault: str) -> Unavailable:
    return Unavailable(f"{name} is damaged: its header {fault}. Download or save it again.")
