import json
from dataclasses import replace

from support import reports
from tokaudit.catalog.registry import available_checks
from tokaudit.core.finding import Location
from tokaudit.report.formats import render
from tokaudit.report.formats.view import View
from tokaudit.report.model import Report


def run_of(report, **view):
    return json.loads(render(report, "sarif", View(**view)))["runs"][0]


def test_a_result_names_its_rule_and_the_rule_has_the_manual():
    checks = available_checks(())
    run = run_of(reports.failing(), checks=checks)
    (result,) = run["results"]
    rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
    assert rule["id"] == result["ruleId"] == "id-range"
    assert rule["shortDescription"]["text"] == checks["id-range"].summary
    manual = rule["help"]["markdown"]
    assert manual.startswith(checks["id-range"].doc) and "\n- `past-table` (error): " in manual
    assert [kind.name for kind in checks["id-range"].all_kinds if f"`{kind.name}`" not in manual] == []
    assert "163840" in result["message"]["text"] and run["invocations"][0]["executionSuccessful"]


def test_every_result_has_a_region_and_a_fingerprint_of_its_own():
    places = [None, Location("tokenizer_config.json", 9), Location("a b.py")]
    results = run_of(reports.report_of(*(reports.finding(location=place) for place in places)))["results"]
    found = [result["locations"][0]["physicalLocation"] for result in results]
    assert [(each["artifactLocation"]["uri"], each["region"]["startLine"]) for each in found] == [
        ("tokenizer_config.json", 1),
        ("tokenizer_config.json", 9),
        ("a%20b.py", 1),
    ]
    assert results[0]["partialFingerprints"] != results[1]["partialFingerprints"]


def test_an_ignored_error_is_a_suppressed_note():
    (result,) = run_of(reports.report_of(reports.finding(ignored="known")))["results"]
    assert (result["level"], result["suppressions"][0]["justification"]) == ("note", "known")


def alerts(*audits):
    return [result["partialFingerprints"]["primaryLocationLineHash"] for result in run_of(Report(audits))["results"]]


def test_github_keeps_an_alert_whose_line_and_commit_change():
    (audit,) = reports.failing().audits
    moved = reports.finding(location=Location("tokenizer_config.json", 3), message="8 tokens")
    assert alerts(audit) == alerts(reports.audit(reports.check("id-range", moved), target="example/model@v2"))
    assert run_of(Report((audit,)))["results"][0]["partialFingerprints"]["tokaudit/v1"] == "5d41402abc4b2a76:1"


def test_github_tells_apart_findings_on_one_line_and_repositories_in_one_run():
    findings = [reports.finding(), reports.finding(), reports.finding(fingerprint="0" * 16)]
    (audit,) = reports.report_of(*findings).audits
    both = alerts(replace(audit, target="example/other"), audit)
    assert len(set(both)) == 6 and both[3:] == alerts(audit)
