"""A report as the plain JSON data that `reports/report.schema.json` describes."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tokaudit.core.edit import FLAGS, Edit
from tokaudit.core.finding import Finding, Witness
from tokaudit.core.version import VERSION

if TYPE_CHECKING:
    from tokaudit.report.model import AuditResult, CheckResult, Report

SCHEMA_VERSION = 1

Document = dict[str, Any]


def to_document(report: "Report") -> Document:
    return {
        "schema_version": SCHEMA_VERSION,
        "tool": {"name": "tokaudit", "version": VERSION},
        "audits": [_audit_document(audit) for audit in report.audits],
        "notices": list(report.notices),
    }


def witness_document(witness: Witness) -> Document:
    inputs = {"text": witness.text, "ids": witness.ids, "messages": witness.messages}
    given = [(name, value) for name, value in inputs.items() if value is not None]
    outputs: Document = {"pieces": witness.pieces, "decoded": witness.decoded, "errors": witness.errors}
    outputs |= {"keywords": witness.keywords, "marks": witness.marks, "source_line": witness.source_line}
    document = dict(given[:1], results=witness.results) | {name: value for name, value in outputs.items() if value}
    return {name: _plain(value) for name, value in document.items()}


def _audit_document(audit: "AuditResult") -> Document:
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


def _check_document(check: "CheckResult") -> Document:
    return {
        "id": check.id,
        "status": check.status.value,
        "reason": check.reason,
        "otherwise": check.otherwise.value if check.otherwise else None,
        "measures": _plain(check.measures),
        "headline": check.headline,
        "caveats": list(check.caveats),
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
        "edits": [_edit_document(edit) for edit in finding.edits],
        "reproduce": finding.reproduce,
        "fingerprint": finding.fingerprint,
        "ignored": finding.ignored,
        "inherited": finding.inherited,
    }


def _edit_document(edit: Edit) -> Document:
    optional = {"drops": list(edit.drops), **{flag: getattr(edit, flag) for flag in FLAGS}}
    value = {} if edit.deletes else {"value": _plain(edit.value)}
    return {"file": edit.file, "keys": list(edit.keys), **value} | {name: it for name, it in optional.items() if it}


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
