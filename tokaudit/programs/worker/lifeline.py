"""Ends the workers when the audit's process dies, however it dies: that closes the pipe on standard input."""

import os
import signal
import sys
import threading


def watch(channel: int) -> None:
    """Call before anything starts a thread. Afterwards standard input is empty."""
    lifeline = os.dup(0)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    if sys.platform == "win32":
        threading.Thread(target=_exit_after, args=(lifeline,), daemon=True).start()
    elif os.fork():
        os.close(lifeline)
    else:
        # A process, since a thread would never run while a backtracking regex holds the interpreter's lock.
        try:
            os.close(channel)
            os.read(lifeline, 1)
            os.killpg(0, signal.SIGKILL)
        finally:
            os._exit(0)


def _exit_after(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(0)
