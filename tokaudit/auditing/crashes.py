"""Turns the failures that a check did not expect into findings, one for each cause in the whole audit."""

from collections.abc import Iterator, Sequence
from typing import Any

from tokaudit.auditing.audit import Audit
from tokaudit.auditing.backtracking import gave_up, suspects
from tokaudit.auditing.findings import finding, listed
from tokaudit.auditing.search import shrink
from tokaudit.auditing.witnesses import show, show_decoded
from tokaudit.engines.failure import Failure, Mishap
from tokaudit.engines.paths import EncodePath
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.report.finding import Finding, Location, Severity, Witness

COSTLY_TRIES = 12
"""How many candidates shrinking may try where each can make a regex backtrack to its limit."""


class Crashes:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._reported: dict[str, Severity] = {}

    def findings(self, mishaps: Sequence[Mishap]) -> Iterator[Finding]:
        def precedence(mishap: Mishap) -> tuple[int, bool, int]:
            return -self._severity(mishap).rank, _tokenizer(mishap).name != "transformers", len(mishap.input)

        for mishap in sorted(mishaps, key=precedence):
            # Each library has its own exception for a regex that gave up.
            cause = "regex" if gave_up(mishap.failure) else mishap.failure.cause
            severity = self._severity(mishap)
            if cause not in self._reported or self._reported[cause].rank < severity.rank:
                self._reported[cause] = severity
                yield (self._backtracking if cause == "regex" else self._finding)(mishap, severity)

    def _severity(self, mishap: Mishap) -> Severity:
        if not _tokenizer(mishap).is_native or not isinstance(mishap.input, str):
            return Severity.ERROR
        if self._audit.is_ordinary(mishap.input):
            return Severity.ERROR
        if _tokenizer(mishap) is not self._audit.loaded:
            return Severity.NOTE
        # A library that is used alone has no class before it to keep such text away.
        return Severity.WARNING if mishap.failure.kind == "raised" else Severity.ERROR

    def _finding(self, mishap: Mishap, severity: Severity) -> Finding:
        tokenizer, failure = _tokenizer(mishap), mishap.failure
        where = mishap.source.name if isinstance(mishap.source, EncodePath) else mishap.operation
        who = tokenizer.name if tokenizer.is_native else f"{tokenizer.class_name}'s {where}"
        what = {"hang": "hangs", "crash": "kills its process"}.get(failure.kind, "raises")
        harm = "on an input, so one request can bring a server down" if severity is Severity.ERROR else "on edge text"
        if tokenizer.is_repository_code:
            place, fix = self._code_file(), "Make the class return a result for every input."
        else:
            place = Location(file) if (file := tokenizer.file or self._audit.declared.base_file) else None
            fix = "Mend what the error names in the tokenizer's files. Until then, refuse such input before encoding."
        if failure.kind == "hang":
            fix += " The usual cause is a regex that backtracks, such as one with a repeat inside a repeat."
        return finding(
            severity,
            f"crash:{failure.cause}" if failure.kind == "raised" and failure.cause.isidentifier() else failure.kind,
            f"{who} {what} {harm}: {failure}",
            fix=fix,
            subjects=[failure.cause],
            at=place,
            witness=_witness(mishap, self._shrunk(mishap)),
        )

    def _backtracking(self, mishap: Mishap, severity: Severity) -> Finding:
        tokenizer, given = _tokenizer(mishap), self._shrunk(mishap)
        regexes = suspects(self._audit, tokenizer, decoding=mishap.operation == "decode")
        if not regexes and mishap.operation == "roundtrip":
            regexes = suspects(self._audit, tokenizer, decoding=True)
        steps = list(dict.fromkeys(regex.step for regex in regexes))
        whose = f"the {' or '.join(steps)} in tokenizer.json" if regexes else tokenizer.class_name
        size = f"a text of {len(given):,} characters" if isinstance(given, str) else "an input"
        patterns = listed(regex.pattern[:60] + "..." * (len(regex.pattern) > 60) for regex in regexes)
        return finding(
            severity,
            "regex-backtracking",
            f"A regex of {whose} backtracks until its engine gives up, so {size} crashes the tokenizer, and one "
            f"request can bring a server down{': ' + patterns if regexes else '.'}",
            fix="Restore the pattern that the model was trained with, or rewrite it with no repeat inside a repeat, "
            "as in (a+)+. If only very long runs fail, cut them up before matching.",
            subjects=steps or ["regex"],
            at=regexes[0].at if regexes else self._code_file(),
            witness=_witness(mishap, given),
        )

    def _shrunk(self, mishap: Mishap) -> Any:
        # Every try at a hang or a death costs the time limit or a reload.
        if mishap.failure.kind != "raised" or not isinstance(mishap.input, str | list):
            return mishap.input

        def fails(inputs: Sequence[Any]) -> list[bool]:
            if isinstance(mishap.source, EncodePath):
                results = mishap.source.encode(inputs, may_fail=True)
            else:
                results = getattr(mishap.source, mishap.operation)(inputs, may_fail=True, **mishap.keywords)
            return [isinstance(result, Failure) and result.cause == mishap.failure.cause for result in results]

        tries = iter(range(COSTLY_TRIES))

        def fails_first(inputs: Sequence[Any]) -> list[bool]:
            first = next((item for item, _ in zip(inputs, tries, strict=False) if fails([item])[0]), None)
            return [item is first for item in inputs]

        test = fails_first if gave_up(mishap.failure) else fails
        if isinstance(mishap.input, str):
            ordinary = self._audit.is_ordinary
            return shrink(mishap.input, test, ordinary if ordinary(mishap.input) else bool)
        return shrink(mishap.input, test)

    def _code_file(self) -> Location | None:
        file = self._audit.code.file or ""
        return Location(file) if file in self._audit.files else self._audit.code.location


def _tokenizer(mishap: Mishap) -> Tokenizer:
    tokenizer: Tokenizer = mishap.source.tokenizer if isinstance(mishap.source, EncodePath) else mishap.source
    return tokenizer


def _witness(mishap: Mishap, given: Any) -> Witness:
    tokenizer = _tokenizer(mishap)
    match mishap.operation:
        case "decode":
            return show_decoded(given, tokenizer, **mishap.keywords)
        case "roundtrip":
            return show(given, tokenizer.path.bare, decode=True, **mishap.keywords)
        case "render":
            return show(given, tokenizer.paths.get("chat-text") or EncodePath("chat-text", tokenizer, "chat_text"))
    return show(given, mishap.source)
