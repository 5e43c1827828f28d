"""Takes targets through every stage, on workers that are forked from one import for each Python."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokaudit.auditing.audit import Audit
from tokaudit.auditing.placing import placed
from tokaudit.auditing.random_texts import RandomTexts
from tokaudit.auditing.registry import Check, available_checks, find_check
from tokaudit.auditing.runner import Progress, run_checks
from tokaudit.auditing.unexamined import unexamined
from tokaudit.engines.loaders import Loaders
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.engines.trust import Confirm
from tokaudit.errors import Blocked, Unavailable, UsageError
from tokaudit.files.declared import Declared
from tokaudit.files.folder import Files
from tokaudit.options import Options
from tokaudit.report.model import AuditResult, CheckResult, Status
from tokaudit.snapshot.model import Snapshot, private_root
from tokaudit.snapshot.pipeline import Pipeline
from tokaudit.snapshot.take import take_snapshot
from tokaudit.target.spec import Target, parse_target
from tokaudit.versions.parity import across_releases
from tokaudit.versions.runtimes import Runtime, Runtimes

if TYPE_CHECKING:
    from tokaudit.fleet.cache import AuditCache


class Auditor(ExitStack):
    """Leaving it as a context manager ends every process that it started."""

    def __init__(self, progress: Progress | None = None, confirm: Confirm | None = None) -> None:
        super().__init__()
        self._progress, self._confirm = progress or (lambda _: None), confirm
        self._random: dict[tuple[int, bool], RandomTexts] = {}

    def audits(self, name: str, options: Options, store: "AuditCache | None" = None) -> list[AuditResult]:
        """One audit for each tokenizer in the target and each release of transformers."""
        try:
            return self._audits(name, options, split=True, store=store)
        except Pipeline as pipeline:
            return [each for part in pipeline.parts for each in self._audits(name, options, part=part, store=store)]

    def audit(self, name: str, options: Options, checks: Sequence[Check] = ()) -> AuditResult:
        """Audit one tokenizer under one release. `checks` are the installed ones, unless some are given."""
        _refuse_several(options)
        (result,) = self._audits(name, options, checks)
        return result

    @contextmanager
    def opened(
        self, target: Target, options: Options, split: bool = False
    ) -> Iterator[tuple[Audit, Snapshot, Loaders | None]]:
        """The view of a target that checks get. Raises Unavailable, or Blocked for a release that cannot be built."""
        _refuse_several(options)
        with self._fetched(target, options, split) as (snapshot, files, (runtime,), confirm):
            if runtime.unbuilt:
                raise Blocked(runtime.unbuilt)
            with self._view(target.name, snapshot, files, options, runtime, confirm) as (audit, loaders):
                yield audit, snapshot, loaders

    def _audits(
        self,
        name: str,
        options: Options,
        checks: Sequence[Check] = (),
        part: Target | None = None,
        split: bool = False,
        store: "AuditCache | None" = None,
    ) -> list[AuditResult]:
        checks = checks or list(available_checks(options.plugin).values())
        for id in (*options.select, *options.skip):
            find_check(id, options.plugin)
        try:
            target = part or parse_target(name, options)
            if not options.static and not store:
                self._random_texts(options)
            with self._taken(target, options, split, eager=not store) as (snapshot, files, runtimes, confirm):

                def audit() -> list[AuditResult]:
                    return self._under(runtimes(), name, snapshot, files, options, checks, confirm)

                others = runtimes() if options.transformers or options.python else []
                results = store.through(snapshot, files, others, audit) if store else audit()
                left = unexamined(snapshot) if options.profile == "security" else None
                own: dict[str, Any] = {"files": snapshot.hashes, "revision": snapshot.revision, "not_examined": left}
                results = [placed(replace(each, **own), target, snapshot, files) for each in results]
                return list(map(_marked, results, others)) if others else results
        except Unavailable as why:
            return [AuditResult(target=name, subfolder=part.subfolder if part else None, reason=str(why))]

    def _under(
        self,
        runtimes: Sequence[Runtime],
        name: str,
        snapshot: Snapshot,
        files: Files,
        options: Options,
        checks: Sequence[Check],
        confirm: Confirm | None,
    ) -> list[AuditResult]:
        """One result for each runtime, not yet placed in the target."""
        if not options.static:
            self._random_texts(options)
        with ExitStack() as stack:
            # Loaded apart from the audits, which can then run one at a time and leave no state behind.
            rivals = cache(lambda: _under_each(runtimes, stack, snapshot, files, options, confirm))
            results = []
            for runtime in runtimes:
                release, own = runtime.release, checks
                if release and len(runtimes) > 1:
                    own = [across_releases(check, release, rivals) for check in checks]
                results.append(self._audit(name, snapshot, files, options, own, runtime, confirm))
            return results

    def _audit(
        self,
        name: str,
        snapshot: Snapshot,
        files: Files,
        options: Options,
        checks: Sequence[Check],
        runtime: Runtime,
        confirm: Confirm | None,
    ) -> AuditResult:
        result = AuditResult(files=snapshot.hashes, revision=snapshot.revision)
        if runtime.unbuilt:
            return replace(result, checks=tuple(_not_run(check, options, runtime.unbuilt) for check in checks))
        label = f"{name} under {runtime.release}" if runtime.release else name
        with self._view(label, snapshot, files, options, runtime, confirm) as (audit, loaders):
            results = list(run_checks(audit, checks, lambda id: self._progress(f"{label}: {id}")))
            if snapshot.rows_unknown and not audit.rows:
                results = [_without_rows(check, snapshot.rows_unknown) for check in results]
            environment: dict[str, Any] = {**result.environment, **(loaders.environment() if loaders else {})}
            if not loaders and audit.code.reference:
                environment["remote_code"] = "refused"
            return replace(result, checks=tuple(map(runtime.with_remedy, results)), environment=environment)

    @contextmanager
    def _fetched(
        self, target: Target, options: Options, split: bool
    ) -> Iterator[tuple[Snapshot, Files, list[Runtime], Confirm | None]]:
        with self._taken(target, options, split, eager=True) as (snapshot, files, runtimes, confirm):
            yield snapshot, files, runtimes(), confirm

    @contextmanager
    def _taken(
        self, target: Target, options: Options, split: bool, eager: bool
    ) -> Iterator[tuple[Snapshot, Files, Callable[[], list[Runtime]], Confirm | None]]:
        """One snapshot for all releases, and a question that is asked once for all of them.

        Unless `eager`, no process starts before the runtimes are asked for, so a cache hit needs none.
        """
        # A launcher imports while the files arrive. Nothing is installed for a target that cannot be had.
        if eager and not options.transformers:
            self._runtimes.single(options)
        self._progress(f"{target.name}: fetching")
        with take_snapshot(target, options, split=split) as snapshot:
            files = Files(snapshot.folder)

            @cache
            def runtimes() -> list[Runtime]:
                if options.transformers:
                    return self._runtimes.matrix(options, Declared(files))
                return [self._runtimes.single(options)]

            yield snapshot, files, runtimes, cache(self._confirm) if self._confirm else None

    @contextmanager
    def _view(
        self, label: str, snapshot: Snapshot, files: Files, options: Options, runtime: Runtime, confirm: Confirm | None
    ) -> Iterator[tuple[Audit, Loaders | None]]:
        with ExitStack() as stack:
            loaders = None
            if runtime.launcher:
                self._progress(f"{label}: loading")
                loaders = stack.enter_context(Loaders(runtime.launcher, snapshot, files, options, confirm))
                loaders.start(everything=not options.select)
            yield Audit(snapshot, files, options, loaders, lambda: self._random_texts(options).texts()), loaders

    @cached_property
    def _folder(self) -> Path:
        return self.enter_context(private_root())

    @cached_property
    def _runtimes(self) -> Runtimes:
        return self.enter_context(Runtimes(self._folder, self._progress))

    def _random_texts(self, options: Options) -> RandomTexts:
        if (key := (options.seed, options.deep)) not in self._random:
            self._random[key] = RandomTexts(*key, self._folder)
            self.callback(self._random[key].close)
        return self._random[key]


def _refuse_several(options: Options) -> None:
    if len(options.transformers) > 1:
        raise UsageError("This works under one release of transformers. Give one to --transformers.")


def _under_each(
    runtimes: Sequence[Runtime],
    stack: ExitStack,
    snapshot: Snapshot,
    files: Files,
    options: Options,
    confirm: Confirm | None,
) -> dict[str, Tokenizer]:
    """Release -> tokenizer. One that does not load is left to that release's own audit."""
    started, found = {}, {}
    for each in runtimes:
        if each.launcher and each.release:
            loaders = stack.enter_context(Loaders(each.launcher, snapshot, files, options, confirm))
            with suppress(Blocked):
                started[each.release] = loaders.main
    for release, loader in started.items():
        with suppress(Blocked):
            if isinstance(loader.outcome, Tokenizer):
                found[release] = loader.outcome
    return found


def _not_run(check: Check, options: Options, why: str) -> CheckResult:
    if not options.selects(check.id):
        return CheckResult(id=check.id, status=Status.SKIP, reason="It was not selected.")
    return CheckResult(id=check.id, status=Status.BLOCKED, reason=why)


def _marked(result: AuditResult, runtime: Runtime) -> AuditResult:
    """With the release that it is for, also in each snippet, which may show nothing under another."""
    if not runtime.requested:
        return result
    head = f"# Found under transformers {runtime.release}.\n"
    checks = []
    for check in result.checks:
        findings = (replace(each, reproduce=each.reproduce and head + each.reproduce) for each in check.findings)
        checks.append(replace(check, findings=tuple(findings)))
    environment = {**result.environment, "requested_transformers": runtime.requested}
    return replace(result, checks=tuple(checks), environment=environment)


def _without_rows(check: CheckResult, why: str) -> CheckResult:
    """A bare tokenizer may pass `id-range` on its own size. One whose model was out of reach may not."""
    if check.id != "id-range" or check.status not in (Status.PASS, Status.FAIL):
        return check
    return replace(check, status=Status.BLOCKED if check.status is Status.PASS else check.status, reason=why)
