"""A pool of processes that each audit one target at a time, for `--jobs` and on a Dask worker.

A Session, the working directory and the guard around plugins belong to a whole process. A `multiprocessing` pool will
not do: one death breaks all of it, a Dask worker is a daemon and may not have one, and it starts Python with the
working directory on the path, which may be a repository under audit.
"""

import os
import pickle
import random
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from typing import Any, TypeAlias

from tokaudit.core.options import Options
from tokaudit.core.tempdirs import private_root
from tokaudit.report.model import AuditResult
from tokaudit.run.fleet.remote_task import RemoteTask
from tokaudit.run.fleet.target_runner import cut_short

_GRACE_SECONDS = 5
_Job: TypeAlias = "subprocess.Popen[bytes]"


def audit_in_jobs(
    names: Sequence[str], options: Options, count: int, done: Callable[[str], None]
) -> list[list[AuditResult]]:
    """The results, in the order of `names`."""
    # Shuffled, since neighbours in a list often share a tokenizer, and every job would wait for its one audit.
    order = random.Random(0).sample(range(len(names)), len(names))
    with ThreadPoolExecutor(count) as threads, closing(JobPool(options)) as pool:
        try:
            indexes = {threads.submit(pool.audit, names[index]): index for index in order}
            for future in as_completed(indexes):
                done(names[indexes[future]])
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
    return [future.result() for future in sorted(indexes, key=indexes.__getitem__)]


class JobPool:
    """It has as many jobs as threads call it at once. They stay warm, and one that dies costs only its target."""

    def __init__(self, options: Options) -> None:
        self._options, self._stack = options, ExitStack()
        self._folder = self._stack.enter_context(private_root())
        self._lock, self._is_closed = threading.Lock(), False
        self._jobs: set[_Job] = set()
        self._idle: list[_Job] = []

    def audit(self, task: str | RemoteTask) -> Any:
        """The audits of a target's name, or what a RemoteTask's `run` returns."""
        name, job = task if isinstance(task, str) else task.name, None
        try:
            with self._lock:
                if self._is_closed:
                    return cut_short(name, "the run was stopped")
                job, requests = (self._idle.pop(), [task]) if self._idle else (self._start(), [self._options, task])
            assert job.stdin and job.stdout
            for request in requests:
                pickle.dump(request, job.stdin)
            job.stdin.flush()
            outcome = pickle.load(job.stdout)
        except Exception as error:
            code = self._end(job) if job else None
            return cut_short(name, f"its job ended with code {code}" if code else f"its job failed: {error}")
        with self._lock:
            self._idle.append(job)
        return outcome

    def close(self) -> None:
        """Ends every job, also in the middle of an audit."""
        with self._lock:
            self._is_closed, jobs = True, list(self._jobs)
        with self._stack:
            for job in jobs:
                job.terminate()
            for job in jobs:
                self._end(job)

    def _start(self) -> _Job:
        job = subprocess.Popen(
            [sys.executable, "-P", "-m", "tokaudit.run.fleet.job"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # What a killed job leaves is removed with this folder.
            env=os.environ | {"TMPDIR": str(self._folder)},
            # Ctrl-C reaches the command alone, which then ends its jobs.
            start_new_session=True,
        )
        self._jobs.add(job)
        return job

    def _end(self, job: _Job) -> int:
        """Its exit code."""
        if not self._is_closed:  # A second signal would interrupt its clean-up.
            job.terminate()
        try:
            with suppress(subprocess.TimeoutExpired):
                job.wait(_GRACE_SECONDS)
        finally:
            job.kill()
        with self._lock:
            self._jobs.discard(job)
        for pipe in filter(None, (job.stdin, job.stdout)):
            with suppress(OSError):
                pipe.close()
        return job.wait()
