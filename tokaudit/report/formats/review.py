"""What a security review covered, in rows for any format that people read. They are not yet safe to show."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tokaudit.core.wording import counted
from tokaudit.report.formats.measures import MINTING, check_with, measures_with
from tokaudit.report.formats.view import View
from tokaudit.report.model import AuditResult, Status

CAVEAT = "Only the tokenizer was audited. A pass does not mean that the checkpoint is safe to load."
_MOST_NAMES = 10
_UNEXAMINED = {
    "code": "modelling, processor and other code",
    "pickles": "pickled files, which can run code when loaded",
    "weights": "weights",
    "other": "other files",
}


@dataclass(frozen=True)
class Review:
    caveat: str
    rows: list[tuple[str, str]]
    fields: list[tuple[str, str]]
    """Each field of a message, and how many control ids it mints."""


def review(audit: AuditResult, view: View) -> Review | None:
    if audit.not_examined is None:
        return None
    measures = measures_with(audit, MINTING)
    rows = [("confinement", _confinement(audit)), *_unexamined(audit)]
    if left := _unchecked(audit, view):
        rows.append(("not checked", ", ".join(left)))
    if isinstance(forged := measures.get("forged_turn"), Mapping):
        rows.append(("forged turn", f"{forged.get('role')}, by this {forged.get('field')}: {forged.get('text')!r}"))
    if isinstance(advice := measures.get("safe_encoding"), Mapping):
        rows += [(f"safe {use}", str(how)) for use, how in advice.items()]
    counts = measures.get("mintable_by_field")
    counts = counts if isinstance(counts, Mapping) else {}
    return Review(CAVEAT, rows, [(str(name), "refused" if n is None else str(n)) for name, n in counts.items()])


def _confinement(audit: AuditResult) -> str:
    layers = audit.environment.get("confinement")
    held = f"{', '.join(map(str, layers))} held" if layers else "none held"
    if layers is None:
        return "none was needed, since nothing was loaded or run"
    return f"{held}; repository code ran UNCONFINED" if audit.environment.get("remote_code") == "trusted" else held


def _unexamined(audit: AuditResult) -> Iterator[tuple[str, str]]:
    for kind, names in (audit.not_examined or {}).items():
        if names:
            more = f" and {counted(len(names) - _MOST_NAMES, 'other')}" if len(names) > _MOST_NAMES else ""
            yield "not examined", f"{_UNEXAMINED.get(kind, kind)}: {', '.join(names[:_MOST_NAMES])}{more}"


def _unchecked(audit: AuditResult, view: View) -> list[str]:
    """The review rests on the security checks and on minting. A check whose group is unknown may be one of them."""
    minting = check_with(audit, MINTING)
    left = [
        check.id
        for check in audit.checks
        if check.status in (Status.SKIP, Status.BLOCKED, Status.ERROR)
        and (check is minting or check.id not in view.checks or view.checks[check.id].group == "security")
    ]
    return left if minting else [*left, "which control tokens typed text can produce"]
