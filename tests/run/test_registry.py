import sys
from importlib import metadata

import pytest

from support import tiny
from tokaudit import Need, UsageError, check
from tokaudit.catalog.registry import BUILT_IN, ENTRY_POINT, available_checks, find_check, installed_checks
from tokaudit.testing import run_audit

RULE = 'from tokaudit import check\n\n@check("{}")\ndef rule(audit):\n    """Café rules."""\n'


@pytest.fixture
def write(tmp_path):
    def write(content, name="rules.py"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_library", "no_such_library"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def (", "SyntaxError"),
        ("", "no check"),
        (RULE.format("load"), "the id load"),
    ],
)
def test_an_installed_plugin_that_does_not_load_blocks_only_itself(monkeypatch, tmp_path, write, source, cause):
    write(source, "acme_rules.py")
    monkeypatch.syspath_prepend(tmp_path)
    entries = [metadata.EntryPoint(*each, ENTRY_POINT) for each in [("acme", "acme_rules"), ("builtin", BUILT_IN)]]
    with monkeypatch.context() as patch:
        patch.setattr(metadata, "entry_points", lambda group: entries)
        checks = installed_checks.__wrapped__()
    sys.modules.pop("acme_rules", None)
    result = run_audit(tiny.byte_level(tmp_path / "model"), [checks["load"], checks["plugin-acme"]], static=True)
    assert [result.verdict, *(each.status for each in result.checks)] == ["incomplete", "pass", "blocked"]
    assert cause in result.checks[1].reason and "uninstall acme_rules" in result.checks[1].reason


def test_a_file_that_raises_on_import_makes_the_audit_incomplete(tmp_path, write):
    plugin = write(RULE.format("rule") + "1 / 0\n")
    result = run_audit(tiny.byte_level(tmp_path / "model"), static=True, plugin=plugin)
    assert (result.verdict, result.check("load").status) == ("incomplete", "pass")
    assert "ZeroDivisionError: division by zero (line 6)" in result.check("plugin-rules").reason
    with pytest.raises(UsageError, match=r"no check named rule.*ZeroDivisionError"):
        find_check("rule", [plugin])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "holds no check"),
        ("from tokaudit_checks import load", "holds no check"),
        (RULE.format("load"), "the id load"),
        (RULE.format("a") + RULE.format("a").replace("rule(", "other("), "the id a"),
        (RULE.format("House Rule"), "lower case"),
        (RULE.format("a") + "CHECKS = [rule, print]", "print, which is no check"),
        ("\ndef (", "not valid Python.*line 2"),
        (RULE.format("a").encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_wrong_file_is_a_usage_error(write, source, cause):
    with pytest.raises(UsageError, match=rf"rules\.py.*{cause}"):
        available_checks([write(source)])


@pytest.mark.parametrize("name", ["absent.py", ".", "nul\0.py"])
def test_a_missing_file_is_a_usage_error(tmp_path, name):
    with pytest.raises(UsageError, match="Give --plugin a"):
        available_checks([str(tmp_path / name)])


def test_two_files_cannot_share_an_id_but_one_may_be_given_twice(write):
    first, second = write(RULE.format("a")), write(RULE.format("a"), "more.py")
    assert list(available_checks([first, first])) == [*installed_checks(), "a"]
    with pytest.raises(UsageError, match=r"more\.py.*the id a"):
        available_checks([first, second])


def test_a_file_saved_on_windows_loads_from_the_home_folder(monkeypatch, tmp_path, write):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(RULE.format("a").replace("\n", "\r\n").encode("utf-8-sig"), "my rules.txt")
    assert find_check("a", ["~/my rules.txt"]).summary == "Café rules."


def test_a_file_runs_once_until_it_changes_and_leaves_no_bytecode(monkeypatch, tmp_path, write, capfd):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.syspath_prepend(tmp_path)
    write("", "rules_sibling.py")
    for id in "aab":
        assert id in available_checks([write(RULE.format(id) + "import rules_sibling\nprint('ran')")])
    assert capfd.readouterr() == ("", "ran\nran\n")
    assert not (tmp_path / "__pycache__").exists() and not sys.dont_write_bytecode


@pytest.mark.parametrize("needs", [Need.TOKENIZER, "tokenizer", ["tokenizer"]])
def test_needs_that_would_not_be_enforced_are_refused(needs):
    with pytest.raises(UsageError, match="list of Need"):
        check("house-rule", needs=needs)
