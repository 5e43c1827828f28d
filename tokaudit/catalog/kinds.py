"""The kinds of defect that checks declare, and how a finding is made."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

from tokaudit.core.edit import Edit
from tokaudit.core.errors import UsageError
from tokaudit.core.finding import Cause, Finding, Location, Severity, Use, Witness
from tokaudit.programs.probing.snippets import show_places


@dataclass(frozen=True)
class Kind:
    """One kind of defect. List it in `@check(kinds=...)`, and call it to make a finding."""

    name: str
    """In kebab case. Configs and baselines hold it, so it never changes."""
    severity: Severity
    """The highest that its findings have."""
    summary: str
    """What is wrong and whom it harms, in one line."""
    remedy: str = ""
    """What to do, in general. It is the `fix` of a finding that gives none of its own."""
    _: KW_ONLY
    detail: str = ""
    """More for `explain` and the docs, in Markdown, such as when the level is lower."""
    repeats: bool = True
    """False where a clock or chance decides, so that another run may differ. Such an audit is never cached."""
    affects: Use | None = None
    """The only use that it harms. For a model without that use, its findings become notes."""
    usual: str = ""
    """Where nearly every model has its note, a few words for the one line that the text report gives all such."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[a-z0-9]+(?:-[a-z0-9]+)*", self.name):
            raise UsageError(f'A kind needs a name in kebab case, such as "pad-is-eos", not {self.name!r}.')
        if self.severity not in list(Severity):
            raise UsageError(f"The severity of {self.name} must be error, warning or note, not {self.severity!r}.")
        if not all(isinstance(text, str) for text in (self.summary, self.remedy, self.detail)) or not self.summary:
            raise UsageError(f"The kind {self.name} needs a summary, and its remedy and detail must be text.")
        if self.affects not in (None, *Use):
            raise UsageError(f"What {self.name} affects must be a Use, such as Use.DECODE.")
        object.__setattr__(self, "severity", Severity(self.severity))

    def __call__(
        self,
        message: str,
        *,
        fix: str = "",
        severity: Severity | None = None,
        subjects: Iterable[object] = (),
        at: Location | None = None,
        also: Sequence[Location | None] = (),
        witness: Witness | None = None,
        script: str = "",
        edits: Iterable[Edit] = (),
        affects: Use | None = None,
        upstream: str = "",
        stands_at: Iterable[Cause] = (),
        follows: Iterable[Cause] = (),
    ) -> Finding:
        """A finding of this kind. `severity` is capped at the kind's. See `Finding` for the rest.

        `subjects` are all that is at fault (tokens, keys, paths), and never a random witness: baselines compare them.
        The snippet that reproduces it is `script`, else the witness's, else one that prints the places `at` and `also`.
        `edits` are what `tokaudit fix` tries, all together.
        """
        level = min(self.severity, Severity(severity or self.severity), key=lambda each: each.rank)
        made = _finding(
            level,
            self.name,
            message,
            fix=fix or self.remedy,
            subjects=subjects,
            at=at,
            also=also,
            witness=witness,
            script=script,
            edits=edits,
        )
        return replace(
            made, affects=affects or self.affects, upstream=upstream, stands_at=tuple(stands_at), follows=tuple(follows)
        )


def _finding(
    severity: Severity,
    kind: str,
    message: str,
    *,
    fix: str,
    subjects: Iterable[object] = (),
    at: Location | None = None,
    also: Sequence[Location | None] = (),
    witness: Witness | None = None,
    script: str = "",
    edits: Iterable[Edit] = (),
) -> Finding:
    """A finding whose kind is only named. The keywords are those of calling a `Kind`."""
    return Finding(
        kind=kind,
        severity=Severity(severity),
        message=message,
        fix=fix,
        subjects=tuple(dict.fromkeys(map(str, subjects))),
        location=at,
        witness=witness,
        reproduce=script or (witness.script if witness else "") or show_places(filter(None, [at, *also])),
        edits=tuple(edits),
    )


error = partial(_finding, Severity.ERROR)
warning = partial(_finding, Severity.WARNING)
note = partial(_finding, Severity.NOTE)
