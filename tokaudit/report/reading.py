"""Reads a JSON report back. Its keys are the names of the fields of `Report` and of all that it holds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tokaudit.core.errors import UsageError
from tokaudit.core.validation import converted
from tokaudit.report.document import SCHEMA_VERSION
from tokaudit.report.model import AuditResult, CheckResult, Report


@dataclass
class _Head:
    schema_version: int


def from_document(document: Mapping[str, Any]) -> Report:
    """The report that `to_document` wrote. Unknown keys are passed over, and verdicts follow from the checks."""
    try:
        if (version := converted(document, _Head).schema_version) != SCHEMA_VERSION:
            raise UsageError(
                f"The report has schema version {version}, and this tokaudit reads {SCHEMA_VERSION}. "
                "Write it again with this tokaudit."
            )
        report = converted(document, Report)
    except ValueError as error:
        raise UsageError(f"This is not a tokaudit report ({error}). Write one with --report FILE.json.") from error
    return replace(report, audits=tuple(map(_with_check_ids, report.audits)))


def _with_check_ids(audit: AuditResult) -> AuditResult:
    """The document does not repeat a check's id in its findings."""

    def named(check: CheckResult) -> CheckResult:
        return replace(check, findings=tuple(replace(finding, check=check.id) for finding in check.findings))

    return replace(audit, checks=tuple(map(named, audit.checks)))
