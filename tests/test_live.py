import html
import json
import pickle

import pytest
from transformers import AutoTokenizer

import tokaudit
from support import tiny
from tokaudit.report.formats import render
from tokaudit.report.reading import from_document


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "model")


@pytest.fixture
def tokenizer(repo):
    return AutoTokenizer.from_pretrained(repo.path)


def test_a_token_added_in_memory_has_no_row(tokenizer, capsys):
    rows = len(tokenizer)
    assert tokaudit.audit(tokenizer, vocab_size=rows, static=True).verdict == "pass"
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    report = tokaudit.audit(tokenizer, vocab_size=rows, select="id-range")
    assert report.verdict == "fail" and report.audits[0].target.endswith(" in memory)")
    assert "/tokaudit-" not in json.dumps(report.to_dict())
    exec(report.findings[0].reproduce, {"tokenizer": tokenizer})
    assert f"[{rows}]" in capsys.readouterr().out


def test_a_baseline_knows_the_object_again(tokenizer, tmp_path):
    options = {"vocab_size": 10, "static": True}
    tokaudit.audit(tokenizer, write_baseline=tmp_path / "known.json", **options)
    report = tokaudit.audit(tokenizer, baseline=tmp_path / "known.json", **options)
    assert report.verdict == "pass" and not report.notices


def test_the_base_may_be_in_memory_too(repo, tokenizer):
    repo.set("tokenizer.json", normalizer={"type": "Lowercase"})
    (finding,) = tokaudit.audit(repo, base=tokenizer, select="base-parity").findings
    assert finding.kind == "ids-changed" and "/tokaudit-" not in finding.reproduce
    exec(finding.reproduce, {"base_tokenizer": tokenizer})


class Model:
    def save_pretrained(self, folder):
        pytest.fail("A model was saved.")


@pytest.mark.parametrize("given", [None, 5, b"gpt2", ["gpt2"], Model(), AutoTokenizer])
def test_anything_else_is_refused(given):
    with pytest.raises(tokaudit.UsageError, match="loaded tokenizer"):
        tokaudit.audit(given)


def test_a_setting_of_the_base_is_to_be_set_on_the_model(repo, tokenizer):
    tokenizer.eos_token = "<|im_start|>"
    report = tokaudit.audit(tokenizer, base=str(repo.path), select="token-ids/eos-id")
    (finding,) = report.findings
    assert f"Set model.generation_config.eos_token_id to {tokenizer.eos_token_id}," in finding.fix


def test_an_error_names_the_object(tokenizer):
    with pytest.raises(tokaudit.UsageError, match="in memory"):
        tokaudit.audit(tokenizer, revision="main", static=True)


def test_a_report_prints_itself_and_is_still_a_report(repo):
    report = tokaudit.audit(repo, static=True, vocab_size=10)
    assert isinstance(report, tokaudit.Report) and f"{report}\n" == render(report)
    assert report == from_document(report.to_dict()) == pickle.loads(pickle.dumps(report))
    frame = report._repr_html_()
    assert frame.count("<") == 2 and 'sandbox=""' in frame and "<b>id-range/past-table</b>" in html.unescape(frame)


def test_diff_takes_paths_and_objects(repo, tokenizer):
    tokenizer.add_tokens(["<tool>"])
    result = tokaudit.diff(repo, tokenizer)
    assert isinstance(result, tokaudit.Diff) and result.verdict == "compatible"
    assert [change.token for change in result.added] == ["<tool>"]
    assert str(result).startswith("COMPATIBLE") and result.new.target.endswith(" in memory)")
    with pytest.raises(tokaudit.UsageError, match="no option named static"):
        tokaudit.diff(repo, repo, static=True)


def test_an_eos_token_without_an_id_fails(tokenizer):
    tokenizer.eos_token = "<|done|>"
    assert tokenizer.eos_token_id is None
    report = tokaudit.audit(tokenizer, select="token-ids")
    assert report.verdict == "fail" and [each.subjects for each in report.findings] == [("<|done|>",)]
    tokenizer.add_special_tokens({"eos_token": "<|done|>"})
    assert not tokaudit.audit(tokenizer, select="token-ids").findings
