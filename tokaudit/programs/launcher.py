"""Starts worker processes and makes sure that none outlives the audit."""

import contextlib
import importlib.util
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tokaudit.core.errors import Blocked
from tokaudit.core.tempdirs import DiskFull, is_disk_full, needing_room
from tokaudit.programs.clocks import POLL_SECONDS, AwakeClock
from tokaudit.programs.environment import OWN_PYTHON, Python, worker_environment
from tokaudit.programs.worker import wire

CAN_FORK = sys.platform == "linux"
"""On Linux one process imports the libraries and forks each worker. Elsewhere each worker imports them itself."""
LIBRARIES = ("transformers", "tokenizers", "sentencepiece", "tiktoken")
IMPORT_SECONDS = 300


class Worker(NamedTuple):
    channel: socket.socket
    pid: int
    stop: Callable[[], int]
    """Kills it, and returns its exit code."""


class Interpreter:
    """A Python process that runs the worker folder, in a process group of its own."""

    @needing_room()
    def __init__(self, libraries: Sequence[str], folder: Path, python: Python) -> None:
        self._log = Path(tempfile.mkdtemp(dir=folder), "log")
        self.channel, theirs = socket.socketpair()
        self.channel.settimeout(POLL_SECONDS)
        command = [python.executable, str(Path(wire.__file__).with_name("main.py")), str(theirs.fileno())]
        with theirs, self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,  # never written to: see worker/lifeline.py
                stdout=subprocess.DEVNULL,
                stderr=log,
                cwd=self._log.parent,
                env=worker_environment(self._log.parent, python),
                **_inheriting(theirs),
            )
        self._versions: dict[str, Any] | None = None
        with contextlib.suppress(OSError):  # `versions` reports a process that died at once
            wire.send(self.channel, {"libraries": libraries, "fork": CAN_FORK, "borrowed": _confinement_libraries()})

    def versions(self) -> dict[str, Any]:
        """Waits for the imports."""
        if self._versions is None:
            self._versions = self.reply()
        return self._versions

    def reply(self) -> Any:
        clock = AwakeClock()

        def waiting() -> None:
            if clock.tick() and clock.seconds > IMPORT_SECONDS:
                raise EOFError

        try:
            return wire.receive(self.channel, waiting)
        except (EOFError, OSError, ValueError):
            if is_disk_full(self._log.parent):
                raise DiskFull from None
            said = self._log.read_text("utf-8", "replace").strip().rpartition("\n")[2] or "it gave no reason"
            raise Blocked(
                f"A worker process could not start: {said}. Check that `import transformers` works in this Python, "
                "and that the machine has memory to spare."
            ) from None

    def kill(self) -> int:
        if self.process.returncode is None:
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    self.process.kill()
                else:
                    os.killpg(self.process.pid, signal.SIGKILL)
        if self.process.stdin:
            self.process.stdin.close()
        return self.process.wait()


class Launcher:
    def __init__(self, libraries: Sequence[str], folder: Path, python: Python = OWN_PYTHON) -> None:
        self._libraries, self._folder, self.python = list(libraries), folder, python
        self._lock = threading.RLock()
        self._closed = False
        self._interpreters = [Interpreter(self._libraries, folder, python)]
        self._unused = list(self._interpreters)

    def versions(self) -> dict[str, Any]:
        with self._lock:
            return self._interpreters[0].versions()

    def start(self, settings: dict[str, Any]) -> Worker:
        try:
            return self._fork(settings) if CAN_FORK else self._spawn(settings)
        except OSError as error:
            raise Blocked(f"A worker process could not start: {error}. Free some memory and try again.") from None

    def close(self) -> None:
        self._closed = True
        for interpreter in self._interpreters:
            interpreter.kill()
            interpreter.channel.close()

    def _fork(self, settings: dict[str, Any]) -> Worker:
        parent = self._interpreters[0]
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            parent.versions()
            wire.send(parent.channel, settings)
            socket.send_fds(parent.channel, [b"."], [theirs.fileno()])
            pid = parent.reply()

        def stop() -> int:
            with self._lock, contextlib.suppress(OSError, Blocked):
                wire.send(parent.channel, {"stop": pid})
                return int(parent.reply())
            return -signal.SIGKILL

        return Worker(ours, pid, stop)

    def _spawn(self, settings: dict[str, Any]) -> Worker:
        with self._lock:
            if self._closed:
                raise Blocked("The audit was stopped.")
            if self._unused:
                interpreter = self._unused.pop()
                interpreter.versions()
            else:
                self._interpreters.append(interpreter := Interpreter(self._libraries, self._folder, self.python))
        interpreter.versions()
        wire.send(interpreter.channel, settings)
        return Worker(interpreter.channel, interpreter.process.pid, interpreter.kill)


def _inheriting(channel: socket.socket) -> dict[str, Any]:
    if sys.platform == "win32":
        channel.set_inheritable(True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [channel.fileno()]})}
    return {"pass_fds": [channel.fileno()], "start_new_session": True}


def _confinement_libraries() -> dict[str, str]:
    folders = {}
    for name in ("py_landlock", "pyseccomp"):
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            folders[name] = str(Path(spec.origin).parents[1 if spec.submodule_search_locations else 0])
    return folders
