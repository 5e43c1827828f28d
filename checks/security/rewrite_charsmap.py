"""The rules of a precompiled character map: SentencePiece's double-array trie, then the texts that it points to."""

import struct
from collections import defaultdict
from collections.abc import Iterator

from tokaudit import Blocked

MOST_STEPS, LONGEST = 3_000_000, 1000
"""The standard maps take about a tenth of these steps. A crafted trie can have cycles."""


def rules(blob: bytes) -> Iterator[tuple[str, str]]:
    """Each text and its replacement. A map that is cut short has none, and does not load either."""
    size = int.from_bytes(blob[:4], "little")
    if not 4 <= size <= len(blob) - 4:
        return
    units, texts = struct.unpack_from(f"<{size // 4}I", blob, 4), blob[4 + size :]
    children: dict[int, list[tuple[bytes, int, int]]] = defaultdict(list)
    for index, unit in enumerate(units):
        if 0 < (label := unit & 0x800000FF) < 256:
            children[index ^ label].append((bytes([label]), index ^ _offset(unit), unit & 0x100))
    pending, steps = [(b"", _offset(units[0]))], 0
    while pending:
        prefix, base = pending.pop()
        for byte, below, is_end in children.get(base, ()):
            key, steps = prefix + byte, steps + 1
            if steps > MOST_STEPS or len(key) > LONGEST:
                raise Blocked("A precompiled character map has too many rules to examine. Do not trust it.")
            if is_end and below < len(units):
                start = units[below] & 0x7FFFFFFF
                value = texts[start : start + LONGEST].partition(b"\0")[0]
                yield key.decode(errors="replace"), value.decode(errors="replace")
            if below in children:
                pending.append((key, below))


def _offset(unit: int) -> int:
    return (unit >> 10) << ((unit & 0x200) >> 6)
