from dataclasses import replace

import pytest

from support import reports
from support.reports import audit, check, finding
from tokaudit.report.formats import render
from tokaudit.report.formats.fleet import fleet
from tokaudit.report.formats.view import View
from tokaudit.report.model import AuditResult, Report


def having(name, *findings, **changes):
    return audit(check("id-range", *findings), target=name, revision=None, **changes)


def large():
    passing = [having(f"org/good-{n}", cached=n > 0) for n in range(100)]
    absent = [AuditResult(target=f"org/gone-{n}", reason=f"org/gone-{n} was not found.") for n in range(19)]
    failing = [having(f"org/bad-{n}", finding(), cached=n > 0) for n in range(80)]
    return Report((*passing, *reports.incomplete().audits, *absent, *failing))


@pytest.mark.parametrize("format", ["text", "html"])
def test_200_targets_are_ranked_and_say_each_thing_once(format):
    output = render(large(), format)
    assert "200 audits: 80 fail, 19 unavailable, 1 incomplete, 100 pass (178 cached)" in output
    places = [output.index(name) for name in ("org/bad-79", "org/gone-18", "example/model", "org/good-0")]
    assert places == sorted(places)
    for said in ("7 tokens have ids past", "was not found", "cannot be confined", "80 audits, 79 cached"):
        assert output.count(said) == 1
    plain = output.replace('<span class="soft">', "")
    assert "org/bad-1 (cached)" in plain and "org/bad-0 (cached)" not in plain
    assert format == "html" or output.count("\n") < 70


def test_a_defect_is_its_fingerprint_and_subjects():
    same = finding(message="other words", subjects=("<|im_user|>", "<|im_end|>"))
    others = [finding(subjects=("x",)), finding(fingerprint="0"), finding(ignored="known")]
    audits = [having(str(n), each) for n, each in enumerate([*others, finding(), same])]
    groups = [[each.target for each in defect.audits] for defect in fleet(Report(tuple(audits))).defects]
    assert groups == [["3", "4"], ["0"], ["1"], ["2"]]


@pytest.mark.parametrize("format", ["text", "html"])
def test_verbose_adds_every_audit(format):
    report = Report(tuple(having(f"m{n}", finding(fix=f"remedy {n}.")) for n in range(12)))
    assert "remedy 11." not in render(report, format)
    assert "remedy 11." in render(report, format, View(verbose=True))


def test_hostile_text_is_inert():
    audits = reports.hostile("".join(reports.HOSTILE)).audits
    report = Report((*audits, *(replace(each, target=each.target + "2") for each in audits)))
    text, page = render(report, "text"), render(report, "html")
    assert "<img" not in page and not any(mark in text + page for mark in ("\x1b", "\u202e", "##["))
    assert not any(line.lstrip().startswith("::") for line in text.split("\n"))
