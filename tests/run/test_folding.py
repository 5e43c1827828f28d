from dataclasses import replace

import pytest

from support import tiny
from tokaudit import Cause, Kind, Location, Options, Severity, check
from tokaudit.report.model import AuditResult, CheckResult, Status
from tokaudit.run.gate.config import Config
from tokaudit.run.gate.ignores import Ignore
from tokaudit.run.gate.judge import Gate
from tokaudit.testing import run_audit

WRONG = Kind("wrong", Severity.ERROR, "Ids are wrong.", "Mend it.")
MOVED, OTHER = Cause("vocab.json", "ids", ("a", "b")), Cause("vocab.json", "order")
ROOT, REPEAT = WRONG("Wrong.", stands_at=[MOVED]), WRONG("Wrong.", follows=[MOVED])


def judged(findings, config=None, **options):
    signed = {id: replace(each, check=id, fingerprint=id) for id, each in findings.items()}
    checks = tuple(CheckResult(id=id, status=Status.FAIL, findings=(each,)) for id, each in signed.items())
    return Gate(Options(**options), config or Config()).judge([AuditResult(target="org/name", checks=checks)])


def levels(report):
    return [each.severity for each in report.findings]


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        (ROOT, ["note", "error"]),
        (WRONG("Wrong.", stands_at=[replace(MOVED, subjects=("a", "b", "c"))]), ["note", "error"]),
        (WRONG("Wrong.", stands_at=[replace(MOVED, subjects=("a",))]), ["error", "error"]),
        (WRONG("Wrong.", stands_at=[OTHER]), ["error", "error"]),
        (WRONG("Wrong.", stands_at=[MOVED], severity=Severity.WARNING), ["error", "warning"]),
        (REPEAT, ["error", "error"]),
    ],
)
def test_a_repeat_gives_way_only_to_a_finding_that_covers_its_cause_and_is_as_grave(root, expected):
    report = judged({"repeat": REPEAT, "root": root})
    assert (levels(report), report.verdict) == (expected, "fail")
    assert report.audits[0].check("repeat").status == ("pass" if expected[0] == "note" else "fail")


@pytest.mark.parametrize("step", [1, -1])
def test_a_chain_is_folded_to_its_start_in_any_order(step):
    middle, last = WRONG("Wrong.", stands_at=[OTHER], follows=[MOVED]), WRONG("Wrong.", follows=[OTHER])
    report = judged(dict([("root", ROOT), ("middle", middle), ("last", last)][::step]))
    assert {each.check for each in report.findings if "same cause as root/wrong" in each.message} == {"middle", "last"}


def test_one_finding_of_a_circle_stays():
    one, two = WRONG("One.", stands_at=[MOVED], follows=[OTHER]), WRONG("Two.", stands_at=[OTHER], follows=[MOVED])
    assert levels(judged({"one": one, "two": two})) == ["note", "error"]


def test_an_ignore_covers_the_repeats_and_no_other_finding():
    config = Config(ignores=(Ignore("root", "Known."),))
    report = judged({"root": ROOT, "repeat": REPEAT, "other": WRONG("Wrong.", follows=[OTHER])}, config)
    assert [each.ignored for each in report.findings] == ["Known.", "Known.", None]
    assert report.verdict == "fail"


def test_ignoring_a_repeat_leaves_its_cause():
    assert judged({"root": ROOT, "repeat": REPEAT}, Config(ignores=(Ignore("repeat", "Known."),))).verdict == "fail"


def test_a_level_in_the_config_carries_over_to_a_repeat_that_has_none():
    findings, lowered = {"root": ROOT, "repeat": REPEAT}, {"root": Severity.NOTE}
    assert judged(findings, Config(severities=lowered)).verdict == "pass"
    assert judged(findings, Config(severities={**lowered, "repeat": Severity.ERROR})).verdict == "fail"


@pytest.mark.parametrize("stored", [{}, {"repeat": replace(REPEAT, severity=Severity.NOTE)}])
def test_a_baseline_that_lacks_the_repeat_or_has_it_as_a_note_passes(tmp_path, stored):
    judged({"root": ROOT, **stored}, write_baseline=(file := tmp_path / "baseline.json"))
    assert judged({"root": ROOT, "repeat": REPEAT}, baseline=file).verdict == "pass"
    assert judged({"repeat": REPEAT}, baseline=file).verdict == "fail"


@pytest.mark.parametrize(("subject", "level"), [("a", "note"), ("z", "error")])
def test_a_plugin_follows_a_finding_by_its_file_and_subjects(tmp_path, subject, level):
    root = check("root")(lambda audit: [WRONG("Wrong.", at=Location("tokenizer.json"), subjects=["a", "b"])])
    repeat = check("repeat")(lambda audit: [WRONG("Wrong.", follows=[Cause("tokenizer.json", subjects=[subject])])])
    assert levels(run_audit(tiny.byte_level(tmp_path), [root, repeat], static=True)) == ["error", level]


def test_a_whole_file_is_no_cause(tmp_path):
    vague = check("vague")(lambda audit: [WRONG("Wrong.", follows=[Cause("tokenizer.json")])])
    assert "a key or a list of subjects" in run_audit(tiny.byte_level(tmp_path), [vague], static=True).checks[0].reason
