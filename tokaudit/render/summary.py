"""An audit in short phrases, for any format that people read. They are not yet safe to show."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from tokaudit.render.measures import TABLE, measures_with
from tokaudit.report.finding import Finding, Severity
from tokaudit.report.model import AuditResult, Report, Status, Verdict
from tokaudit.wording import counted

_REMOTE_CODE = {
    "none": "no repository code",
    "confined": "repository code ran confined",
    "trusted": "repository code ran unconfined",
    "refused": "repository code was not run",
}


def name(audit: AuditResult) -> str:
    """The target, with its subfolder, its short commit and which of `--transformers` this is."""
    parts = [audit.target]
    if audit.subfolder:
        parts.append(f"({audit.subfolder})")
    if revision := audit.revision:
        parts.append(f"@ {revision[:7] if re.fullmatch('[0-9a-f]{40,}', revision) else revision}")
    if audit.requested:
        parts.append(f"under transformers {audit.requested}")
    return " ".join(parts)


def label(check: str, finding: Finding) -> str:
    """As `explain`, `--skip` and a config take it."""
    return f"{check}/{finding.kind}"


def tally(report: Report) -> str:
    verdicts = Counter(audit.verdict for audit in report.audits)
    parts = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in Verdict if verdicts[verdict])
    cached = sum(audit.cached for audit in report.audits)
    return f"{counted(len(report.audits), 'audit')}: {parts}" + (f" ({cached:,} cached)" if cached else "")


def fails(finding: Finding, fail_on: Severity) -> bool:
    return finding.ignored is None and finding.severity.rank >= fail_on.rank


def urgency(finding: Finding) -> tuple[bool, int]:
    """A sort key: the gravest first, and the ignored last."""
    return finding.ignored is not None, -finding.severity.rank


def ranked(audit: AuditResult) -> list[tuple[str, Finding]]:
    """Each finding after its check's id, by urgency."""
    pairs = [(check.id, finding) for check in audit.checks for finding in check.findings]
    return sorted(pairs, key=lambda pair: urgency(pair[1]))


def counts(audit: AuditResult) -> str:
    severities = Counter(finding.severity for finding in audit.findings if finding.ignored is None)
    statuses = Counter(check.status for check in audit.checks)
    parts = [counted(severities[level], level) for level in reversed(Severity) if severities[level]]
    if ignored := len(audit.findings) - severities.total():
        parts.append(f"{ignored:,} ignored")
    for status, word in ((Status.BLOCKED, "blocked"), (Status.ERROR, "crashed")):
        if statuses[status]:
            parts.append(f"{counted(statuses[status], 'check')} {word}")
    return ", ".join(parts) or ("no findings" if statuses[Status.PASS] or statuses[Status.FAIL] else "no check ran")


def context(audit: AuditResult) -> list[str]:
    """The class, the transformers version, the embedding rows and what happened to repository code."""
    environment = audit.environment
    measures = measures_with(audit, TABLE)
    parts = [environment.get("tokenizer_class")]
    if version := environment.get("transformers"):
        parts.append(f"transformers {version}")
    if isinstance(rows := measures.get("rows"), int):
        source = measures.get("rows_from")
        parts.append(counted(rows, "row") + (f" ({source})" if source else ""))
    parts.append(_REMOTE_CODE.get(environment.get("remote_code", "")))
    parts.append("cached" if audit.cached else None)
    return [str(part) for part in parts if part]


def measure(value: Any) -> str:
    if isinstance(value, Mapping):
        return "(" + ", ".join(f"{key} {measure(item)}" for key, item in value.items()) + ")"
    if isinstance(value, list | tuple):
        return "(" + ", ".join(map(measure, value)) + ")"
    return f"{value:,}" if type(value) is int else str(value)
