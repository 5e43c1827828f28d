"""The replies about a model's inputs and about offsets."""

from typing import Any, NamedTuple

from tokaudit.programs.replies import is_ids, is_text, list_of


class Span(NamedTuple):
    """A token's place in its text."""

    id: int
    start: int
    end: int
    word: int
    """The index of its word, or -1."""


def is_inputs(value: Any) -> bool:
    return type(value) is dict and all(map(list_of(is_ids), value.values()))


def is_conventions(value: Any) -> bool:
    return type(value) is dict and all(map(is_text, value.values()))


def is_spans(value: Any) -> bool:
    return list_of(is_ids)(value) and all(len(row) == len(Span._fields) for row in value)
