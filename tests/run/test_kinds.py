import pytest

from support import tiny
from tokaudit import Edit, Kind, Severity, UsageError, check
from tokaudit.catalog.registry import installed_checks
from tokaudit.catalog.selection import checks_for
from tokaudit.core.options import Options
from tokaudit.testing import run_audit

LOUD = Kind("loud", Severity.ERROR, "It is loud.", "Turn it down.")
SOFT = Kind("soft", Severity.WARNING, "It is soft.", "Turn it up.")


def test_a_kind_gives_its_level_and_remedy_and_is_only_ever_lowered():
    assert (LOUD("Wrong.").severity, LOUD("Wrong.").fix) == ("error", "Turn it down.")
    assert LOUD("Wrong.", severity=Severity.NOTE).severity == "note"
    assert SOFT("Wrong.", severity=Severity.ERROR).severity == "warning"


@pytest.mark.parametrize("arguments", [("Loud", "error", "S."), ("loud", "fatal", "S."), ("loud", "error", "")])
def test_a_wrong_declaration_is_refused(arguments):
    with pytest.raises(UsageError):
        Kind(*arguments)


def test_every_built_in_kind_has_a_summary_of_one_line_and_a_remedy():
    for each in installed_checks().values():
        assert each.kinds, each.id
        assert all(kind.remedy and "\n" not in kind.summary for kind in each.kinds), each.id


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, ["saved-limits", "dropout"]),
        ({"select": "saved-state/dropout"}, ["dropout"]),
        ({"skip": "saved-state/dropout"}, ["saved-limits"]),
        ({"select": "saved-state", "skip": "saved-state/saved-limits"}, ["dropout"]),
    ],
)
def test_kinds_are_selected_and_skipped(tmp_path, options, kept):
    repo = tiny.byte_level(tmp_path).set("tokenizer.json", truncation={"max_length": 8})
    with repo.edit("tokenizer.json") as data:
        data["model"]["dropout"] = 0.1
    result = run_audit(repo, static=True, **options).check("saved-state")
    assert {(each.check, each.kind) for each in result.findings} == {("saved-state", kind) for kind in kept}
    assert result.status == ("fail" if "dropout" in kept else "pass")


def test_a_misspelled_kind_is_a_usage_error():
    with pytest.raises(UsageError, match="Did you mean saved-state/dropout"):
        checks_for(Options(skip="saved-state/dropuot"))


def test_edits_that_cannot_apply_are_dropped_and_unsound_ones_refused(tmp_path):
    def result(edit):
        rule = check("rule", kinds=[LOUD])(lambda audit: [LOUD("Wrong.", edits=[edit])])
        return run_audit(tiny.byte_level(tmp_path), [rule], static=True).check("rule")

    assert result(Edit("config.json", ("key",), 1)).findings[0].edits
    assert not result(Edit("config.json", ("absent", "key"), 1)).findings[0].edits
    assert "`edits` must be" in result(Edit("../config.json", ("key",), 1)).reason
