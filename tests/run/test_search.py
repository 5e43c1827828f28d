import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokaudit.programs.probing.search import Ordinary, find, shrink
from tokaudit.programs.probing.snippets import literal

ordinary = Ordinary(["<|end|>", "  "])
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)


def containing(needle):
    return lambda texts: [needle in text for text in texts]


@pytest.mark.parametrize("text", ["Hi", "a\t\r\nb", "a  b", "中文", "你好，", "ａ", "a" * 10_000])
def test_ordinary(text):
    assert ordinary(text)


@pytest.mark.parametrize("text", [" a", "a\n", "\ufedf", "a<|end|>", "a▁b", "\ufffd", "a\0b", "a\u200db", "a" * 10_001])
def test_edge(text):
    assert not ordinary(text)


@seeded
@given(st.text("abc \n", max_size=300), st.text("abc \n", max_size=300))
def test_shrinking_leaves_only_the_cause(before, after):
    assert shrink(f"{before}XY{after}", containing("XY")) == "XY"


def test_an_ordinary_witness_is_preferred_and_stays_ordinary():
    found = find(containing("\n\n"), ["\n\n", "first\n\nsecond"], ordinary)
    assert (found.text, found.ordinary, len(found.failing)) == ("a\n\na", True, 2)


def test_edge_text_that_shrinks_to_ordinary_text_is_ordinary():
    assert find(containing("é"), [" café\0"], ordinary).ordinary


def test_no_witness():
    assert find(containing("x"), ["a"], ordinary) is None


@seeded
@given(st.lists(st.tuples(st.sampled_from(["a", "'\"", "\\", "a.", "\n", "中\0"]), st.integers(0, 99)), max_size=4))
def test_a_literal_is_its_text(runs):
    text = "".join(part * times for part, times in runs)
    assert eval(literal(text)) == text


def test_shrinking_ends_at_the_empty_text():
    batches = []

    def always(texts):
        batches.append(texts)
        return [True] * len(texts)

    assert shrink("abcd", always, keep=lambda text: True) == ""
    assert len(batches) < 20
