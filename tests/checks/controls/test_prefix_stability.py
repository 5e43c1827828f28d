import pytest

from support import tiny
from support.auditing import kinds, run_check


def run(repo):
    return run_check("prefix-stability", repo)


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.coded, tiny.wordpiece])
def test_healthy(tmp_path, build):
    result = run(build(tmp_path))
    assert (result.status, kinds(result)) == ("pass", {})


def test_stripping_is_left_to_special_atomicity(tmp_path):
    repo = tiny.byte_level(tmp_path)
    repo.add_token("<|im_end|>", rstrip=True)
    assert not kinds(run(repo))


def test_dummy_prefix_is_a_note(tmp_path):
    repo = tiny.sentencepiece(tmp_path).set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    with repo.edit("tokenizer.json") as file:
        file["pre_tokenizer"]["prepend_scheme"] = "first"
    assert kinds(run(repo)) == {"leading-space": "note"}


@pytest.mark.parametrize(
    ("prepared", "kind"),
    [
        ("text.replace('H', 'h') if text.endswith('user') else text", "prefix-changes"),
        ("text.lstrip()", "rest-changes"),
    ],
)
def test_a_class_that_looks_at_the_whole_text(tmp_path, prepared, kind):
    method = f"\n    def prepare_for_tokenization(self, text, **kwargs):\n        return ({prepared}), kwargs\n"
    assert kinds(run(tiny.coded(tmp_path).append(tiny.CODE, method)))[kind] == "warning"


def test_without_a_chat_format_no_server_caches_turns(tmp_path):
    method = "\n    def prepare_for_tokenization(self, text, **kwargs):\n        return text.lstrip(), kwargs\n"
    repo = tiny.coded(tmp_path).append(tiny.CODE, method).set("tokenizer_config.json", chat_template=None)
    assert kinds(run(repo))["rest-changes"] == "note"


def test_dropout_blocks(tmp_path):
    repo = tiny.byte_level(tmp_path)
    with repo.edit("tokenizer.json") as file:
        file["model"]["dropout"] = 0.5
    assert run(repo).status == "blocked"
