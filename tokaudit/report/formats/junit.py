"""JUnit XML: a suite for each audit, and a test case for each check."""

import re
from collections import Counter
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tokaudit.core.finding import Finding
from tokaudit.report.formats import summary
from tokaudit.report.formats.gaps import UNFINISHED, gaps
from tokaudit.report.formats.places import Places
from tokaudit.report.formats.plain import described, snippet
from tokaudit.report.formats.view import View
from tokaudit.report.formats.visible import defused, visible
from tokaudit.report.model import AuditResult, CheckResult, Report, Status


def render(report: Report, view: View) -> str:
    view = replace(view, encoding="utf-8")  # XML has references of its own for what the output cannot hold.
    root = Element("testsuites", name="tokaudit")
    seen: Counter[str] = Counter()
    for audit in report.audits:
        # Without the commit, so that a test keeps its history.
        name = visible(summary.name(replace(audit, revision=None)))
        seen[name] += 1
        name += f" #{seen[name]}" if seen[name] > 1 else ""
        root.append(_suite(audit, name, f" [{name}]" if len(report.audits) > 1 else "", view))
    if report.notices and len(root):
        SubElement(root[0], "system-err").text = "\n".join(visible(f"notice: {each}") for each in report.notices)
    _count(root, report.audits)
    indent(root)
    # A report can reach a CI log, which is why even its text is defused.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{defused(tostring(root, "us-ascii").decode())}\n'


def _suite(audit: AuditResult, name: str, suffix: str, view: View) -> Element:
    suite = Element("testsuite", name=name)
    properties = SubElement(suite, "properties")
    for key, value in {"verdict": audit.verdict.value, "revision": audit.revision, **audit.environment}.items():
        if value:
            SubElement(properties, "property", name=visible(key), value=visible(summary.measure(value)))
    classname = "-".join(["tokaudit", *re.findall(r"\w+", name)])  # Readers split it into packages at dots.
    for gap in gaps(audit):
        if not gap.checks:
            case = SubElement(suite, "testcase", name=f"(audit){suffix}", classname=classname)
            _outcome(case, "error", gap.what, str(gap), [])
    places = Places(audit)
    for check in audit.checks:
        case = SubElement(suite, "testcase", name=visible(check.id) + suffix, classname=classname)
        case.set("time", f"{check.seconds:.3f}")
        _fill(case, check, places, view)
    _count(suite, (audit,))
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    return suite


def _fill(case: Element, check: CheckResult, places: Places, view: View) -> None:
    findings = sorted(check.findings, key=summary.urgency)
    details = [line for finding in findings for line in _details(check.id, finding, places, view)]
    if check.status is Status.FAIL:
        failing = [each for each in findings if summary.fails(each, view.fail_on)] or findings
        message = failing[0].message if failing else "the check failed"
        message += f" (and {len(failing) - 1} more)" if len(failing) > 1 else ""
        message += f" (cut short: {check.reason})" if check.reason else ""
        _outcome(case, "failure", failing[0].kind if failing else "fail", message, details)
    elif what := UNFINISHED.get(check.status):
        # Not `skipped`, which readers show as green.
        _outcome(case, "error", what, f"{what}: {check.reason}" if check.reason else what, details)
    elif check.status is Status.SKIP:
        _outcome(case, "skipped", "skip", check.reason or "skipped", details)
    elif details:
        SubElement(case, "system-out").text = "\n".join(details).lstrip("\n")


def _details(check: str, finding: Finding, places: Places, view: View) -> list[str]:
    place = places.of(finding.location)
    where = f" at {place.path}:{place.line}" if finding.location else ""
    lines = ["", visible(f"{finding.severity} {summary.label(check, finding)}{where}"), *described(finding, view)]
    if finding.reproduce and (view.verbose or summary.fails(finding, view.fail_on)):
        lines += ["Reproduce with Python:", *snippet(finding, view)]
    return lines


def _outcome(case: Element, tag: str, type: str, message: str, details: list[str]) -> None:
    """Some readers show only the attribute, and others only the body."""
    message = visible(message)
    SubElement(case, tag, type=visible(type), message=message).text = "\n".join([message, *details])


def _count(element: Element, audits: tuple[AuditResult, ...]) -> None:
    for attribute, tag in {"tests": "testcase", "failures": "failure", "errors": "error"}.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
    element.set("time", f"{sum(check.seconds for audit in audits for check in audit.checks):.3f}")
