import json
from dataclasses import replace

import pytest

import tokaudit
from support import tiny
from tokaudit.report.formats import render
from tokaudit.report.reading import from_document
from tokaudit.run.inheritance import _covers


@pytest.fixture
def pair(tmp_path):
    repos = [tiny.byte_level(tmp_path / name) for name in ("tuned", "base")]
    for repo in repos:
        repo.add_token("<stray>", grow=False)
    return repos


def audited(tuned, base, **options):
    return tokaudit.audit(tuned, base=base, static=True, select="id-range", **options)


def test_an_inherited_finding_counts_unless_it_is_ignored(pair):
    report = audited(*pair)
    assert report.verdict == "fail" and [each.inherited for each in report.findings] == [True]
    ignoring = audited(*pair, ignore_inherited=True)
    assert ignoring.verdict == "pass" and "base" in ignoring.findings[0].ignored
    assert audited(*pair, ignore_inherited=True, no_ignores=True).verdict == "fail"


def test_a_finding_with_more_subjects_is_the_fine_tune_s_own(pair):
    pair[0].add_token("<another>", grow=False)
    report = audited(*pair, ignore_inherited=True)
    assert report.verdict == "fail" and not report.findings[0].inherited


def test_the_target_s_rows_are_not_put_on_the_base(tmp_path):
    tuned, base = (tiny.byte_level(tmp_path / name) for name in ("tuned", "base"))
    assert [each.inherited for each in audited(tuned, base, vocab_size=10).findings] == [False]


def test_a_graver_finding_is_not_inherited():
    error = tokaudit.error("kind", "It is wrong.", fix="Mend it.")
    warning = replace(error, severity=tokaudit.Severity.WARNING)
    assert _covers(error, warning) and not _covers(warning, error)


def test_every_format_says_so(pair):
    report = audited(*pair)
    document = json.loads(render(report, "json"))
    assert from_document(document).findings[0].inherited
    for format in ("text", "markdown", "html"):
        said = render(report, format)
        assert said.index("The base model has this finding too") < said.index("id-range/past-table"), format
    for format in ("sarif", "junit", "github"):
        assert "the base model has it too" in render(report, format), format
