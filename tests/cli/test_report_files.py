import pytest

from support import reports
from tokaudit.cli.report_files import EXTENSIONS, report_file
from tokaudit.core.errors import UsageError
from tokaudit.report.formats import render
from tokaudit.report.model import Report


@pytest.mark.parametrize(("extension", "format"), EXTENSIONS.items())
def test_an_earlier_report_is_replaced_and_a_file_of_the_target_is_not(tmp_path, monkeypatch, extension, format):
    monkeypatch.setenv("HOME", str(tmp_path))
    name, path = f"~/report{extension}", tmp_path / f"report{extension}"
    for report in (reports.unavailable(), Report(reports.failing().audits * 2), reports.incomplete()):
        report_file(name, ["~"]).write(content := render(report, format))
        assert path.read_text(encoding="utf-8") == content
    path.write_text('{"audited_with": "tokaudit"}')
    with pytest.raises(UsageError, match="overwrite"):
        report_file(name, ["~"])


def test_a_failed_write_keeps_the_earlier_report_and_leaves_no_draft(tmp_path):
    file = report_file(str(tmp_path / "report.md"), [])
    file.write("earlier")
    with pytest.raises(UnicodeError):
        file.write("later \ud800")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
