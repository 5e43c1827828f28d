"""Each parser gets a valid input with a few faults in it, and may raise only its own error."""

import base64
import copy
import io
import json
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support import gguf_files
from support.mock_hub import safetensors_header
from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.programs import replies
from tokaudit.programs.worker import wire
from tokaudit.run.gate.baseline import read_baseline
from tokaudit.source.files import gguf_header, models
from tokaudit.source.snapshot.tables import read_tables
from tokaudit.source.target.folder import FolderSource

fuzz = settings(max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck])

NUMBERS = [0, 1, 8, 9, 255, 2**31, 2**32 - 1, 2**63, 2**64 - 1]
PIECES = [b"", b"\n", b" ", b"=", b"-", b'"', b"\xff", b"[" * 5000, b"9" * 5000, b"\\ud800", b"1e999"]
PIECES += [number.to_bytes(size, "little") for number in NUMBERS for size in (4, 8) if number < 256**size]
GONE = object()
VALUES = [GONE, None, True, -1, 10**30, 0.5, float("inf"), float("nan"), "", "x", "\ud800", [], {}]
VALUES += [[[]], [None], ["ab"], [[[], 1]], [[0]], {"": {}}, {"id": []}]


@st.composite
def damaged(draw, raw):
    """The bytes with some overwritten, inserted or removed, or cut short."""
    for _ in range(draw(st.integers(1, 3))):
        at, piece = draw(st.integers(0, len(raw))), draw(st.sampled_from(PIECES) | st.binary(max_size=4))
        raw = raw[:at] + piece + raw[at + draw(st.sampled_from([len(piece), 0, 1, len(raw)])) :]
    return raw


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@st.composite
def retyped(draw, document):
    """The JSON, still well formed, with some values replaced or removed."""
    root = [copy.deepcopy(document)]
    for _ in range(draw(st.integers(1, 3))):
        found = list(places(root))[::-1]
        holder, key = found[draw(st.integers(0, len(found) - 1))]
        if (value := draw(st.sampled_from(VALUES))) is not GONE:
            holder[key] = copy.deepcopy(value)
        elif holder is not root:
            del holder[key]
    return json.dumps(root[0]).encode()


def mutated(document, order=None):
    """With `order`, behind its length, which may be damaged too."""

    def framed(body):
        return len(body).to_bytes(8, order) + body if order else body

    raw = json.dumps(document).encode()
    return retyped(document).map(framed) | damaged(raw).map(framed) | damaged(framed(raw))


def survives(parse, valid, inputs, *errors):
    assert parse(valid)

    @fuzz
    @given(inputs)
    def run(raw):
        with suppress(*errors):
            parse(raw)

    run()


def test_safetensors_header(tmp_path):
    def parse(raw):
        (tmp_path / "model.safetensors").write_bytes(raw)
        tables, _ = read_tables(FolderSource(tmp_path))
        assert all(type(size) is int and size > 0 for table in tables.values() for size in table.shape)
        return tables

    valid = safetensors_header({"model.embed_tokens.weight": (300, 8), "lm_head.weight": (300, 8)})
    survives(parse, valid, mutated(json.loads(valid[8:]), "little"), Unavailable)


@pytest.mark.parametrize("size_is_known", [True, False])
def test_gguf(tmp_path, size_is_known):
    def parse(raw):
        header = gguf_header.read_header(lambda at, count: raw[at : at + count], len(raw) if size_is_known else None)
        assert raw.startswith(header.raw) and len(header.without_tensors()) == len(header.raw)
        return header.shapes

    metadata = {"tokens": ["a", "é"], "types": [1, 3], "bos": True, "scores": [0.5], "split.count": 1}
    valid = gguf_files.write(tmp_path / "m.gguf", metadata, rows=2, width=2).read_bytes()
    survives(parse, valid, damaged(valid), gguf_header.BrokenGguf)


def test_ranks():
    def parse(raw):
        ranks = models.read_ranks(raw)
        assert all(type(token) is str and type(rank) is int for token, rank in ranks.items())
        return ranks

    valid = b"".join(b"%s %d\n" % (base64.b64encode(raw), id) for id, raw in enumerate([b"a", b"\xff\0", b" the"]))
    survives(parse, valid, damaged(valid), models.BrokenRanks)


def results(reply):
    parsed = replies.parse_results(reply, 3, replies.is_ids, str)
    assert len(parsed) == 3 and all(replies.is_ids(each) or isinstance(each, replies.Failure) for each in parsed)
    return parsed


def description(reply):
    parsed = replies.parse_description(reply)
    assert all(type(token.id) is int and type(token.text) is str for token in (*parsed.added, *parsed.roles.values()))
    return parsed


TOKEN = {"id": 1, "text": "</s>", "special": True}
DESCRIPTION = {"class_name": "T", "added": [TOKEN], "roles": {"eos_token": dict(TOKEN)}, "special_ids": [1]}
DESCRIPTION |= {"settings": {"model_max_length": 8}, "pipeline": {"normalizer": None}}
RESULTS = {"results": [[1, 2], None, []], "failures": [[1, {"exception": "E", "words": "no", "missing": []}]]}


@pytest.mark.parametrize(("read", "reply"), [(results, RESULTS), (description, DESCRIPTION)], ids=["results", "load"])
def test_worker_reply(read, reply):
    sent = []
    wire.send(SimpleNamespace(send=lambda part: sent.append(bytes(part)) or len(part)), reply)

    def parse(raw):
        return read(wire.receive(SimpleNamespace(recv=io.BytesIO(raw).read)))

    survives(parse, sent[0], mutated(reply, "big"), ValueError, EOFError)


def test_baseline(tmp_path):
    def parse(raw):
        (tmp_path / "baseline.json").write_bytes(raw)
        return [sorted(section.entries) for section in read_baseline(tmp_path / "baseline.json").values()]

    entry = {"check": "c", "kind": "k", "file": "f", "fingerprint": "0", "severity": "error", "subjects": ["a"]}
    audit = {"target": ".", "subfolder": "", "transformers": "5.0.0", "static": True, "findings": [entry]}
    document = {"tokaudit_baseline": 1, "audits": [audit]}
    survives(parse, json.dumps(document).encode(), mutated(document), UsageError)
