"""Keeps what a plugin prints, yields or raises from spoiling the report or the other checks."""

import json
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import wraps
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any, cast

from tokaudit.core.edit import Edit
from tokaudit.core.finding import Cause, Finding, Location, Severity, Use, Witness
from tokaudit.core.validation import fits

if TYPE_CHECKING:
    from tokaudit.facts.audit import Audit


@contextmanager
def plugin_code() -> Iterator[None]:
    """Inside, stdout is stderr, for child processes too, and imports write no bytecode."""
    with ExitStack() as stack:
        _flush()
        with suppress(OSError):  # Either descriptor may be closed.
            stack.callback(os.close, kept := os.dup(1))
            stack.callback(os.dup2, kept, 1)
            os.dup2(2, 1)
        stack.callback(_flush)
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.callback(setattr, sys, "dont_write_bytecode", sys.dont_write_bytecode)
        sys.dont_write_bytecode = True
        try:
            yield
        except (Exception, KeyboardInterrupt):
            raise
        except BaseException as error:  # `sys.exit`, or a panic in a Rust library
            raise RuntimeError(f"it was stopped by {error!r}").with_traceback(error.__traceback__) from error


def guarded(function: Callable[["Audit"], object]) -> Callable[["Audit"], Iterator[Finding]]:
    """The function, made to raise where it gives anything that a report cannot hold."""

    @wraps(function)
    def run(audit: "Audit") -> Iterator[Finding]:
        findings: list[Finding] = []
        try:
            with plugin_code():
                try:
                    findings.extend(map(_vetted, _yielded(function(audit))))
                finally:
                    dropped = _drop_bad_measures(audit.ledger.tally.measures)
        except Exception:
            yield from findings
            raise
        yield from findings
        if dropped:
            raise TypeError(f"JSON cannot hold its measure {', '.join(dropped)}")

    return run


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.__stdout__)):
        with suppress(OSError, ValueError):
            stream.flush()


def _yielded(given: object) -> Iterator[object]:
    # A verdict or a finding that is returned would be lost, and the check would pass.
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        given = yield from cast("Generator[object, None, object]", given)
    if given is not None:
        raise TypeError(f"it returned {type(given).__name__}, and a check must yield its findings")


def _vetted(finding: object) -> Finding:
    if not isinstance(finding, Finding):
        raise TypeError(f"it yielded {type(finding).__name__}, not a finding")
    words = {name: getattr(finding, name) for name in ("kind", "message", "fix")}
    rules = {
        f"`{name}` must be text": isinstance(value, str) and bool(value.strip()) for name, value in words.items()
    } | {
        "`severity` must be a Severity": isinstance(finding.severity, Severity),
        "`subjects` must be a list of texts": fits(finding.subjects, list[str]),
        "`affects` must be a Use": finding.affects in (None, *Use),
        "`stands_at` and `follows` must be lists of Cause, each with a file, and a key or a list of subjects": all(
            _all(causes, _is_cause) for causes in (finding.stands_at, finding.follows)
        ),
        "`script` must be text": isinstance(finding.reproduce, str),
        "`at` must be a Location in the target, with a line from 1 up": _is_place(finding.location),
        "`witness` must have one input, and ids or text for each path": _is_witness(finding.witness),
        "`edits` must be a list of Edit, each with a file, a tuple of keys and a JSON value": _all(
            finding.edits, _is_edit
        ),
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise TypeError(f"a finding's {broken[0]}")
    return replace(finding, subjects=tuple(finding.subjects), ignored=None)  # Only the user may suppress a finding.


def _drop_bad_measures(measures: dict[str, Any]) -> list[str]:
    bad = [name for name, value in measures.items() if not _is_json(value)]
    for name in bad:
        del measures[name]
    return bad


def _is_sound(value: Any, kind: type) -> bool:
    """Whether it is of this dataclass, and each field has the type that the class declares."""
    return isinstance(value, kind) and fits(vars(value), kind)


def _all(values: Any, holds: Callable[[Any], bool]) -> bool:
    return isinstance(values, list | tuple) and all(map(holds, values))


def _is_place(place: Any) -> bool:
    if not _is_sound(place, Location):
        return place is None
    path = PureWindowsPath(place.file)  # It knows both separators.
    inside = bool(path.parts) and not path.anchor and ".." not in path.parts
    return inside and (place.line is None or place.line > 0)


def _is_cause(cause: Any) -> bool:
    return _is_sound(cause, Cause) and bool(cause.key or cause.subjects)  # A whole file is no cause.


def _is_edit(edit: Any) -> bool:
    if not (_is_sound(edit, Edit) and _is_place(Location(edit.file))):
        return False
    return edit.deletes or _is_json(edit.value) if edit.keys else isinstance(edit.value, str)


def _is_witness(witness: Any) -> bool:
    if not _is_sound(witness, Witness):
        return witness is None
    inputs = [each for each in (witness.text, witness.ids, witness.messages) if each is not None]
    lengths = {path: len(ids) for path, ids in witness.results.items()}
    return (
        len(inputs) == 1
        and _is_json([inputs, dict(witness.keywords)])
        and all(len(pieces) == lengths.get(path) for path, pieces in witness.pieces.items())
    )


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return False
    return True
