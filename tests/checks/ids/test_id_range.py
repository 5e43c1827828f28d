import json

import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.defaults import with_default
from support.fixing import mend, mended


def rows(repo):
    return repo.json("config.json")["vocab_size"]


def test_a_token_in_the_last_row_passes(tmp_path):
    repo = tiny.byte_level(tmp_path)
    repo.add_token("<|tool|>")
    result = run_check("id-range", repo)
    assert (result.status, result.findings) == ("pass", ())
    expected = {"rows": rows(repo), "rows_from": "config.json's vocab_size", "tokens": rows(repo)}
    assert expected.items() <= result.measures.items()
    assert result.measures["id_space"]["past_table"] == result.measures["id_space"]["padding"] == []


@pytest.mark.parametrize("static", [False, True])
def test_the_id_space_has_each_row_once(tmp_path, static):
    repo = tiny.byte_level(tmp_path)
    reserved, last = repo.add_token("<|reserved_0|>"), repo.add_token("<|tool|>")
    space = run_check("id-range", repo, static=static, vocab_size=last + 10).measures["id_space"]
    assert (space["reserved"], space["padding"]) == ([[reserved, reserved]], [[last + 1, last + 9]])
    assert space["added"][-1] == [last, last]
    ids = [id for region in space.values() for first, end in region for id in range(first, end + 1)]
    assert sorted(ids) == list(range(last + 10))


def test_a_huge_table_is_one_range(tmp_path):
    repo = tiny.byte_level(tmp_path)
    space = run_check("id-range", repo, static=True, vocab_size=10**15).measures["id_space"]
    assert space["padding"] == [[rows(repo), 10**15 - 1]]


@pytest.mark.parametrize("static", [False, True])
def test_a_token_past_the_table(tmp_path, static):
    repo = tiny.byte_level(tmp_path)
    id = repo.add_token("<|tool|>", grow=False)
    result = run_check("id-range", repo, static=static)
    assert result.measures["id_space"]["past_table"] == [[id, id]]
    assert result.measures["past_table_names"] == {str(id): "<|tool|>"}
    (finding,) = result.findings
    assert (finding.kind, finding.severity, finding.subjects) == ("past-table", "error", ("<|tool|>",))
    assert f"<|tool|> ({id})" in finding.message
    assert static or finding.witness.results == {"encode": [id], "call": [id]}


def test_a_table_smaller_than_the_vocabulary(tmp_path):
    (finding,) = run_check("id-range", tiny.byte_level(tmp_path), vocab_size=300).findings
    assert "--vocab-size" in finding.message and max(finding.witness.results["call"]) >= 300


@pytest.mark.parametrize("static", [False, True])
def test_framing_with_an_id_of_its_own(tmp_path, static):
    repo = tiny.sentencepiece(tmp_path).set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    with repo.edit("tokenizer_config.json") as config:
        del config["add_bos_token"], config["add_eos_token"]
    with repo.edit("tokenizer.json") as data:
        data["post_processor"]["special_tokens"]["<s>"]["ids"] = [9000]
    result = run_check("id-range", repo, static=static)
    assert result.measures["id_space"]["past_table"] == [[9000, 9000]]
    (finding,) = result.findings
    assert (finding.kind, finding.subjects) == ("emitted-past-table", ("9000",))


def test_weights_that_disagree_with_the_config(tmp_path):
    repo = tiny.byte_level(tmp_path)
    count = rows(repo) + 5
    tensor = {"dtype": "U8", "shape": [count, 1], "data_offsets": [0, count]}
    header = json.dumps({"model.embed_tokens.weight": tensor}).encode()
    repo.write("model.safetensors", len(header).to_bytes(8, "little") + header + bytes(count))
    assert kinds(run_check("id-range", repo, static=True)) == {"rows-conflict": "error"}


def test_without_rows_it_uses_the_tokenizers_size_and_says_so(tmp_path):
    repo = tiny.byte_level(tmp_path).remove("config.json")
    assert kinds(run_check("id-range", repo)) == {"rows-unknown": "note"}
    with repo.edit("tokenizer.json") as data:
        data["model"]["vocab"]["!"] = 9000
    assert kinds(run_check("id-range", repo, static=True)) == {"past-table": "warning", "rows-unknown": "note"}


@pytest.mark.parametrize(("trigger", "severity"), [(True, "error"), (False, "warning")])
def test_default_tokens_are_the_same_finding_whether_or_not_the_code_runs(tmp_path, trigger, severity):
    repo = with_default(tmp_path, trigger=trigger)
    found = [run_check("id-range", repo, **how).findings for how in ({}, {"no_remote_code": True}, {"static": True})]
    assert len({finding.fingerprint for (finding,) in found}) == 1
    for (finding,) in found:
        assert (finding.kind, finding.severity) == ("default-past-table", severity)
        assert f"<|old|> ({rows(repo)})" in finding.message and f"{tiny.CODE}:" in finding.fix


@pytest.mark.parametrize("static", [False, True])
def test_defaults_that_no_list_overrides_are_an_error(tmp_path, static):
    repo = with_default(tmp_path, trigger=False)
    with repo.edit("tokenizer_config.json") as config:
        del config["additional_special_tokens"]
    assert kinds(run_check("id-range", repo, static=static)) == {"default-past-table": "error"}


@pytest.mark.parametrize("static", [False, True])
def test_defaults_that_the_vocabulary_has_pass(tmp_path, static):
    result = run_check("id-range", with_default(tmp_path, "<|im_end|>"), static=static)
    assert (result.status, result.findings) == ("pass", ())


def test_a_tokenizer_that_did_not_load_is_no_pass(tmp_path):
    assert run_check("id-range", tiny.byte_level(tmp_path).write("tokenizer.json", "{")).status == "blocked"


def test_the_key_that_lets_defaults_in_is_deleted(tmp_path):
    repo = with_default(tmp_path)
    (finding,) = run_check("id-range", repo, static=True).findings
    assert [edit.drops for edit in finding.edits] == [("<|old|>",)]
    assert mended(mend(repo, "id-range")) == {"default-past-table"}
    assert "extra_special_tokens" not in repo.json("tokenizer_config.json")
    assert [finding.edits for finding in run_check("id-range", repo, static=True).findings] == [()]


def test_a_default_that_has_a_row_may_not_be_dropped(tmp_path):
    repo = with_default(tmp_path).replace(tiny.CODE, "['<|old|>']", "['<|old|>', '<|older|>']")
    (finding,) = run_check("id-range", repo, static=True, vocab_size=rows(repo) + 1).findings
    assert [edit.drops for edit in finding.edits] == [("<|older|>",)]
