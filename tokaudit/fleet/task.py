"""One target of a fleet, as a job or a cluster's worker audits it."""

import atexit
import threading
from functools import cache

from tokaudit.auditor import Auditor
from tokaudit.options import Options
from tokaudit.report.model import AuditResult

_ONE_AT_A_TIME = threading.Lock()


def audit_target(name: str, options: Options) -> list[AuditResult]:
    """Audit on this process's warm Auditor, which asks no question."""
    with _ONE_AT_A_TIME:
        return _auditor().audits(name, options)


@cache
def _auditor() -> Auditor:
    auditor = Auditor()
    atexit.register(auditor.close)
    return auditor
