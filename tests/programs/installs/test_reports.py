import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support import reports
from tokaudit.core.options import Options
from tokaudit.report.formats import render
from tokaudit.report.formats.grid import grids
from tokaudit.report.formats.view import View
from tokaudit.report.model import Report
from tokaudit.run.gate.config import Config
from tokaudit.run.gate.judge import Gate


def under(requested, *findings, ran=None, **changes):
    environment = {"transformers": ran or requested, "requested_transformers": requested, "remote_code": "none"}
    checks = reports.check("load"), reports.check("id-range", *findings)
    return reports.audit(*checks, environment=environment, **changes)


def matrix():
    return Report((under("4.57.6"), under("5.5.3", reports.finding()), under("latest", reports.finding(), ran="5.9.0")))


def test_the_terminal_has_the_grid_and_a_repeated_finding_once():
    text = render(matrix(), "text", View())
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert "transformers 4.57.6 5.5.3 5.9.0 (latest)" in rows and "load ✓ pass ✓ pass ✓ pass" in rows
    assert "id-range ✓ pass ✗ fail ✗ fail differs" in rows and "= 1 finding as under 5.5.3 id-range" in rows
    assert text.count("7 tokens have") == 1 < render(matrix(), "text", View(verbose=True)).count("7 tokens have")


def test_a_narrow_terminal_continues_the_grid_below():
    lines = render(matrix(), "text", View(width=40, encoding="ascii")).splitlines()
    assert max(map(len, lines)) <= 40 and sum(line.startswith("verdict") for line in lines) == 3


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_pages_have_the_grid_as_a_table(format):
    page = render(matrix(), format, View())
    page = MarkdownIt().enable("table").render(page) if format == "markdown" else page
    table = ElementTree.fromstring(page[page.index("<table>") : page.index("</table>")] + "</table>")
    rows = [["".join(cell.itertext()) for cell in row][:4] for row in table.iter("tr")]
    assert rows[0] == ["Check", "4.57.6", "5.5.3", "5.9.0 (latest)"] and rows[2][1:] == ["pass", "fail", "fail"]


def test_each_tokenizer_has_its_own_grid():
    audits = [under(release, subfolder=part) for part in ("one", "two") for release in ("4.57.6", "5.5.3")]
    assert len(grids(Report((*audits, reports.audit(), under("5.5.3"))))) == 2


def test_junit_and_sarif_names_do_not_depend_on_the_other_releases():
    def names(report):
        cases = {case.get("name") for case in ElementTree.fromstring(render(report, "junit", View())).iter("testcase")}
        results = json.loads(render(report, "sarif", View()))["runs"][0]["results"]
        return cases, {result["partialFingerprints"]["tokaudit/v1"] for result in results}

    cases, fingerprints = names(matrix())
    assert len(cases) == 6 and len(fingerprints) == 2
    later = names(Report((under("latest", reports.finding(), ran="6.0.0"), under("4.57.6"))))
    assert later[0] < cases and later[1] < fingerprints


def judged(audits, **options):
    return Gate(Options(**options), Config()).judge(audits)


def test_a_baseline_accepts_a_finding_under_its_own_release_only(tmp_path):
    judged(matrix().audits, write_baseline=(file := tmp_path / "baseline.json"))
    again = judged(matrix().audits, baseline=file)
    assert again.verdict == "pass" and not again.notices
    assert judged([under("4.57.6", reports.finding())], baseline=file).verdict == "fail"
    assert judged([under("latest", reports.finding(), ran="6.0.0")], baseline=file).verdict == "pass"
    assert judged([under(None, reports.finding(), ran="5.5.3")], baseline=file).verdict == "pass"
    judged([under("4.57.6")], write_baseline=file)
    assert judged(matrix().audits, baseline=file).verdict == "pass"


def test_a_baseline_without_releases_serves_them_all(tmp_path):
    judged([under(None, reports.finding(), ran="5.9.0")], write_baseline=(file := tmp_path / "baseline.json"))
    report = judged(matrix().audits, baseline=file)
    assert report.verdict == "pass" and not report.notices and "transformers" not in file.read_text()
