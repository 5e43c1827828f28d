import json

from support import reports
from tokaudit.auditing.registry import available_checks
from tokaudit.render import render
from tokaudit.render.view import View
from tokaudit.report.finding import Location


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
