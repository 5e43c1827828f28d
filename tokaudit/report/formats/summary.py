"""An audit in short phrases, for any format that people read. They are not yet safe to show."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tokaudit.core.finding import Finding, Severity, Use
from tokaudit.core.wording import counted, listed
from tokaudit.report.formats.measures import TABLE, UNREAD_WEIGHTS, measures_with
from tokaudit.report.model import AuditResult, CheckResult, Report, Status, Verdict
from tokaudit.source.files.names import lone_template

_REMOTE_CODE = {
    "none": "no repository code",
    "confined": "repository code ran confined",
    "trusted": "repository code ran unconfined",
    "refused": "repository code was not run",
}
_STATIC = "static: nothing was loaded"
_TEMPLATE = "chat template, no tokenizer"
_MODELS = {
    Use.EMBED: "an embedder",
    Use.SPEAK: "a speech synthesizer",
    Use.TRANSCRIBE: "a transcriber",
    Use.GENERATE: "a text generator",
}
_INPUTS = {Use.SEE: "images", Use.HEAR: "sound"}


def name(audit: AuditResult) -> str:
    """The target, with its subfolder, its short commit and which of `--transformers` this is."""
    parts = [audit.target]
    if audit.subfolder:
        parts.append(f"({audit.subfolder})")
    if revision := audit.revision:
        parts.append(f"@ {revision[:7] if re.fullmatch('[0-9a-f]{40,}', revision) else revision}")
    if audit.requested:
        parts.append(f"under transformers {audit.requested}")
    return " ".join(parts)


def label(check: str, finding: Finding) -> str:
    """As `explain`, `--skip` and a config take it."""
    return f"{check}/{finding.kind}"


def tally(report: Report) -> str:
    verdicts = Counter(audit.verdict for audit in report.audits)
    parts = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in Verdict if verdicts[verdict])
    cached = sum(audit.cached for audit in report.audits)
    static = sum(bool(scope(audit)) for audit in report.audits)
    asides = ", ".join(f"{count:,} {what}" for count, what in ((cached, "cached"), (static, _STATIC)) if count)
    return f"{counted(len(report.audits), 'audit')}: {parts}" + (f" ({asides})" if asides else "")


def scope(audit: AuditResult) -> str:
    """What a verdict must be read with, if it rests on the files alone."""
    return _STATIC if audit.environment.get("static") is True else ""


def is_template(audit: AuditResult) -> bool:
    """Whether the target is a chat template alone. Most checks then do not apply, and naming them says nothing."""
    return bool(lone_template(audit.files))


def worth_listing(audit: AuditResult) -> list[CheckResult]:
    return [check for check in audit.checks if check.status is not Status.SKIP or not is_template(audit)]


def unlisted(audit: AuditResult) -> Counter[str]:
    """How many of the other checks were skipped for each reason."""
    skipped = [check for check in audit.checks if check.status is Status.SKIP and is_template(audit)]
    return Counter(check.reason or "It does not apply." for check in skipped)


def outcome(check: CheckResult) -> str:
    """A check's status for people: `warning` for a pass with warnings, and `crashed` for an error."""
    if check.status is Status.PASS and counting(check):
        return "warning"
    return "crashed" if check.status is Status.ERROR else check.status.value


def counting(check: CheckResult) -> list[Finding]:
    return [each for each in check.findings if each.ignored is None and each.severity is not Severity.NOTE]


def checks_that(audit: AuditResult, ended: str) -> list[str]:
    """The ids of the checks with this `outcome`."""
    return [check.id for check in audit.checks if outcome(check) == ended]


def passed(audit: AuditResult) -> str:
    """`load` passes a static audit without loading anything, so the word alone would claim too much."""
    return "passed on the files" if scope(audit) else "passed"


def headline(check: CheckResult) -> str | None:
    """A check that did not run to its end may have counted no losses because it saw no results."""
    return check.headline if check.ran else None


def first_sentence(message: str) -> str:
    """A full stop in quotes or brackets is part of a text that the message cites."""
    cited = r"""(?<!\w)'(?:[^'\\]|\\.){0,200}'|"(?:[^"\\]|\\.){0,200}"|`[^`]{0,200}`|\([^()]{0,200}\)"""
    stops = (match for match in re.finditer(rf"{cited}|(?<=[^\s.])(\.) (?=\w)", message) if match[1])
    return message[: stop.end(1)] if (stop := next(stops, None)) else message


def fails(finding: Finding, fail_on: Severity) -> bool:
    return finding.ignored is None and finding.severity.rank >= fail_on.rank


def urgency(finding: Finding) -> tuple[bool, int]:
    """A sort key: the gravest first, and the ignored last."""
    return finding.ignored is not None, -finding.severity.rank


def ranked(audit: AuditResult) -> list[tuple[str, Finding]]:
    """Each finding after its check's id, by urgency."""
    pairs = [(check.id, finding) for check in audit.checks for finding in check.findings]
    return sorted(pairs, key=lambda pair: urgency(pair[1]))


def apart(pairs: Sequence[tuple[str, Finding]]) -> tuple[list[tuple[str, Finding]], list[tuple[str, Finding]]]:
    """The target's own findings, and those that it inherited."""
    return [pair for pair in pairs if not pair[1].inherited], [pair for pair in pairs if pair[1].inherited]


def inheritance(pairs: Sequence[tuple[str, Finding]], fail_on: Severity) -> str:
    """What stands above the inherited findings."""
    said = f"The base model has {'this finding' if len(pairs) == 1 else f'these {len(pairs):,} findings'} too."
    failing = any(fails(finding, fail_on) for _, finding in pairs)
    return f"{said} Inherited findings count unless --ignore-inherited is given." if failing else said


def counts(audit: AuditResult) -> str:
    severities = Counter(finding.severity for finding in audit.findings if finding.ignored is None)
    statuses = Counter(check.status for check in audit.checks)
    parts = [counted(severities[level], level) for level in reversed(Severity) if severities[level]]
    if inherited := sum(finding.inherited and finding.ignored is None for finding in audit.findings):
        parts[-1] += f" ({inherited:,} of {severities.total():,} inherited)"
    if ignored := len(audit.findings) - severities.total():
        parts.append(f"{ignored:,} ignored")
    for status, word in ((Status.BLOCKED, "blocked"), (Status.ERROR, "crashed")):
        if statuses[status]:
            parts.append(f"{counted(statuses[status], 'check')} {word}")
    return ", ".join(parts) or ("no findings" if statuses[Status.PASS] or statuses[Status.FAIL] else "no check ran")


def context(audit: AuditResult) -> list[str]:
    """The class, the transformers version, the model's use, its rows and what happened to repository code."""
    environment = audit.environment
    measures = measures_with(audit, TABLE)
    parts = [_TEMPLATE if is_template(audit) else environment.get("tokenizer_class")]
    if version := environment.get("transformers"):
        parts.append(f"transformers {version}")
    if isinstance(uses := environment.get("uses"), list | tuple):
        parts.append(f"audited as {_model(uses)}")
    if isinstance(rows := measures.get("rows"), int):
        source = measures.get("rows_from")
        parts.append(counted(rows, "row") + (f" ({source})" if source else ""))
    if why := first_sentence(str(measures_with(audit, UNREAD_WEIGHTS).get("weights_unread", ""))):
        parts.append(f"weights not checked: {why[0].lower()}{why[1:].removesuffix('.')}")
    if not is_template(audit):
        parts.append(_REMOTE_CODE.get(environment.get("remote_code", "")))
    parts.append("cached" if audit.cached else None)
    return [str(part) for part in parts if part]


def _model(uses: Sequence[str]) -> str:
    model = next((name for use, name in _MODELS.items() if use in uses), "an encoder")
    inputs = [name for use, name in _INPUTS.items() if use in uses]
    if Use.CHAT in uses and model == _MODELS[Use.GENERATE]:
        model = "a chat model"
    elif Use.CHAT in uses:
        inputs.insert(0, "chats")
    return f"{model} that takes {listed(inputs)}" if inputs else model


def measure(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"({', '.join(f'{key} {measure(item)}' for key, item in value.items())})" if value else "none"
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_item, value))})" if value else "none"
    return f"{value:,}" if type(value) is int else str(value)


def _item(value: Any) -> str:
    """Numbers in a list are ids, and pairs of them are ranges. Commas inside them would read as the list's."""
    match value:
        case [int(first), int(last)] if first <= last:
            return f"{first}-{last}" if first < last else str(first)
        case int():
            return str(value)
    return measure(value)


FIXABLE = "[fixable]"


def fix_offer(report: Report) -> str | None:
    """The last line of a report in which `fix` can mend something."""
    fixable = [(audit, each) for audit in report.audits for each in audit.findings if each.is_fixable]
    if not (count := sum(each.ignored is None for _, each in fixable)):
        return None
    audit, is_single = fixable[0][0], len({each.target for each in report.audits}) == 1
    target = shlex.quote(audit.target) if is_single else "TARGET"
    subfolder = f" --subfolder {shlex.quote(audit.subfolder)}" if is_single and audit.subfolder else ""
    marked = f" marked {FIXABLE}" if is_single else ""
    return f"`tokaudit fix {target}{subfolder}` makes a patch for the {counted(count, 'finding')}{marked}."
