"""Audits a target, tries the remedies on copies, and keeps those that hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tokaudit.auditing.registry import available_checks, find_check
from tokaudit.auditing.runner import run_checks
from tokaudit.auditor import Auditor
from tokaudit.engines.trust import Confirm
from tokaudit.errors import Blocked, UsageError
from tokaudit.files.folder import Files
from tokaudit.fix.edits import Edit, applied
from tokaudit.fix.remedies import edits_for
from tokaudit.fix.verdict import Item, State, objections
from tokaudit.options import Options
from tokaudit.snapshot.model import Snapshot
from tokaudit.target.spec import Target
from tokaudit.versions.runtimes import Runtime


@dataclass
class Outcome:
    state: State
    """The audit of the files as the patch leaves them."""
    mended: list[Item] = field(default_factory=list)
    rejected: dict[str, str] = field(default_factory=dict)
    """A remedy, in words -> why it failed on a copy."""
    changes: Mapping[str, tuple[bytes, bytes]] = field(default_factory=dict)
    """File -> its content before and after."""

    @property
    def edits(self) -> list[Edit]:
        return [edit for item in self.mended for edit in item.edits]


def in_words(item: Item) -> str:
    return "; ".join(map(str, item.edits))


class Mender(Auditor):
    """Copies are made from the snapshot and not from the target, so they keep its embedding rows and its Hub id."""

    def mend(self, target: Target, options: Options) -> Outcome:
        """`options.select` narrows what is mended. Every check that is not skipped judges the result."""
        if len(options.transformers) > 1:
            raise UsageError("A patch is verified under one release of transformers. Give one to --transformers.")
        for id in (*options.select, *options.skip):
            find_check(id, options.plugin)
        whole = replace(options, select=())
        self._random_texts(whole)
        with self._fetched(target, whole, False) as (snapshot, files, (runtime,), confirm):
            if runtime.unbuilt:
                raise Blocked(runtime.unbuilt)

            def audited(edits: Sequence[Edit]) -> State:
                with snapshot.edited(applied(files, edits)) as copy:
                    return self._state(f"{target.name}, patched", copy, whole, runtime, confirm)

            outcome = Outcome(self._state(target.name, snapshot, whole, runtime, confirm))
            _improve(outcome, audited, options)
            outcome.changes = {name: (files.bytes(name), new) for name, new in applied(files, outcome.edits).items()}
            return outcome

    def _state(
        self, label: str, snapshot: Snapshot, options: Options, runtime: Runtime, confirm: Confirm | None
    ) -> State:
        with self._view(label, snapshot, Files(snapshot.folder), options, runtime, confirm) as (audit, _):
            checks = available_checks(options.plugin).values()
            results = run_checks(audit, checks, lambda id: self._progress(f"{label}: {id}"))
            by_id = {result.id: runtime.with_remedy(result) for result in results}
            items = []
            for id, result in by_id.items():
                for finding in result.findings:
                    edits = edits_for(audit, id, finding)
                    # A base model's file, or another component's, is not this folder's to change.
                    is_own = not any(edit.file in snapshot.origins for edit in edits)
                    items.append(Item(id, finding, edits if is_own else ()))
            if not (tokenizer := audit.loaded):
                return State(by_id, items, {}, {}, None)
            roles = {role: token.id for role, token in tokenizer.roles.items()}
            return State(by_id, items, tokenizer.vocabulary, roles, tokenizer.path.encode([""], may_fail=True))


def _improve(outcome: Outcome, audited: Callable[[Sequence[Edit]], State], options: Options) -> None:
    """Goes on until no remedy is left to try, since one can uncover another and a second run must find none."""

    def attempt(items: list[Item]) -> str | None:
        after = audited([*outcome.edits, *(edit for item in items for edit in item.edits)])
        if not (objection := next(objections(outcome.state, after, items), None)):
            outcome.state = after
            outcome.mended += items
            outcome.rejected.clear()  # What failed may hold on the new files.
        return objection

    def pending() -> dict[str, list[Item]]:
        """The findings that each untried remedy should mend."""
        done, groups = {*map(in_words, outcome.mended), *outcome.rejected}, dict[str, list[Item]]()
        for item in outcome.state.items:
            if item.edits and options.selects(item.check) and in_words(item) not in done:
                groups.setdefault(in_words(item), []).append(item)
        return groups

    if len(groups := pending()) > 1:
        attempt([item for group in groups.values() for item in group])
    failed: set[str] = set()
    while groups := pending():
        remedy = min(groups, key=lambda each: each in failed)
        if objection := attempt(groups[remedy]):
            outcome.rejected[remedy] = objection
            failed.add(remedy)
