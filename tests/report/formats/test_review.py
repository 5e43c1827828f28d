from dataclasses import replace

import pytest

import tokaudit
from support import reports, tiny
from tokaudit.catalog.registry import available_checks
from tokaudit.report.formats import render
from tokaudit.report.formats.review import review
from tokaudit.report.formats.view import View
from tokaudit.report.model import Report, Status
from tokaudit.report.reading import from_document


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    repo = tiny.coded(tmp_path_factory.mktemp("review"))
    for name in ("modeling_x.py", "pytorch_model.bin", "<script>.pkl"):
        repo.write(name, "# inert")
    return tokaudit.audit(repo, static=True, profile="security")


def test_a_static_review_needs_no_worker_and_lists_what_it_left(report):
    (audit,) = report.audits
    assert audit.verdict == "pass" and "confinement" not in audit.environment
    assert audit.not_examined["code"] == ("modeling_x.py",)
    assert audit.not_examined["pickles"] == ("<script>.pkl", "pytorch_model.bin")
    assert from_document(report.to_dict()).audits[0].not_examined == audit.not_examined


@pytest.mark.parametrize("format", ["json", "text", "markdown", "html"])
def test_each_format_says_what_was_covered(report, format):
    audit = replace(report.audits[0], environment={"remote_code": "confined", "confinement": ["landlock"]})
    text = render(Report((audit,)), format, View())
    assert all(each in text for each in (*audit.files.values(), "modeling_x.py", "pytorch_model.bin", "landlock"))
    assert format == "json" or "A pass does not mean" in text
    assert format != "html" or "<script>" not in text


def test_an_ordinary_audit_has_no_review(report):
    assert "SHA-256" not in render(Report((replace(report.audits[0], not_examined=None),)), "text", View())


@pytest.mark.parametrize(
    ("minting", "left"),
    [
        ({}, "repo-code"),
        ({"status": Status.BLOCKED}, "special-minting, repo-code"),
        ({"status": Status.SKIP, "measures": {}}, "repo-code, which control tokens typed text can produce"),
    ],
)
def test_it_names_what_the_review_needs_and_did_not_run(minting, left):
    skipped = (reports.check(id, status=Status.SKIP) for id in ("repo-code", "framing"))
    audit = reports.audit(reports.check("special-minting", **minting), *skipped, not_examined={})
    assert dict(review(audit, View(checks=available_checks())).rows)["not checked"] == left
    assert "repo-code" in dict(review(audit, View()).rows)["not checked"]
