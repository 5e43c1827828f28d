"""A report, its audits and their checks, with the verdicts that follow from them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from tokaudit.core.finding import Finding, Severity
from tokaudit.core.masking import masked
from tokaudit.report.document import to_document


class Status(StrEnum):
    """How a check ended. `BLOCKED` applied but could not run, and `ERROR` crashed."""

    PASS = "pass"
    FAIL = "fail"
    SKIP = "skip"
    BLOCKED = "blocked"
    ERROR = "error"


class Verdict(StrEnum):
    """In order of precedence, for a report with several audits."""

    FAIL = "fail"
    UNAVAILABLE = "unavailable"
    INCOMPLETE = "incomplete"
    PASS = "pass"

    @property
    def exit_code(self) -> int:
        return {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.UNAVAILABLE: 2, Verdict.INCOMPLETE: 3}[self]


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """What one check found in one audit."""

    id: str
    status: Status
    reason: str | None = None
    """Why the check did not run, or did not run to its end. A failed check can have one too."""
    measures: Mapping[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    findings: tuple[Finding, ...] = ()
    otherwise: Status | None = None
    """For a failed check that did not run to its end, its status if no finding counted."""
    headline: str | None = None
    """The measures that are worth a line even when nothing is wrong."""
    caveats: tuple[str, ...] = ()
    """What it assumed, sampled or left untried, a sentence each. They change no status."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "reason", self.reason and masked(self.reason))

    @property
    def ran(self) -> bool:
        """Whether the check ran to its end."""
        return self._ending is Status.PASS

    @property
    def unfinished(self) -> bool:
        """Whether it was blocked or crashed, even if it had failed by then."""
        return self._ending in (Status.BLOCKED, Status.ERROR)

    def judged(self, findings: Iterable[Finding], fail_on: Severity) -> "CheckResult":
        """This result with these findings, gravest first, and the status that follows from them."""
        ordered = tuple(sorted(findings, key=lambda finding: -finding.severity.rank))
        if any(each.ignored is None and each.severity.rank >= fail_on.rank for each in ordered):
            return replace(self, findings=ordered, status=Status.FAIL, otherwise=None if self.ran else self._ending)
        return replace(self, findings=ordered, status=self._ending, otherwise=None)

    @property
    def _ending(self) -> Status:
        if self.status is not Status.FAIL:
            return self.status
        return self.otherwise or (Status.PASS if self.reason is None else Status.BLOCKED)


@dataclass(frozen=True, kw_only=True)
class AuditResult:
    """The checks' results for one tokenizer under one release of transformers."""

    target: str = ""
    revision: str | None = None
    subfolder: str | None = None
    reason: str | None = None
    """Why the target is unavailable."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that was read."""
    environment: Mapping[str, Any] = field(default_factory=lambda: {"transformers": None, "remote_code": "none"})
    """Versions, paths and what happened to repository code."""
    checks: tuple[CheckResult, ...] = ()
    not_examined: Mapping[str, tuple[str, ...]] | None = None
    """Under the security profile, the target's files that no check looked into, by kind."""
    cached: bool = False
    """Whether the checks' results come from an earlier audit of the same content."""
    repeatable: bool = field(default=True, compare=False)
    """False where a clock, chance or the state of this machine may have decided a result. It is not stored."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "target", masked(self.target))
        object.__setattr__(self, "reason", self.reason and masked(self.reason))

    @property
    def verdict(self) -> Verdict:
        statuses = {check.status for check in self.checks}
        if self.reason is not None:
            return Verdict.UNAVAILABLE
        if Status.FAIL in statuses:
            return Verdict.FAIL
        if statuses & {Status.BLOCKED, Status.ERROR} or Status.PASS not in statuses:
            return Verdict.INCOMPLETE
        return Verdict.PASS

    @property
    def requested(self) -> str | None:
        """Which of `--transformers` this audit is for, as it was typed: `latest` keeps its name over releases."""
        requested = self.environment.get("requested_transformers")
        return str(requested) if requested else None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for check in self.checks for finding in check.findings)

    def check(self, id: str) -> CheckResult:
        """The result of the check with this id. Raises KeyError where there is none."""
        return {check.id: check for check in self.checks}[id]


@dataclass(frozen=True)
class Report:
    """The audits of one command, after the config and the baseline."""

    audits: tuple[AuditResult, ...]
    notices: tuple[str, ...] = ()
    """What the reader should know about the gate itself, such as a stale ignore. They change no verdict."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "notices", tuple(map(masked, self.notices)))

    @property
    def verdict(self) -> Verdict:
        return min((audit.verdict for audit in self.audits), key=list(Verdict).index, default=Verdict.INCOMPLETE)

    @property
    def exit_code(self) -> int:
        return self.verdict.exit_code

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for audit in self.audits for finding in audit.findings)

    def to_dict(self) -> dict[str, Any]:
        """The JSON report, as `reports/report.schema.json` describes it."""
        return to_document(self)


def each_finding(checks: Iterable[CheckResult], change: Callable[[Finding], Finding]) -> tuple[CheckResult, ...]:
    """The results with every finding changed in a way that leaves its status alone."""
    return tuple(replace(check, findings=tuple(map(change, check.findings))) for check in checks)
