"""What an audit did not look at. Every format shows these, since an empty list of findings reads as a pass."""

from collections import defaultdict
from dataclasses import dataclass

from tokaudit.core.wording import counted
from tokaudit.report.model import AuditResult, Status

# A failed check has a reason only when it was cut short.
UNFINISHED = {Status.ERROR: "crashed", Status.BLOCKED: "blocked", Status.FAIL: "cut short"}
_MOST_NAMED = 3


@dataclass(frozen=True)
class Gap:
    what: str
    checks: tuple[str, ...]
    """Empty where the gap is the whole audit."""
    reason: str

    @property
    def detail(self) -> str:
        return ": ".join(part for part in (", ".join(self.checks), self.reason) if part)

    def __str__(self) -> str:
        return f"{self.what}: {self.detail}"


@dataclass(frozen=True)
class Caveat:
    """One thing that was assumed, sampled or left untried, with the checks that rest on it."""

    checks: tuple[str, ...]
    text: str

    @property
    def scope(self) -> str:
        return ", ".join(self.checks) if len(self.checks) <= _MOST_NAMED else counted(len(self.checks), "check")

    def __str__(self) -> str:
        return f"{self.scope}: {self.text}"


def caveats(audit: AuditResult) -> list[Caveat]:
    """Each once, however many checks share it."""
    checks = defaultdict(list)
    for check in audit.checks:
        for text in check.caveats:
            checks[text].append(check.id)
    return [Caveat(tuple(ids), text) for text, ids in checks.items()]


def gaps(audit: AuditResult) -> list[Gap]:
    """One for each cause."""
    if audit.reason is not None:
        return [Gap("unavailable", (), audit.reason)]
    if all(check.status is Status.SKIP for check in audit.checks):
        reasons = dict.fromkeys(check.reason for check in audit.checks if check.reason)
        return [Gap("no check ran", (), "; ".join(reasons) or "none applies or was selected")]
    causes = defaultdict(list)
    for status, what in UNFINISHED.items():
        for check in audit.checks:
            if check.status is status and (check.reason or status is not Status.FAIL):
                causes[what, check.reason or ""].append(check.id)
    return [Gap(what, tuple(ids), reason) for (what, reason), ids in causes.items()]
