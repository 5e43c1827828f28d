"""Tells the findings that a fine-tune inherited from those that it brought in."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from textwrap import indent

from tokaudit.catalog.registry import Check
from tokaudit.core.errors import Blocked
from tokaudit.core.finding import Finding
from tokaudit.programs.probing.snippets import standalone
from tokaudit.report.model import CheckResult, each_finding
from tokaudit.run.runner import Progress, run_checks
from tokaudit.run.session import BaseModel

_BASE_FILES = "base_files()"
"""A snippet may call this for the base's `repo`, `pin` and `folder`."""


def beside_base(
    results: Sequence[CheckResult],
    open_base: Callable[[], BaseModel | None],
    checks: Sequence[Check],
    progress: Progress,
) -> Sequence[CheckResult]:
    """The results with each finding marked that the base has too. A base that cannot be had marks none."""
    found = {result.id for result in results if result.findings}
    try:
        base = open_base() if found else None
    except Blocked:
        return results
    if not base:
        return results
    again = run_checks(base.audit, [check for check in checks if check.id in found], progress)
    theirs = [finding for result in again for finding in result.findings]

    def marked(finding: Finding) -> Finding:
        inherited = any(_covers(each, finding) for each in theirs)
        return replace(finding, inherited=inherited, reproduce=_with_base_files(finding.reproduce, base))

    return each_finding(results, marked)


def _covers(theirs: Finding, own: Finding) -> bool:
    same = (theirs.check, theirs.kind, set(theirs.subjects)) == (own.check, own.kind, set(own.subjects))
    return same and own.severity.rank <= theirs.severity.rank


def _with_base_files(script: str, base: BaseModel) -> str:
    if _BASE_FILES not in script:
        return script
    body = standalone("return repo, pin, folder", base.target, base.snapshot)
    return f"def {_BASE_FILES}:\n{indent(body, '    ')}\n{script}"
