"""A job's process: options and then tasks arrive on stdin, and results leave on stdout.

Both ends are tokaudit, so they may speak pickle. Workers inherit neither pipe.
"""

import os
import pickle
import signal
import sys
import threading
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import Any, BinaryIO

from tokaudit.run.fleet.target_runner import TargetRunner


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a plugin prints must not be taken for a reply.
    inbox: SimpleQueue[Any] = SimpleQueue()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, BrokenPipeError), closing(TargetRunner()) as runner:
        threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
        options = inbox.get()
        while True:
            task = inbox.get()
            pickle.dump(runner.audit(task, options) if isinstance(task, str) else task.run(runner, options), replies)
            replies.flush()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdout.flush()
    os._exit(0)


def _listen(requests: BinaryIO, inbox: SimpleQueue[Any]) -> None:
    """The pipe closes when the pool's process ends, however it ends, and this job then stops at once."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(requests))
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()
