import pytest

from support import tiny
from support.auditing import kinds, run_check

LOWERCASE = {"type": "Lowercase"}


@pytest.fixture
def base(tmp_path):
    return tiny.byte_level(tmp_path / "base")


@pytest.fixture
def tuned(tmp_path):
    return tiny.byte_level(tmp_path / "tuned")


def compare(tuned, base):
    return run_check("base-parity", tuned, base=str(base))


def with_digits(repo, tokenizer_class):
    with repo.edit("tokenizer.json") as data:
        steps = [{"type": "Digits", "individual_digits": True}, data["pre_tokenizer"]]
        data["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    return repo.set("tokenizer_config.json", tokenizer_class=tokenizer_class)


def test_added_words_and_renamed_controls_change_nothing_else(tuned, base):
    tuned.add_token("zymurgy", special=False)
    tuned.add_token("<tool>")
    for file in ("tokenizer.json", "tokenizer_config.json"):
        tuned.replace(file, "<|im_start|>", "<|turn|>")
    result = compare(tuned, base)
    assert kinds(result) == {"prompt-changed": "warning"}
    assert result.measures["added"] == 3 and result.measures["texts"] > 100


def test_a_new_step_changes_ordinary_text(tuned, base):
    result = compare(tuned.set("tokenizer.json", normalizer=LOWERCASE), base)
    assert kinds(result) == {"ids-changed": "error"}
    (finding,) = result.findings
    assert finding.subjects == ("normalizer",) and "Lowercase" in finding.message and not finding.inherited
    assert finding.witness.results["base"] != finding.witness.results["fine-tune"]


def test_a_change_to_edge_text_is_a_warning(tuned, base):
    assert kinds(compare(tuned.set("tokenizer.json", normalizer={"type": "NFC"}), base)) == {"ids-changed": "warning"}


def test_a_step_that_only_the_base_s_file_has(tuned, base):
    with_digits(base, "GPT2Tokenizer")
    result = compare(tuned.set("tokenizer_config.json", tokenizer_class="GPT2Tokenizer"), base)
    # Whether the class keeps the file's steps depends on the release of transformers.
    assert kinds(result) in ({"file-changed": "error"}, {"ids-changed": "error"})
    assert "Digits" in result.findings[0].message


@pytest.mark.parametrize("tokenizer_class", ["GPT2Tokenizer", "PreTrainedTokenizerFast"])
def test_either_reading_of_the_base_may_be_matched(tuned, base, tokenizer_class):
    result = compare(with_digits(tuned, tokenizer_class), with_digits(base, "GPT2Tokenizer"))
    assert kinds(result).keys() <= {"settings-changed"}


def test_swapped_control_tokens(tuned, base):
    for file in ("tokenizer.json", "tokenizer_config.json"):
        tuned.replace(file, "im_start", "swap").replace(file, "im_end", "im_start").replace(file, "swap", "im_end")
    (moved,) = [each for each in compare(tuned, base).findings if each.kind == "token-moved"]
    assert moved.severity == "error" and moved.subjects == ("<|im_start|>", "<|im_end|>")


def test_a_lost_bos(tmp_path):
    tuned, base = (tiny.sentencepiece(tmp_path / name) for name in ("tuned", "base"))
    assert not compare(tuned, base).findings
    tuned.set("tokenizer.json", post_processor=None).set("tokenizer_config.json", add_bos_token=False)
    assert kinds(compare(tuned, base)) == {"framing-changed": "warning"}


def test_it_needs_a_base_with_a_tokenizer(tuned, base):
    assert "--base" in run_check("base-parity", tuned).reason
    result = compare(tuned, base.remove("tokenizer.json").remove("tokenizer_config.json"))
    assert result.status == "skip" and "no tokenizer" in result.reason


def test_a_base_that_does_not_load_blocks(tuned, base):
    result = compare(tuned, base.write("tokenizer.json", "{"))
    assert result.status == "blocked" and "base" in result.reason


def test_the_base_s_code_runs_under_the_same_flags(tmp_path, tuned):
    base = tiny.coded(tmp_path / "coded")
    assert run_check("base-parity", tuned, base=str(base), no_remote_code=True).status == "blocked"


def test_a_word_of_the_base_that_becomes_an_added_token_cuts_longer_words(tuned, base):
    tuned.add_token("e", special=False)
    assert kinds(compare(tuned, base)) == {"ids-changed": "error"}


def test_a_marker_that_went_and_gave_its_id_to_none(tuned, base):
    base.add_token("<tool_call>", special=False)
    (moved,) = [each for each in compare(tuned, base).findings if each.kind == "token-moved"]
    assert moved.subjects == ("<tool_call>",) and "now gone" in moved.message


def test_a_marker_that_the_template_writes_cannot_be_renamed(tuned, base):
    tuned.replace("tokenizer.json", "<|im_start|>", "<|start|>")
    with tuned.edit("tokenizer_config.json") as config:
        for token in config["added_tokens_decoder"].values():
            token["content"] = token["content"].replace("<|im_start|>", "<|start|>")
    assert kinds(compare(tuned, base))["token-moved"] == "error"


def test_a_change_that_only_the_corpus_shows(tuned, base, tmp_path):
    tuned.set("tokenizer.json", normalizer={"type": "Replace", "pattern": {"Regex": r"\x68\x75nter"}, "content": "x"})
    (corpus := tmp_path / "rows.jsonl").write_text('{"text": "The hunter came home."}\n')
    assert kinds(run_check("base-parity", tuned, base=str(base), corpus=corpus)) == {"ids-changed": "error"}


def test_a_decoder_that_rewrites_one_word(tuned, base):
    with tuned.edit("tokenizer.json") as data:
        rewrite = {"type": "Replace", "pattern": {"String": "amused"}, "content": "angry"}
        data["decoder"] = {"type": "Sequence", "decoders": [data["decoder"], rewrite]}
    assert kinds(compare(tuned, base)) == {"text-changed": "error"}


def test_a_named_template_that_went(tuned, base):
    (base.path / "additional_chat_templates").mkdir()
    base.write("additional_chat_templates/rag.jinja", "RAG" + tiny.CHATML).write("chat_template.jinja", tiny.CHATML)
    (finding,) = compare(tuned, base).findings
    assert finding.kind == "prompt-changed" and "rag" in finding.message


def test_a_pair_that_loses_its_separator(tmp_path):
    base, tuned = (tiny.wordpiece(tmp_path / name) for name in ("base", "tuned"))
    for repo in (base, tuned):
        repo.set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    with tuned.edit("tokenizer.json") as data:
        del data["post_processor"]["pair"][2]
    (finding,) = compare(tuned, base).findings
    assert finding.kind == "framing-changed" and "pair of texts" in finding.message
