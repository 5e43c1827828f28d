"""Wall time, CPU time and peak memory of a command with all the processes that it starts."""

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

SAMPLE_SECONDS = 0.1


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    memory: int
    output: str


def timed(command: Sequence[str]) -> Cost:
    """Wall time alone, since watching memory slows the command down."""
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    _require_verdict(command, done.returncode, done.stdout)
    return Cost(time.perf_counter() - started, 0, 0, done.stdout)


def watched(command: Sequence[str]) -> Cost:
    """Memory is the largest sum of proportional set sizes, which counts pages that forks share once."""
    cpu: dict[int, float] = {}
    peak, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        root = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL)
        while root.poll() is None:
            memory = 0
            with contextlib.suppress(psutil.Error):
                for process in (root, *root.children(recursive=True)):
                    with contextlib.suppress(psutil.Error):
                        cpu[process.pid] = sum(process.cpu_times()[:2])
                        sizes = process.memory_full_info()
                        memory += getattr(sizes, "pss", sizes.uss)
            peak = max(peak, memory)
            time.sleep(SAMPLE_SECONDS)
        output.seek(0)
        _require_verdict(command, root.returncode, printed := output.read())
    return Cost(time.perf_counter() - started, sum(cpu.values()), peak, printed)


def _require_verdict(command: Sequence[str], code: int, printed: str) -> None:
    if code not in (0, 1) or not printed:
        raise SystemExit(f"{' '.join(command)} exited with {code}, so its time means nothing. Run it to see why.")
