"""One target of a fleet, as a job or a cluster's worker audits it."""

import pickle

from tokaudit.catalog.registry import installed_checks
from tokaudit.catalog.selection import checks_for
from tokaudit.core.errors import UsageError
from tokaudit.core.masking import masked
from tokaudit.core.options import Options
from tokaudit.core.tempdirs import FULL, DiskFull, says_disk_is_full
from tokaudit.programs.trust import Confirm
from tokaudit.report.model import AuditResult, CheckResult, Status
from tokaudit.run.auditor import audit_named
from tokaudit.run.fleet.cache import AuditCache, cache_for
from tokaudit.run.runner import Progress
from tokaudit.run.session import Session
from tokaudit.source.target.spec import parse_target

WorkedOut = dict[tuple[str, str, int], bytes]


class TargetRunner:
    """Audits one target after another on a warm Session. Whatever goes wrong with one is that target's result."""

    def __init__(self, progress: Progress | None = None, confirm: Confirm | None = None) -> None:
        self._progress, self._confirm = progress, confirm
        self._session = Session(progress, confirm)
        self._options: Options | None = None
        self._cache: AuditCache | None = None

    def audit(self, name: str, options: Options) -> list[AuditResult]:
        if options is not self._options:
            self._options, self._cache = options, cache_for(options)
        try:
            return audit_named(self._session, name, options, cache=self._cache)
        except Exception as error:
            self.close()  # An error in the middle of an audit ends the launcher.
            if isinstance(error, UsageError):
                return [AuditResult(target=name, reason=str(error))]
            if isinstance(error, DiskFull) or says_disk_is_full(error):
                return _without_result(name, Status.BLOCKED, FULL)
            return cut_short(name, f"{type(error).__name__}: {' '.join(masked(str(error)).split())[:300]}")

    def work_on(self, name: str, options: Options, part: int) -> WorkedOut:
        """The checks' work on one file of the corpus. What fails here is left to the audit, which reports it."""
        works = [check.each_file for check in checks_for(options) if check.each_file and options.selects(check.id)]
        try:
            with self._session.opened(parse_target(name, options), options) as (audit, *_):
                return {(work.__module__, work.__qualname__, part): pickle.dumps(work(audit, part)) for work in works}
        except Exception:
            self.close()
            return {}

    def close(self) -> None:
        used, self._session = self._session, Session(self._progress, self._confirm)
        used.close()


def cut_short(name: str, cause: str) -> list[AuditResult]:
    """An incomplete audit, for a target that has no result."""
    reason = f"The audit was cut short ({cause}). Audit this target alone to see whether that repeats."
    return _without_result(name, Status.ERROR, reason)


def _without_result(name: str, status: Status, reason: str) -> list[AuditResult]:
    first = CheckResult(id=next(iter(installed_checks())), status=status, reason=reason)
    return [AuditResult(target=name, checks=(first,))]
