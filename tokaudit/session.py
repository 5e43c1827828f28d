"""The processes that the audits of one run share, and the view of a target that they give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tokaudit.auditing.audit import Audit
from tokaudit.auditing.random_texts import RandomTexts
from tokaudit.auditing.runner import Progress
from tokaudit.engines.ledger import Ledger
from tokaudit.engines.loaders import Loaders
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.engines.trust import Confirm
from tokaudit.errors import Blocked, UsageError
from tokaudit.files.folder import Files
from tokaudit.options import Options
from tokaudit.report.finding import Use
from tokaudit.snapshot.model import Snapshot, private_root
from tokaudit.snapshot.take import take_snapshot
from tokaudit.target.spec import Target
from tokaudit.versions.pythons import WorkerPython, WorkerPythons

Releases = Callable[[], Mapping[str, Tokenizer]]


@dataclass(frozen=True)
class Fetched:
    """A target's snapshot, with what all audits of it share."""

    name: str
    snapshot: Snapshot
    options: Options
    confirm: Confirm | None
    ledger: Ledger = field(default_factory=Ledger)

    @cached_property
    def files(self) -> Files:
        return Files(self.snapshot.folder)


class Opened(NamedTuple):
    audit: Audit
    snapshot: Snapshot
    loaders: Loaders | None

    def environment(self) -> dict[str, Any]:
        """What the report says of the model and the workers."""
        facts: dict[str, Any] = {"transformers": None, "uses": [use.value for use in Use if use in self.audit.uses]}
        if self.loaders:
            return facts | self.loaders.environment()
        return facts | {"remote_code": "refused" if self.audit.code.reference else "none", "static": True}


class Session(ExitStack):
    """Workers are forked from one import for each Python. Leaving it as a context manager ends every process."""

    def __init__(self, progress: Progress | None = None, confirm: Confirm | None = None) -> None:
        super().__init__()
        self.progress, self._confirm = progress or (lambda _: None), confirm
        self._random: dict[tuple[int, bool], RandomTexts] = {}

    def warm_up(self, options: Options) -> None:
        """Start the imports that an audit will wait for, so that they run while its files arrive."""
        if not options.static:
            self._random_texts(options)
        if not options.transformers:  # Nothing is installed for a target that cannot be had.
            self._pythons.single(options)

    @contextmanager
    def fetch(self, target: Target, options: Options, *, split: bool = False) -> Iterator[Fetched]:
        """Raises Unavailable, or with `split` Pipeline. The user is asked once, for all releases."""
        self.progress(f"{target.name}: fetching")
        with take_snapshot(target, options, split=split) as snapshot:
            yield Fetched(target.name, snapshot, options, cache(self._confirm) if self._confirm else None)

    def pythons(self, fetched: Fetched) -> list[WorkerPython]:
        """One for each release of transformers that the options name, or else the only one."""
        if fetched.options.transformers:
            return self._pythons.matrix(fetched.options, fetched.files)
        return [self._pythons.single(fetched.options)]

    @contextmanager
    def view(self, fetched: Fetched, python: WorkerPython, releases: Releases = dict) -> Iterator[Opened]:
        """What checks get, with the loaders at work in the background. Raises Blocked for an unbuilt release."""
        if python.unbuilt:
            raise Blocked(python.unbuilt)
        snapshot, options = fetched.snapshot, fetched.options
        with ExitStack() as stack:
            if loaders := _loaders(fetched, python):
                self.progress(f"{python.label(fetched.name)}: loading")
                stack.enter_context(loaders).start(everything=not options.select)
            audit = Audit(
                snapshot,
                fetched.files,
                options,
                loaders,
                lambda: self._random_texts(options).texts(),
                release=python.release,
                releases=releases,
            )
            yield Opened(audit, snapshot, loaders)

    @contextmanager
    def opened(self, target: Target, options: Options) -> Iterator[Opened]:
        """`fetch` and `view` in one, for commands that work under one release."""
        require_one_release(options)
        if not options.transformers:
            self._pythons.single(options)
        with self.fetch(target, options) as fetched, self.view(fetched, self.pythons(fetched)[0]) as opened:
            yield opened

    @cached_property
    def _folder(self) -> Path:
        return self.enter_context(private_root())

    @cached_property
    def _pythons(self) -> WorkerPythons:
        return self.enter_context(WorkerPythons(self._folder, self.progress))

    def _random_texts(self, options: Options) -> RandomTexts:
        if (key := (options.seed, options.deep)) not in self._random:
            self._random[key] = RandomTexts(*key, self._folder)
            self.callback(self._random[key].close)
        return self._random[key]


def require_one_release(options: Options) -> None:
    if len(options.transformers) > 1:
        raise UsageError("This works under one release of transformers. Give one to --transformers.")


@contextmanager
def under_each(fetched: Fetched, pythons: Sequence[WorkerPython]) -> Iterator[Releases]:
    """A function that loads the tokenizer under each of several releases, once and apart from their audits.

    Those can then run one at a time, and leave no state behind. A release that cannot load it is left out.
    """
    with ExitStack() as stack:

        def load() -> dict[str, Tokenizer]:
            started, loaded = {}, {}
            for python in pythons if len(pythons) > 1 else ():
                if python.release and (loaders := _loaders(fetched, python)):
                    with suppress(Blocked):
                        started[python.release] = stack.enter_context(loaders).main
            for release, loader in started.items():
                with suppress(Blocked):
                    if isinstance(loader.outcome, Tokenizer):
                        loaded[release] = loader.outcome
            return loaded

        yield cache(load)


def _loaders(fetched: Fetched, python: WorkerPython) -> Loaders | None:
    if not python.launcher:
        return None
    return Loaders(python.launcher, fetched.snapshot, fetched.files, fetched.options, fetched.confirm, fetched.ledger)
