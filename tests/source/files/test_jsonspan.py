import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokaudit.source.files.jsonspan import span

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a"\\{],é\n', max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a":é', max_size=2), inner, max_size=3),
    max_leaves=8,
)


def places(value, keys=()):
    yield keys, value
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*keys, key))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(VALUES, st.sampled_from([None, 2, "\t"]), st.booleans())
def test_every_span_holds_its_key_and_value(document, indent, escaped):
    text = " " + json.dumps(document, indent=indent, ensure_ascii=escaped)
    for keys, value in places(document):
        found = span(text, keys)
        assert json.loads(text[found.start : found.end]) == value
        if keys and isinstance(keys[-1], str):
            assert json.loads(text[found.key_start : found.key_end]) == keys[-1]


def test_the_last_duplicate_wins():
    text = '{"a": {"b": 1}, "a" : {"c": 2}}'
    assert span(text, ["a", "b"]) is None
    assert text[span(text, ["a", "c"]).start] == "2"


@pytest.mark.parametrize("text", ["", "{", '{"a" 1}', '{"a": 1', "{[]: 1}", "[1]", '"a"', '{"a":' * 5000], ids=len)
def test_broken_or_other_text_has_no_span(text):
    assert span(text, ["a"]) is None
