"""The shapes that JSON values must have, and the first place where a value departs from one."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tokaudit import Files, Location


@dataclass(frozen=True)
class Misfit:
    what: str
    """The words that follow the key's name, such as "is missing"."""
    keys: tuple[str | int, ...] = ()

    def under(self, *keys: str | int) -> "Misfit":
        return Misfit(self.what, (*keys, *self.keys))

    @property
    def name(self) -> str:
        steps = (f".{key}" if str(key).isidentifier() else f"[{_shown(key)}]" for key in self.keys)
        return "".join(steps).removeprefix(".")

    def locate(self, files: Files, file: str) -> Location:
        return files.locate(file, *self.keys)


Shape = Callable[[Any], Misfit | None]
MISSING = Misfit("is missing")


def wrong(value: Any, expected: str) -> Misfit:
    return Misfit(f"is {_shown(value)}, not {expected}")


def such_that(expected: str, fits: Callable[[Any], object]) -> Shape:
    return lambda value: None if fits(value) else wrong(value, expected)


def one_of(*choices: str) -> Shape:
    return such_that(" or ".join(map(json.dumps, choices)), lambda value: value in choices)


def nullable(shape: Shape) -> Shape:
    return lambda value: None if value is None else shape(value)


def by_type(expected: str, shapes: Mapping[type, Shape]) -> Shape:
    """For a value that may be written in several ways."""
    return lambda value: shapes[type(value)](value) if type(value) in shapes else wrong(value, expected)


def list_of(shape: Shape) -> Shape:
    return by_type("a list", {list: lambda rows: _first((at, shape, row) for at, row in enumerate(rows))})


def map_of(shape: Shape) -> Shape:
    return by_type("an object", {dict: lambda table: _first((key, shape, table[key]) for key in table)})


def pair(first: Shape, second: Shape) -> Shape:
    def misfit(value: Any) -> Misfit | None:
        if type(value) is not list or len(value) != 2:
            return wrong(value, "a list of two")
        return _first([(0, first, value[0]), (1, second, value[1])])

    return misfit


class Record:
    """An object. Keys that it does not name may hold anything."""

    def __init__(self, optional: Mapping[str, Shape] | None = None, /, **required: Shape) -> None:
        self.required, self._shapes = required, {**required, **(optional or {})}

    def __call__(self, value: Any) -> Misfit | None:
        if type(value) is not dict:
            return wrong(value, "an object")
        absent = (MISSING.under(key) for key in self.required if key not in value)
        present = ((key, self._shapes[key], value[key]) for key in value if key in self._shapes)
        return next(absent, None) or _first(present)


def variant(**shapes: Shape) -> Shape:
    """An object whose only key says which of `shapes` it holds."""

    def misfit(value: Any) -> Misfit | None:
        if type(value) is not dict or len(value) != 1 or not value.keys() <= shapes.keys():
            return wrong(value, f"an object with the one key {' or '.join(map(json.dumps, shapes))}")
        return Record(shapes)(value)

    return misfit


def anything(value: Any) -> None:
    return None


def id_table(table: Any) -> Misfit | None:
    """Token -> id. A sound vocabulary is passed without a call for each token."""
    ids = table.values() if type(table) is dict else ()
    return None if {*map(type, ids)} == {int} and 0 <= min(ids) <= max(ids) < 2**32 else map_of(ID)(table)


def _first(members: Iterable[tuple[str | int, Shape, Any]]) -> Misfit | None:
    return next((misfit.under(key) for key, shape, value in members if (misfit := shape(value))), None)


def _shown(value: Any) -> str:
    if value and isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else f"a list of {len(value):,}"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 40 else f"{text[:39]}…"


STRING = by_type("a string", {str: anything})
BOOLEAN = by_type("true or false", {bool: anything})
INTEGER = by_type("an integer", {int: anything})
NUMBER = by_type("a number", {int: anything, float: anything})
COUNT = such_that("an integer from 0 up", lambda value: type(value) is int and 0 <= value < 2**64)
ID = such_that("an id", lambda value: type(value) is int and 0 <= value < 2**32)
CHARACTER = such_that("one character", lambda value: type(value) is str and len(value) == 1)
