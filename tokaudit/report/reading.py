"""Reads a JSON report back."""

from collections.abc import Mapping
from typing import Any

from tokaudit.core.edit import DELETE, FLAGS, Edit
from tokaudit.core.errors import UsageError
from tokaudit.core.finding import Finding, Location, Severity, Witness
from tokaudit.report.document import SCHEMA_VERSION, Document
from tokaudit.report.model import AuditResult, CheckResult, Report, Status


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
        headline=document.get("headline"),
        caveats=tuple(document.get("caveats", ())),
        seconds=float(document["seconds"]),
        findings=tuple(_finding(document["id"], finding) for finding in document["findings"]),
    )


def _finding(check: str, document: Mapping[str, Any]) -> Finding:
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
        inherited=document.get("inherited") is True,
        check=check,
        edits=tuple(map(_edit, document.get("edits", ()))),
    )


def _edit(document: Mapping[str, Any]) -> Edit:
    value, drops = document.get("value", DELETE), tuple(document.get("drops", ()))
    flags = {flag: document.get(flag, False) for flag in FLAGS}
    return Edit(document["file"], tuple(document["keys"]), value, drops, **flags)


def _witness(document: Mapping[str, Any]) -> Witness:
    inputs = {name: document.get(name) for name in ("text", "ids", "messages")}
    outputs = {name: dict(document.get(name, {})) for name in ("results", "pieces", "decoded", "errors")}
    fields: Document = inputs | outputs
    marks = {path: (start, end) for path, (start, end) in document.get("marks", {}).items()}
    line = tuple(document["source_line"]) if "source_line" in document else None
    return Witness(**fields, keywords=dict(document.get("keywords", {})), marks=marks, source_line=line)
