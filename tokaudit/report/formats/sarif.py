"""SARIF 2.1.0, for code scanning: a rule for each check, and a result for each finding and each gap."""

import hashlib
from collections import Counter
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from tokaudit.core.finding import Finding
from tokaudit.core.version import VERSION
from tokaudit.report.formats import summary
from tokaudit.report.formats.gaps import Gap, gaps
from tokaudit.report.formats.json import dumps
from tokaudit.report.formats.manual import manual
from tokaudit.report.formats.places import Place, Places
from tokaudit.report.formats.plain import described
from tokaudit.report.formats.view import View
from tokaudit.report.formats.visible import visible
from tokaudit.report.model import AuditResult, Report

Object = dict[str, Any]

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_FINGERPRINT = "tokaudit/v1"
_GITHUB_FINGERPRINT = "primaryLocationLineHash"
"""The only key that code scanning reads. Without it, upload-sarif hashes the line, which findings can share."""
_GAP_RULE = "tokaudit/not-audited"
_GAP_DOC = """The target was had, and every check that applies ran to its end.

A check that is blocked or crashes finds nothing, which says nothing about the tokenizer. Remove the cause that the
message names, and run the audit again."""


def render(report: Report, view: View) -> str:
    view = replace(view, encoding="utf-8")  # JSON has escapes of its own for what the output cannot hold.
    results: list[Object] = []
    notifications = [{"level": "warning", "message": _message([visible(notice)])} for notice in report.notices]
    complete = bool(report.audits)
    for audit in report.audits:
        places = Places(audit)
        about = [visible(f"Target: {summary.name(audit)}")] if len(report.audits) > 1 or audit.requested else []
        first = len(results)
        for gap in gaps(audit):
            results.append(result := _gap_result(gap, places.of(None), about))
            notifications.append({"level": "error", "message": result["message"]})
            complete = False
        for check, finding in summary.ranked(audit):
            lines = [*described(finding, view), visible(f"Kind: {summary.label(check, finding)}"), *about]
            results.append(_result(check, finding, places.of(finding.location), lines))
        for result in results[first:]:
            # An alert stays with its release and its Hub repository, whichever others are audited beside it.
            fingerprints = result["partialFingerprints"]
            fingerprints[_FINGERPRINT] += f"@{audit.requested}" if audit.requested else ""
            identity = ascii((places.repo_id, _uri(result), fingerprints[_FINGERPRINT]))
            fingerprints[_GITHUB_FINGERPRINT] = hashlib.sha256(identity.encode()).hexdigest()[:16]
    ids = [check.id for audit in report.audits for check in audit.checks]
    rules = {visible(id): _check_rule(id, view) for id in ids}
    rules[_GAP_RULE] = _rule(_GAP_RULE, _GAP_DOC)
    _number(results, list(rules))
    invocation = {
        "executionSuccessful": complete,
        "exitCode": report.exit_code,
        "toolExecutionNotifications": notifications,
    }
    run = {
        "tool": {"driver": {"name": "tokaudit", "version": VERSION, "rules": list(rules.values())}},
        "invocations": [invocation],
        "results": results,
        "properties": {"verdict": report.verdict.value, "audits": [_audit(audit) for audit in report.audits]},
    }
    return dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _check_rule(id: str, view: View) -> Object:
    if check := view.checks.get(id):
        return _rule(id, check.doc.strip(), manual(check))
    return _rule(id, visible(f"The {id} check."))


def _rule(id: str, doc: str, help: str = "") -> Object:
    paragraphs = [" ".join(paragraph.split()) for paragraph in doc.split("\n\n")]
    return {
        "id": visible(id),
        # GitHub takes 1,024 characters of each description.
        "shortDescription": {"text": paragraphs[0][:1024]},
        "fullDescription": {"text": " ".join(paragraphs[:2])[:1024]},
        "help": {"text": help or doc, "markdown": help or doc},
    }


def _result(check: str, finding: Finding, place: Place, lines: list[str]) -> Object:
    result: Object = {
        "ruleId": visible(check),
        "level": finding.severity.value,
        "message": _message(lines),
        "locations": [_location(place)],
        "partialFingerprints": {_FINGERPRINT: finding.fingerprint},
        "properties": {"kind": finding.kind, "severity": finding.severity.value, "subjects": list(finding.subjects)},
    }
    if finding.ignored is not None:
        # A note too, so that it fails no pull request where the reader passes over suppressions.
        result |= {"level": "note", "suppressions": [{"kind": "external", "justification": visible(finding.ignored)}]}
    return result


def _gap_result(gap: Gap, place: Place, about: list[str]) -> Object:
    """Code scanning shows results, and would show an audit that has only notifications as clean."""
    return {
        "ruleId": _GAP_RULE,
        "level": "error",
        "message": _message([visible(str(gap)), *about]),
        "locations": [_location(place)],
        "partialFingerprints": {_FINGERPRINT: gap.what},
    }


def _number(results: list[Object], rules: list[str]) -> None:
    """Findings of one kind in one file share a fingerprint, and a reader would merge them."""
    seen: Counter[tuple[str, str, str]] = Counter()
    for result in results:
        fingerprints = result["partialFingerprints"]
        for name, value in fingerprints.items():
            seen[key := (_uri(result), name, value)] += 1
            fingerprints[name] += f":{seen[key]}"
        result["ruleIndex"] = rules.index(result["ruleId"])


def _uri(result: Object) -> str:
    return str(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"])


def _message(lines: list[str]) -> Object:
    """SARIF reads `{0}` as a placeholder and `[text](target)` as a link, in plain text too."""
    return {"text": "\n".join(lines).replace("{", "{{").replace("}", "}}").replace("](", "]\\x28")}


def _location(place: Place) -> Object:
    artifact = {"uri": quote(place.path, errors="backslashreplace"), "uriBaseId": "%SRCROOT%"}
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": place.line}}}


def _audit(audit: AuditResult) -> Object:
    return {
        "target": audit.target,
        "subfolder": audit.subfolder,
        "revision": audit.revision,
        "transformers": audit.environment.get("transformers"),
        "verdict": audit.verdict.value,
        "static": bool(summary.scope(audit)),
        "checks": {check.id: check.status.value for check in audit.checks},
    }
