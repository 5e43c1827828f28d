"""Spreads targets over processes on this machine.

Not a `multiprocessing` pool: one death breaks all of it, and it starts Python with the working directory on the path,
which may be a repository under audit.
"""

import os
import pickle
import random
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from tokaudit.core.options import Options
from tokaudit.core.tempdirs import private_root
from tokaudit.report.model import AuditResult
from tokaudit.run.fleet.target_runner import cut_short

_GRACE_SECONDS = 5


def audit_in_jobs(
    names: Sequence[str], options: Options, count: int, done: Callable[[str], None]
) -> list[list[AuditResult]]:
    """The results, in the order of `names`."""
    # Shuffled, since neighbours in a list often share a tokenizer, and every job would wait for its one audit.
    waiting = deque(random.Random(0).sample(range(len(names)), len(names)))
    finished: SimpleQueue[tuple[int, list[AuditResult]]] = SimpleQueue()

    def feed(job: _Job) -> None:
        with suppress(IndexError):
            while True:
                index = waiting.popleft()
                finished.put((index, job.audit(names[index])))

    results: dict[int, list[AuditResult]] = {}
    with private_root() as folder, ThreadPoolExecutor(count) as threads:
        jobs = [_Job(options, folder) for _ in range(count)]
        try:
            for job in jobs:
                threads.submit(feed, job)
            for _ in names:
                index, results[index] = finished.get()
                done(names[index])
        finally:
            waiting.clear()
            for job in jobs:
                job.stop()
            for job in jobs:
                job.reap()
    return [results[index] for index in range(len(names))]


class _Job:
    """One process, which is replaced if it dies."""

    def __init__(self, options: Options, folder: Path) -> None:
        self._options, self._folder = options, folder
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._stopped = threading.Lock(), False

    def audit(self, name: str) -> list[AuditResult]:
        try:
            with self._lock:
                if self._stopped:
                    return cut_short(name, "the run was stopped")
                fresh = self._process is None
                process = self._process = self._process or self._start()
            assert process.stdin and process.stdout
            for request in (self._options, name) if fresh else (name,):
                pickle.dump(request, process.stdin)
            process.stdin.flush()
            results: list[AuditResult] = pickle.load(process.stdout)
        except Exception as error:
            code = self.reap()
            return cut_short(name, f"its job ended with code {code}" if code else f"its job failed: {error}")
        return results

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._process:
                self._process.terminate()

    def reap(self) -> int | None:
        if not (process := self._process):
            return None
        assert process.stdin and process.stdout
        if not self._stopped:
            process.terminate()
        try:
            process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            process.kill()
        self._process = None
        for pipe in (process.stdin, process.stdout):
            with suppress(OSError):
                pipe.close()
        return process.wait()

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "tokaudit.run.fleet.job"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # What a killed job leaves is removed with this folder.
            env=os.environ | {"TMPDIR": str(self._folder)},
            # Ctrl-C reaches the command alone, which then ends its jobs.
            start_new_session=True,
        )
