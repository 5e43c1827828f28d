"""Findings that a config accepts, each for a reason."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokaudit.core.finding import Finding, is_among
from tokaudit.core.options import Options
from tokaudit.core.wording import listed
from tokaudit.report.model import AuditResult, CheckResult, Status


@dataclass(frozen=True)
class Ignore:
    check: str
    reason: str
    kind: str | None = None
    subjects: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"{self.check}/{self.kind}" if self.kind else self.check

    def touches(self, check: str, finding: Finding) -> bool:
        named = check == self.check and self.kind in (None, finding.kind)
        return named and (not self.subjects or any(is_among(each, self.subjects) for each in finding.subjects))


def reason_to_ignore(ignores: Sequence[Ignore], check: str, finding: Finding) -> str | None:
    """Ignores that name subjects must name them all between them, so a defect that grows counts again."""
    touching = [ignore for ignore in ignores if ignore.touches(check, finding)]
    if whole := [ignore for ignore in touching if not ignore.subjects]:
        return whole[0].reason
    if touching and not _uncovered(touching, finding):
        return "; ".join(dict.fromkeys(ignore.reason for ignore in touching))
    return None


def ignore_notices(ignores: Sequence[Ignore], audits: Sequence[AuditResult], options: Options) -> Iterator[str]:
    for ignore in ignores:
        found = [finding for check in _results(ignore, audits) for finding in check.findings]
        touched = [finding for finding in found if ignore.touches(ignore.check, finding)]
        for finding in touched:
            if reason_to_ignore(ignores, ignore.check, finding) is None:
                left = _uncovered([each for each in ignores if each.touches(ignore.check, finding)], finding)
                yield f"The ignore for {ignore} does not name {listed(left)}, so the finding counts."
        if not _was_looked_for(ignore, audits, options):
            continue
        if not touched:
            kinds = f" The check reports {listed(dict.fromkeys(each.kind for each in found))}." if found else ""
            yield f"The ignore for {ignore} is stale: no finding matches it.{kinds} Remove or correct it."
        elif gone := [name for name in ignore.subjects if not _is_named(name, touched)]:
            yield f"The ignore for {ignore} is stale for {listed(sorted(gone))}, which no finding names. Shorten it."


def _is_named(accepted: str, findings: Sequence[Finding]) -> bool:
    return any(is_among(subject, {accepted}) for finding in findings for subject in finding.subjects)


def _results(ignore: Ignore, audits: Sequence[AuditResult]) -> list[CheckResult]:
    return [check for audit in audits for check in audit.checks if check.id == ignore.check]


def _was_looked_for(ignore: Ignore, audits: Sequence[AuditResult], options: Options) -> bool:
    """Whether this run would have found all that the ignore is for, and so may call it stale."""
    if options.static or not _selected_in_full(ignore, options) or any(audit.reason is not None for audit in audits):
        return False
    ran = [check.ran for check in _results(ignore, audits) if check.status is not Status.SKIP]
    return bool(ran) and all(ran)


def _selected_in_full(ignore: Ignore, options: Options) -> bool:
    """Whether `select` and `skip` let through every kind that the ignore could match."""
    if ignore.kind:
        return options.selects(str(ignore))
    skipped = any(name.partition("/")[0] == ignore.check for name in options.skip)
    return not skipped and (not options.select or ignore.check in options.select)


def _uncovered(ignores: Sequence[Ignore], finding: Finding) -> list[str]:
    named = {subject for ignore in ignores for subject in ignore.subjects}
    return [subject for subject in finding.subjects if not is_among(subject, named)]
