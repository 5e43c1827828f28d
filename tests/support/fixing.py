"""`tokaudit fix --write` for tests, on one warm launcher."""

import atexit
from functools import cache

from tokaudit.catalog.registry import available_checks
from tokaudit.commands.fix import mender
from tokaudit.commands.fix.writing import write_all
from tokaudit.core.options import Options
from tokaudit.run.session import Session
from tokaudit.source.target.spec import parse_target


@cache
def _session():
    atexit.register((session := Session()).close)
    return session


def all_but(*checks):
    return tuple(id for id in available_checks(()) if id not in checks)


def mend(repo, *checks, **options):
    """Apply what these checks' edits are verified to mend to a Repo, and return the Outcome."""
    options = Options(skip=all_but(*checks), **options)
    outcome = mender.mend(_session(), parse_target(str(repo), options), options)
    write_all(repo.path.resolve(), outcome.changes)
    return outcome


def mended(outcome):
    return {finding.kind for finding in outcome.mended}
