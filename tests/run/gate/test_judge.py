from dataclasses import replace

import pytest

from support import tiny
from support.auditing import run_own
from tokaudit import AuditResult, Blocked, CheckResult, Options, Report, Severity, Status, check, error, warning
from tokaudit.report.reading import from_document
from tokaudit.run.gate.config import Config
from tokaudit.run.gate.ignores import Ignore
from tokaudit.run.gate.judge import Gate

IGNORING = Config(ignores=(Ignore("rule", "Known."),))
FOUND = warning("odd", "It is odd.", fix="Even it.", subjects=["a"], script="print(1)")


def judged(config, *checks, **options):
    return Gate(Options(**options), config).judge([AuditResult(target="org/name", checks=checks)])


def result(*findings, status=Status.PASS):
    return CheckResult(id="rule", status=status, findings=findings)


@pytest.mark.parametrize(("raised", "status"), [(Blocked("No."), "blocked"), (KeyError(1), "error"), (None, "pass")])
def test_a_check_whose_findings_do_not_count_ends_as_it_did(tmp_path, raised, status):
    @check("rule")
    def rule(audit):
        yield error("odd", "It is odd.", fix="Even it.", script="print(1)")
        if raised:
            raise raised

    failed = Report((AuditResult(checks=run_own([rule], tiny.byte_level(tmp_path), static=True)),))
    (stored,) = from_document(failed.to_dict()).audits[0].checks
    assert stored.status == "fail"
    for config in (IGNORING, Config(severities={"rule": Severity.NOTE})):
        report = judged(config, stored)
        assert (report.audits[0].checks[0].status, report.exit_code) == (status, 3 if raised else 0)
    assert judged(Config(), stored, write_baseline=tmp_path / "known.json").exit_code == (3 if raised else 0)


def test_a_raised_severity_fails_and_outlasts_no_ignores():
    config = Config(severities={"rule": Severity.NOTE, "rule/odd": Severity.ERROR})
    assert judged(config, result(FOUND), no_ignores=True).exit_code == 1


def test_a_severity_for_an_unknown_kind_is_reported():
    config = Config(severities={"id-range/past-tabel": Severity.NOTE, "id-range/past-table": Severity.NOTE})
    (notice,) = judged(config, result()).notices
    assert "past-tabel" in notice and "Did you mean id-range/past-table?" in notice


@pytest.mark.parametrize(
    ("key", "known"), [("load/crash:KeyError", True), ("rule/any", True), ("id-range/rows", False)]
)
def test_only_declared_kinds_are_known_unless_a_check_declares_none(key, known):
    assert bool(judged(Config(severities={key: Severity.NOTE}), result()).notices) is not known


def test_an_ignore_of_an_unknown_kind_gets_one_notice_whether_or_not_its_check_ran():
    config = Config(ignores=(Ignore("id-range", "Known.", "past-tabel"),))
    for status in (Status.PASS, Status.SKIP):
        (notice,) = judged(config, CheckResult(id="id-range", status=status)).notices
        assert "stale" in notice and "Did you mean id-range/past-table?" in notice
    found = replace(FOUND, kind="past-tabel")
    assert judged(config, CheckResult(id="id-range", status=Status.PASS, findings=(found,))).notices == ()


@pytest.mark.parametrize(
    ("kind", "options", "stale"),
    [
        ("odd", {"skip": "rule/odd"}, False),
        ("odd", {"select": "rule/even"}, False),
        (None, {"skip": "rule/odd"}, False),
        (None, {"select": "rule/odd"}, False),
        ("odd", {"skip": "rule/even"}, True),
        ("odd", {"select": "rule/odd"}, True),
        (None, {"select": "rule", "skip": "other/odd"}, True),
    ],
)
def test_an_ignore_is_not_stale_for_a_kind_that_was_left_out(kind, options, stale):
    assert bool(judged(Config(ignores=(Ignore("rule", "Known.", kind),)), result(), **options).notices) is stale


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"skip": "rule/crash"}, True),
        ({"select": "rule/even"}, True),
        ({"skip": "rule/even"}, False),
        ({"select": "rule/crash"}, False),
    ],
    ids=str,
)
def test_a_baseline_keeps_a_kind_that_was_left_out(tmp_path, options, kept):
    known = tmp_path / "known.json"
    judged(Config(), result(replace(FOUND, kind="crash:KeyError")), write_baseline=known)
    assert bool(judged(Config(), result(), baseline=known, **options).notices) is not kept
    judged(Config(), result(), write_baseline=known, **options)
    assert ("crash:KeyError" in known.read_text()) is kept


@pytest.mark.parametrize("status", [Status.PASS, Status.SKIP, Status.BLOCKED, Status.ERROR])
@pytest.mark.parametrize("static", [False, True])
def test_an_ignore_is_stale_only_if_its_check_ran_in_full(status, static):
    notices = judged(IGNORING, result(status=status), static=static).notices
    assert ["stale" in each for each in notices] == [True] * (status is Status.PASS and not static)


def test_an_ignore_that_one_audit_needs_or_may_need_is_not_stale():
    clean = AuditResult(checks=(result(),))
    for other in (AuditResult(checks=(result(FOUND),)), AuditResult(reason="Offline.")):
        assert Gate(Options(), IGNORING).judge([clean, other]).notices == ()


def test_a_subject_that_is_gone_is_stale():
    (notice,) = judged(Config(ignores=(Ignore("rule", "Known.", None, frozenset("ab")),)), result(FOUND)).notices
    assert "stale for b" in notice


@pytest.mark.parametrize("change", [{}, {"severity": Severity.ERROR}, {"fingerprint": "x"}, {"subjects": ("a", "b")}])
def test_what_is_new_against_a_baseline(tmp_path, change):
    judged(Config(), result(FOUND), write_baseline=tmp_path / "known.json")
    now = replace(FOUND, message="Worded anew.", **change)
    assert judged(Config(), result(now), baseline=tmp_path / "known.json", fail_on="note").exit_code == bool(change)
