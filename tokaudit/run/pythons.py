"""The Pythons that an audit's options call for, each with a launcher that lasts for the whole run."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from tokaudit.core.errors import Blocked
from tokaudit.core.options import Options
from tokaudit.programs.environment import OWN_PYTHON, Python
from tokaudit.programs.installs.environments import Environments
from tokaudit.programs.installs.interpreters import existing_python
from tokaudit.programs.launcher import LIBRARIES, Launcher
from tokaudit.programs.worker.runtime import Repository
from tokaudit.programs.worker.runtimes import RUNTIMES
from tokaudit.report.model import AuditResult, CheckResult, each_finding
from tokaudit.source.files.code import Code
from tokaudit.source.files.declared import Declared
from tokaudit.source.files.folder import Files

TEMPLATE_LIBRARIES = ("transformers:PreTrainedTokenizerFast", "tokenizers", "jinja2.sandbox", "minijinja")
"""For a template alone, which is spared the import of `AutoTokenizer` and of every model's config."""


@dataclass(frozen=True)
class WorkerPython:
    """What one audit runs on. It has no launcher with `--static`, or where `unbuilt` says why."""

    launcher: Launcher | None = None
    requested: str | None = None
    release: str | None = None
    unbuilt: str | None = None

    def with_remedy(self, check: CheckResult) -> CheckResult:
        """A plain `pip install` would mend tokaudit's own Python, and not the one that lacks the package."""
        if not self.launcher or self.launcher.python == OWN_PYTHON or not check.reason:
            return check
        reason = check.reason.replace(OWN_PYTHON.install, self.launcher.python.install)
        for runtime in RUNTIMES.values():
            reason = reason.replace(f'"tokaudit[{runtime.extra}]"', str(runtime.package))
        return replace(check, reason=reason)

    def label(self, target: str) -> str:
        return f"{target} under {self.release}" if self.release else target

    def marked(self, result: AuditResult) -> AuditResult:
        """With the release that it is for, also in each snippet, which may show nothing under another."""
        if not self.requested:
            return result
        head = f"# Found under transformers {self.release}.\n"
        checks = each_finding(
            result.checks, lambda each: replace(each, reproduce=each.reproduce and head + each.reproduce)
        )
        environment = {**result.environment, "requested_transformers": self.requested}
        return replace(result, checks=checks, environment=environment)


class WorkerPythons(ExitStack):
    def __init__(self, folder: Path, progress: Callable[[str], None], started: Launcher | None = None) -> None:
        super().__init__()
        self._folder, self._environments = folder, Environments(progress)
        self._named: dict[str, Python] = {}
        self._launchers: dict[tuple[Python, bool], Launcher] = {(OWN_PYTHON, False): started} if started else {}
        self._unbuilt: dict[tuple[object, ...], WorkerPython] = {}

    def single(self, options: Options, lone_template: bool = False) -> WorkerPython:
        """For options without `--transformers`. Its launcher starts to import at once."""
        if options.static:
            return WorkerPython()
        if options.python and options.python not in self._named:
            self._named[options.python] = existing_python(options.python)
        python = self._named[options.python] if options.python else OWN_PYTHON
        return WorkerPython(self._launcher(python, lone_template))

    def matrix(self, options: Options, files: Files) -> list[WorkerPython]:
        """One for each release, though `latest` may name one of the others again."""
        repository = Repository(files, Declared(files), Code(files))
        extras = tuple(each.package for each in RUNTIMES.values() if each.package and each.plan(repository))
        pythons: dict[str, WorkerPython] = {}
        for requested in options.transformers:
            python = self._under(requested, options.offline, extras, bool(repository.declared.lone_template))
            pythons.setdefault(python.release or requested, python)
        return list(pythons.values())

    def _under(self, requested: str, offline: bool, extras: tuple[str, ...], lone_template: bool) -> WorkerPython:
        if (key := (requested, offline, extras)) not in self._unbuilt:
            try:
                release = self._environments.release(requested, offline)
                python = self._environments.python(release, offline, extras)
                return WorkerPython(self._launcher(python, lone_template), requested, release)
            except Blocked as why:
                self._unbuilt[key] = WorkerPython(requested=requested, unbuilt=str(why))
        return self._unbuilt[key]

    def _launcher(self, python: Python, lone_template: bool) -> Launcher:
        light = lone_template and (python, False) not in self._launchers
        if (key := (python, light)) not in self._launchers:
            self._launchers[key] = Launcher(TEMPLATE_LIBRARIES if light else LIBRARIES, self._folder, python)
            self.callback(self._launchers[key].close)
        return self._launchers[key]
