"""Tries edits on a private copy of a target: audits the copy, and compares it with the original."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property

from tokaudit.catalog.selection import checks_for
from tokaudit.commands.fix.behaviour import Behaviour, behaviour
from tokaudit.commands.fix.editing import applied
from tokaudit.commands.fix.releases import other_release
from tokaudit.commands.fix.verdict import State
from tokaudit.core.edit import Edit
from tokaudit.core.errors import Blocked
from tokaudit.core.finding import Finding
from tokaudit.facts.audit import DROPOUT_SETTING, SAMPLING_SETTING, Audit
from tokaudit.run.folding import folded
from tokaudit.run.placing import own_edits
from tokaudit.run.runner import run_checks
from tokaudit.run.session import Fetched, Session
from tokaudit.source.files.names import GENERATION_CONFIG
from tokaudit.source.snapshot.model import Snapshot


class Original(ExitStack):
    """The target as it is. Its tokenizers stay loaded until it is left as a context manager."""

    def __init__(self, session: Session, fetched: Fetched, mends: Callable[[str], bool]) -> None:
        super().__init__()
        self.session, self.fetched, self._mends = session, fetched, mends
        self.python = session.pythons(fetched)[0]
        self.opened = self.enter_context(session.view(fetched, self.python))
        self._under_other: dict[str, Audit] = {}

    def state(self, audit: Audit, name: str) -> State:
        """The audit of this original, or of a copy of it."""
        audit.mends = self._mends
        results = run_checks(audit, checks_for(audit.options), lambda id: self.session.progress(f"{name}: {id}"))
        by_id = {result.id: self.python.with_remedy(result) for result in folded(results, audit.options.fail_on)}
        findings = (each for result in by_id.values() for each in result.findings)
        return State(by_id, [replace(each, edits=_own(each, audit.snapshot)) for each in findings])

    @contextmanager
    def patched(self, findings: Sequence[Finding]) -> Iterator["Patched"]:
        fetched, edits = self.fetched, [edit for finding in findings for edit in finding.edits]
        # A copy of the snapshot, and not of the target, keeps its embedding rows and its Hub id.
        with fetched.snapshot.edited(applied(fetched.files, edits)) as snapshot:
            copy = replace(fetched, name=f"{fetched.name}, patched", snapshot=snapshot)
            with self.session.view(copy, self.python) as opened:
                yield Patched(self, copy, opened.audit, findings)

    @cached_property
    def steady(self) -> Audit:
        """What a patch is compared with. Random ids cannot be, so dropout and sampling are turned off in it."""
        if self._steady_files is self.fetched:
            return self.opened.audit
        return self.enter_context(self.session.view(self._steady_files, self.python)).audit

    @cached_property
    def _steady_files(self) -> Fetched:
        fetched = self.fetched
        turned_on = (setting for setting in (DROPOUT_SETTING, SAMPLING_SETTING) if fetched.files.get(*setting))
        edits = [Edit(file, tuple(keys), None) for file, *keys in turned_on]
        if not edits:
            return fetched
        return replace(fetched, snapshot=self.enter_context(fetched.snapshot.edited(applied(fetched.files, edits))))

    def under(self, release: str) -> Audit:
        if release not in self._under_other:
            self._under_other[release] = self.enter_context(_under(self.session, self._steady_files, release))
        return self._under_other[release]


class Patched:
    def __init__(self, original: Original, copy: Fetched, audit: Audit, findings: Sequence[Finding]) -> None:
        self._original, self._copy, self._audit, self._findings = original, copy, audit, findings
        self.state = original.state(audit, copy.name)

    def behaviour(self) -> Behaviour:
        """Under the release in use, and under the other major one where that may read the edits differently."""
        original, findings = self._original, self._findings
        original.session.progress(f"{self._copy.name}: comparing with the original")
        edits = [edit for finding in findings for edit in finding.edits]
        if all(edit.file == GENERATION_CONFIG for edit in edits) and not self._audit.code.reference:
            return Behaviour()  # No loader of a built-in class reads that file.
        if not (release := other_release(self._audit.transformers_version, edits)):
            return _compared(original.steady, self._audit, findings, must_load=True)
        with ThreadPoolExecutor(1) as pool:  # Each comparison keeps one core busy.
            own = pool.submit(_compared, original.steady, self._audit, findings, must_load=True)
            try:
                with _under(original.session, self._copy, release) as after:
                    other = _compared(original.under(release), after, findings)
            except Blocked as why:
                other = Behaviour(harm=f"it could not be tried under transformers {release}: {str(why).rstrip('.')}")
        return own.result() if own.result().harm else Behaviour([*own.result().changes, *other.changes], other.harm)


def _own(finding: Finding, snapshot: Snapshot) -> tuple[Edit, ...]:
    """Where the target is a template beside a tokenizer, only that is mended."""
    if given := snapshot.template:
        return finding.edits if all(edit.file == given.name for edit in finding.edits) else ()
    return own_edits(finding, snapshot)


def _compared(before: Audit, after: Audit, findings: Sequence[Finding], must_load: bool = False) -> Behaviour:
    """Under the other release, a tokenizer that did not load has no behaviour to keep."""
    try:
        if must_load:
            before.require_steady_ids()
        return behaviour(before, after, findings)
    except Blocked as why:
        return Behaviour(harm=f"it could not be compared with the original: {str(why).rstrip('.')}")


@contextmanager
def _under(session: Session, fetched: Fetched, release: str) -> Iterator[Audit]:
    """Raises Blocked where that release cannot be installed."""
    fetched = replace(fetched, options=replace(fetched.options, transformers=(release,), python=None))
    with session.view(fetched, session.pythons(fetched)[0]) as opened:
        yield opened.audit
