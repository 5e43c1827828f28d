"""Checks the shape of what a worker says. Once it has run repository code, it may say anything."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tokaudit.programs.failure import UNTRIED, Failure, LoadFailure
from tokaudit.programs.packages import module_names
from tokaudit.programs.worker.transformers_internals import PARTS, BrokenHook
from tokaudit.source.files.vocabulary import Token

Shape = Callable[[Any], bool]
Scrub = Callable[[str], str]


def is_text(value: Any) -> bool:
    return type(value) is str


def is_ids(value: Any) -> bool:
    return type(value) is list and set(map(type, value)) <= {int}


def is_columns(value: Any) -> bool:
    """A list of pieces, and one of as many ids."""
    match value:
        case [list(pieces), list(ids)]:
            return len(pieces) == len(ids) and set(map(type, pieces)) <= {str} and is_ids(ids)
    return False


def is_ids_and_text(value: Any) -> bool:
    return type(value) is list and len(value) == 2 and is_ids(value[0]) and is_text(value[1])


def list_of(shape: Shape) -> Shape:
    return lambda value: type(value) is list and all(map(shape, value))


def parse_results(reply: Any, count: int, shape: Shape, scrub: Scrub) -> list[Any]:
    """A result or a Failure for each of `count` inputs. Raises ValueError on a reply of any other form."""
    try:
        results, failures = reply["results"], dict(reply["failures"])
    except (LookupError, TypeError) as error:
        raise ValueError("it holds no results") from error
    if type(results) is not list or len(results) > count or (len(results) < count and not failures):
        raise ValueError("it holds the wrong number of results")
    if not failures and all(map(shape, results)):
        return results
    for index, result in enumerate(results):
        if index in failures:
            results[index] = Failure.raised(**_exception(failures[index], scrub))
        elif not shape(result):
            raise ValueError("a result has the wrong type")
    return results + [UNTRIED] * (count - len(results))


def parse_load_failure(reply: Any, scrub: Scrub) -> LoadFailure:
    frames = tuple((str(file), int(line)) for file, line in reply["frames"])
    float_fields = tuple(scrub(str(name)) for name in reply["float_fields"])
    return LoadFailure.raised(**_exception(reply["error"], scrub), frames=frames, float_fields=float_fields)


def _exception(said: Any, scrub: Scrub) -> dict[str, Any]:
    """The fields of its Failure. Raises BrokenHook where the fault is neither the input's nor the tokenizer's."""
    match said:
        case {"broken_hook": str(part)} if part in PARTS:
            raise BrokenHook(part)
        case {"exception": str(exception), "words": str(words), "missing": list(missing)}:
            return {"exception": scrub(exception), "words": scrub(words), "missing_packages": module_names(missing)}
    raise ValueError("it does not describe an exception")


@dataclass(frozen=True)
class Description:
    """What a loaded tokenizer says of itself."""

    class_name: str
    is_repository_code: bool = False
    declared: str = "same"
    added: tuple[Token, ...] = ()
    roles: Mapping[str, Token] = field(default_factory=dict)
    special_ids: frozenset[int] = frozenset()
    has_chat: bool = False
    settings: Mapping[str, float] = field(default_factory=dict)
    pipeline: Mapping[str, Any] = field(default_factory=dict)
    templates: Mapping[str, str] = field(default_factory=dict)
    modules: tuple[str, ...] = ()


def parse_description(data: Any) -> Description:
    try:
        return Description(
            class_name=str(data["class_name"]),
            is_repository_code=bool(data.get("is_repository_code")),
            declared=str(data.get("declared", "same")),
            added=tuple(_token(token, True, bool(token.get("special"))) for token in data.get("added", ())),
            roles={role: _token(token, False, True) for role, token in data.get("roles", {}).items()},
            special_ids=frozenset(map(int, data.get("special_ids", ()))),
            has_chat=bool(data.get("has_chat")),
            settings={key: value for key, value in data.get("settings", {}).items() if _is_number(value)},
            pipeline=dict(data.get("pipeline", {})),
            templates={name: source for name, source in data.get("templates", {}).items() if is_text(source)},
            modules=tuple(map(str, data.get("modules", ()))),
        )
    except (AttributeError, LookupError, OverflowError, TypeError) as error:
        raise ValueError("it does not describe a tokenizer") from error


def _is_number(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _token(data: Any, added: bool, special: bool) -> Token:
    flags = map(bool, map(data.get, ("lstrip", "rstrip", "single_word", "normalized")))
    return Token(int(data["id"]), str(data["text"]), added, special, *flags)
