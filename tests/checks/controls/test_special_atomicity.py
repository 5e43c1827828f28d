import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended

both_ways = pytest.mark.parametrize("static", [False, True])


def run(repo, static=False):
    return run_check("special-atomicity", repo, static=static)


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.coded, tiny.sentencepiece, tiny.wordpiece])
def test_healthy(tmp_path, build):
    result = run(build(tmp_path))
    assert (result.status, kinds(result)) == ("pass", {})


@both_ways
@pytest.mark.parametrize("flag", ["lstrip", "rstrip"])
def test_stripping(tmp_path, flag, static):
    repo = tiny.byte_level(tmp_path)
    repo.add_token("<|im_end|>", **{flag: True})
    repo.add_token("<mask>", lstrip=True)
    (found,) = run(repo, static).findings
    assert (found.kind, found.subjects, bool(found.witness)) == ("eats-whitespace", ("<|im_end|>",), not static)
    assert flag in found.message


@pytest.mark.parametrize(("text", "level"), [("<|im_end|>", "error"), ("<|endoftext|>", "warning")])
def test_single_word_is_an_error_in_the_prompt(tmp_path, text, level):
    repo = tiny.byte_level(tmp_path)
    repo.add_token(text, single_word=True)
    assert kinds(run(repo)) == {"token-splits": level}
    assert kinds(run(repo, static=True)) == {"token-splits": "warning"}
    assert mended(mend(repo, "special-atomicity")) == {"token-splits"}


@both_ways
@pytest.mark.parametrize(
    ("text", "level"), [("<fim_middle>", "warning"), ("<extra_id_0>", "note"), ("<|endoftext|>", "note")]
)
def test_stripping_matters_where_callers_type_the_token(tmp_path, text, level, static):
    repo = tiny.byte_level(tmp_path)
    repo.add_token(text, lstrip=True)
    assert kinds(run(repo, static)) == {"eats-whitespace": level}


def test_an_encoders_flags_are_notes(tmp_path):
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", chat_template=None)
    repo.set("config.json", architectures=["RobertaForMaskedLM"]).add_token("<ent>", lstrip=True, single_word=True)
    with repo.edit("tokenizer.json") as file:
        file["pre_tokenizer"]["add_prefix_space"] = True
    assert set(kinds(run(repo)).values()) == {"note"}


@pytest.mark.parametrize(("flags", "level"), [(["rstrip"], "note"), (["lstrip", "rstrip"], "warning")])
def test_one_side_on_every_marker_is_a_design(tmp_path, flags, level):
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", eos_token="<|endoftext|>")
    for text in ("<|im_start|>", "<|im_end|>"):
        repo.add_token(text, **dict.fromkeys(flags, True))
    assert kinds(run(repo)) == {"eats-whitespace": level}


@pytest.mark.parametrize(("template", "level"), [(None, "note"), (tiny.CHATML, "warning")])
def test_a_marker_that_the_class_expands(tmp_path, template, level):
    repo = tiny.sentencepiece(tmp_path)
    for text in ("▁<PRE>", "▁<MID>", "▁<SUF>", "▁<EOT>", "<|im_start|>", "<|im_end|>", "<FILL_ME>"):
        repo.add_token(text)
    settings = {"tokenizer_class": "CodeLlamaTokenizer", "chat_template": template}
    found = kinds(run(repo.set("tokenizer_config.json", **settings, fill_token="<FILL_ME>")))
    assert found == {"expansion-raises": level}
    assert kinds(run(repo.set("tokenizer_config.json", fill_token=None))) == {}


def test_a_marker_inside_the_answer_is_left_for_its_parser(tmp_path):
    template = tiny.CHATML.replace("message['content']", "message['content'] + '<|close|>message'")
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", chat_template=template)
    repo.add_token("<|close|>", special=False)
    assert kinds(run(repo)) == {}
    repo.add_token("<|im_start|>", special=False)
    assert [found.subjects for found in run(repo).findings] == [("<|im_start|>",)]
    assert mended(mend(repo, "special-atomicity")) == {"marker-not-special"}


def test_kimi_k3_keeps_its_framing_for_parsers(shared):
    assert kinds(run(shared / "tokenizers" / "kimi-k3")) == {}


def test_normalized_matters_only_with_a_normalizer(tmp_path):
    repo = tiny.byte_level(tmp_path)
    repo.add_token("<|im_end|>", normalized=True)
    assert not kinds(run(repo))
    repo.set("tokenizer.json", normalizer={"type": "Prepend", "prepend": "_"})
    assert kinds(run(repo)) == {"token-splits": "error"}


@both_ways
def test_split_special_tokens(tmp_path, static):
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", split_special_tokens=True)
    assert kinds(run(repo, static)) == {"split-by-default": "error"}


@both_ways
def test_gained_space(tmp_path, static):
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", add_prefix_space=True)
    with repo.edit("tokenizer.json") as file:
        file["pre_tokenizer"]["add_prefix_space"] = True
    assert kinds(run(repo, static)) == {"gains-space": "warning"}


@both_ways
def test_special_flags(tmp_path, static):
    repo = tiny.byte_level(tmp_path)
    repo.add_token("<|im_start|>", special=False)
    repo.add_token("</think>")
    repo.add_token("<tool_call>", special=False)
    found = {each.kind: each.subjects for each in run(repo, static).findings}
    assert found == {"marker-not-special": ("<|im_start|>",), "parser-marker-special": ("</think>",)}


def test_a_longer_token_may_take_over(tmp_path):
    repo = tiny.byte_level(tmp_path)
    for text in ("\\le", "\\leb"):
        repo.add_token(text)
    assert "token-splits" not in kinds(run_check("special-atomicity", repo))


def test_a_token_that_only_the_file_splits(tmp_path):
    repo = tiny.sentencepiece(tmp_path)
    with repo.edit("tokenizer.json") as file:
        file["normalizer"] = {"type": "Prepend", "prepend": "▁"}
    assert kinds(run(repo)) == {}
    repo.add_token("</s>", normalized=True)
    (found,) = run(repo).findings
    assert (found.kind, found.subjects, found.witness.text) == ("token-splits", ("</s>",), "a</s>b")
    assert "normalized" in found.fix
