import random
import struct

import gguf
import pytest
from gguf import GGUFValueType as Type

from support import gguf_files
from tokaudit.source.files.gguf_header import BLOCKS, BrokenGguf, read_header

EVERY_TYPE = {
    "u8": (255, Type.UINT8), "i8": (-128, Type.INT8), "u16": (65535, Type.UINT16), "i16": (-2, Type.INT16),
    "u32": 2**32 - 1, "i32": -3, "u64": (2**63, Type.UINT64), "i64": (-(2**63), Type.INT64), "f32": 0.1,
    "f64": (0.1, Type.FLOAT64), "bool": True, "text": "汉\0é", "bools": [True, False], "floats": [0.5, -1.25],
    "texts": ["a", "", "😀"], "bytes": (b"\x00\xff", Type.ARRAY),
}  # fmt: skip


def read(raw, size=-1):
    return read_header(lambda start, length: raw[start : start + length], len(raw) if size == -1 else size)


def text(value):
    return struct.pack("<Q", len(value)) + value


def file_of(*entries, version=3, tensors=0):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, len(entries)) + b"".join(entries)


def array(kind, count, body=b""):
    return text(b"key") + struct.pack("<IIQ", 9, kind, count) + body


def oracle(path):
    reader = gguf.GGUFReader(path)
    metadata = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    return metadata, {tensor.name: tensor.data.shape for tensor in reader.tensors}


@pytest.fixture
def small(tmp_path):
    return gguf_files.write(tmp_path / "small.gguf", EVERY_TYPE, rows=4).read_bytes()


@pytest.mark.parametrize("metadata", [lambda: EVERY_TYPE, gguf_files.byte_level, gguf_files.sentencepiece])
def test_it_reads_what_the_gguf_package_reads(tmp_path, metadata):
    path = gguf_files.write(tmp_path / "m.gguf", metadata(), rows=7)
    header = read(path.read_bytes())
    assert (header.metadata, header.shapes) == oracle(path) and header.fault is None
    (tmp_path / "copy.gguf").write_bytes(header.without_tensors())
    assert oracle(tmp_path / "copy.gguf") == (header.metadata, {})


def test_a_published_vocabulary_is_read_as_the_gguf_package_reads_it(shared):
    path = shared / "gguf" / "ggml-vocab-bert-bge.gguf"
    assert read(path.read_bytes()).metadata == oracle(path)[0]


def test_strings_that_straddle_reads_arrive_whole():
    tokens = [f"{id}é" * (id % 90) for id in range(12_000)]
    raw = file_of(array(8, len(tokens), b"".join(text(token.encode()) for token in tokens)))
    assert len(raw) > 2**21 and read(raw).metadata == read(raw, None).metadata == {"key": tokens}


def test_tokens_that_are_not_utf8_stay_distinct():
    assert len(set(read(file_of(array(8, 2, text(b"\xfe") + text(b"\xff")))).metadata["key"])) == 2


def test_block_sizes_are_the_gguf_packages():
    assert {kind: gguf.GGML_QUANT_SIZES[kind] for kind in BLOCKS} == BLOCKS


def test_every_truncation_is_named(small):
    metadata = len(read(small).raw)
    for length in range(1, metadata):
        for size in (length, None):
            with pytest.raises(BrokenGguf, match=f"truncated or corrupt: it ends after {length} bytes"):
                read(small[:length], size)
    for length in range(metadata, len(small)):
        header = read(small[:length])
        assert "truncated" in header.fault and header.metadata["text"] == EVERY_TYPE["text"]


@pytest.mark.parametrize(
    ("raw", "said"),
    [
        (b"PK\x03\x04", "not a GGUF file"),
        (b"tjgg....", "GGML format"),
        (file_of(version=1), "version 1"),
        (file_of(version=3 << 24), "big-endian"),
        (file_of(tensors=2**60), "tensors, and the limit"),
        (file_of(struct.pack("<Q", 2**62)), "metadata key 1 of 1 declares"),
        (file_of(array(8, 2**40)), "'key' declares 1,099,511,627,776 entries"),
        (file_of(array(8, 1, struct.pack("<Q", 2**63))), "bytes, and the limit"),
        (file_of(array(9, 1)), "array of arrays"),
        (file_of(array(77, 1)), "unknown type 77"),
        (file_of(array(4, 0), array(4, 0)), "'key' twice"),
    ],
)
def test_a_corrupt_header_of_a_huge_file_is_refused_after_one_read(raw, said):
    asked = []

    def fetch(start, length):
        asked.append(length)
        return raw[start:].ljust(length, b"\0")

    with pytest.raises(BrokenGguf, match=said):
        read_header(fetch, 40 * 2**30)
    assert asked == [2**20]


def test_random_damage_raises_nothing_else(small):
    chance, refused = random.Random(0), 0
    for _ in range(2000):
        raw = bytearray(small)
        for _ in range(chance.randint(1, 3)):
            raw[chance.randrange(len(raw))] = chance.choice([0, 1, 8, 9, 255, chance.randrange(256)])
        try:
            read(bytes(raw))
        except BrokenGguf:
            refused += 1
    assert 500 < refused < 2000
