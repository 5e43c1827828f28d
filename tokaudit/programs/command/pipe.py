"""One run of the user's command: lines go in, and a line comes back for each."""

import os
import queue
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

from tokaudit.core.errors import Blocked
from tokaudit.core.masking import masked

LONGEST_REPLY = 16 * 2**20
_UNREAD_LINES = 64
_COMPLAINT = re.compile(r"error:|exception:|panic", re.IGNORECASE)
_GUARD = "import os, sys; sys.stdin.read(); os.killpg(0, 9)"
"""It leads the command's process group, and kills that when tokaudit closes its input or is killed itself."""


class Ended(Exception):
    """The command exited. Its argument is the exit code."""


class Pipe:
    def __init__(self, words: Sequence[str], variables: Mapping[str, str]) -> None:
        self._guard: subprocess.Popen[bytes] | None = None
        group: dict[str, Any] = {}
        if sys.platform != "win32":
            self._guard = subprocess.Popen([sys.executable, "-ISc", _GUARD], stdin=subprocess.PIPE, process_group=0)
            group["process_group"] = self._guard.pid
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            self._process = subprocess.Popen(words, env=os.environ | variables, **pipes, **group)
        except OSError as error:
            self._end_group()
            raise Blocked(f"--command could not start {words[0]}: {error.strerror}. Check its path and mode.") from None
        self._lines: queue.Queue[bytes] = queue.Queue(_UNREAD_LINES)
        self._log, self._is_closed, self.answered = b"", False, 0
        threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True).start()
        self._logging = threading.Thread(target=self._keep_log, args=(self._process.stderr,), daemon=True)
        self._logging.start()

    def exchange(self, lines: Sequence[bytes], seconds: Sequence[float]) -> Iterator[bytes]:
        """The reply to each line, within its seconds. Raises Ended or TimeoutError, and Blocked on a flood."""
        if self.answered and not self._lines.empty() and self._lines.queue[0]:
            raise Blocked("The command wrote more lines than it was sent. Write one for each, and logs to stderr.")
        threading.Thread(target=self._write, args=(b"".join(lines),), daemon=True).start()
        for limit in seconds:
            try:
                reply = self._lines.get(timeout=limit)
                if not reply:
                    raise Ended(self._process.wait(limit))
            except (queue.Empty, subprocess.TimeoutExpired):
                raise TimeoutError(f"no answer in {limit:.0f} s") from None
            if len(reply) >= LONGEST_REPLY:
                raise Blocked(
                    f"The command wrote {LONGEST_REPLY >> 20} MB with no line break. End each reply with one."
                )
            self.answered += 1
            yield reply

    def close(self) -> str:
        """Ends it and all that it started. Returns its last complaint on stderr."""
        self._is_closed = True
        self._end_group()
        self._process.kill()
        self._process.wait()
        while not self._lines.empty():  # The reader may be waiting for room.
            self._lines.get()
        self._logging.join(1)
        lines = self._log.decode(errors="replace").strip().splitlines()
        start = max((at for at, line in enumerate(lines) if _COMPLAINT.search(line)), default=len(lines) - 1)
        return masked(" ".join(" ".join(lines[start : start + 2]).split()))[:200]

    def _end_group(self) -> None:
        if self._guard and self._guard.returncode is None:
            self._guard.communicate()

    def _write(self, content: bytes) -> None:
        with suppress(OSError):  # It has exited, which the reader sees.
            view = memoryview(content)
            while view and self._process.stdin:
                view = view[os.write(self._process.stdin.fileno(), view) :]

    def _read(self, output: IO[bytes]) -> None:
        with output:
            for line in iter(partial(output.readline, LONGEST_REPLY), b""):
                if self._is_closed:
                    return
                self._lines.put(line)
        self._lines.put(b"")

    def _keep_log(self, errors: IO[bytes]) -> None:
        with errors:
            for chunk in iter(partial(os.read, errors.fileno(), 2**16), b""):
                self._log = (self._log + chunk)[-2000:]
