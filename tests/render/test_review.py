from dataclasses import replace

import pytest

import tokaudit
from support import tiny
from tokaudit.render import render
from tokaudit.render.view import View
from tokaudit.report.model import Report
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
