import pytest
from tokenizers import Tokenizer

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended

TRUNCATION = {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
PADDING = {"direction": "Right", "pad_to_multiple_of": None, "pad_id": 0, "pad_type_id": 0, "pad_token": "!"}


def run(repo):
    return run_check("saved-state", repo, static=True)


@pytest.mark.parametrize(
    "state",
    [
        {"truncation": TRUNCATION},
        {"padding": {**PADDING, "strategy": "BatchLongest"}},
        {"truncation": TRUNCATION, "padding": {**PADDING, "strategy": {"Fixed": 8}}},
    ],
)
def test_limits_are_one_warning(tmp_path, state):
    result = run(tiny.byte_level(tmp_path).set("tokenizer.json", **state))
    assert kinds(result) == {"saved-limits": "warning"}
    assert result.findings[0].subjects == tuple(state)


@pytest.mark.parametrize(("rate", "expected"), [(0.1, {"dropout": "error"}), (0.0, {}), ("much", {})])
def test_dropout(tmp_path, rate, expected):
    repo = tiny.byte_level(tmp_path)
    with repo.edit("tokenizer.json") as file:
        file["model"]["dropout"] = rate
    assert kinds(run(repo)) == expected


def test_sampling(tmp_path):
    repo = tiny.sentencepiece(tmp_path).set("tokenizer_config.json", sp_model_kwargs={"enable_sampling": True})
    assert kinds(run(repo)) == {"sampling": "warning"}
    assert kinds(run(repo.remove("tokenizer.json"))) == {"sampling": "error"}


def test_fix_clears_both_limits(tmp_path):
    repo = tiny.byte_level(tmp_path)
    healthy = repo.json("tokenizer.json")
    repo.set("tokenizer.json", truncation=TRUNCATION, padding={**PADDING, "strategy": {"Fixed": 8}})
    assert mended(mend(repo, "saved-state")) == {"saved-limits"}
    assert repo.json("tokenizer.json") == healthy


def test_fix_clears_dropout(tmp_path):
    repo = tiny.byte_level(tmp_path)
    healthy = repo.json("tokenizer.json")
    with repo.edit("tokenizer.json") as file:
        file["model"]["dropout"] = 0.1
    assert mended(mend(repo, "saved-state")) == {"dropout"}
    assert repo.json("tokenizer.json") == healthy


def test_fix_deletes_sampling_and_keeps_the_other_arguments(tmp_path):
    arguments = {"enable_sampling": True, "alpha": 0.1}
    repo = tiny.sentencepiece(tmp_path).set("tokenizer_config.json", sp_model_kwargs=arguments)
    assert mended(mend(repo, "saved-state")) == {"sampling"}
    assert repo.json("tokenizer_config.json")["sp_model_kwargs"] == {"alpha": 0.1}


@pytest.mark.parametrize(("saved", "sentence_limit", "limit"), [(8, None, 512), (4096, None, 512), (8, 256, 256)])
def test_fix_keeps_an_encoders_input_within_its_limit(tmp_path, saved, sentence_limit, limit):
    state = {"truncation": {**TRUNCATION, "max_length": saved}, "padding": {**PADDING, "strategy": {"Fixed": saved}}}
    repo = tiny.wordpiece(tmp_path).set("tokenizer.json", **state)
    if sentence_limit:
        repo.set("sentence_bert_config.json", max_seq_length=sentence_limit)
    assert mended(mend(repo, "saved-state")) == {"saved-limits"}
    raw = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert (len(raw.encode("a " * 9999).ids), len(raw.encode("a").ids)) == (limit, 3)
    assert kinds(run(repo)) == {"saved-limits": "note"}


def test_an_encoder_may_truncate_at_its_limit(tmp_path):
    assert not run(
        tiny.wordpiece(tmp_path).set("tokenizer.json", truncation={**TRUNCATION, "max_length": 512})
    ).findings


def test_an_encoder_of_unknown_length_gets_no_edit(tmp_path):
    repo = tiny.wordpiece(tmp_path).remove("config.json").set("tokenizer_config.json", model_max_length=1e30)
    (finding,) = run(repo.set("tokenizer.json", truncation=TRUNCATION)).findings
    assert not finding.edits and "null" not in finding.fix
