"""Takes targets through every stage, on workers that are forked from one import."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tokaudit.auditing.audit import Audit
from tokaudit.auditing.placing import placed
from tokaudit.auditing.random_texts import RandomTexts
from tokaudit.auditing.registry import Check, available_checks, find_check
from tokaudit.auditing.runner import Progress, run_checks
from tokaudit.engines.launcher import Launcher
from tokaudit.engines.loaders import Loaders
from tokaudit.engines.trust import Confirm
from tokaudit.errors import Unavailable
from tokaudit.files.folder import Files
from tokaudit.options import Options
from tokaudit.report.model import AuditResult, CheckResult, Status
from tokaudit.snapshot.model import Snapshot, private_root
from tokaudit.snapshot.pipeline import Pipeline
from tokaudit.snapshot.take import take_snapshot
from tokaudit.target.spec import Target, parse_target

LIBRARIES = ("transformers", "tokenizers", "sentencepiece", "tiktoken")


class Auditor(ExitStack):
    """Leaving it as a context manager ends every process that it started."""

    def __init__(self, progress: Progress | None = None, confirm: Confirm | None = None) -> None:
        super().__init__()
        self._progress, self._confirm = progress or (lambda _: None), confirm
        self._random: dict[tuple[int, bool], RandomTexts] = {}

    def audits(self, name: str, options: Options) -> list[AuditResult]:
        """One audit for each tokenizer in the target."""
        try:
            return [self._audit(name, options, split=True)]
        except Pipeline as pipeline:
            return [self._audit(name, options, part=part) for part in pipeline.parts]

    def audit(self, name: str, options: Options, checks: Sequence[Check] = ()) -> AuditResult:
        """Audit a target with one tokenizer. `checks` are the installed ones, unless some are given."""
        return self._audit(name, options, checks)

    def _audit(
        self, name: str, options: Options, checks: Sequence[Check] = (), part: Target | None = None, split: bool = False
    ) -> AuditResult:
        checks = checks or list(available_checks(options.plugin).values())
        for id in (*options.select, *options.skip):
            find_check(id, options.plugin)
        try:
            target = part or parse_target(name, options)
            if not options.static:
                self._random_texts(options)
            with self.opened(target, options, split) as (audit, snapshot, loaders):
                results = list(run_checks(audit, checks, lambda id: self._progress(f"{name}: {id}")))
                if snapshot.rows_unknown and not audit.rows:
                    results = [_without_rows(check, snapshot.rows_unknown) for check in results]
                result = AuditResult(checks=tuple(results), files=snapshot.hashes, revision=snapshot.revision)
                environment: dict[str, Any] = {**result.environment, **(loaders.environment() if loaders else {})}
                return placed(replace(result, environment=environment), target, snapshot, audit.files)
        except Unavailable as why:
            return AuditResult(target=name, subfolder=part.subfolder if part else None, reason=str(why))

    @contextmanager
    def opened(
        self, target: Target, options: Options, split: bool = False
    ) -> Iterator[tuple[Audit, Snapshot, Loaders | None]]:
        """The view of a target that checks get. Raises Unavailable."""
        launcher = None if options.static else self._launcher  # It imports while the files arrive.
        self._progress(f"{target.name}: fetching")
        with ExitStack() as stack:
            snapshot = stack.enter_context(take_snapshot(target, options, split=split))
            files, loaders = Files(snapshot.folder), None
            if launcher:
                self._progress(f"{target.name}: loading")
                loaders = stack.enter_context(Loaders(launcher, snapshot, files, options, self._confirm))
                loaders.start(everything=not options.select)
            yield (
                Audit(snapshot, files, options, loaders, lambda: self._random_texts(options).texts()),
                snapshot,
                loaders,
            )

    @cached_property
    def _folder(self) -> Path:
        return self.enter_context(private_root())

    @cached_property
    def _launcher(self) -> Launcher:
        launcher = Launcher(LIBRARIES, self._folder)
        self.callback(launcher.close)
        return launcher

    def _random_texts(self, options: Options) -> RandomTexts:
        if (key := (options.seed, options.deep)) not in self._random:
            self._random[key] = RandomTexts(*key, self._folder)
            self.callback(self._random[key].close)
        return self._random[key]


def _without_rows(check: CheckResult, why: str) -> CheckResult:
    """A bare tokenizer may pass `id-range` on its own size. One whose model was out of reach may not."""
    if check.id != "id-range" or check.status not in (Status.PASS, Status.FAIL):
        return check
    return replace(check, status=Status.BLOCKED if check.status is Status.PASS else check.status, reason=why)
