"""`enable_sampling` counts only where the tokenizer obeys it."""

from support import tiny
from support.auditing import audit, kinds

CONFIG = "tokenizer_config.json"
CHECKS = ("saved-state", "path-agreement", "determinism", "vocabulary")


def test_a_key_that_nothing_reads_passes(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, sp_model_kwargs={"enable_sampling": True})
    result = audit(repo, select=CHECKS)
    assert {id: result.check(id).status for id in CHECKS} == dict.fromkeys(CHECKS, "pass")
    assert not result.findings


def test_a_class_that_samples_is_caught(tmp_path):
    repo = tiny.sentencepiece(tmp_path).remove("tokenizer.json").remove("config.json")
    (tmp_path / "tokenizer.model").rename(tmp_path / "spiece.model")
    sampling = {"enable_sampling": True, "alpha": 0.5}
    repo.set(CONFIG, tokenizer_class="BertGenerationTokenizer", sp_model_kwargs=sampling)
    result = audit(repo, select=CHECKS)
    assert kinds(result) == {"sampling": "error", "random-ids": "error"}
    determinism = result.check("determinism")
    assert determinism.status == "blocked" and "enable_sampling" in determinism.reason
