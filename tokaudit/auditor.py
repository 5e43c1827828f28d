"""Takes targets through every stage, on workers that are forked from one import."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tokaudit.auditing.audit import Audit
from tokaudit.auditing.random_texts import RandomTexts
from tokaudit.auditing.registry import Check, find_check, installed_checks
from tokaudit.auditing.runner import Progress, run_checks
from tokaudit.auditing.scripts import standalone
from tokaudit.engines.launcher import Launcher
from tokaudit.engines.loaders import Loaders
from tokaudit.engines.trust import Confirm
from tokaudit.errors import Unavailable
from tokaudit.files.folder import Files
from tokaudit.options import Options
from tokaudit.report.model import AuditResult
from tokaudit.snapshot.model import Snapshot, private_root
from tokaudit.snapshot.take import take_snapshot
from tokaudit.target.spec import Target, parse_target

LIBRARIES = ("transformers", "tokenizers", "sentencepiece", "tiktoken")


class Auditor(ExitStack):
    """Leaving it as a context manager ends every process that it started."""

    def __init__(self, progress: Progress | None = None, confirm: Confirm | None = None) -> None:
        super().__init__()
        self._progress, self._confirm = progress or (lambda _: None), confirm
        self._random: dict[tuple[int, bool], RandomTexts] = {}

    def audit(self, name: str, options: Options, checks: Sequence[Check] = ()) -> AuditResult:
        """`checks` are the installed ones, unless some are given."""
        checks = checks or list(installed_checks().values())
        for id in (*options.select, *options.skip):
            find_check(id)
        try:
            target = parse_target(name, options)
            if not options.static:
                self._random_texts(options)
            with self.opened(target, options) as (audit, snapshot, loaders):
                results = run_checks(audit, checks, lambda id: self._progress(f"{name}: {id}"))
                result = AuditResult(checks=tuple(results), files=snapshot.hashes, revision=snapshot.revision)
                environment: dict[str, Any] = {**result.environment, **(loaders.environment() if loaders else {})}
                return _placed(replace(result, environment=environment), name, target)
        except Unavailable as why:
            return AuditResult(target=name, reason=str(why))

    @contextmanager
    def opened(self, target: Target, options: Options) -> Iterator[tuple[Audit, Snapshot, Loaders | None]]:
        """The view of a target that checks get. Raises Unavailable."""
        launcher = None if options.static else self._launcher  # It imports while the files arrive.
        self._progress(f"{target.name}: fetching")
        with ExitStack() as stack:
            snapshot = stack.enter_context(take_snapshot(target, options))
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


def _placed(result: AuditResult, name: str, target: Target) -> AuditResult:
    """An audit's result knows nothing of where the files came from. This adds that."""
    checks = []
    for check in result.checks:
        scripts = [standalone(each.reproduce, target, result.revision, list(result.files)) for each in check.findings]
        findings = (replace(each, reproduce=script) for each, script in zip(check.findings, scripts, strict=True))
        checks.append(replace(check, findings=tuple(findings)))
    return replace(result, target=name, subfolder=target.subfolder, checks=tuple(checks))
