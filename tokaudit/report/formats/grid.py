"""Checks by release of transformers, for each tokenizer that was audited under several."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tokaudit.core.finding import Finding
from tokaudit.report.formats import summary
from tokaudit.report.model import AuditResult, CheckResult, Report, Status


@dataclass(frozen=True)
class Row:
    check: str
    cells: tuple[str, ...]
    """`fail`, `blocked`, `crashed`, `skip`, `pass`, or `warning` for a pass with warnings."""
    differs: bool
    """In status, or in what was found."""


@dataclass(frozen=True)
class Grid:
    name: str
    releases: tuple[str, ...]
    verdicts: tuple[str, ...]
    rows: tuple[Row, ...]


def grids(report: Report) -> list[Grid]:
    return [_grid(audits) for audits in _groups(report) if len(audits) > 1]


def repeats(report: Report, audit: AuditResult) -> tuple[str, list[Finding]]:
    """An earlier release of the same tokenizer, and the findings of this audit that it has word for word."""
    group = next(audits for audits in _groups(report) if any(each is audit for each in audits))
    best: tuple[str, list[Finding]] = "", []
    for earlier in group:
        if earlier is audit:
            break
        known = [replace(finding, reproduce="") for finding in earlier.findings]
        same = [finding for finding in audit.findings if replace(finding, reproduce="") in known]
        best = max(best, (str(earlier.requested), same), key=lambda pair: len(pair[1]))
    return best


def _groups(report: Report) -> Iterator[list[AuditResult]]:
    group: list[AuditResult] = []
    for audit in report.audits:
        if group and not (
            audit.requested
            and (audit.target, audit.subfolder) == (group[0].target, group[0].subfolder)
            and all(each.requested not in (None, audit.requested) for each in group)
        ):
            yield group
            group = []
        group.append(audit)
    yield group


def _grid(audits: list[AuditResult]) -> Grid:
    tables = [{check.id: check for check in audit.checks} for audit in audits]
    rows = []
    for id in dict.fromkeys(id for table in tables for id in table):
        checks = [table.get(id) or CheckResult(id=id, status=Status.SKIP) for table in tables]
        if (cells := tuple(map(summary.outcome, checks))).count("skip") < len(cells):
            found = {frozenset((each.kind, each.severity) for each in summary.counting(check)) for check in checks}
            rows.append(Row(id, cells, len(set(cells)) > 1 or len(found) > 1))
    name = summary.name(replace(audits[0], environment={}))
    return Grid(name, tuple(map(_release, audits)), tuple(audit.verdict.value for audit in audits), tuple(rows))


def _release(audit: AuditResult) -> str:
    ran = audit.environment.get("transformers") or audit.requested
    return str(ran) if ran == audit.requested else f"{ran} ({audit.requested})"
