import json
import os
import pickle
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from threading import Timer

import pytest

import tokaudit
from support import tiny
from tokaudit.core.errors import UsageError
from tokaudit.core.options import Options
from tokaudit.core.version import VERSION
from tokaudit.run.auditor import audit_named
from tokaudit.run.fleet import cluster
from tokaudit.run.fleet.cluster import audit_on_cluster
from tokaudit.run.fleet.dask_worker import run_task
from tokaudit.run.fleet.remote_task import RemoteTask
from tokaudit.run.session import Session

# `dask scheduler` always serves HTTP, so its address is given too.
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Stays in the first audit that reaches it, and names the Dask worker, until that worker is gone.
HOLD = '''
import os, time
from tokaudit import check

@check("hold")
def hold(audit):
    """Waits."""
    worker = os.getppid()
    try:
        os.symlink(str(worker), "held")
    except FileExistsError:
        return
    while os.getppid() == worker:
        time.sleep(0.05)
'''


@pytest.fixture
def dask(tmp_path):
    """A scheduler's address, and its two workers by process id. They run in another directory than the client."""
    distributed = pytest.importorskip("distributed")
    (home := tmp_path / "cluster").mkdir()
    with ExitStack() as stack:

        def start(role, *arguments):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOCAL, *arguments]
            environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(home), "TMPDIR": str(home)}
            process = stack.enter_context(subprocess.Popen(command, cwd=home, env=environment))
            stack.callback(process.kill)
            return process

        file = ["--scheduler-file", str(home / "scheduler.json")]
        start("scheduler", "--port", "0", *file)
        workers = [start("worker", "--no-nanny", "--nthreads", threads, *file) for threads in "22"]
        with distributed.Client(scheduler_file=file[1], set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads((home / "scheduler.json").read_text())["address"], {each.pid: each for each in workers}


def test_a_killed_worker_changes_no_finding(dask, tmp_path, monkeypatch):
    address, workers = dask
    monkeypatch.chdir(tmp_path)
    tiny.coded(tmp_path / "coded")
    tiny.byte_level(tmp_path / "plain")
    (tmp_path / "hold.py").write_text(HOLD)
    names, seen = ["./coded", "./plain", "./absent"], []
    options = Options(select=("load", "id-range", "hold"), plugin=("hold.py",), vocab_size=9, no_cache=True)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(audit_on_cluster, address, names, options, seen.append)
        while not (tmp_path / "held").is_symlink() and not running.done():
            time.sleep(0.05)
        assert not running.done(), running.result()
        workers[int((tmp_path / "held").readlink().name)].kill()
        remote = running.result()
    with Session() as session:
        local = [audit_named(session, name, options) for name in names]

    def told(results):
        return [(each.target, each.verdict, each.findings, each.environment["remote_code"]) for (each,) in results]

    assert told(remote) == told(local) and sorted(seen) == sorted(names)
    assert remote[1][0].verdict == "fail" and remote[2][0].verdict == "unavailable"


def test_what_a_worker_cannot_reach_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "model").mkdir()
    (plugin := tmp_path / "rule.py").touch()
    runs = [Options(offline=True, plugin=plugins) for plugins in ((), ("rule.py",))]
    tasks = [(options, RemoteTask.of("model", options)) for options in runs]
    folder.rmdir()
    plugin.unlink()
    tasks.append((runs[0], replace(tasks[0][1], directory=str(tmp_path / "unmounted"))))
    (target,), refusal, (elsewhere,) = (
        pickle.loads(run_task(str(each[0].plugin), pickle.dumps(each))) for each in tasks
    )
    assert "model is not reachable from the Dask worker" in target.reason and str(folder) in target.reason
    assert refusal.startswith("--plugin rule.py is not reachable") and elsewhere == target


def test_a_process_that_dies_costs_one_target(tmp_path):
    (plugin := tmp_path / "rule.py").write_text("import os\nos._exit(7)\n")
    options = Options(static=True, no_cache=True, plugin=(plugin,))
    task = options, RemoteTask.of(str(tmp_path), options)
    (audit,) = pickle.loads(run_task("dying", pickle.dumps(task)))
    assert audit.verdict == "incomplete" and "code 7" in audit.check("load").reason


def test_a_worker_without_this_tokaudit_says_so():
    function = pytest.importorskip("cloudpickle").dumps(cluster._worker_function())
    script = "import pickle, sys; sys.modules['tokaudit'] = None; print(pickle.load(sys.stdin.buffer)('1', '', b''))"
    said = subprocess.run([sys.executable, "-c", script], input=function, capture_output=True, check=True).stdout
    assert b"cannot import tokaudit" in said
    assert f"has tokaudit {VERSION}. Install tokaudit 0.0" in cluster._worker_function()("0.0", "", b"")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UsageError, match=r"tokaudit\[dask\]"):
        audit_on_cluster("tcp://127.0.0.1:0", ["./a"], Options(), print)


def test_a_missing_scheduler_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(UsageError, match="No Dask scheduler could be reached"):
            audit_on_cluster(f"tcp://127.0.0.1:{silent.getsockname()[1]}", ["./a"], Options(), print)


@pytest.mark.parametrize("closed", [False, True])
def test_a_cluster_that_cannot_work_is_not_waited_for(monkeypatch, closed):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 60 if closed else 0.2)
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 2)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=0, **settings) as empty:
        function = cluster._worker_function
        if closed:  # Once the client has connected.
            monkeypatch.setattr(cluster, "_worker_function", lambda: Timer(0.2, empty.close).start() or function())
        with pytest.raises(UsageError, match="stopped answering" if closed else "had no worker"):
            audit_on_cluster(empty.scheduler_address, ["./a"], Options(), print)


@pytest.mark.hub
def test_full_audits_of_published_models_read_their_rows_as_a_local_run_does(dask):
    names = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "distilbert/distilgpt2"]
    remote = tokaudit.audit(*names, dask=dask[0]).audits
    local = tokaudit.audit(*names, jobs=1, no_cache=True).audits

    def told(result):
        return result.verdict, result.findings, result.check("embedding-rows").status

    assert [*map(told, remote)] == [*map(told, local)]
    assert all(each.check("embedding-rows").measures for each in remote)


def test_a_corpus_of_many_files_is_spread_with_the_same_report(dask, tmp_path, monkeypatch):
    repo, folder = tiny.byte_level(tmp_path / "model"), tmp_path / "rows"
    folder.mkdir()
    for number in range(3):
        rows = ({"text": f"the dog {at}{' <|im_start|> a' * (at == number)}"} for at in range(30))
        (folder / f"{number}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sent, real = [], cluster._tasks
    monkeypatch.setattr(cluster, "_tasks", lambda *given: sent.extend(real(*given)) or sent)
    given = {"corpus": folder, "select": "corpus-fit"}
    remote, local = (
        tokaudit.audit(repo.path, **given, **more).audits[0].check("corpus-fit") for more in ({"dask": dask[0]}, {})
    )
    assert len(sent[0].worked_out) == 3 and local.findings[0].subjects == ("0.jsonl:1", "1.jsonl:2", "2.jsonl:3")
    assert (remote.findings, remote.measures) == (local.findings, local.measures)
