import re

from hypothesis import given, settings
from hypothesis import strategies as st

from tokaudit import Spellings

LETTERS = "ab]^-\\\n😀"


@settings(derandomize=True)
@given(st.lists(st.text(LETTERS, max_size=3)), st.text(LETTERS))
def test_it_finds_what_a_regular_expression_finds_with_the_longest_first(tokens, text):
    pattern = "|".join(map(re.escape, sorted(filter(None, tokens), key=len, reverse=True))) or "(?!)"
    spellings = Spellings(tokens)
    assert spellings.within(text) == re.findall(pattern, text)
    assert spellings.split(text) == re.split(pattern, text)
    assert spellings.occur_in(text) == bool(re.search(pattern, text))
