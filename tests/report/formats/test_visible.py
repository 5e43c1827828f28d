import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokaudit.report.formats.visible import defused, exact, visible


@pytest.mark.parametrize("character", "\x00\t\n\r\x1b\x7f\x85\xa0\xad\u200b\u2028\u202e\u3000\u3164\ufe0f\ufffe\ud800")
def test_a_character_that_acts_or_hides_is_escaped(character):
    assert visible(character) == ascii(character)[1:-1]


def test_readable_text_is_left_alone():
    text = 'naïve 汉字 😀 ▁Ġ [bold] "a\\b" std::vector'
    assert visible(text) == text


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters(exclude_characters='"', exclude_categories=())), st.sampled_from(["utf-8", "ascii"]))
def test_token_text_reads_back_as_a_python_string(text, encoding):
    shown = defused(exact(f"::{text}##[", encoding)).encode(encoding).decode(encoding)
    assert ast.literal_eval(f'"{shown}"') == f"::{text}##["


def test_only_commands_are_defused():
    assert defused("a::b ##c\n  ::error::x ###[group]") == "a::b ##c\n  \\x3a:error::x ###\\x5bgroup]"
