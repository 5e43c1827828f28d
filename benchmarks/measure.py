"""Wall time, CPU time and peak memory of a command with all the processes that it starts."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import psutil

SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    memory: int
    output: str


def best(commands: Sequence[Sequence[str]], rounds: int, cache: str | None = None) -> list[Cost]:
    """Each one's least wall time. They take turns, so that a change in the machine's speed falls on all of them.

    Each run has an empty cache, unless they are to share the folder `cache`.
    """
    costs = [watched(command, cache) for command in commands]  # This also warms the disk's cache.
    runs = [[timed(command, cache) for command in commands] for _ in range(rounds)]
    fastest = (min(column, key=lambda run: run.wall) for column in zip(*runs, strict=True))
    return [replace(cost, wall=run.wall, output=run.output) for cost, run in zip(costs, fastest, strict=True)]


def timed(command: Sequence[str], cache: str | None = None) -> Cost:
    """Wall time alone, since watching memory slows the command down."""
    started = time.perf_counter()
    with _with_cache(cache) as env:
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, env=env)
    _require_verdict(command, done.returncode, done.stdout)
    return Cost(time.perf_counter() - started, 0, 0, done.stdout)


def watched(command: Sequence[str], cache: str | None = None) -> Cost:
    """Memory is the largest sum of proportional set sizes, which counts pages that forks share once."""
    cpu: dict[int, float] = {}
    peak, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, _with_cache(cache) as env:
        root = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL, env=env)
        while root.poll() is None:
            memory, sampled = 0, time.perf_counter()
            with contextlib.suppress(psutil.Error):
                for process in (root, *root.children(recursive=True)):
                    with contextlib.suppress(psutil.Error):
                        cpu[process.pid] = sum(process.cpu_times()[:2])
                        sizes = process.memory_full_info()
                        memory += getattr(sizes, "pss", sizes.uss)
            peak = max(peak, memory)
            # Reading the sizes of a large tree is slow, and must not take a core from it.
            time.sleep(max(SAMPLE_SECONDS, min(0.5, 10 * (time.perf_counter() - sampled))))
        output.seek(0)
        _require_verdict(command, root.returncode, printed := output.read())
    return Cost(time.perf_counter() - started, sum(cpu.values()), peak, printed)


@contextlib.contextmanager
def _with_cache(cache: str | None) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        yield {**os.environ, "TOKAUDIT_CACHE_DIR": cache or folder}


def _require_verdict(command: Sequence[str], code: int, printed: str) -> None:
    if code not in (0, 1) or not printed:
        raise SystemExit(f"{' '.join(command)[:500]} exited with {code}, so its time means nothing. Run it to see why.")
