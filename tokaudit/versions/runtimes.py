"""The Pythons that an audit's options call for, each with a launcher that lasts for the whole run."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from tokaudit.engines.environment import OWN_PYTHON, Python
from tokaudit.engines.launcher import Launcher
from tokaudit.errors import Blocked
from tokaudit.files.declared import Declared
from tokaudit.options import Options
from tokaudit.report.model import CheckResult
from tokaudit.versions.environments import Environments
from tokaudit.versions.interpreters import existing_python

LIBRARIES = ("transformers", "tokenizers", "sentencepiece", "tiktoken")
_EXTRAS = {"gguf": "xllamacpp", "mistral": "mistral-common"}
"""An extra of tokaudit -> the library that it brings."""


@dataclass(frozen=True)
class Runtime:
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
        for extra, library in _EXTRAS.items():
            reason = reason.replace(f'"tokaudit[{extra}]"', library)
        return replace(check, reason=reason)


class Runtimes(ExitStack):
    def __init__(self, folder: Path, progress: Callable[[str], None]) -> None:
        super().__init__()
        self._folder, self._environments = folder, Environments(progress)
        self._named: dict[str, Python] = {}
        self._launchers: dict[Python, Launcher] = {}
        self._unbuilt: dict[tuple[object, ...], Runtime] = {}

    def single(self, options: Options) -> Runtime:
        """For options without `--transformers`. Its launcher starts to import at once."""
        if options.static:
            return Runtime()
        if options.python and options.python not in self._named:
            self._named[options.python] = existing_python(options.python)
        return Runtime(self._launcher(self._named[options.python] if options.python else OWN_PYTHON))

    def matrix(self, options: Options, declared: Declared) -> list[Runtime]:
        """One for each release, though `latest` may name one of the others again."""
        needed = {"gguf": declared.gguf_file, "mistral": declared.mistral_file}
        extras = tuple(_EXTRAS[extra] for extra, file in needed.items() if file)
        runtimes: dict[str, Runtime] = {}
        for requested in options.transformers:
            runtime = self._under(requested, options.offline, extras)
            runtimes.setdefault(runtime.release or requested, runtime)
        return list(runtimes.values())

    def _under(self, requested: str, offline: bool, extras: tuple[str, ...]) -> Runtime:
        if (key := (requested, offline, extras)) not in self._unbuilt:
            try:
                release = self._environments.release(requested, offline)
                return Runtime(self._launcher(self._environments.python(release, offline, extras)), requested, release)
            except Blocked as why:
                self._unbuilt[key] = Runtime(requested=requested, unbuilt=str(why))
        return self._unbuilt[key]

    def _launcher(self, python: Python) -> Launcher:
        if python not in self._launchers:
            self._launchers[python] = Launcher(LIBRARIES, self._folder, python)
            self.callback(self._launchers[python].close)
        return self._launchers[python]
