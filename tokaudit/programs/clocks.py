"""Times a wait for a worker, so that a pause or a busy machine is not held against the tokenizer."""

from contextlib import suppress
from time import monotonic

POLL_SECONDS = 0.1


class AwakeClock:
    """Counts only the time in which this process polled. A longer gap is a pause, or a suspended machine."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._last = monotonic()

    def tick(self) -> float:
        """The seconds that this adds, which are none until a poll is due."""
        now = monotonic()
        if now - self._last < POLL_SECONDS:
            return 0.0
        step, self._last = min(now - self._last, 5 * POLL_SECONDS), now
        self.seconds += step
        return step


class WorkerClock:
    """How long a worker has computed, and how long it has slept. Stopped or waiting for a core, it does neither."""

    def __init__(self, pid: int, with_children: bool) -> None:
        self._pid, self._with_children = pid, with_children
        self._used: float | None = None
        self.restart()

    def restart(self) -> None:
        self.computed = self.slept = 0.0

    def add(self, seconds: float) -> None:
        """Accounts for the time since the last call."""
        import psutil  # Only a slow reply pays for the import.

        with suppress(psutil.Error):  # Its channel tells of a worker's death.
            worker = psutil.Process(self._pid)
            processes = [worker, *(worker.children(recursive=True) if self._with_children else ())]
            before, self._used = self._used, sum(sum(each.cpu_times()[:4]) for each in processes)
            # Work that is spread over many cores counts once.
            computed = 0.0 if before is None else min(max(self._used - before, 0.0), seconds)
            self.computed += computed
            if all(each.status() in (psutil.STATUS_SLEEPING, psutil.STATUS_ZOMBIE) for each in processes):
                self.slept += seconds - computed
