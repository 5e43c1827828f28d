import pytest

from support import tiny
from support.auditing import kinds, run_check

CHECK, FILE = "offsets", "tokenizer.json"
TRIMS = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}


def found(target):
    result = run_check(CHECK, target)
    assert result.status not in ("blocked", "skip"), result.reason
    return kinds(result)


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.wordpiece, tiny.sentencepiece])
def test_healthy_tokenizers_pass(tmp_path, build):
    assert not found(build(tmp_path))


def test_the_first_offset_keeps_its_space(tmp_path):
    repo = tiny.byte_level(tmp_path).set(FILE, post_processor=TRIMS)
    assert not found(repo)
    repo.set(FILE, post_processor=TRIMS | {"add_prefix_space": True})
    assert found(repo) == {"first-offset-keeps-space": "note"}


def test_offsets_that_are_trimmed_twice(tmp_path):
    repo = tiny.byte_level(tmp_path).set(FILE, post_processor={"type": "Sequence", "processors": [TRIMS, TRIMS]})
    assert found(repo) == {"wrong-offsets": "warning"}
    for name in ("tokenizer_config.json", "config.json", "generation_config.json"):
        repo.remove(name)
    assert found(repo) == {"wrong-offsets": "warning"}


def test_a_class_that_changes_the_text_first(tmp_path):
    source = """\
from transformers import PreTrainedTokenizerFast


class Own(PreTrainedTokenizerFast):
    def __call__(self, text, **keywords):
        return super().__call__(" ".join(text.split()) if isinstance(text, str) else text[1:], **keywords)
"""
    repo = tiny.byte_level(tmp_path).write("own.py", source)
    repo.set("tokenizer_config.json", auto_map={"AutoTokenizer": [None, "own.Own"]})
    assert found(repo) == {"wrong-offsets": "warning", "wrong-word-ids": "warning"}


def test_a_tagger_needs_words(tmp_path):
    repo = tiny.byte_level(tmp_path).set("config.json", model_type="house", architectures=["XForTokenClassification"])
    assert not found(repo)
    assert found(repo.set(FILE, pre_tokenizer=TRIMS | {"use_regex": False})) == {"wrong-word-ids": "warning"}


def test_a_python_class_matters_only_to_a_tagger(tmp_path):
    repo = tiny.coded(tmp_path)
    assert run_check(CHECK, repo).status == "skip"
    assert found(repo.set("config.json", architectures=["LlamaForTokenClassification"])) == {"no-offsets": "note"}
