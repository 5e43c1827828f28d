"""Turns the failures that a check did not expect into findings, one for each cause in the whole audit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tokaudit.catalog import causes
from tokaudit.catalog.failure_kinds import BACKTRACKING, CRASH, HANG
from tokaudit.core.errors import Blocked, Skip
from tokaudit.core.finding import Finding, Location, Severity, Witness
from tokaudit.core.wording import listed
from tokaudit.facts.audit import Audit
from tokaudit.programs.documents import takes_no_text
from tokaudit.programs.failure import Failure
from tokaudit.programs.ledger import FailedInput
from tokaudit.programs.paths import EncodePath
from tokaudit.programs.probing.search import shrink
from tokaudit.programs.probing.witnesses import show, show_decoded
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.run.crashes.backtracking import gave_up, suspects
from tokaudit.run.crashes.lacking_unknown import lacks_unknown
from tokaudit.run.crashes.unusable import never_decodes, never_encodes

COSTLY_TRIES = 12
"""How many candidates shrinking may try where each can make a regex backtrack to its limit."""


@dataclass(frozen=True)
class _Shown:
    """An exception with its shrunk input."""

    failed: FailedInput
    given: Any
    severity: Severity
    lacks_unknown: bool


class Crashes:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._reported: dict[str, Severity] = {}
        self._shown: list[_Shown] = []
        self._probed = False
        self._total: FailedInput | None = None

    def total_failure(self) -> FailedInput | None:
        """The proof that the audited tokenizer encodes no text at all. It is sought only once some text has raised."""
        with suppress(Blocked, Skip):
            if not self._probed and (tokenizer := self._audit.tokenizer).engine.has_raised:
                self._total, self._probed = never_encodes(tokenizer.path), True
        return self._total

    def findings(self, failed_inputs: Sequence[FailedInput], total: FailedInput | None = None) -> Iterator[Finding]:
        """`total` stands for whatever else that tokenizer, or a copy of it, raised."""
        if total:
            if "total" not in self._reported and not takes_no_text(_tokenizer(total)):
                self._reported["total"] = Severity.ERROR
                yield self._always(total)
            library = _tokenizer(total).engine.library
            failed_inputs = [
                each
                for each in failed_inputs
                if each.failure.kind != "raised" or _tokenizer(each).engine.library != library
            ]

        def precedence(failed: FailedInput) -> tuple[int, bool, int]:
            return -self._severity(failed).rank, _tokenizer(failed) is not self._audit.loaded, len(failed.input)

        for failed in sorted(failed_inputs, key=precedence):
            # Each library has its own exception for a regex that gave up.
            cause = "regex" if gave_up(failed.failure) else failed.failure.cause
            severity = self._severity(failed)
            if cause not in self._reported or self._reported[cause].rank < severity.rank:
                self._reported[cause] = severity
                if finding := (self._backtracking if cause == "regex" else self._finding)(failed, severity):
                    yield finding

    def _severity(self, failed: FailedInput) -> Severity:
        if not _tokenizer(failed).is_native or not isinstance(failed.input, str):
            return Severity.ERROR
        if self._audit.is_ordinary(failed.input):
            return Severity.ERROR
        if _tokenizer(failed) is not self._audit.loaded:
            return Severity.NOTE
        # A library that is used alone has no class before it to keep such text away.
        return Severity.WARNING if failed.failure.kind == "raised" else Severity.ERROR

    def _finding(self, failed: FailedInput, severity: Severity) -> Finding | None:
        """None where another exception has shown this defect already."""
        tokenizer, failure = _tokenizer(failed), failed.failure
        if failure.kind == "raised" and tokenizer is self._audit.loaded and (always := _on_any_input(failed)):
            return self._always(always)
        given = self._shrunk(failed)
        shown = _Shown(failed, given, severity, lacks_unknown(self._audit, tokenizer, given, failure))
        if failure.kind == "raised" and isinstance(given, str):
            if any(_is_repeat(shown, earlier) for earlier in self._shown):
                return None
            self._shown.append(shown)
        where = failed.source.name if isinstance(failed.source, EncodePath) else failed.operation
        who = tokenizer.name if tokenizer.is_native else f"{tokenizer.class_name}'s {where}"
        what = {"hang": "hangs", "crash": "kills its process"}.get(failure.kind, "raises")
        harm = "on an input, so one request can bring a server down" if severity is Severity.ERROR else "on edge text"
        fix = "Make the class return a result for every input." if tokenizer.is_repository_code else CRASH.remedy
        if failure.kind == "hang":
            fix += f" {HANG.remedy}"
        if shown.lacks_unknown:
            harm = "on a character that the vocabulary lacks, since it has no unknown token to stand for it"
            file = tokenizer.file or self._audit.declared.base_file or "the vocabulary"
            fix = f"Put an unknown token in {file} itself, at an id that the model has, and name it as unk_token."
        found = (HANG if failure.kind == "hang" else CRASH)(
            f"{who} {what} {harm}: {failure}",
            fix=fix,
            severity=severity,
            subjects=[failure.cause],
            at=self._place(tokenizer),
            witness=_witness(failed, given),
            follows=[causes.NO_UNKNOWN_TOKEN] if shown.lacks_unknown else [],
        )
        return _named(found, failure)

    def _always(self, failed: FailedInput) -> Finding:
        tokenizer, failure = _tokenizer(failed), failed.failure
        if failed.operation == "decode":
            what = "raises on every id that was tried, so it decodes nothing"
        elif failed.source is tokenizer.path:
            what = "raises on every text that was tried, so it encodes nothing"
        else:
            what = f"raises on every text that was tried with {failed.source.name}, so that call is of no use"
        under = "" if tokenizer.is_native else f" under transformers {self._audit.transformers_version}"
        advice = "" if tokenizer.is_native else self._audit.release_advice(failure)
        self._audit.ledger.uncacheable |= bool(advice)  # It may quote a config's stamp, which no cache key holds.
        mended = "class" if tokenizer.is_repository_code else "tokenizer's files"
        found = CRASH(
            f"{tokenizer.class_name} {what}{under}: {failure}",
            fix=f"Mend what the error names in the {mended}. {advice}".strip(),
            subjects=[failure.cause],
            at=self._place(tokenizer),
            witness=_witness(failed, failed.input),
            follows=[causes.decoding_raises(failure.cause)] if failed.operation == "decode" and not advice else [],
        )
        return _named(found, failure)

    def _place(self, tokenizer: Tokenizer) -> Location | None:
        if tokenizer.is_repository_code:
            return self._audit.code.locate()
        return Location(file) if (file := tokenizer.file or self._audit.declared.base_file) else None

    def _backtracking(self, failed: FailedInput, severity: Severity) -> Finding:
        tokenizer, given = _tokenizer(failed), self._shrunk(failed)
        regexes = suspects(self._audit, tokenizer, decoding=failed.operation == "decode")
        if not regexes and failed.operation == "roundtrip":
            regexes = suspects(self._audit, tokenizer, decoding=True)
        steps = list(dict.fromkeys(regex.step for regex in regexes))
        whose = f"the {' or '.join(steps)} in tokenizer.json" if regexes else tokenizer.class_name
        size = f"a text of {len(given):,} characters" if isinstance(given, str) else "an input"
        patterns = listed(regex.pattern[:60] + "..." * (len(regex.pattern) > 60) for regex in regexes)
        return BACKTRACKING(
            f"A regex of {whose} backtracks until its engine gives up, so {size} crashes the tokenizer, and one "
            f"request can bring a server down{': ' + patterns if regexes else '.'}",
            severity=severity,
            subjects=steps or ["regex"],
            at=regexes[0].at if regexes else self._audit.code.locate(),
            witness=_witness(failed, given),
        )

    def _shrunk(self, failed: FailedInput) -> Any:
        # Every try at a hang or a death costs the time limit or a reload.
        if failed.failure.kind != "raised" or not isinstance(failed.input, str | list):
            return failed.input

        def fails(inputs: Sequence[Any]) -> list[bool]:
            return _fail_alike(failed, inputs)

        tries = iter(range(COSTLY_TRIES))

        def fails_first(inputs: Sequence[Any]) -> list[bool]:
            first = next((item for item, _ in zip(inputs, tries, strict=False) if fails([item])[0]), None)
            return [item is first for item in inputs]

        test = fails_first if gave_up(failed.failure) else fails
        if isinstance(failed.input, str):
            ordinary = self._audit.is_ordinary
            return shrink(failed.input, test, ordinary if ordinary(failed.input) else bool)
        return shrink(failed.input, test)


def _fail_alike(failed: FailedInput, inputs: Sequence[Any]) -> list[bool]:
    """Whether the same operation fails on each of these inputs, for the same cause."""
    if isinstance(failed.source, EncodePath):
        results = failed.source.encode(inputs, may_fail=True)
    else:
        results = getattr(failed.source, failed.operation)(inputs, may_fail=True, **failed.keywords)
    return [isinstance(result, Failure) and result.cause == failed.failure.cause for result in results]


def _is_repeat(new: _Shown, old: _Shown) -> bool:
    """Whether one input shows both, or the new one needs the old one's input inside it."""
    if old.severity.rank < new.severity.rank:
        return False
    if new.lacks_unknown and old.lacks_unknown:
        return True
    with suppress(Blocked):
        if _fail_alike(old.failed, [new.given])[0]:
            return True
        if old.given and old.given in new.given:
            # A longer input may need a stand-in to keep its shape, so deleting the old input would prove nothing.
            return not any(_fail_alike(new.failed, [new.given.replace(old.given, each) for each in ("", "a")]))
    return False


def _named(finding: Finding, failure: Failure) -> Finding:
    is_named = failure.kind == "raised" and failure.cause.isidentifier()
    return replace(finding, kind=f"{CRASH.name}:{failure.cause}") if is_named else finding


def _on_any_input(failed: FailedInput) -> FailedInput | None:
    """A plain input that fails for the same cause, where the operation does so whatever it is given."""
    tokenizer, found = _tokenizer(failed), None
    with suppress(Blocked):
        if failed.operation in ("decode", "roundtrip"):
            found = never_decodes(tokenizer)
        elif failed.operation in tokenizer.paths and failed.operation != "chat":
            found = never_encodes(tokenizer.paths[failed.operation])
    return found if found and found.failure.cause == failed.failure.cause else None


def _tokenizer(failed: FailedInput) -> Tokenizer:
    tokenizer = failed.source.tokenizer if isinstance(failed.source, EncodePath) else failed.source
    assert isinstance(tokenizer, Tokenizer), "No other program records its failures."
    return tokenizer


def _witness(failed: FailedInput, given: Any) -> Witness:
    tokenizer = _tokenizer(failed)
    match failed.operation:
        case "decode":
            return show_decoded(given, tokenizer, **failed.keywords)
        case "roundtrip":
            return show(given, tokenizer.path.bare, decode=True, **failed.keywords)
        case "render":
            return show(given, tokenizer.paths.get("chat-text") or EncodePath("chat-text", tokenizer, "chat_text"))
    return show(given, failed.source)
