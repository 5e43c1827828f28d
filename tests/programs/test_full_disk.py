"""A full temporary folder is the host's fault."""

import errno
import os

import pytest

import tokaudit
from support import tiny
from support.auditing import run_check, run_own
from support.workers import call
from tokaudit.core.errors import Blocked
from tokaudit.core.tempdirs import FULL, is_disk_full
from tokaudit.programs.launcher import Launcher

SAVING = """
def _save(self, *_, **__):
    try:
        raise OSError({number}, "No room")
    except OSError:
        raise ValueError("The vocabulary is corrupt.")
TinyTokenizer.save_vocabulary = _save
"""


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(("number", "status"), [(errno.ENOSPC, "blocked"), (errno.EDQUOT, "blocked"), (5, "fail")])
def test_a_save_without_room_is_blocked(tmp_path, number, status):
    result = run_check("save-reload", tiny.coded(tmp_path).append(tiny.CODE, SAVING.format(number=number)))
    assert (result.status, result.reason == FULL) == (status, status == "blocked")


def test_it_is_not_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKAUDIT_CACHE_DIR", str(tmp_path / "cache"))
    repo = tiny.coded(tmp_path / "a").append(tiny.CODE, SAVING.format(number=errno.ENOSPC))
    audits = tokaudit.audit(repo, repo, select=("save-reload",), jobs=1).audits
    assert {(each.verdict, each.cached) for each in audits} == {("incomplete", False)}


def test_a_load_that_hides_the_cause_is_blocked(workers, monkeypatch):
    assert not is_disk_full(workers.folder)
    monkeypatch.setattr("tempfile.TemporaryFile", no_room)
    with pytest.raises(Blocked, match="TMPDIR"):
        workers.with_code("raise ValueError('The file is cut short.')").outcome  # noqa: B018


def test_a_call_without_room_is_blocked(workers):
    with pytest.raises(Blocked, match="TMPDIR"):
        call(workers.obedient(), f"!raise Exception('No space left on device (os error {errno.ENOSPC})')")


def test_no_process_starts_without_room(workers, monkeypatch):
    repo = workers.repo(tiny.byte_level)
    monkeypatch.setattr("tempfile.mkdtemp", no_room)
    with pytest.raises(Blocked, match="TMPDIR"):
        workers.native(repo).outcome  # noqa: B018
    with pytest.raises(Blocked, match="TMPDIR"):
        Launcher([], workers.folder)


def test_a_check_without_room_did_not_crash(tmp_path):
    (result,) = run_own([tokaudit.check("own")(no_room)], tiny.byte_level(tmp_path), static=True)
    assert (result.status, result.reason) == ("blocked", FULL)


def test_a_fleet_goes_on_without_room(tmp_path, monkeypatch):
    repos = [tiny.byte_level(tmp_path / name) for name in "ab"]
    monkeypatch.setattr("tempfile.mkdtemp", no_room)
    audits = tokaudit.audit(*repos, static=True, jobs=1).audits
    assert [(each.verdict, each.checks[0].reason) for each in audits] == [("incomplete", FULL)] * 2
