import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended

SENTENCE, KIND = "sentence_bert_config.json", "config-length-past-positions"


@pytest.mark.parametrize(
    ("limit", "expected"), [(512, {}), (None, {}), (513, {KIND: "warning"}), ("512", {"length-invalid": "warning"})]
)
def test_the_sentence_length(tmp_path, limit, expected):
    repo = tiny.wordpiece(tmp_path).set(SENTENCE, max_seq_length=limit)
    assert kinds(run_check("settings", repo)) == {"uncased": "note", **expected}


def test_it_is_mended(tmp_path):
    repo = tiny.wordpiece(tmp_path).set(SENTENCE, max_seq_length=2048)
    assert mended(mend(repo, "settings")) == {KIND}
    assert repo.json(SENTENCE)["max_seq_length"] == 512


def test_rotary_positions_do_not_crash(tmp_path):
    repo = tiny.byte_level(tmp_path).set(SENTENCE, max_seq_length=2 * tiny.CONTEXT)
    assert kinds(run_check("settings", repo)) == {KIND: "note"}


@pytest.mark.parametrize(
    ("model_type", "more", "expected"), [("gpt2", 0, {}), ("gpt2", 9, {KIND: "warning"}), ("llama", 9, {})]
)
def test_the_generation_length(tmp_path, model_type, more, expected):
    repo = tiny.byte_level(tmp_path).set("config.json", model_type=model_type)
    assert kinds(run_check("settings", repo.set("generation_config.json", max_length=tiny.CONTEXT + more))) == expected
