from support import reports
from tokaudit.core.finding import Witness
from tokaudit.report.formats import render
from tokaudit.report.model import Report


def test_the_verdict_leads_and_an_error_has_its_place_proof_and_fix():
    output = render(reports.failing(), "markdown")
    assert output.startswith("## FAIL: tokaudit, `example/model @ 0123456`\n")
    assert "**Error** `id-range/past-table` at `tokenizer_config.json:146`: 7 tokens have ids" in output
    assert "```text\ntext    <|im_end|>\n" in output
    assert '**Fix:** delete `"extra_special_tokens": {}`' in output and "Shortened" not in output


def test_a_long_report_fits_a_comment_and_keeps_what_matters():
    (flood,) = reports.report_of(*[reports.finding(message="汉" * 9000)] * 40).audits
    output = render(Report((*reports.healthy().audits * 5, flood, *reports.incomplete().audits)), "markdown")
    assert len(output.encode()) < 65536
    assert output.startswith("## FAIL: tokaudit, 7 audits: 1 fail, 1 incomplete, 5 pass\n\n**Shortened")
    assert "**Error**" in output and "**Blocked:**" in output and "**Note**" not in output


def test_code_in_a_fix_stays_one_span():
    output = render(reports.report_of(reports.finding(fix="Run `pip install x`, then ask @me")), "markdown")
    assert "**Fix:** Run `pip install x`, then ask `@me`\n" in output


def test_one_huge_finding_is_still_shown():
    witness = Witness(messages=[{"role": "user", "content": "x" * 200}] * 400)
    output = render(reports.report_of(reports.finding(witness=witness, reproduce="x" * 99999)), "markdown")
    assert len(output) < 2000 and "**Fix:**" in output
