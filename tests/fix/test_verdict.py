from dataclasses import replace

import pytest

from tokaudit import Edit, error, warning
from tokaudit.fix.verdict import State, objections
from tokaudit.report.model import CheckResult, Status


def item(level, kind, *subjects):
    return replace(level(kind, "Wrong.", fix="Mend it.", subjects=subjects), check="c")


def state(*items, status=Status.PASS, id=0, eos=0, frame=()):
    return State({"c": CheckResult(id="c", status=status)}, items, {"a": id}, {"eos_token": eos}, frame)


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
        (state(id=1), "change their ids"),
        (state(eos=1), "roles"),
        (state(frame=(1,)), "around a text"),
    ],
)
def test_anything_worse_is_refused(after, why):
    (objection,) = objections(state(AIM, OTHER), after, [AIM])
    assert why in objection


def test_an_edit_may_change_what_it_says_it_will():
    aim = replace(AIM, edits=(Edit("f.json", ("key",), drops=("a",), reframes=True),))
    assert not list(objections(state(aim), state(id=1, frame=(1,)), [aim]))
