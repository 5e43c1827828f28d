"""On a Dask worker: runs each task in a child process, which takes one at a time.

A Session, the working directory and the guard around plugins belong to a whole process, while a Dask worker runs
several threads, and other people's tasks. multiprocessing is no option, since a nanny's worker is a daemon.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace

from tokaudit.core.errors import UsageError

_IDLE_SECONDS = 10
_lock = threading.Lock()
_idle: dict["subprocess.Popen[bytes]", tuple[str, threading.Timer]] = {}
"""A warm process -> the run that it serves, and the timer that will end it."""


def run_task(run: str, task: bytes) -> bytes:
    """Takes a pickled RemoteTask. Returns its audits or the message of a UsageError, also pickled."""
    process = _idle_or_new(run)
    assert process.stdin and process.stdout
    try:
        pickle.dump(task, process.stdin)
        process.stdin.flush()
        answer: bytes = pickle.load(process.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        _end(process)
        from tokaudit.run.fleet.target_runner import cut_short

        cause = f"its process on a Dask worker ended with status {process.returncode}"
        return pickle.dumps(cut_short(pickle.loads(task).name, cause))
    timer = threading.Timer(_IDLE_SECONDS, _end_if_idle, [process])
    timer.daemon = True
    with _lock:
        _idle[process] = run, timer
        timer.start()
    return answer


def _idle_or_new(run: str) -> "subprocess.Popen[bytes]":
    with _lock:
        for process, (served, timer) in _idle.items():
            if served == run and process.poll() is None:
                timer.cancel()
                del _idle[process]
                return process
    # -P keeps the working directory, which may be a repository under audit, off sys.path.
    return subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _end_if_idle(process: "subprocess.Popen[bytes]") -> None:
    with _lock:
        if _idle.pop(process, None) is None:
            return
    _end(process)


def _end(process: "subprocess.Popen[bytes]") -> None:
    """The process exits when its input closes, which also happens when the Dask worker is killed."""
    with suppress(OSError), process:
        pass


def _serve() -> None:
    # What a plugin reads or prints must not touch the pipes.
    tasks, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    options = None
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt), tasks, answers:
        while True:
            task = pickle.loads(pickle.load(tasks))
            # All tasks of a run have equal options. One object is reused, since the runner keeps its cache by identity.
            options = options or task.options
            try:
                outcome = replace(task, options=options).run()
            except UsageError as error:
                outcome = str(error)
            pickle.dump(pickle.dumps(outcome), answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
