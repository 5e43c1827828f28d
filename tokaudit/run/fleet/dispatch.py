"""Decides where a fleet's targets are audited: in this process, in jobs or on a cluster."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing

from tokaudit.core.options import Options
from tokaudit.programs.installs.interpreters import existing_python
from tokaudit.programs.trust import Confirm
from tokaudit.report.model import AuditResult
from tokaudit.run.fleet.cache_files import limit_in_bytes
from tokaudit.run.fleet.jobs import audit_in_jobs
from tokaudit.run.fleet.target_runner import TargetRunner
from tokaudit.run.runner import Progress

_MOST_DEFAULT_JOBS = 4
"""An audit may take over a gigabyte."""


def audit_fleet(
    names: Sequence[str],
    options: Options,
    done: Callable[[str], None],
    progress: Progress | None = None,
    confirm: Confirm | None = None,
) -> list[list[AuditResult]]:
    """The results, in the order of `names`. Raises UsageError only for what is wrong whatever the target."""
    if options.dask:
        from tokaudit.run.fleet.cluster import audit_on_cluster

        return audit_on_cluster(options.dask, names, options, done)
    if not options.no_cache:
        limit_in_bytes()  # A wrong one is refused once, and not by each job.
    if options.python:
        existing_python(options.python)
    if (count := min(options.jobs or _default_jobs(), len(names))) > 1:
        return audit_in_jobs(names, options, count, done)
    results = []
    with closing(TargetRunner(progress, confirm)) as runner:
        for name in names:
            results.append(runner.audit(name, options))
            done(name)
    return results


def _default_jobs() -> int:
    """One audit keeps about two cores busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores // 2, _MOST_DEFAULT_JOBS))
