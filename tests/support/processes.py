"""Watches the processes that a test started, through Linux's /proc."""

import time
from pathlib import Path


def descendants(pid):
    parents = {int(entry.name): _status(entry.name)[1] for entry in Path("/proc").glob("[0-9]*")}
    found, generation = set(), {pid}
    while generation := {child for child, parent in parents.items() if parent in generation}:
        found |= generation
    return found


def survivors(pids):
    """Those that still run once they have had ample time to end."""
    eventually(lambda: not any(map(is_running, pids)))
    return set(filter(is_running, pids))


def is_running(pid):
    return _status(pid)[0] not in "ZX"


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return result


def _status(pid):
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except (OSError, ValueError):
        return "X", None
    return state, int(parent)
