"""Both ways to start a worker, and that none is left behind."""

import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import tokenizers

from support import hosts, tiny
from support.processes import descendants, eventually, is_running, survivors
from support.workers import call
from tokaudit.core.errors import Blocked
from tokaudit.programs.failure import Failure
from tokaudit.programs.process import Died, Process

# The regex holds the interpreter's lock, so nothing else in the worker can run.
STUCK_AUDIT = """
import sys
from pathlib import Path
from support.workers import Workers
from tokaudit.programs import launcher

launcher.CAN_FORK, folder = sys.argv[1] == "True", Path(sys.argv[2])
workers = Workers(launcher.Launcher(["transformers"], folder), folder)
workers.with_code("import re; open('stuck', 'w'); re.match('(a+)+b', 'a' * 99)").outcome
"""


@pytest.fixture(params=[True, False], ids=["fork", "spawn"])
def forks(request):
    with nullcontext() if request.param else hosts.without_fork():
        yield request.param


def test_versions_and_import_errors_are_reported(launch):
    versions = launch("tokenizers", "absent_package").launcher.versions()
    assert versions["libraries"] == {"tokenizers": tokenizers.__version__}
    assert list(versions["errors"]) == ["absent_package"]


def test_a_python_that_cannot_start_is_a_clear_error(launch, tmp_path, monkeypatch):
    (tmp_path / "fatal.py").write_text("raise SystemExit('out of luck')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(Blocked, match="could not start: out of luck"):
        launch("fatal").launcher.versions()


def test_without_fork_code_runs_and_restarts_after_a_crash(launch):
    with hosts.without_fork():
        engine = launch("transformers").obedient()
        expected = call(engine, "a")
        assert call(engine, "!import os; os._exit(3)") == [Failure("the process exited with code 3", "crash")]
        assert call(engine, "a") == expected


def test_without_fork_a_death_is_noticed(launch):
    with hosts.without_fork():
        workers = launch()
        process = Process(workers.launcher, workers.folder, [])
        assert "error" in process.ask({"library": "tokenizers", "arguments": {"file": "absent"}}, 30)
        with pytest.raises(Died, match="exited with code 0"):
            process.ask({}, 30)


@hosts.linux_only
def test_no_worker_survives_close(launch, forks):
    before = descendants(os.getpid())
    workers = launch()
    repo = workers.repo(tiny.byte_level)
    engines = [workers.native(repo) for _ in range(2)]
    assert [call(engine, "a") for engine in engines] == [[[repo.id_of("a")]]] * 2
    started = descendants(os.getpid()) - before
    assert sum(map(is_running, started)) >= 2
    workers.launcher.close()
    assert survivors(started) == set()
    with pytest.raises(Blocked):
        call(engines[0], "a")


@hosts.linux_only
def test_no_worker_survives_a_killed_parent(tmp_path, forks):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with subprocess.Popen([sys.executable, "-c", STUCK_AUDIT, str(forks), tmp_path], env=environment) as parent:
        stuck = eventually(lambda: list(tmp_path.glob("*/scratch/stuck")), seconds=120)
        started = descendants(parent.pid)
        parent.kill()
    assert stuck
    assert started
    assert survivors(started) == set()
