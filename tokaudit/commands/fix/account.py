"""What was mended and what is left for a person, in lines for stderr."""

from collections.abc import Iterator

from tokaudit.commands.fix.mender import Outcome, in_words
from tokaudit.commands.fix.verdict import faults
from tokaudit.core.finding import Finding, Severity
from tokaudit.core.wording import counted

_LONGEST_EDIT = 200


def account(outcome: Outcome) -> Iterator[str]:
    ranks = outcome.state.ranks
    for finding in outcome.mended:
        rank = max(ranks.get(fault, -1) for fault in faults(finding))
        result = f"Eased to a {list(Severity)[rank]}" if 0 <= rank < finding.severity.rank else "Mended"
        yield f"{result}: {_name(finding)}: {_remedy(finding)}."
    yield from (f"Changed behaviour: {change}." for change in outcome.behaviour)
    if outcome.mended and not outcome.behaviour:
        yield "The texts and conversations tried keep their ids, decoded text, keys and padding."
    for finding in left(outcome):
        at = f" at {finding.location}" if finding.location else ""
        yield f"Left for you: {_name(finding)}{at}: {finding.message}"
        yield f"    {finding.fix}"
        if why := outcome.rejected.get(in_words(finding)):
            yield f"    Tried: {_remedy(finding)}. But on a patched copy, {why}."
    unfinished: dict[str | None, list[str]] = {}
    for check in outcome.state.checks.values():
        if check.unfinished:
            unfinished.setdefault(check.reason, []).append(check.id)
    for reason, ids in unfinished.items():
        yield f"Could not run {','.join(ids)}: {reason}"


def left(outcome: Outcome) -> list[Finding]:
    """The errors and warnings, and the notes that were asked for and could not be mended."""
    findings = (
        finding
        for finding in outcome.state.findings
        if finding.severity is not Severity.NOTE or (finding.edits and in_words(finding) in outcome.rejected)
    )
    return sorted(findings, key=lambda finding: -finding.severity.rank)


def summary(outcome: Outcome, written: bool, piped: bool = True) -> str:
    files = counted(len(outcome.changes), "file")
    if not outcome.changes:
        untried = any(each.is_fixable and in_words(each) not in outcome.rejected for each in left(outcome))
        none = f"Nothing was changed: no {'selected ' * untried}finding has a safe remedy."
        done = none if left(outcome) else "There is nothing to mend."
    elif written:
        done = f"Changed {files}."
    elif piped:
        done = f"The patch changes {files}. Apply it with --write or `git apply`."
    else:
        done = f"These edits change {files}. Apply them with --write, or get a patch with `> FILE`."
    return f"{done} {counted(len(left(outcome)), 'finding is', 'findings are')} left." if left(outcome) else done


def _remedy(finding: Finding) -> str:
    """A value can be a whole template."""
    return "; ".join(
        str(edit) if len(str(edit)) <= _LONGEST_EDIT else f"change {'.'.join(map(str, edit.keys))} in {edit.file}"
        for edit in finding.edits
    )


def _name(finding: Finding) -> str:
    return f"{finding.check}/{finding.kind} ({finding.severity})"
