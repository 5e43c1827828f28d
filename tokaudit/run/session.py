"""The processes that the audits of one run share, and the view of a target that they give."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tokaudit.core.errors import Blocked, Unavailable, UsageError
from tokaudit.core.finding import Use
from tokaudit.core.options import Options
from tokaudit.core.tempdirs import private_root
from tokaudit.facts.audit import Audit
from tokaudit.programs.environment import Python
from tokaudit.programs.launcher import Launcher
from tokaudit.programs.ledger import Ledger
from tokaudit.programs.loaders import Loaders
from tokaudit.programs.probing.random_texts import RandomTexts, ShippedTexts, random_texts
from tokaudit.programs.runtime_names import named_runtimes
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.programs.trust import Confirm
from tokaudit.programs.worker.runtime import Repository
from tokaudit.run.pythons import WorkerPython, WorkerPythons
from tokaudit.run.runner import Progress
from tokaudit.run.since import earlier_version
from tokaudit.source.files.folder import Files
from tokaudit.source.files.names import is_weights
from tokaudit.source.files.redirects import LoadedFiles, redirects, substitutes
from tokaudit.source.snapshot.adapter import takes_a_base
from tokaudit.source.snapshot.copying import has_tokenizer
from tokaudit.source.snapshot.model import Snapshot
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.snapshot.template import may_be_lone, unused_template
from tokaudit.source.target.opening import open_source
from tokaudit.source.target.spec import Target, parse_target
from tokaudit_corpora.chats import QUESTION

if TYPE_CHECKING:
    from tokaudit.programs.inference import RequestedRuntime

Releases = Callable[[], Mapping[str, Tokenizer]]
MOST_FETCHES = 6
_SIGN = "written_by_the_template"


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

    def lacking(self, asked: Iterable[str]) -> set[str]:
        """The target's files that a loader asked for, or for whose folder it did, and that were not copied."""
        snapshot, names = self.snapshot, set(asked)
        folders = names - {name.rpartition("/")[0] for name in snapshot.hashes}
        return {
            name
            for name in snapshot.unread
            if name in names or (name.rpartition("/")[0] in folders and not is_weights(name))
        } - snapshot.unfetched.keys()


T = TypeVar("T")
Attempt = Callable[[Fetched, ExitStack], tuple[T, Iterable[str]]]
"""Gives its result and the files that a loader asked for. What it enters on the stack lives as long as the snapshot."""


class BaseModel(NamedTuple):
    """What `--base` names, or the version of the target that `--since` does."""

    target: Target
    audit: Audit
    snapshot: Snapshot


class Opened(NamedTuple):
    audit: Audit
    snapshot: Snapshot
    loaders: Loaders | None
    base: Callable[[], "BaseModel | None"]
    """Opened on first use. None where none is named, or it has no tokenizer."""

    def environment(self) -> dict[str, Any]:
        """What the report says of the model and the workers."""
        facts: dict[str, Any] = {"transformers": None, "uses": [use.value for use in Use if use in self.audit.uses]}
        if self.loaders:
            return facts | self.loaders.environment()
        return facts | {"remote_code": "refused" if self.audit.code.reference else "none", "static": True}


class Session(ExitStack):
    """Workers are forked from one import for each Python. Leaving it as a context manager ends every process."""

    def __init__(
        self, progress: Progress | None = None, confirm: Confirm | None = None, launcher: Launcher | None = None
    ) -> None:
        """`launcher` is one for tokaudit's own Python that the caller has started, and will close."""
        super().__init__()
        self._launcher = launcher
        self.progress, self._confirm = progress or (lambda _: None), confirm
        self._random: dict[tuple[int, bool], RandomTexts | ShippedTexts] = {}
        self._imported: dict[tuple[str, Python], Launcher] = {}

    def warm_up(self, options: Options, lone_template: bool = False) -> None:
        """Start the imports that an audit will wait for, so that they run while its files arrive."""
        if not (options.static or lone_template):
            self._random_texts(options)
        if not options.transformers:  # Nothing is installed for a target that cannot be had.
            self._pythons.single(options, lone_template)

    @contextmanager
    def fetch(
        self, target: Target, options: Options, *, split: bool = False, asked: Collection[str] = ()
    ) -> Iterator[Fetched]:
        """Raises Unavailable, or with `split` Pipeline. The user is asked once, for all releases."""
        self.progress(f"{target.name}: fetching")
        with take_snapshot(target, options, split=split, asked=asked) as snapshot:
            snapshot = replace(snapshot, earlier=earlier_version(target, snapshot, options, asked))
            yield Fetched(target.name, snapshot, options, cache(self._confirm) if self._confirm else None)

    @contextmanager
    def fetch_until_complete(
        self, target: Target, options: Options, attempt: Attempt[T], *, split: bool = False
    ) -> Iterator[T]:
        """What `attempt` makes of a snapshot that lacks none of the files which it saw a loader ask for."""
        asked: set[str] = set()
        for _ in range(MOST_FETCHES):
            # In this order, so that the workers end before their folder goes.
            with self.fetch(target, options, split=split, asked=asked) as fetched, ExitStack() as workers:
                result, seen = attempt(fetched, workers)
                if not (lacking := fetched.lacking(seen)):
                    yield result
                    return
            asked |= lacking
            if fetched.snapshot.revision:
                target = replace(target, revision=fetched.snapshot.revision)
        raise Unavailable(
            f"A loader still asks for more of the files of {target.name} after {MOST_FETCHES} tries, last for "
            f"{min(lacking)}. Name each file in vocab_files_names, or in full in the code."
        )

    def pythons(self, fetched: Fetched) -> list[WorkerPython]:
        """One for each release of transformers that the options name, or else the only one."""
        if fetched.options.transformers:
            return self._pythons.matrix(fetched.options, fetched.files)
        return [self._pythons.single(fetched.options, fetched.snapshot.is_lone_template)]

    @contextmanager
    def view(self, fetched: Fetched, python: WorkerPython, releases: Releases = dict) -> Iterator[Opened]:
        """What checks get, with the loaders at work in the background. Raises Blocked for an unbuilt release.

        Raises Unavailable for a tokenizer that would pass over the template that it was given.
        """
        if python.unbuilt:
            raise Blocked(python.unbuilt)
        files, options = _as_loaded(fetched, python), fetched.options
        snapshot = replace(fetched.snapshot, redirects=files.redirects if isinstance(files, LoadedFiles) else {})
        with ExitStack() as stack:
            if loaders := _loaders(fetched, python, files):
                self.progress(f"{python.label(fetched.name)}: loading")
                stack.enter_context(loaders).start(everything=not options.select)
            base = _once(lambda: self._base(stack, fetched, python))
            audit = Audit(
                snapshot,
                files,
                options,
                loaders,
                lambda: self._random_texts(options).texts(),
                release=python.release,
                releases=releases,
                base=lambda: model.audit if (model := base()) else None,
                progress=self.progress,
                runtimes=self._runtimes(fetched, loaders),
            )
            if not (snapshot.template and (why := _passes_over_template(audit, snapshot))):
                yield Opened(audit, snapshot, loaders, base)
                return
        # Raised out here, so that the launcher lives on for other targets.
        raise Unavailable(unused_template(fetched.name, why, snapshot.template.file))

    @contextmanager
    def opened(self, target: Target, options: Options, python: WorkerPython | None = None) -> Iterator[Opened]:
        """`fetch` and `view` in one, for work under one release: that of `python`, else the one of the options."""
        if not python:
            require_one_release(options)
        if not (python or options.transformers):
            self._pythons.single(options, may_be_lone(target))

        def attempt(fetched: Fetched, workers: ExitStack) -> tuple[Opened, Collection[str]]:
            opened = workers.enter_context(self.view(fetched, python or self.pythons(fetched)[0]))
            return opened, _asked_by_main(opened.loaders) or ()

        with self.fetch_until_complete(target, options, attempt) as opened:
            yield opened

    def _runtimes(self, fetched: Fetched, loaders: Loaders | None) -> list["RequestedRuntime"]:
        if not (loaders and (named := named_runtimes(fetched.options.runtime))):
            return []
        from tokaudit.programs.inference import RequestedRuntime, Surroundings
        from tokaudit.programs.installs.runtimes import install

        repository = Repository(fetched.files, loaders.declared, loaders.code)
        around = Surroundings(fetched.options, loaders, self._runtime_launcher)
        installs = [partial(install, each, fetched.options.offline, self.progress) for each in named]
        given = fetched.snapshot, repository, around
        return [RequestedRuntime(*each[:3], *given, how) for each, how in zip(named, installs, strict=True)]

    def _runtime_launcher(self, name: str, python: Python) -> Launcher:
        if (name, python) not in self._imported:
            self._imported[name, python] = Launcher(("inference", name), self._folder, python)
            self.callback(self._imported[name, python].close)
        return self._imported[name, python]

    def _base(self, stack: ExitStack, fetched: Fetched, python: WorkerPython) -> BaseModel | None:
        options, earlier = _for_the_base(fetched.options), fetched.snapshot.earlier
        try:
            if fetched.options.base is not None and not fetched.snapshot.is_lone_template:
                target = parse_target(fetched.options.base, options)
                with open_source(target, offline=options.offline) as source:
                    if not (has_tokenizer(source) or takes_a_base(source, options)):
                        return None
            elif earlier and earlier.target:
                target, options = earlier.target, replace(options, template_content=fetched.options.template_content)
            else:
                return None
            opened = stack.enter_context(self.opened(target, options, python))
        except (Unavailable, UsageError) as why:
            raise Blocked(f"The base model could not be had. {why}") from why
        return BaseModel(target, opened.audit, opened.snapshot)

    @cached_property
    def _folder(self) -> Path:
        return self.enter_context(private_root())

    @cached_property
    def _pythons(self) -> WorkerPythons:
        return self.enter_context(WorkerPythons(self._folder, self.progress, self._launcher))

    def _random_texts(self, options: Options) -> RandomTexts | ShippedTexts:
        if (key := (options.seed, options.deep)) not in self._random:
            self._random[key] = random_texts(*key, self._folder)
            self.callback(self._random[key].close)
        return self._random[key]


def asked_files(environment: Mapping[str, Any]) -> list[str]:
    """The files that an audit's loaders asked for, present or not."""
    return list(environment.get("loader_files", {}).get("asked", ()))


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


def _once(open_base: Callable[[], BaseModel | None]) -> Callable[[], BaseModel | None]:
    """Like `cache`, but a failure is kept too, so that each check does not fetch again."""

    @cache
    def outcome() -> BaseModel | Blocked | None:
        try:
            return open_base()
        except Blocked as why:
            return why

    def opened() -> BaseModel | None:
        if isinstance(model := outcome(), Blocked):
            raise model
        return model

    return opened


def _for_the_base(options: Options) -> Options:
    """Without what describes the target alone. That includes the corpus: a dataset's faults are not inherited."""
    options = replace(options, base=None, ignore_inherited=False, revision=None, subfolder=None, vocab_size=None)
    options = replace(options, template=None, template_content=None, corpus=(), corpus_content=None, max_length=None)
    return replace(options, since=None, gguf=None, server=None, server_model=None, runtime=(), command=None)


def _as_loaded(fetched: Fetched, python: WorkerPython) -> Files:
    """Where a config offers substitutes for a file, a trial load shows which one this release takes."""
    if not any(substitutes(fetched.files)):
        return fetched.files
    with ExitStack() as stack:
        loaders = _loaders(fetched, python)
        asked = _asked_by_main(stack.enter_context(loaders) if loaders else None)
    chosen = redirects(fetched.files, asked, python.release)
    return LoadedFiles(fetched.files, chosen) if chosen else fetched.files


def _passes_over_template(audit: Audit, snapshot: Snapshot) -> str | None:
    """Why a given template would not be the one that is audited."""
    if not (tokenizer := audit.loaded) or not tokenizer.is_repository_code:
        return None
    held = (each for each in audit.declared.templates if "tokenizer" in each.used_by)
    if snapshot.template and any(each.location.file != snapshot.template.name for each in held):
        return f"{tokenizer.class_name} sets a template of its own"
    with suppress(Blocked):
        (text,) = tokenizer.render_undated([QUESTION.conversation], _SIGN)
        if isinstance(text, str) and _SIGN not in text:
            return f"{tokenizer.class_name} frames chats in Python"
    return None


def _asked_by_main(loaders: Loaders | None) -> Collection[str] | None:
    """None where no load was seen."""
    with suppress(Blocked):
        return (loaders.main.requests.asked or None) if loaders else None
    return None


def _loaders(fetched: Fetched, python: WorkerPython, files: Files | None = None) -> Loaders | None:
    if not python.launcher:
        return None
    files = files or fetched.files
    return Loaders(python.launcher, fetched.snapshot, files, fetched.options, fetched.confirm, fetched.ledger)
