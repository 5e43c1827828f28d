"""Several targets at a glance: each defect once, and the targets that fared alike together."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from tokaudit.core.finding import Finding
from tokaudit.core.wording import counted
from tokaudit.report.formats import summary
from tokaudit.report.formats.gaps import caveats, gaps
from tokaudit.report.formats.review import CAVEAT
from tokaudit.report.model import AuditResult, Report, Verdict

_MOST_ROWS = 5


@dataclass(eq=False)
class Defect:
    check: str
    finding: Finding
    """As the first of its audits has it."""
    audits: list[AuditResult] = field(default_factory=list)
    number: int = 0

    @property
    def label(self) -> str:
        return f"{summary.label(self.check, self.finding)}{' (inherited)' * self.finding.inherited}"


@dataclass
class Cohort:
    """Audits with one verdict, the same scope, and the same defects, gaps and caveats."""

    defects: list[Defect]
    audits: list[AuditResult] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """Where each audit stands in the report, from 1."""

    @property
    def is_large(self) -> bool:
        """Whether its audits share one row of the grid."""
        return len(self.audits) > _MOST_ROWS

    @property
    def size(self) -> str:
        cached = sum(audit.cached for audit in self.audits)
        return counted(len(self.audits), "audit") + (f", {cached:,} cached" if cached else "")

    def cells(self, checks: Sequence[str]) -> list[str]:
        """Each check's outcome, or nothing where the target could not be had."""
        outcomes = {check.id: summary.outcome(check) for check in self.audits[0].checks}
        return [outcomes.get(id, "") for id in checks]

    @property
    def gaps(self) -> list[str]:
        missed = [gap.detail if gap.what == "unavailable" else str(gap) for gap in gaps(self.audits[0])]
        return [*missed, *(f"caveat: {each}" for each in caveats(self.audits[0]))]


@dataclass(frozen=True)
class Fleet:
    cohorts: list[Cohort]
    """The worst verdict first, then the gravest defect, then the largest."""
    defects: list[Defect]
    """The gravest first, then the most widespread."""
    caveats: list[str]
    """What a security review does not cover."""
    checks: list[str]
    """The columns of its grid: those that did not pass cleanly for some target."""
    quiet: int
    """How many others ran."""


def fleet(report: Report) -> Fleet | None:
    """None for one target, even with several tokenizers or releases."""
    if len({audit.target for audit in report.audits}) < 2:
        return None
    defects: dict[Hashable, Defect] = {}
    cohorts: dict[Hashable, Cohort] = {}
    for place, audit in enumerate(report.audits, 1):
        own = _defects_of(audit, defects)
        # A reason that differs only in the target that it names is the same reason.
        missed = tuple(
            (gap.what, gap.checks, gap.reason.replace(audit.target, "") if audit.reason else gap.reason)
            for gap in gaps(audit)
        )
        ran = tuple(map(summary.outcome, audit.checks))
        alike = ran, audit.verdict, summary.scope(audit), frozenset(own), missed, *caveats(audit)
        cohort = cohorts.setdefault(alike, Cohort(own))
        cohort.audits.append(audit)
        cohort.places.append(place)
    ranked = sorted(defects.values(), key=lambda defect: (summary.urgency(defect.finding), -len(defect.audits)))
    for number, defect in enumerate(ranked, 1):
        defect.number = number
    for cohort in cohorts.values():
        cohort.defects.sort(key=lambda defect: defect.number)
    unreviewed = [CAVEAT] if any(audit.not_examined is not None for audit in report.audits) else []
    outcomes = [(check.id, summary.outcome(check)) for each in cohorts.values() for check in each.audits[0].checks]
    loud = {id for id, outcome in outcomes if outcome not in ("pass", "skip")}
    checks = [id for id in dict(outcomes) if id in loud]
    quiet = {id for id, outcome in outcomes if outcome == "pass"} - loud
    return Fleet(sorted(cohorts.values(), key=_rank), ranked, unreviewed, checks, len(quiet))


def _defects_of(audit: AuditResult, known: dict[Hashable, Defect]) -> list[Defect]:
    own = []
    seen: Counter[Hashable] = Counter()
    for check, finding in summary.ranked(audit):
        # An ignore can hold for one target alone, and must not hide the defect in the others.
        cause = finding.message if finding.kind == "load-failed" else None  # All failed loads have one subject.
        standing = finding.severity, finding.ignored, finding.inherited
        key = check, finding.fingerprint, frozenset(finding.subjects), standing, cause
        seen[key] += 1  # Two findings of one audit are never merged.
        defect = known.setdefault((key, seen[key]), Defect(check, finding))
        defect.audits.append(audit)
        own.append(defect)
    return own


def _rank(cohort: Cohort) -> tuple[int, tuple[bool, int], int]:
    gravest = summary.urgency(cohort.defects[0].finding) if cohort.defects else (True, 1)
    return list(Verdict).index(cohort.audits[0].verdict), gravest, -len(cohort.audits)
