import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import tokaudit
from support import tiny
from tokaudit.core.errors import UsageError
from tokaudit.run import session
from tokaudit.run.fleet.listing import read_targets

PLUGIN = '''
import os, pathlib, time
from tokaudit import check

@check("moody")
def moody(audit):
    """Does what the config says."""
    if audit.files.get("config.json", "dies"):
        os._exit(9)
    if folder := audit.files.get("config.json", "waits"):
        pathlib.Path(folder, str(os.getpid())).touch()
        time.sleep(60)
'''
COMMAND = [sys.executable, "-m", "tokaudit", "check", "--static"]


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "moody.py").write_text(PLUGIN)
    return tmp_path / "moody.py"


def test_two_jobs_find_what_one_does_and_audit_each_content_once(tmp_path):
    tiny.byte_level(tmp_path / "a")
    tiny.byte_level(tmp_path / "b").set("config.json", vocab_size=10)
    copies = [shutil.copytree(tmp_path / name, tmp_path / f"{name}{n}") for name in "ab" for n in range(3)]
    targets = [*copies, tmp_path / "absent"]
    one = tokaudit.audit(*targets, static=True, jobs=1, no_cache=True)
    listed = "\r\n".join(map(str, targets[1:])).encode("utf-16")
    command = [*COMMAND, targets[0], "--from", "-", "--jobs", "2", "--format", "json"]
    ran = subprocess.run(command, input=listed, capture_output=True, check=False)
    two = json.loads(ran.stdout)["audits"]

    def found(audits):
        return [(each["target"], each["verdict"], [check["findings"] for check in each["checks"]]) for each in audits]

    assert found(two) == found(one.to_dict()["audits"])
    assert [each["verdict"] for each in two] == [*["pass"] * 3, *["fail"] * 3, "unavailable"]
    assert sum(each["cached"] for each in two) == 4 and ran.returncode == 1


def test_a_job_that_dies_stops_no_other_target(tmp_path, plugin):
    for n in range(4):
        tiny.byte_level(tmp_path / str(n)).set("config.json", dies=n % 2 == 0)
    report = tokaudit.audit(*(tmp_path / str(n) for n in range(4)), static=True, jobs=2, plugin=[plugin])
    assert [each.verdict for each in report.audits] == ["incomplete", "pass"] * 2
    assert "code 9" in report.audits[0].checks[0].reason


def test_an_error_on_one_target_is_its_result(tmp_path, monkeypatch):
    tiny.byte_level(tmp_path)
    errors, real = [OSError("disk full"), UsageError("Not for this one.")], session.take_snapshot

    def take(*arguments, **keywords):
        if errors:
            raise errors.pop()
        return real(*arguments, **keywords)

    monkeypatch.setattr(session, "take_snapshot", take)
    report = tokaudit.audit(*[tmp_path] * 3, static=True, jobs=1)
    assert [each.verdict for each in report.audits] == ["unavailable", "incomplete", "pass"]


@pytest.mark.skipif(sys.platform == "win32", reason="It sends POSIX signals.")
def test_no_job_outlives_ctrl_c(tmp_path, plugin):
    (pids := tmp_path / "pids").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    for name in "ab":
        tiny.byte_level(tmp_path / name).set("config.json", waits=str(pids), name=name)
    with subprocess.Popen(
        [*COMMAND, tmp_path / "a", tmp_path / "b", "--jobs", "2", "--plugin", plugin],
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while len(list(pids.iterdir())) < 2 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130 and not list(scratch.iterdir())
    for pid in pids.iterdir():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid.name), 0)


@pytest.mark.parametrize("options", [{"jobs": 0}, {"dask": " "}, {"jobs": 2, "dask": "x"}, {"select": "no-such"}])
def test_wrong_usage_stops_the_run_before_any_target(tmp_path, options):
    with pytest.raises(UsageError):
        tokaudit.audit(tmp_path, tmp_path, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_as_editors_save_it(tmp_path, encoding):
    (file := tmp_path / "list").write_bytes("# nightly\r\n org/a \r\n\r\nmy modèles/#1".encode(encoding))
    assert read_targets(str(file)) == ["org/a", "my modèles/#1"]
    file.write_bytes("# none\n".encode(encoding))
    with pytest.raises(UsageError, match="is empty"):
        read_targets(str(file))
