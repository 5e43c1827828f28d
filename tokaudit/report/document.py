"""A report as the plain JSON data that `reports/report.schema.json` describes, and back."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from tokaudit.errors import UsageError
from tokaudit.report.finding import Finding, Location, Severity, Witness
from tokaudit.report.model import AuditResult, CheckResult, Report, Status
from tokaudit.version import VERSION

SCHEMA_VERSION = 1

Document = dict[str, Any]


def to_document(report: Report) -> Document:
    return {
        "schema_version": SCHEMA_VERSION,
        "tool": {"name": "tokaudit", "version": VERSION},
        "audits": [_audit_document(audit) for audit in report.audits],
        "notices": list(report.notices),
    }


def from_document(document: Mapping[str, Any]) -> Report:
    """The report that `to_document` wrote. Unknown keys are passed over, and verdicts follow from the checks."""
    try:
        if (version := document["schema_version"]) != SCHEMA_VERSION:
            raise UsageError(
                f"The report has schema version {version!r}, and this tokaudit reads {SCHEMA_VERSION}. "
                "Write it again with this tokaudit."
            )
        return Report(tuple(_audit(audit) for audit in document["audits"]), tuple(document.get("notices", ())))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else str(error)
        raise UsageError(f"This is not a tokaudit report ({cause}). Write one with --report FILE.json.") from error


def witness_document(witness: Witness) -> Document:
    inputs = {"text": witness.text, "ids": witness.ids, "messages": witness.messages}
    given = [(name, value) for name, value in inputs.items() if value is not None]
    outputs = {"pieces": witness.pieces, "decoded": witness.decoded, "errors": witness.errors}
    document = dict(given[:1], results=witness.results) | {name: value for name, value in outputs.items() if value}
    return {name: _plain(value) for name, value in document.items()}


def _audit_document(audit: AuditResult) -> Document:
    return {
        "target": audit.target,
        "revision": audit.revision,
        "subfolder": audit.subfolder,
        "verdict": audit.verdict.value,
        "reason": audit.reason,
        "cached": audit.cached,
        "files": dict(audit.files),
        "environment": _plain(audit.environment),
        "checks": [_check_document(check) for check in audit.checks],
        **({} if audit.not_examined is None else {"not_examined": _plain(audit.not_examined)}),
    }


def _check_document(check: CheckResult) -> Document:
    return {
        "id": check.id,
        "status": check.status.value,
        "reason": check.reason,
        "otherwise": check.otherwise.value if check.otherwise else None,
        "measures": _plain(check.measures),
        "seconds": check.seconds,
        "findings": [_finding_document(finding) for finding in check.findings],
    }


def _finding_document(finding: Finding) -> Document:
    location = finding.location
    return {
        "kind": finding.kind,
        "severity": finding.severity.value,
        "message": finding.message,
        "subjects": list(finding.subjects),
        "location": {"file": location.file, "line": location.line} if location else None,
        "witness": witness_document(finding.witness) if finding.witness else None,
        "fix": finding.fix,
        "reproduce": finding.reproduce,
        "fingerprint": finding.fingerprint,
        "ignored": finding.ignored,
    }


def _plain(value: Any) -> Any:
    """Measures come from plugins too, and one that JSON cannot hold must not cost the whole report."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)
    if isinstance(value, Iterable):
        return [_plain(item) for item in value]
    return str(value)


def _audit(document: Mapping[str, Any]) -> AuditResult:
    left = document.get("not_examined")
    return AuditResult(
        target=document["target"],
        revision=document["revision"],
        subfolder=document.get("subfolder"),
        reason=document["reason"],
        cached=document.get("cached") is True,
        files=dict(document["files"]),
        environment=dict(document["environment"]),
        checks=tuple(_check(check) for check in document["checks"]),
        not_examined=None if left is None else {kind: tuple(names) for kind, names in left.items()},
    )


def _check(document: Mapping[str, Any]) -> CheckResult:
    return CheckResult(
        id=document["id"],
        status=Status(document["status"]),
        reason=document["reason"],
        otherwise=Status(document["otherwise"]) if document.get("otherwise") else None,
        measures=dict(document["measures"]),
        seconds=float(document["seconds"]),
        findings=tuple(_finding(finding) for finding in document["findings"]),
    )


def _finding(document: Mapping[str, Any]) -> Finding:
    location, witness = document["location"], document["witness"]
    return Finding(
        kind=document["kind"],
        severity=Severity(document["severity"]),
        message=document["message"],
        subjects=tuple(document["subjects"]),
        location=Location(location["file"], location.get("line")) if location else None,
        witness=_witness(witness) if witness else None,
        fix=document["fix"],
        reproduce=document["reproduce"],
        fingerprint=document["fingerprint"],
        ignored=document["ignored"],
    )


def _witness(document: Mapping[str, Any]) -> Witness:
    inputs = {name: document.get(name) for name in ("text", "ids", "messages")}
    outputs = {name: dict(document.get(name, {})) for name in ("results", "pieces", "decoded", "errors")}
    fields: Document = inputs | outputs
    return Witness(**fields)
