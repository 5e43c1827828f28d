import pytest

from support import tiny
from support.auditing import audit, kinds, run_check
from support.defaults import with_default
from support.fixing import mend, mended


def encoding(path, expression):
    method = f"\n    def encode(self, text, **kwargs):\n        whole = super().encode\n        return {expression}\n"
    return tiny.coded(path).append(tiny.CODE, method)


@pytest.mark.parametrize("build", [tiny.coded, tiny.sentencepiece])
def test_paths_that_agree_pass(tmp_path, build):
    result = run_check("path-agreement", build(tmp_path))
    assert (result.status, result.findings) == ("pass", ())


def test_a_difference_on_ordinary_text_is_an_error(tmp_path):
    (finding,) = run_check("path-agreement", encoding(tmp_path, "whole(text.replace('7', '8'))")).findings
    assert (finding.kind, finding.severity, finding.witness.text) == ("encode-vs-call", "error", "7")


def test_a_difference_on_edge_text_is_a_warning(tmp_path):
    assert kinds(run_check("path-agreement", encoding(tmp_path, "whole(text.strip())"))) == {
        "encode-vs-call": "warning"
    }


def test_a_cut_through_a_control_token_in_long_text(tmp_path):
    repo = encoding(tmp_path, "whole(text[:25_000]) + whole(text[25_000:])")
    (finding,) = run_check("path-agreement", repo).findings
    assert (finding.severity, len(finding.witness.text)) == ("warning", 25_001)


def test_a_batch_that_differs(tmp_path):
    method = """
    def __call__(self, text, **kwargs):
        return super().__call__([each.lower() for each in text] if isinstance(text, list) else text, **kwargs)
"""
    repo = tiny.coded(tmp_path).append(tiny.CODE, method)
    assert kinds(run_check("path-agreement", repo)) == {"call-vs-batch": "error"}


def test_an_id_past_the_table_on_one_path_is_an_error_on_any_text(tmp_path):
    repo = encoding(tmp_path, "whole(text) + [9000] * text.endswith(' ')")
    (finding,) = run_check("path-agreement", repo).findings
    assert (finding.kind, finding.severity) == ("one-path-past-table", "error") and "9000" in finding.message


@pytest.mark.parametrize(("trigger", "severity"), [(True, "error"), (False, "warning")])
def test_default_tokens_that_one_path_knows(tmp_path, trigger, severity):
    result = run_check("path-agreement", with_default(tmp_path, trigger=trigger))
    assert kinds(result)["one-path-past-table"] == severity


def test_dropout_is_one_finding(tmp_path):
    repo = tiny.byte_level(tmp_path)
    with repo.edit("tokenizer.json") as data:
        data["model"]["dropout"] = 0.5
    assert kinds(run_check("path-agreement", repo)) == {"random-ids": "error"}


def test_fix_deletes_the_key_that_brings_in_default_tokens(tmp_path):
    repo = with_default(tmp_path)
    assert mended(mend(repo, "path-agreement")) == {"one-path-past-table"}
    assert "extra_special_tokens" not in repo.json("tokenizer_config.json")


def test_infilling_is_by_design_and_leaves_no_trace(tmp_path):
    repo = tiny.sentencepiece(tmp_path).remove("tokenizer.model")
    for text in ("▁<PRE>", "▁<MID>", "▁<SUF>", "▁<EOT>", "<FILL_ME>"):
        repo.add_token(text)
    repo.set("tokenizer_config.json", tokenizer_class="CodeLlamaTokenizer", add_prefix_space=None)
    result = audit(repo, select=("path-agreement", "special-atomicity", "save-reload"))
    assert [result.check(id).findings for id in ("path-agreement", "save-reload")] == [(), ()]
