"""One cause is one finding, and it is still reported when the check that usually has it is left out."""

import pytest

from support import tiny
from support.auditing import audit, kinds

FILE = "tokenizer.json"


def swapped(path):
    with (repo := tiny.sentencepiece(path)).edit(FILE) as data:
        ids = data["model"]["vocab"]
        ids["▁the"], ids["▁and"] = ids["▁and"], ids["▁the"]
    return repo


def broken_merge(path):
    with (repo := tiny.byte_level(path)).edit(FILE) as data:
        data["model"]["merges"].append(["zzq", "q"])
    return repo


def dropout(path):
    with (repo := tiny.byte_level(path)).edit(FILE) as data:
        data["model"]["dropout"] = 0.3
    return repo


@pytest.mark.parametrize(
    ("build", "owner", "kind", "other", "stand_in"),
    [
        (swapped, "loader-parity", "moved-ids", "token-ids", "vocabularies-differ"),
        (broken_merge, "load", "file-rejected", "vocabulary", "broken-merge"),
        (dropout, "saved-state", "dropout", "path-agreement", "random-ids"),
    ],
)
def test_one_check_reports_it(tmp_path, build, owner, kind, other, stand_in):
    repo = build(tmp_path)
    assert kinds(audit(repo, select=(owner, other))) == {kind: "error", stand_in: "note"}
    assert kinds(audit(repo, select=(other,))) == {stand_in: "error"}


@pytest.mark.parametrize(
    ("build", "owner", "kind", "other", "stand_in"),
    [
        (swapped, "loader-parity", "moved-ids", "token-ids", "vocabularies-differ"),
        (broken_merge, "load", "file-rejected", "vocabulary", "broken-merge"),
    ],
)
def test_a_skipped_kind_silences_no_other_check(tmp_path, build, owner, kind, other, stand_in):
    assert kinds(audit(build(tmp_path), select=(owner, other), skip=(f"{owner}/{kind}",))) == {stand_in: "error"}


@pytest.mark.parametrize(("flag", "level"), [("add_eos_token", "note"), ("add_bos_token", "warning")])
def test_pooling_follows_a_frame_only_at_the_end_that_it_reads(tmp_path, flag, level):
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", bos_token="<|im_start|>", **{flag: True})
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_lasttoken": true}')
    found = kinds(audit(repo, select=("framing", "model-inputs")))
    assert "flag-not-followed" in found and found["pooled-token-missing"] == level


@pytest.mark.parametrize("has_garbled_token", [True, False])
def test_text_that_the_normalizer_loses_hides_no_fault_of_the_decoder(tmp_path, has_garbled_token):
    with (repo := tiny.byte_level(tmp_path)).edit(FILE) as data:
        data["normalizer"] = {"type": "Replace", "pattern": {"String": "q"}, "content": ""}
    repo.add_token("Zürich" if has_garbled_token else "Zurich", special=False)
    found = kinds(audit(repo, select=("text-roundtrip",)))
    assert found == {"text-changed": "error"} | ({"added-token-garbled": "error"} if has_garbled_token else {})
