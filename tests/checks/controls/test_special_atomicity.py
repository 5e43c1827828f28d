import pytest

from support import tiny
from support.auditing import kinds, run_check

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
