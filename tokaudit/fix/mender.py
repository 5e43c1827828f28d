"""Audits a target, tries the remedies on copies, and keeps those that hold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tokaudit.auditing.placing import own_edits
from tokaudit.auditing.runner import run_checks
from tokaudit.auditing.selection import checks_for
from tokaudit.errors import UsageError
from tokaudit.fix.editing import applied
from tokaudit.fix.verdict import State, objections
from tokaudit.options import Options
from tokaudit.report.edit import Edit
from tokaudit.report.finding import Finding, Severity
from tokaudit.session import Fetched, Session, asked_files, require_one_release
from tokaudit.target.spec import Target
from tokaudit.versions.pythons import WorkerPython


@dataclass
class Outcome:
    state: State
    """The audit of the files as the patch leaves them."""
    mended: list[Finding] = field(default_factory=list)
    rejected: dict[str, str] = field(default_factory=dict)
    """A remedy, in words -> why it failed on a copy."""
    changes: Mapping[str, tuple[bytes, bytes]] = field(default_factory=dict)
    """File -> its content before and after."""

    @property
    def edits(self) -> list[Edit]:
        return [edit for finding in self.mended for edit in finding.edits]


def in_words(finding: Finding) -> str:
    return "; ".join(map(str, finding.edits))


def mend(session: Session, target: Target, options: Options) -> Outcome:
    """`options.select` narrows what is mended. Every check that is not skipped judges the result."""
    require_one_release(options)
    checks_for(options)
    session.warm_up(whole := replace(options, select=()))
    states: list[State] = []

    def attempt(fetched: Fetched) -> Iterable[str]:
        if given := fetched.snapshot.template:  # A patch of this snapshot would carry it into the target.
            raise UsageError(f"fix mends a tokenizer's own files, and {given.file.name} is none. Give only the folder.")
        states.append(_state(session, fetched, session.pythons(fetched)[0]))
        return states[-1].asked

    with session.settled(target, whole, attempt) as fetched:
        (python,), files = session.pythons(fetched), fetched.files

        def audited(edits: Sequence[Edit]) -> State:
            # A copy of the snapshot, and not of the target, keeps its embedding rows and its Hub id.
            with fetched.snapshot.edited(applied(files, edits)) as copy:
                return _state(session, replace(fetched, name=f"{target.name}, patched", snapshot=copy), python)

        outcome = Outcome(states[-1])
        _improve(outcome, audited, options)
        outcome.changes = {name: (files.bytes(name), new) for name, new in applied(files, outcome.edits).items()}
        return outcome


def _state(session: Session, fetched: Fetched, python: WorkerPython) -> State:
    with session.view(fetched, python) as opened:
        audit, snapshot = opened.audit, opened.snapshot
        results = run_checks(audit, checks_for(audit.options), lambda id: session.progress(f"{fetched.name}: {id}"))
        by_id = {result.id: python.with_remedy(result) for result in results}
        # A note is normal for the family, and without transformers' tokenizer there is nothing to verify on.
        verifiable = (tokenizer := audit.loaded) and not audit.library
        findings = [
            replace(each, edits=own_edits(each, snapshot) if verifiable and each.severity is not Severity.NOTE else ())
            for result in by_id.values()
            for each in result.findings
        ]
        asked = asked_files(opened.environment())
        if not tokenizer:
            return State(by_id, findings, {}, {}, None, asked)
        roles = {role: token.id for role, token in tokenizer.roles.items()}
        return State(by_id, findings, tokenizer.vocabulary, roles, tokenizer.path.encode([""], may_fail=True), asked)


def _improve(outcome: Outcome, audited: Callable[[Sequence[Edit]], State], options: Options) -> None:
    """Goes on until no remedy is left to try, since one can uncover another and a second run must find none."""

    def attempt(findings: list[Finding]) -> str | None:
        after = audited([*outcome.edits, *(edit for finding in findings for edit in finding.edits)])
        if not (objection := next(objections(outcome.state, after, findings), None)):
            outcome.state = after
            outcome.mended += findings
            outcome.rejected.clear()  # What failed may hold on the new files.
        return objection

    def pending() -> dict[str, list[Finding]]:
        """The findings that each untried remedy should mend."""
        done, groups = {*map(in_words, outcome.mended), *outcome.rejected}, dict[str, list[Finding]]()
        for finding in outcome.state.findings:
            if finding.edits and options.selects(f"{finding.check}/{finding.kind}") and in_words(finding) not in done:
                groups.setdefault(in_words(finding), []).append(finding)
        return groups

    if len(groups := pending()) > 1:
        attempt([finding for group in groups.values() for finding in group])
    failed: set[str] = set()
    while groups := pending():
        remedy = min(groups, key=lambda each: each in failed)
        if objection := attempt(groups[remedy]):
            outcome.rejected[remedy] = objection
            failed.add(remedy)
