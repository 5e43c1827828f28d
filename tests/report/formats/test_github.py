from support import reports
from tokaudit.core.finding import Location, Severity
from tokaudit.report.formats import render
from tokaudit.report.formats.view import View


def annotations(*findings, **view):
    report = reports.report_of(*findings)
    output, text = render(report, "github", View(**view)), render(report, "text", View(**view))
    assert output.startswith(text)
    return output.removeprefix(text).splitlines()


def test_an_annotation_escapes_what_the_runner_reads():
    finding = reports.finding(message="5%, a: b", fix="c", witness=None, location=Location("a,b:c%.py", 3))
    (line,) = annotations(finding)
    assert line == "::error file=a%2Cb%3Ac%25.py,line=3,title=tokaudit id-range/past-table::5%25, a: b%0AFix: c"


def test_what_fails_the_gate_is_an_error_and_what_is_ignored_has_no_annotation():
    findings = [*map(reports.finding, Severity), reports.finding(ignored="known")]
    assert [line.split()[0] for line in annotations(*findings)] == ["::error", "::warning", "::notice"]
    assert [line.split()[0] for line in annotations(*findings, fail_on=Severity.NOTE)] == ["::error"] * 3
