from dataclasses import replace

import pytest

from tokaudit import Edit, error, note, warning
from tokaudit.commands.fix.verdict import State, objections
from tokaudit.report.model import CheckResult, Status


def item(level, kind, *subjects):
    return replace(level(kind, "Wrong.", fix="Mend it.", subjects=subjects), check="c")


def state(*items, status=Status.PASS):
    return State({"c": CheckResult(id="c", status=status)}, items)


AIM, OTHER = item(error, "aim", "a"), item(warning, "other", "a")


@pytest.mark.parametrize("after", [state(OTHER), state(OTHER, item(warning, "aim", "a"))])
def test_gone_or_less_severe_is_accepted(after):
    assert not list(objections(state(AIM, OTHER), after, [AIM]))


@pytest.mark.parametrize(
    ("after", "why"),
    [
        (state(AIM), "still reports aim"),
        (state(item(warning, "new")), "reports new"),
        (state(item(error, "other", "a")), "reports other"),
        (state(item(warning, "other", "a", "b")), "reports other"),
        (state(status=Status.BLOCKED), "no longer runs"),
    ],
)
def test_anything_worse_is_refused(after, why):
    (objection,) = objections(state(AIM, OTHER), after, [AIM])
    assert why in objection


def test_a_note_is_mended_once_it_has_no_edit_left():
    aim = replace(item(note, "aim", "a"), edits=(Edit("f.json", ("key",)),))
    assert list(objections(state(aim), state(aim), [aim])) == ["c still reports aim"]
    assert not list(objections(state(aim), state(replace(aim, edits=())), [aim]))
