"""Reads the start of a GGUF file: its metadata and its tensors' shapes. No length in it is believed unchecked.

The `gguf` package needs the whole file on disk, and ten seconds for a large vocabulary.
"""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Fetch = Callable[[int, int], bytes]
"""(offset, length) -> the file's bytes there, or fewer at its end."""

# The largest real headers have 20 MB, under a hundred keys and about a million values.
MAX_BYTES = 256 * 2**20
_MAX_VALUES, _MAX_KEYS, _MAX_TENSORS, _MAX_NAME, _MAX_DIMENSIONS = 2**23, 2**16, 2**18, 2**16 - 1, 4
_FIRST_READ, _LONGEST_READ = 2**20, 4 * 2**20
_STRING, _ARRAY = 8, 9
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_LENGTH = struct.Struct("<Q")
_TENSOR_COUNT = (8, 16)
BLOCKS = {
    0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34), 10: (256, 84),
    11: (256, 110), 12: (256, 144), 13: (256, 176), 14: (256, 210), 16: (256, 66), 17: (256, 74), 18: (256, 98),
    19: (256, 50), 20: (32, 18), 21: (256, 110), 22: (256, 82), 23: (256, 136), 24: (1, 1), 25: (1, 2), 26: (1, 4),
    27: (1, 8), 28: (1, 8), 29: (256, 56), 30: (1, 2), 34: (256, 54), 35: (256, 66), 39: (32, 17),
}  # fmt: skip
"""A tensor type -> the weights and the bytes in one block of it."""


class BrokenGguf(ValueError):
    """Says what is wrong with the file, which it calls "it"."""


class OversizedGguf(BrokenGguf):
    """A length is past a limit, and the file is large enough for it to be true."""


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any] = field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Rows first, as in safetensors. The file has them the other way round."""
    raw: bytes = b""
    """The file, up to the end of its metadata."""
    blanks: tuple[tuple[int, int], ...] = ()
    """The spans of `raw` that promise tensors and further files. With zeros there, it is a whole GGUF file."""
    fault: str | None = None
    """What is wrong after the metadata, such as weights that are cut short."""
    entries: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Key -> the span of `raw` that holds it and its value."""

    def without_tensors(self) -> bytes:
        copy = bytearray(self.raw)
        for start, end in self.blanks:
            copy[start:end] = bytes(end - start)
        return bytes(copy)


def read_header(fetch: Fetch, size: int | None) -> Header:
    """Raises BrokenGguf unless the metadata is whole. `size` is the file's, where that is known."""
    reader = _Reader(fetch, size)
    _require_format(reader)
    tensors, keys = reader.count("tensors", _MAX_TENSORS), reader.count("metadata keys", _MAX_KEYS)
    metadata: dict[str, Any] = {}
    blanks, entries = [_TENSOR_COUNT], {}
    for number in range(1, keys + 1):
        reader.place = f"metadata key {number} of {keys}"
        begin, key = reader.at, reader.string(_MAX_NAME)
        reader.place = f"the value of {key[:80]!r}"
        if key in metadata:
            raise BrokenGguf(f"it is corrupt: it has the key {key[:80]!r} twice")
        kind, start = reader.number("I"), reader.at
        metadata[key] = reader.value(kind)
        entries[key] = begin, reader.at
        if key == "split.count" and kind in _SCALARS:
            blanks.append((start, reader.at))
    raw, fault = bytes(reader.data[: reader.at]), None
    shapes: dict[str, tuple[int, ...]] = {}
    try:
        shapes, extent = _read_tensors(reader, tensors)
        if tensors:
            _require_weights(reader.at, extent, metadata.get("general.alignment", 32), size)
    except OversizedGguf:
        raise
    except BrokenGguf as error:
        fault = str(error)
    return Header(metadata, shapes, raw, tuple(blanks), fault, entries)


def _require_format(reader: "_Reader") -> None:
    magic = reader.take(4)
    if magic in (b"lmgg", b"fmgg", b"tjgg"):
        raise BrokenGguf("it has the GGML format that came before GGUF, which llama.cpp no longer reads")
    if magic != b"GGUF":
        raise BrokenGguf(f"it is not a GGUF file: it starts with {repr(magic)[1:]} in place of 'GGUF'")
    version = reader.number("I")
    if version in (2 << 24, 3 << 24):
        raise BrokenGguf("it is big-endian, which llama.cpp reads only on a big-endian machine")
    if version not in (2, 3):
        raise BrokenGguf(f"it declares GGUF version {version}, and only versions 2 and 3 can be read")


def _read_tensors(reader: "_Reader", count: int) -> tuple[dict[str, tuple[int, ...]], int]:
    """The shapes, and how many bytes of weights they need at least."""
    shapes, extent = {}, 0
    for number in range(1, count + 1):
        reader.place = f"the description of tensor {number} of {count}"
        name = reader.string(_MAX_NAME)
        shape = tuple(reader.numbers("Q", reader.count("dimensions", _MAX_DIMENSIONS, "I", ours=False)))[::-1]
        weights, block = BLOCKS.get(reader.number("I"), (1, 0))  # A newer type counts from its offset alone.
        shapes[name], extent = shape, max(extent, reader.number("Q") + math.prod(shape) // weights * block)
    return shapes, extent


def _require_weights(header_end: int, extent: int, alignment: object, size: int | None) -> None:
    if type(alignment) is not int or alignment <= 0 or alignment.bit_count() != 1:
        raise BrokenGguf("it is corrupt: 'general.alignment' is not a power of two")
    needed = header_end + -header_end % alignment + extent
    if size is not None and size < needed:
        raise BrokenGguf(f"it is truncated: its tensors need {needed:,} bytes, and it has {size:,}")


class _Reader:
    def __init__(self, fetch: Fetch, size: int | None) -> None:
        self._fetch, self._size, self._values_left = fetch, size, _MAX_VALUES
        self.data, self.at, self.place = bytearray(), 0, "the header"

    def take(self, length: int) -> bytes:
        self._reach(self.at + length)
        self.at += length
        return bytes(self.data[self.at - length : self.at])

    def numbers(self, code: str, count: int) -> list[Any]:
        return list(struct.unpack(f"<{count}{code}", self.take(count * struct.calcsize(f"<{code}"))))

    def number(self, code: str) -> Any:
        return self.numbers(code, 1)[0]

    def count(self, things: str, limit: int, code: str = "Q", *, ours: bool = True) -> int:
        """`ours` is false where the limit is the format's, so that no sound file is past it."""
        count: int = self.number(code)
        if count > limit:
            what = f"{self.place} declares {count:,} {things}, and the limit is {limit:,}"
            if ours and self._size is not None and count <= self._size:
                raise OversizedGguf(what)
            raise BrokenGguf(f"it is corrupt: {what}")
        return count

    def string(self, limit: int = MAX_BYTES) -> str:
        return self.take(self.count("bytes", limit, ours=limit == MAX_BYTES)).decode(errors="backslashreplace")

    def value(self, kind: int) -> Any:
        if kind != _ARRAY:
            return self.string() if kind == _STRING else self.number(self._code(kind))
        kind, count = self.number("I"), self.count("entries", self._values_left)
        self._values_left -= count
        return self._strings(count) if kind == _STRING else self.numbers(self._code(kind), count)

    def _code(self, kind: int) -> str:
        if kind == _ARRAY:
            raise BrokenGguf(f"{self.place} is an array of arrays, which llama.cpp refuses")
        if kind not in _SCALARS:
            raise BrokenGguf(f"it is corrupt: {self.place} has the unknown type {kind}")
        return _SCALARS[kind]

    def _strings(self, count: int) -> list[str]:
        """`string` for each, spelled out where the bytes are at hand: a vocabulary has half a million."""
        self._reach(self.at + count * _LENGTH.size)
        strings, data, at, have, length_at = [], self.data, self.at, len(self.data), _LENGTH.unpack_from
        for _ in range(count):
            if (start := at + 8) <= have and (end := start + length_at(data, at)[0]) <= have:
                strings.append(data[start:end].decode("utf-8", "backslashreplace"))
                at = end
            else:
                self.at = at
                strings.append(self.string())
                at, have = self.at, len(data)
        self.at = at
        return strings

    def _reach(self, end: int) -> None:
        if end <= (have := len(self.data)):
            return
        if self._size is not None and end > self._size:
            raise self._ends(self._size)
        if end > MAX_BYTES:
            raise OversizedGguf(f"{self.place} reaches past the {MAX_BYTES:,} bytes that a header may have")
        ahead = max(end, have + min(max(have, _FIRST_READ), _LONGEST_READ))
        self.data += self._fetch(have, min(ahead, self._size or ahead) - have)
        if len(self.data) < end:
            raise self._ends(len(self.data))

    def _ends(self, size: int) -> BrokenGguf:
        if not size:
            return BrokenGguf("it is empty")
        return BrokenGguf(f"it is truncated or corrupt: it ends after {size:,} bytes, in the middle of {self.place}")
