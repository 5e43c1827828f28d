"""Audits targets on an existing Dask cluster."""

import logging
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tokaudit.core.errors import UsageError
from tokaudit.core.options import Options
from tokaudit.core.version import VERSION
from tokaudit.report.model import AuditResult
from tokaudit.run.fleet.remote_task import RemoteTask
from tokaudit.run.fleet.target_runner import cut_short

_CONNECT_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 60
"""Long enough for a nanny to restart its worker, or for an adaptive cluster to start one."""
_MOST_SUBMITTED = 1000
_POLL_SECONDS = 0.05


def audit_on_cluster(
    address: str, names: Sequence[str], options: Options, done: Callable[[str], None]
) -> list[list[AuditResult]]:
    """The audits of each name, in order. What the cluster loses for good is unavailable, and stops nothing else."""
    results: dict[int, list[AuditResult]] = {}
    with _connected(address) as client:
        try:
            for index, audits in _as_finished(client, _tasks(client, names, options), options):
                results[index] = audits
                done(names[index])
        except _ClusterLost as lost:
            why = f"The Dask cluster at {address} {lost}, and run again."
            if not results:
                raise UsageError(why) from None
            for index in set(range(len(names))) - results.keys():
                results[index] = [AuditResult(target=names[index], reason=why)]
                done(names[index])
    return [results[index] for index in range(len(names))]


class _ClusterLost(Exception):
    """The cluster can do no more work."""


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise UsageError("--dask needs Dask. Install it with: pip install 'tokaudit[dask]'") from None
    if not address.strip():  # Dask would start a cluster of its own.
        raise UsageError("--dask takes the address of a scheduler, such as tcp://127.0.0.1:8786.")
    connect: Any = distributed.Client
    # Dask logs a traceback for each failure that is explained here.
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        try:
            client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # Each transport has its own errors.
            raise UsageError(
                f"No Dask scheduler could be reached at {address} ({str(error) or type(error).__name__}). "
                "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
            ) from None
        try:
            yield client
        finally:
            client.close()
    finally:
        logger.setLevel(level)


def _tasks(client: Any, names: Sequence[str], options: Options) -> list[RemoteTask]:
    """One for each target. With fewer targets than the corpus has files, those are first worked on side by side."""
    tasks = [RemoteTask.of(name, options) for name in names]
    count = len(options.corpus_content.files) if options.corpus_content else 0
    parts = [replace(task, part=part) for task in tasks for part in range(count) if count > len(tasks)]
    for index, outcome in _as_finished(client, parts, options):
        if isinstance(outcome, dict):
            task = tasks[index // count]
            tasks[index // count] = replace(task, worked_out=task.worked_out | outcome)
    return tasks


def _as_finished(client: Any, tasks: Sequence[RemoteTask], options: Options) -> Iterator[tuple[int, Any]]:
    run, function = uuid.uuid4().hex, _worker_function()
    pending: dict[int, Any] = {}
    submitted, worker_last_seen = 0, time.monotonic()
    while pending or submitted < len(tasks):
        for index, future in list(pending.items()):
            if future.done() and (audits := _collected(client, future, tasks[index].name)) is not None:
                del pending[index]
                yield index, audits
        try:
            while submitted < len(tasks) and len(pending) < (options.jobs or _MOST_SUBMITTED):
                task = pickle.dumps((replace(options, dask=None), tasks[submitted]))
                pending[submitted] = client.submit(function, VERSION, run, task, key=f"tokaudit-{run}-{submitted}")
                submitted += 1
            if time.monotonic() - worker_last_seen > 1 and client.nthreads():
                worker_last_seen = time.monotonic()
        except Exception as error:  # A closed client raises a bare Exception.
            raise _ClusterLost(f"stopped answering ({type(error).__name__}). Check its scheduler") from None
        if time.monotonic() - worker_last_seen > _SECONDS_WITHOUT_WORKERS:
            raise _ClusterLost(f"had no worker for {_SECONDS_WITHOUT_WORKERS} s. Start one with `dask worker`")
        time.sleep(_POLL_SECONDS)


def _collected(client: Any, future: Any, name: str) -> list[AuditResult] | None:
    """None where the result died with its worker, and is being computed again."""
    if future.cancelled() and client.status != "running":
        raise _ClusterLost("stopped answering. Check its scheduler")
    try:
        answer = future.result(timeout=1)
    except TimeoutError:
        return None
    except Exception as error:  # Above all KilledWorker: Dask gives a task up after several workers died on it.
        return cut_short(name, f"Dask gave it up with {type(error).__name__}")
    outcome: list[AuditResult] | str = answer if isinstance(answer, str) else pickle.loads(answer)
    if isinstance(outcome, str):
        raise UsageError(outcome)
    return outcome


def _worker_function() -> Callable[[str, str, bytes], bytes | str]:
    """A nested function travels as code, so the scheduler needs no tokaudit, and a worker can say that it has none."""

    def on_worker(version: str, run: str, task: bytes) -> bytes | str:
        import socket
        import sys

        worker = f"The Dask worker on {socket.gethostname()} ({sys.executable})"
        remedy = f"Install tokaudit {version} on every worker."
        try:
            from tokaudit.core.version import VERSION as installed

            if installed != version:  # Checked first, since another version may lack the module below.
                return f"{worker} has tokaudit {installed}. {remedy}"
            from tokaudit.run.fleet.dask_worker import run_task
        except ImportError as error:
            return f"{worker} cannot import tokaudit: {error}. {remedy}"
        return run_task(run, task)

    return on_worker
