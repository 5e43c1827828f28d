"""What was mended and what is left for a person, in lines for stderr."""

from collections.abc import Iterator

from tokaudit.auditing.findings import counted
from tokaudit.fix.mender import Outcome, in_words
from tokaudit.fix.verdict import Item
from tokaudit.report.finding import Severity


def account(outcome: Outcome) -> Iterator[str]:
    ranks = outcome.state.ranks
    for item in outcome.mended:
        rank = max(ranks.get(fault, -1) for fault in item.faults)
        result = f"Eased to a {list(Severity)[rank]}" if rank >= 0 else "Mended"
        yield f"{result}: {_name(item)}: {in_words(item)}."
    for item in left(outcome):
        at = f" at {item.finding.location}" if item.finding.location else ""
        yield f"Left for you: {_name(item)}{at}: {item.finding.message}"
        yield f"    {item.finding.fix}"
        if why := outcome.rejected.get(in_words(item)):
            yield f"    Tried: {in_words(item)}. But on a patched copy, {why}."
    unfinished: dict[str | None, list[str]] = {}
    for check in outcome.state.checks.values():
        if check.unfinished:
            unfinished.setdefault(check.reason, []).append(check.id)
    for reason, ids in unfinished.items():
        yield f"Could not run {','.join(ids)}: {reason}"


def left(outcome: Outcome) -> list[Item]:
    items = (item for item in outcome.state.items if item.finding.severity is not Severity.NOTE)
    return sorted(items, key=lambda item: -item.finding.severity.rank)


def summary(outcome: Outcome, written: bool) -> str:
    files = counted(len(outcome.changes), "file")
    if not outcome.changes:
        done = "Nothing was changed: no finding has a safe remedy." if left(outcome) else "There is nothing to mend."
    else:
        done = f"Changed {files}." if written else f"The patch changes {files}. Apply it with --write or `git apply`."
    return f"{done} {counted(len(left(outcome)), 'finding is', 'findings are')} left." if left(outcome) else done


def _name(item: Item) -> str:
    return f"{item.check} {item.finding.kind} ({item.finding.severity})"
