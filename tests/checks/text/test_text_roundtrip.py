import pytest

from support import tiny
from support.auditing import kinds, run_check


def replacing(repo, old, new):
    return repo.set("tokenizer.json", normalizer={"type": "Replace", "pattern": {"Regex": old}, "content": new})


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.coded, tiny.sentencepiece, tiny.wordpiece])
def test_healthy_families_pass(tmp_path, build):
    assert set(kinds(run_check("text-roundtrip", build(tmp_path))).values()) <= {"note"}


def test_an_unknown_token_is_a_note(tmp_path):
    assert kinds(run_check("text-roundtrip", tiny.wordpiece(tmp_path))) == {"text-unknown": "note"}


@pytest.mark.parametrize(
    ("old", "new", "severity"), [(" +", " ", "error"), ("ё", "", "error"), ("\x07", "", "warning")]
)
def test_a_normalizer_that_loses_text(tmp_path, old, new, severity):
    (found,) = run_check("text-roundtrip", replacing(tiny.byte_level(tmp_path), old, new)).findings
    assert (found.kind, found.severity, found.subjects[0]) == ("text-changed", severity, "normalizer")


def test_deep_finds_one_scalar_among_all(tmp_path):
    (found,) = run_check("text-roundtrip", replacing(tiny.byte_level(tmp_path), "\U000f1234", ""), deep=True).findings
    assert found.subjects == ("normalizer", "U+F1234")


@pytest.mark.parametrize(("step", "expected"), [("NFC", {"text-normalized": "note"}), ("Lowercase", {})])
def test_declared_folding_is_no_damage(tmp_path, step, expected):
    repo = tiny.byte_level(tmp_path).set("tokenizer.json", normalizer={"type": step})
    assert kinds(run_check("text-roundtrip", repo)) == expected


@pytest.mark.parametrize("static", [False, True])
def test_an_added_token_that_is_read_as_bytes(tmp_path, static):
    repo = tiny.byte_level(tmp_path)
    for text in ("Zürich", "Zurich", "Москва"):
        repo.add_token(text, special=False)
    (found,) = run_check("text-roundtrip", repo, static=static).findings
    assert (found.kind, found.subjects) == ("added-token-garbled", ("Zürich",))
