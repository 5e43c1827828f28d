"""`CHECK/KIND` on the command line."""

import json

import pytest

from support import tiny
from support.command import tokaudit
from tokaudit.catalog.registry import installed_checks

SAVED_STATE = installed_checks()["saved-state"]


def words(text):
    return " ".join(text.replace("`", "").split())


@pytest.fixture
def two_defects(tmp_path):
    repo = tiny.byte_level(tmp_path / "model")
    with repo.edit("tokenizer.json") as data:
        data["model"]["dropout"] = 0.1
        data["truncation"] = {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
    return repo


def test_checks_as_json():
    listed = json.loads(tokaudit("checks", "--format", "json").stdout)
    assert [(each["id"], [kind["name"] for kind in each["kinds"]]) for each in listed] == [
        (id, [kind.name for kind in check.all_kinds]) for id, check in installed_checks().items()
    ]


@pytest.mark.parametrize("name", ["dropout", "crash:KeyError"])
def test_explain_a_kind(name):
    kind, done = SAVED_STATE.kind(name), tokaudit("explain", f"saved-state/{name}")
    assert done.returncode == 0 and done.stdout.startswith(f"saved-state/{kind.name}  error\n")
    assert words(kind.summary) in words(done.stdout) and words(kind.remedy) in words(done.stdout)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("explain saved-state/dropot", "Did you mean saved-state/dropout?"),
        ("explain saved-stat/dropout", "Did you mean saved-state?"),
        ("explain dropout", "as in saved-state/dropout"),
        ("check . --skip saved-state/dropot", "Did you mean saved-state/dropout?"),
        ("fix . --select saved-state/dropot", "Did you mean saved-state/dropout?"),
    ],
)
def test_an_unknown_name_gets_a_suggestion(two_defects, arguments, said):
    done = tokaudit(*arguments.split(), cwd=two_defects.path)
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr


def test_a_plugin_without_kinds_is_explained_whole(tmp_path):
    (plugin := tmp_path / "own.py").write_text('import tokaudit\n@tokaudit.check("own")\ndef own(audit): "It holds."\n')
    done = tokaudit("explain", "own/odd", "--plugin", plugin)
    assert done.returncode == 0 and "It holds." in done.stdout and "does not declare" in done.stderr


@pytest.mark.parametrize("flags", ["--select saved-state/saved-limits", "--skip saved-state/dropout"])
@pytest.mark.parametrize("targets", [1, 2])
def test_select_and_skip_take_a_kind(two_defects, flags, targets):
    done = tokaudit("check", *[two_defects] * targets, "--static", "--jobs", 1, *flags.split())
    assert done.returncode == 0, done.stdout + done.stderr
    assert "! saved-state/saved-limits  " in done.stdout and "saved-state/dropout" not in done.stdout
