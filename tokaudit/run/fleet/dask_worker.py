"""On a Dask worker, which runs several threads and other people's tasks: hands each task to its run's jobs."""

import pickle
import threading
from dataclasses import dataclass

from tokaudit.run.fleet.jobs import JobPool

_IDLE_SECONDS = 10
"""Nothing tells a worker that a run has ended, so its jobs end after this long without a task."""


@dataclass
class _Run:
    pool: JobPool
    running: int = 0
    timer: threading.Timer | None = None


_lock = threading.Lock()
_runs: dict[str, _Run] = {}


def run_task(run_id: str, request: bytes) -> bytes:
    """Takes the run's options and a RemoteTask, pickled. Returns what the task does, also pickled."""
    options, task = pickle.loads(request)
    with _lock:
        run = _runs[run_id] = _runs.get(run_id) or _Run(JobPool(options))
        run.running += 1
    outcome = run.pool.audit(task)
    with _lock:
        run.running -= 1
        if run.timer:
            run.timer.cancel()
        run.timer = threading.Timer(_IDLE_SECONDS, _end_if_idle, [run_id])
        run.timer.daemon = True
        run.timer.start()
    return pickle.dumps(outcome)


def _end_if_idle(run_id: str) -> None:
    with _lock:
        if not (run := _runs.get(run_id)) or run.running:
            return
        del _runs[run_id]
    run.pool.close()
