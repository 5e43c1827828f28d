import base64
import struct

import pytest

from support import tiny
from support.auditing import kinds, run_check

FILE = "tokenizer.json"


def replacing(new, **pattern):
    return {"type": "Replace", "pattern": pattern, "content": new}


def mapping(letter, new):
    """A character map with one rule."""
    units = [0] * 768
    units[0], node = 256 << 10, 256 ^ ord(letter)
    units[node], units[512] = (node ^ 512) << 10 | 0x100 | ord(letter), 1 << 31
    blob = struct.pack("<769I", 768 * 4, *units) + new.encode() + b"\0"
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(blob).decode()}


def normalizing(path, *steps):
    inner = {"type": "Sequence", "normalizers": list(steps)}
    return tiny.byte_level(path).set(FILE, normalizer={"type": "Sequence", "normalizers": [inner]})


@pytest.mark.parametrize(
    ("step", "back"),
    [
        (replacing("rose", String="tulip"), "rose"),
        (replacing("rose", Regex=r"(?i)\btul[iy]ps?\b"), "rose"),
        (replacing("net", Regex=r"(?<=example\.)\p{L}+"), "example.net"),
        (replacing("", String="not "), ""),
        (mapping("x", "rose"), "rose"),
    ],
)
def test_a_normalizer_that_changes_a_word(tmp_path, step, back):
    (found,) = run_check("text-rewrite", normalizing(tmp_path, step)).findings
    assert (found.kind, found.severity, found.witness.decoded) == ("normalizer", "error", {"call": back})


def test_a_decoder_that_changes_a_word(tmp_path):
    repo = tiny.byte_level(tmp_path)
    with repo.edit(FILE) as file:
        file["decoder"] = {"type": "Sequence", "decoders": [file["decoder"], replacing("rose", String="tulip")]}
    assert kinds(run_check("text-rewrite", repo, static=True)) == {"decoder": "error"}
    assert run_check("text-rewrite", repo).findings[0].witness.decoded == {"call": "rose"}


def test_an_added_word_with_the_id_of_another(tmp_path):
    repo = tiny.byte_level(tmp_path)
    repo.write("added_tokens.json", {"tulip": repo.id_of("a")})
    (found,) = run_check("text-rewrite", repo, static=True).findings
    assert (found.kind, found.subjects) == ("added-token", ("tulip",))


def test_case_accents_and_spacing_are_healthy(tmp_path):
    steps = [replacing(new, String=old) for old, new in [("É", "e"), ("ß", "ss"), ("ø", "o"), ("``", '"')]]
    repo = normalizing(tmp_path, {"type": "NFKC"}, replacing(" ", Regex=" {2,}"), mapping("X", "x"), *steps)
    repo.add_token("tulip", special=False)
    result = run_check("text-rewrite", repo)
    assert (result.status, result.findings) == ("pass", ())
