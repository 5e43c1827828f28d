"""Runs checks on an audit, and gives each its status."""

import gc
import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from tokaudit.catalog.failure_kinds import FAILURE_KINDS
from tokaudit.catalog.registry import Check, Need
from tokaudit.core.edit import Edit
from tokaudit.core.errors import Blocked, Skip
from tokaudit.core.finding import Finding, Location
from tokaudit.core.options import Options
from tokaudit.core.tempdirs import FULL, says_disk_is_full
from tokaudit.facts.audit import Audit
from tokaudit.programs.documents import takes_no_text
from tokaudit.programs.failure import Failure, LoadFailure
from tokaudit.programs.ledger import FailedInput, Tally
from tokaudit.report.model import CheckResult, Status
from tokaudit.run.crashes.findings import Crashes
from tokaudit.run.python_framing import for_python_framing
from tokaudit.run.weighing import weighed
from tokaudit.source.files.folder import Files

Progress = Callable[[str], None]
ALLOCATIONS_PER_COLLECTION = 500_000
_LOADED = {Need.TOKENIZER, Need.CHAT, Need.RELOAD}


class _Ending(NamedTuple):
    """How a check ended, whatever it found."""

    status: Status
    reason: str | None = None


def run_checks(audit: Audit, checks: Iterable[Check], progress: Progress) -> list[CheckResult]:
    """Their results, with repeats not yet folded."""
    crashes, checks = Crashes(audit), list(checks)
    if any(Need.RELOAD in check.needs and not _left_out(check, audit) for check in checks):
        with suppress(Blocked, Skip):
            audit.reloader  # noqa: B018 (a save and a load take seconds, which the checks before it can use)

    def run(check: Check) -> CheckResult:
        progress(check.id)
        with _collecting_seldom():
            return _run(check, audit, crashes)

    return [_left_out(check, audit) or run(check) for check in checks]


def not_run(check: Check, options: Options, why: str) -> CheckResult:
    """The result of a check in an audit that could not start."""
    if not options.selects(check.id):
        return CheckResult(id=check.id, status=Status.SKIP, reason="It was not selected.")
    return CheckResult(id=check.id, status=Status.BLOCKED, reason=why)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Checks build a list or a tuple for each token, and each collection would walk them all in vain."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < ALLOCATIONS_PER_COLLECTION:  # The caller's choice, or an audit in another thread.
        yield
        return
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _left_out(check: Check, audit: Audit) -> CheckResult | None:
    """The result of a check that does not run. Rows that the user handed in must not pass unread."""
    if reason := _not_selected(check, audit.options):
        return CheckResult(id=check.id, status=Status.SKIP, reason=reason)
    if audit.declared.lone_template and not check.on_template:
        reason, remedy = "A template alone has no tokenizer.", "Audit the model, and give it this with --template."
    elif audit.options.static and not check.static:
        reason, remedy = "--static loads no tokenizer.", "Leave out --static, or the corpus."
    else:
        return None
    if Need.CORPUS in check.needs:
        return CheckResult(id=check.id, status=Status.BLOCKED, reason=f"The corpus was not checked. {reason} {remedy}")
    return CheckResult(id=check.id, status=Status.SKIP, reason=reason)


def _not_selected(check: Check, options: Options) -> str | None:
    if not options.selects(check.id):
        return "It was not selected."
    if check.group == "security" and options.profile != "security" and not options.names(check.id):
        return "It runs with --profile security."
    if Need.CORPUS in check.needs and not options.corpus:
        return "It runs with --corpus FILE."
    if Need.DEEP in check.needs and not options.deep:
        return "It runs with --deep."
    if Need.SERVER in check.needs and not options.server:
        return "It runs with --server URL."
    if Need.RUNTIME in check.needs and not (options.runtime or options.command):
        return "It runs with --runtime NAME or --command COMMAND."
    return None


def _run(check: Check, audit: Audit, crashes: Crashes) -> CheckResult:
    started, tally = time.perf_counter(), audit.ledger.new_tally()
    findings: list[Finding] = []
    ending = _collect(lambda: _findings(check, audit), findings)
    audit.ledger.new_tally()  # Shrinking a crash is no part of what the check tried.
    total = _total_failure(check, ending.status, tally, crashes)
    findings = [each for each in findings if not (total and _shows(each, total.failure))]
    # The error goes to a check that is about the loaded tokenizer, and not to one that only consults it.
    reported = total if tally.unexpected or check.needs & _LOADED else None
    crash_ending = _collect(lambda: crashes.findings(tally.unexpected, reported), findings)
    ending = _after_failed_inputs(ending, tally, total, audit, has_findings=bool(findings))
    findings = _without_host_faults(findings, tally, audit)
    status, reason = _final_ending(ending, crash_ending, tally.blocked)
    if any(not kind.repeats for each in findings if (kind := check.kind(each.kind))):
        audit.ledger.uncacheable = True
    result = CheckResult(
        id=check.id,
        status=status,
        reason=audit.row_quotes.reason(reason),
        measures=tally.measures,
        headline=_headline(check, tally.measures) if status is Status.PASS and not tally.failed else None,
        caveats=tuple(tally.caveats),
        seconds=round(time.perf_counter() - started, 3),
    )
    wanted = (each for each in findings if _is_wanted(check, each, audit.options))
    return result.judged((_finished(check, each, audit) for each in wanted), audit.options.fail_on)


def _after_failed_inputs(
    ending: _Ending, tally: Tally, total: FailedInput | None, audit: Audit, has_findings: bool
) -> _Ending:
    """Where most inputs failed, the tally loses its measures and blocks the check, unless no text is meant to work."""
    if total and (by_design := takes_no_text(audit.tokenizer)):
        tally.measures.clear()
        tally.blocked = None
        if ending.status is not Status.ERROR:
            return _Ending(Status.PASS) if has_findings else _Ending(Status.SKIP, by_design)
    elif total or tally.failed * 2 > tally.tried:
        tally.measures.clear()
        count = f"every text ({total.failure.cause})" if total else f"{tally.failed:,} of {tally.tried:,} inputs"
        tally.blocked = f"The tokenizer failed on {count}. Mend that first."
        if total and ending.status is Status.BLOCKED:
            return _Ending(Status.BLOCKED, tally.blocked)
    elif tally.failed and tally.measures:
        tally.measures["failed_inputs"] = tally.failed
    return ending


def _without_host_faults(findings: list[Finding], tally: Tally, audit: Audit) -> list[Finding]:
    """A check may take a blocked request for the tokenizer's failure. The host's fault then blocks it."""
    for fault in sorted(audit.ledger.host_faults):
        if any(fault in each.message for each in findings):
            findings, tally.blocked = [each for each in findings if fault not in each.message], fault
    return findings


def _final_ending(own: _Ending, of_crashes: _Ending, blocked: str | None) -> _Ending:
    # A check that skips may well apply to the tokenizer that it could not see.
    if blocked and own.status in (Status.PASS, Status.SKIP):
        return _Ending(Status.BLOCKED, blocked)
    return of_crashes if own.status is Status.PASS else own


def _finished(check: Check, finding: Finding, audit: Audit) -> Finding:
    finding = weighed(audit.without_row(finding), lambda: audit.uses)
    return _signed(check, for_python_framing(finding, audit), audit)


def _total_failure(check: Check, status: Status, tally: Tally, crashes: Crashes) -> FailedInput | None:
    """That of a tokenizer which encodes nothing, if this check rests on it: one that expects failures cannot tell."""
    if tally.unexpected or (check.needs & _LOADED and not (Need.CHAT in check.needs and status is Status.SKIP)):
        return crashes.total_failure()
    total = crashes.total_failure() if tally.raised else None
    return total if total and total.failure.message in tally.raised else None


def _shows(finding: Finding, failure: Failure) -> bool:
    return bool(finding.witness and failure.message in finding.witness.errors.values())


def _is_wanted(check: Check, finding: Finding, options: Options) -> bool:
    """A crash is never a pass, so selecting one kind does not hide it. Only skipping it by name does."""
    options = replace(options, select=()) if check.kind(finding.kind) in FAILURE_KINDS else options
    return options.selects(f"{check.id}/{finding.kind}")


def _headline(check: Check, measures: Mapping[str, Any]) -> str | None:
    with suppress(Exception):  # A check may return before it has every measure that its headline reads.
        if check.headline and (line := check.headline(measures)):
            return str(line)
    return None


def _signed(check: Check, finding: Finding, audit: Audit) -> Finding:
    applies = finding.edits and all(_applies(edit, audit.files) for edit in finding.edits)
    edits = finding.edits if applies and _can_verify_edits(audit) else ()
    # Baselines know a finding on a class's chat framing by the config that names the class.
    known_at = audit.code.location if finding.location and finding.location is audit.code.chat_framing else None
    fingerprint = _fingerprint(check.id, finding.kind, known_at or finding.location)
    # Only the gate ignores a finding, and --no-ignores could not undo what a plugin had set.
    return replace(finding, check=check.id, fingerprint=fingerprint, edits=edits, ignored=None, own_severity=None)


def _can_verify_edits(audit: Audit) -> bool:
    """`fix` keeps an edit only once it has compared transformers' tokenizer before and after."""
    with suppress(Blocked, Skip):  # This audit did not try to load it, and `fix` will.
        if isinstance(audit.loader.outcome, LoadFailure):
            return False
    return not audit.library or bool(audit.declared.lone_template)


def _applies(edit: Edit, files: Files) -> bool:
    if edit.file not in files or not edit.keys:
        return edit.file in files
    if not edit.file.endswith(".json") or files.problem(edit.file):
        return False
    *way, key = edit.keys
    holder = files.get(edit.file, *way)
    return isinstance(holder, dict) if isinstance(key, str) else isinstance(holder, list) and 0 <= key < len(holder)


def _findings(check: Check, audit: Audit) -> Iterable[Finding]:
    if check.needs & _LOADED and not audit.tokenizer.has_chat and Need.CHAT in check.needs:
        raise Skip("The tokenizer has no chat template.")
    return check.function(audit) or ()


def _collect(source: Callable[[], Iterable[Finding]], findings: list[Finding]) -> _Ending:
    """Keep what the source yields, however it ends."""
    try:
        for finding in source():
            if not isinstance(finding, Finding):
                raise TypeError(f"it yielded {type(finding).__name__}, not a finding")
            findings.append(finding)
    except Skip as why:
        return _Ending(Status.PASS) if findings else _Ending(Status.SKIP, str(why))
    except Blocked as why:
        return _Ending(Status.BLOCKED, str(why))
    except (Exception, SystemExit) as error:
        if isinstance(error, OSError) and says_disk_is_full(error):
            return _Ending(Status.BLOCKED, FULL)
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        where = f" in {trace.tb_frame.f_globals.get('__name__')}, line {trace.tb_lineno}" if trace else ""
        said = " ".join(str(error).split())[:300]
        reason = f"The check crashed{where}: {type(error).__name__}: {said}. Report this to its authors."
        return _Ending(Status.ERROR, reason)
    return _Ending(Status.PASS)


def _fingerprint(check: str, kind: str, at: Location | None) -> str:
    parts = (check, kind, at.file if at else "")
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:16]
