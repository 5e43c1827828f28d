from xml.etree import ElementTree

from support import reports
from tokaudit.report.formats import render
from tokaudit.report.model import Report


def parsed(report):
    return ElementTree.fromstring(render(report, "junit"))


def test_a_failure_has_its_reason_in_the_message_and_the_body():
    root = parsed(reports.failing())
    failure = root.find(".//testcase[@name='id-range']/failure")
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "0"]
    assert failure.get("message") == reports.finding().message
    assert failure.get("message") in failure.text and "tokenizer_config.json:146" in failure.text


def test_warnings_are_output_and_fail_nothing():
    root = parsed(reports.healthy())
    assert root.get("failures") == root.get("errors") == "0"
    assert "sentencepiece" in root.find(".//testcase[@name='loader-parity']/system-out").text


def test_names_are_unique_and_classes_have_no_dots():
    audits = [reports.audit(reports.check("load"), target=name) for name in ("a/v1.5", "a/v1.5", "a/v1-5")]
    cases = parsed(Report(tuple(audits))).findall(".//testcase")
    assert len({case.get("name") for case in cases}) == 3
    assert not any("." in case.get("classname") for case in cases)
