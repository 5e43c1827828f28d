"""An inference runtime that `--runtime` names, as a check sees it. The real one lives in a worker."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tokaudit.core.errors import Blocked, Skip
from tokaudit.core.options import Options
from tokaudit.core.tempdirs import private_root
from tokaudit.programs.engine import Engine, Host
from tokaudit.programs.environment import Python
from tokaudit.programs.failure import LoadFailure
from tokaudit.programs.launcher import Launcher
from tokaudit.programs.loaders import Loaders
from tokaudit.programs.recipes import Recipe
from tokaudit.programs.replies import Description, Shape
from tokaudit.programs.served import Served
from tokaudit.programs.worker.inference.declaration import DoesNotApply, InferenceRuntime, Reading
from tokaudit.programs.worker.runtime import Repository
from tokaudit.source.files.code import Code
from tokaudit.source.files.declared import Declared
from tokaudit.source.files.folder import Files
from tokaudit.source.snapshot.model import Snapshot

_EXPRESSIONS = {
    "bare": "{tok}.encode({input})",
    "call": "{tok}.encode({input}, add_special_tokens=True)",
    "decode": "{tok}.decode({input})",
    "render": "{tok}.render({input})",
}
_ERROR = re.compile(r"\b(?:error|fail|could not|unsupported)", re.IGNORECASE)
_LOG_PREFIX = re.compile(r"^(?:[\d.]+ )?[EIW] \S+ ")


@dataclass(frozen=True)
class Installed:
    version: str
    """Empty for a program, which says its version once it runs."""
    command: str
    """The one that installs it without tokaudit."""
    paths: Mapping[str, str] = field(default_factory=dict)
    """The variables under which a worker finds it."""
    readable: tuple[Path, ...] = ()
    python: Python | None = None
    """Its own, where it needs one."""


@dataclass(frozen=True)
class Surroundings:
    """What an audit gives each runtime."""

    options: Options
    loaders: Loaders
    launcher: Callable[[str, Python], Launcher]
    """Gives the process that has imported a runtime in its own Python. All targets share it, as that is slow."""


@dataclass(frozen=True)
class RequestedRuntime:
    """A runtime that `--runtime` asks for, before it is installed or started."""

    declaration: InferenceRuntime
    """Its `name`, its `tracker`, and how it differs from transformers by design."""
    pin: str | None
    """The version that the user gave."""
    is_named: bool
    """False where only `all` asks for it."""
    _snapshot: Snapshot
    _repository: Repository
    _surroundings: Surroundings
    _install: Callable[[], Installed]

    @property
    def name(self) -> str:
        """As `--runtime` takes it."""
        return self.declaration.name

    @contextmanager
    def running(self) -> Iterator["RunningRuntime"]:
        """Raises Skip where it reads none of the files, and Blocked where it cannot be installed or started."""
        name = self.declaration.name
        try:
            reading = self.declaration.plan(self._repository)
        except DoesNotApply as why:
            raise Skip(f"{name} {why}.") from None
        installed = self._install()
        with _started(self.declaration, installed, reading, self._snapshot, self._surroundings) as runtime:
            if runtime.refusal:
                self._blame_host(runtime, is_gguf=str(reading.file).endswith(".gguf"))
            elif self.pin and runtime.version != self.pin and not installed.version:
                raise Blocked(f"The {name} on PATH is {runtime.version}. Run: {installed.command}=={self.pin}")
            yield runtime

    def _blame_host(self, runtime: "RunningRuntime", is_gguf: bool) -> None:
        from tokaudit.programs.known_good import known_good

        with runtime.on_copy(dict.fromkeys(self._snapshot.hashes) | known_good(is_gguf)) as control:
            if control.refusal:
                raise Blocked(
                    f"{runtime.name} does not start on this machine, whatever its files: {control.refusal}. "
                    f"Check that it runs after `{runtime.install}`, or raise --timeout."
                )
            runtime.version = control.version


class RunningRuntime(Served):
    """A `Program` that is an inference runtime on the target's files. Its failures are the check's to report."""

    def __init__(
        self,
        declaration: InferenceRuntime,
        installed: Installed,
        reading: Reading,
        snapshot: Snapshot,
        surroundings: Surroundings,
        stack: ExitStack,
    ) -> None:
        self._installed, self._reading, self._snapshot = installed, reading, snapshot
        self._surroundings = surroundings
        self._trust = {"run_code": True} if installed.python and surroundings.loaders.runs_code else {}
        self.declaration = declaration
        """As that of `RequestedRuntime`."""
        self.name = declaration.name
        self.install = installed.command
        """The command that installs it without tokaudit."""
        self.decodes = bool(reading.file) and hasattr(declaration.driver, "decode")
        """Whether it can be asked to decode."""
        self.renders = reading.renders
        """Whether it can be asked for a prompt."""
        self.confinement = {}
        """For each layer, None where it holds and else why not."""
        self._engine = self._start(stack)
        outcome = self._engine.outcome
        self.load_failure = replace(outcome, message=self._said(outcome)) if isinstance(outcome, LoadFailure) else None
        """Why it did not load the files."""
        self.refusal = self.load_failure.message if self.load_failure else None
        """The same in words."""
        self.version = installed.version or ("" if isinstance(outcome, LoadFailure) else outcome.class_name)
        """That of its package or program."""
        traits = replace(declaration.traits, encodes=bool(reading.file), decodes=self.decodes, runs_apart=True)
        traits = replace(traits, **declaration.traits_at(self.version))
        recipe = Recipe(self.name, self.name, {}, "runtime", self.setup, _EXPRESSIONS, reading.file)
        super().__init__(recipe, traits, Description(self.name, has_chat=reading.renders))

    def ask(self, operation: str, inputs: Sequence[Any], shape: Shape, **keywords: Any) -> list[Any]:
        return self._engine.run(operation, inputs, shape, **keywords)

    @property
    def title(self) -> str:
        """Its name and version."""
        return f"{self.name} {self.version}"

    @property
    def setup(self) -> str:
        """Python that starts it in `runtime`, which has `encode`, `decode` and `render` for one input."""
        from tokaudit.programs.driver_source import driver_source

        driver = self.declaration.driver
        arguments = "".join(f", {key}={value!r}" for key, value in {**self._reading.arguments, **self._trust}.items())
        head = f"# {self.name} {self.version}, unconfined. Install it with: {self.install}"
        return f"{head}\n{driver_source(driver)}\nruntime = {driver.__name__}(folder{arguments})"

    @contextmanager
    def on_copy(self, changes: Mapping[str, bytes | None]) -> Iterator["RunningRuntime"]:
        """The runtime once more, on a copy with these files replaced, or removed where the change is None."""
        with self._snapshot.edited(changes) as copy:
            files = Files(copy.folder)
            reading = self.declaration.plan(Repository(files, Declared(files), Code(files)))
            with _started(self.declaration, self._installed, reading, copy, self._surroundings) as runtime:
                yield runtime

    def _start(self, stack: ExitStack) -> Engine:
        folder, python, around = stack.enter_context(private_root()), self._installed.python, self._surroundings
        # A launcher of its own has imported nothing that would shadow the runtime's libraries.
        launcher = around.launcher(self.name, python) if python else Launcher((), folder)

        def admit(layers: Mapping[str, str | None], runs_code: bool) -> None:
            self.confinement = layers
            if runs_code:
                around.loaders.admit(layers, runs_code)

        arguments = {"name": self.name, "folder": str(self._snapshot.folder), "paths": dict(self._installed.paths)}
        given = {**arguments, "arguments": dict(self._reading.arguments), **self._trust}
        readable = [self._snapshot.root, *self._installed.readable]
        host = Host(launcher, folder, around.options.timeout, admit)
        engine = Engine(host, "inference", given, readable, grants=self.declaration.grants)
        stack.callback(engine.close, killed=not python)
        if not python:
            stack.callback(launcher.close)  # First, since the worker may be in the middle of a request.
        return engine

    def _said(self, failure: LoadFailure) -> str:
        """Some runtimes give the reason only in their log."""
        lines = [_LOG_PREFIX.sub("", line) for line in self._engine.complaints if line]
        logged = next(filter(_ERROR.search, lines), lines[-1] if lines else "")
        return failure.message if not logged or logged[:200] in failure.message else f"{failure.message} ({logged})"


@contextmanager
def _started(
    declaration: InferenceRuntime, installed: Installed, reading: Reading, snapshot: Snapshot, around: Surroundings
) -> Iterator[RunningRuntime]:
    with ExitStack() as stack:
        yield RunningRuntime(declaration, installed, reading, snapshot, around, stack)
