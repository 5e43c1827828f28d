import mmap

import pytest
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

from support import tiny
from tokaudit.programs.worker import shortcuts
from tokaudit.programs.worker.serve import _each

TEXTS = [*tiny.TEXT, "", " a <|im_end|> b ."] * 8


@pytest.fixture
def folder(tmp_path):
    return str(tiny.byte_level(tmp_path))


def test_each_gives_what_the_class_gives_even_where_the_file_truncates(tmp_path):
    repo = tiny.byte_level(tmp_path)
    repo.set(
        "tokenizer.json", truncation={"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    )
    tokenizer = PreTrainedTokenizerFast.from_pretrained(str(repo))

    def bare(text):
        return tokenizer(text, add_special_tokens=False)["input_ids"]

    def with_ids(text):
        return bare(text), tokenizer.decode(bare(text))

    def swept(name, through_class, inputs):
        return [*map(shortcuts.sampled(shortcuts.shortcut(tokenizer, name, {}), through_class), inputs)]

    ids = swept("bare", bare, TEXTS)
    assert ids == [*map(bare, TEXTS)]
    assert swept("decode", tokenizer.decode, ids) == TEXTS
    assert swept("roundtrip_with_ids", with_ids, TEXTS) == [*zip(ids, TEXTS, strict=True)]


def test_a_class_that_adds_anything_has_none(folder):
    class Shouting(PreTrainedTokenizerFast):
        def _decode(self, *arguments, **keywords):
            return super()._decode(*arguments, **keywords).upper()

    tidy = PreTrainedTokenizerFast.from_pretrained(folder, clean_up_tokenization_spaces=True)
    for tokenizer in (Shouting.from_pretrained(folder), tidy):
        assert shortcuts.shortcut(tokenizer, "bare", {})
        assert not shortcuts.shortcut(tokenizer, "decode", {})
        assert not shortcuts.shortcut(tokenizer, "roundtrip", {})
        assert not shortcuts.shortcut(tokenizer, "bare", {"padding": True})


def test_a_disagreement_ends_the_sweep_and_is_no_failed_input():
    run = shortcuts.sampled(abs, lambda number: number)
    with pytest.raises(shortcuts.Disagreed):
        _each(run, [*range(5, -100, -1)], {}, mmap.mmap(-1, 8))


def test_a_vocabulary_is_listed_by_id_only_where_that_loses_nothing(folder):
    sound = Tokenizer.from_file(f"{folder}/tokenizer.json")
    assert dict(zip(*shortcuts.listed_by_id(sound), strict=True)) == sound.get_vocab()
    for odd in ({"a": 0, "b": 2}, {"a": 0, "b": 1, "c": 1}):
        assert shortcuts.listed_by_id(Tokenizer(models.WordLevel(odd, "a"))) is None
