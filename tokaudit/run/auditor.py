"""Takes a target through every stage of an audit. `audit_target` is the place to start reading."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Protocol

from tokaudit.catalog.registry import Check
from tokaudit.catalog.selection import checks_for
from tokaudit.core.errors import Unavailable
from tokaudit.core.options import Options
from tokaudit.report.model import AuditResult, each_finding
from tokaudit.run.inheritance import beside_base
from tokaudit.run.placing import placed
from tokaudit.run.pythons import WorkerPython
from tokaudit.run.renaming import renamed
from tokaudit.run.runner import not_run, run_checks
from tokaudit.run.session import Fetched, Releases, Session, asked_files, under_each
from tokaudit.source.snapshot.pipeline import Pipeline
from tokaudit.source.snapshot.template import may_be_lone
from tokaudit.source.target.spec import Target, parse_target


class Cache(Protocol):
    def through(
        self,
        fetched: Fetched,
        pythons: Sequence[WorkerPython],
        checks: Sequence[Check],
        audit: Callable[[Sequence[Check]], list[AuditResult]],
    ) -> list[AuditResult]:
        """The stored results for this content under these Pythons, or else those of `audit(checks)`."""


def audit_target(
    session: Session, target: Target, options: Options, checks: Sequence[Check], cache: Cache | None, split: bool
) -> list[AuditResult]:
    """Target, snapshot, engines, checks, report: one result for each release of transformers."""
    if not cache:  # A cache hit needs no process.
        session.warm_up(options, may_be_lone(target))

    def attempt(fetched: Fetched, _: ExitStack) -> tuple[list[AuditResult], set[str]]:
        named = session.pythons(fetched) if options.transformers or options.python else []
        audit = partial(_audit_snapshot, session, fetched)
        found = cache.through(fetched, named, checks, audit) if cache else audit(checks)
        found = [placed(each, target, fetched.snapshot, fetched.files, options) for each in found]
        results = [python.marked(each) for python, each in zip(named, found, strict=False)] or found
        # Read from the result, since a stored one may be that of a target which lacked a file that this one has.
        return results, {name for each in found for name in asked_files(each.environment)}

    with session.fetch_until_complete(target, options, attempt, split=split) as results:
        return results


def audit_named(
    session: Session,
    name: str,
    options: Options,
    checks: Sequence[Check] = (),
    *,
    cache: Cache | None = None,
    split: bool = True,
) -> list[AuditResult]:
    """Audit what the user typed, with the installed checks unless some are given.

    With `split`, each tokenizer of a pipeline is audited. A target that cannot be had gives a result that says why.
    """
    checks = checks_for(options, checks)

    def attempt(part: Target | None) -> list[AuditResult]:
        try:
            target = part or parse_target(name, options)
            return audit_target(session, target, options, checks, cache, split and not part)
        except Unavailable as why:
            return [AuditResult(target=name, subfolder=part.subfolder if part else None, reason=str(why))]

    try:
        return attempt(None)
    except Pipeline as pipeline:
        return [each for part in pipeline.parts for each in attempt(part)]


def _audit_snapshot(session: Session, fetched: Fetched, checks: Sequence[Check]) -> list[AuditResult]:
    session.warm_up(fetched.options, fetched.snapshot.is_lone_template)
    pythons = session.pythons(fetched)
    with under_each(fetched, pythons) as releases:
        return [_audit_under(session, fetched, python, checks, releases) for python in pythons]


def _audit_under(
    session: Session, fetched: Fetched, python: WorkerPython, checks: Sequence[Check], releases: Releases
) -> AuditResult:
    if python.unbuilt:
        return AuditResult(checks=tuple(not_run(check, fetched.options, python.unbuilt) for check in checks))
    with session.view(fetched, python, releases) as opened:
        label = python.label(fetched.name)
        own = run_checks(opened.audit, checks, lambda id: session.progress(f"{label}: {id}"))
        inheritable = checks if fetched.options.base else ()  # An earlier commit excuses no finding.
        marked = beside_base(own, opened.base, inheritable, lambda id: session.progress(f"the base of {label}: {id}"))
        results = each_finding(marked, lambda each: renamed(each, opened.snapshot.redirects))
        result = AuditResult(checks=tuple(map(python.with_remedy, results)), environment=opened.environment())
        return replace(result, repeatable=not opened.audit.ledger.uncacheable)
