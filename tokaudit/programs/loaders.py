"""Which loaders a snapshot calls for, each in a worker of its own."""

import json
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tokaudit.core.errors import Blocked, Skip
from tokaudit.core.options import Options
from tokaudit.core.tempdirs import private_root
from tokaudit.programs import recipes
from tokaudit.programs.attempts import CONFIG_READ, REQUESTS, Attempt, Requests
from tokaudit.programs.engine import Engine, Host
from tokaudit.programs.failure import LoadFailure
from tokaudit.programs.host_faults import blame_host
from tokaudit.programs.launcher import Launcher
from tokaudit.programs.ledger import Ledger
from tokaudit.programs.process import Process
from tokaudit.programs.recipes import WITHHELD_FROM, WITHHELD_KEY, Recipe
from tokaudit.programs.replies import Description
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.programs.trust import Confirm, Trust
from tokaudit.programs.worker.runtime import Repository
from tokaudit.source.files.code import Code
from tokaudit.source.files.declared import Declared
from tokaudit.source.files.folder import Files
from tokaudit.source.files.references import PROCESSOR_CONFIGS
from tokaudit.source.snapshot.model import Snapshot


class Loader:
    """One attempt to load, which runs in the background. Its `name`, `file` and `traits` are a `Tokenizer`'s."""

    def __init__(self, host: Host, recipe: Recipe, readable: Path, sole: bool = False, **timing: Any) -> None:
        self.name, self.file, self.recipe, self._sole = recipe.name, recipe.file, recipe, sole
        self.traits = recipe.traits
        self.engine = Engine(host, recipe.library, recipe.arguments, [readable], **timing)

    @cached_property
    def outcome(self) -> Tokenizer | LoadFailure:
        """Waits for the load. Raises Blocked where the fault is this machine's."""
        outcome = self.engine.outcome
        if not isinstance(outcome, LoadFailure):
            return Tokenizer(self.engine, outcome, self.recipe, self._sole)
        blame_host(outcome, self.recipe)
        return outcome

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """What repository code has tried so far, even in a load that failed. Waits for the load. The code can lie."""
        return tuple(each for each in self.engine.attempts if each.kind not in (*REQUESTS, CONFIG_READ))

    @cached_property
    def requests(self) -> Requests:
        """The files that transformers looked for, even in a load that failed. Waits for the load."""
        entries = self.engine.attempts
        return Requests(*(frozenset(each.detail for each in entries if each.kind == kind) for kind in REQUESTS))


class Loaders(ExitStack):
    """Leaving it as a context manager stops every worker."""

    def __init__(
        self,
        launcher: Launcher,
        snapshot: Snapshot,
        files: Files,
        options: Options,
        confirm: Confirm | None,
        ledger: Ledger,
    ) -> None:
        super().__init__()
        self.declared, self.code, self.ledger = Declared(files, self._held_templates), Code(files), ledger
        self._snapshot, self._files, self._options, self._confirm = snapshot, files, options, confirm
        self._repository = Repository(files, self.declared, self.code)
        self._trust = Trust(options)
        self.admit = self._trust.admit
        self._host = Host(launcher, self.enter_context(private_root()), options.timeout, self._trust.admit, ledger)
        self._started: list[Loader] = []
        self._aside: list[Loader] = []
        """Those that are no path of the audited tokenizer."""
        self._everything = False

    def __exit__(self, *exception: Any) -> bool:
        if exception[0] is not None:  # A worker may be in the middle of a request.
            self._host.launcher.close()
        for loader in (*self._started, *self._aside):
            loader.engine.close(killed=exception[0] is not None)
        return bool(super().__exit__(*exception))

    def start(self, everything: bool) -> None:
        """Load in the background what the checks will ask for."""
        self._everything = everything
        for name in ("main", "survey", "fallback", "natives") if everything else ("main",):
            with suppress(Blocked):
                getattr(self, name)
        # A repository's class may keep state, so checks ask for a newly loaded one.
        if everything and "main" in vars(self) and self.runs_code:
            self.main.engine.keep_spare()

    @cached_property
    def main(self) -> Loader:
        """What `AutoTokenizer` or the sole native library gives. Raises Blocked for code which may not run."""
        if self._sole:
            return self._load(self._sole)
        if reference := self.code.reference:
            self._trust.refuse_early(self._snapshot.code_unavailable)
            if self._confirm and not self._trust.granted:
                probe = Process(self._host.launcher, self._host.folder, [])
                probe.stop()
                self._trust.ask(probe.layers, self._confirm)
        return self._load(recipes.auto(self._snapshot, self._declared_class, bool(reference)))

    @property
    def runs_code(self) -> bool:
        """Whether the tokenizer is the repository's own class. Raises Blocked where that may not run."""
        return bool(self.main.recipe.arguments.get("run_code"))

    @cached_property
    def survey(self) -> Loader | None:
        """What AutoConfig and AutoProcessor ask for. Their import takes a second, which a text model is spared."""
        files = self._files
        has_processor = any(name in files for name in (*PROCESSOR_CONFIGS, "chat_template.json")) or any(
            files.get(name, "processor_class") for name in ("tokenizer_config.json", "config.json")
        )
        if self._sole or not (has_processor or self._options.profile == "security"):
            return None
        return self._load_aside(recipes.survey(self._snapshot))

    @property
    def surveyed(self) -> Description | None:
        """None where there is no `survey`. Raises Blocked where it did not finish."""
        outcome = self.survey.engine.outcome if self.survey else None
        if isinstance(outcome, LoadFailure):
            raise Blocked(f"What AutoProcessor would load could not be seen: {outcome.message}")
        return outcome

    @cached_property
    def processor(self) -> Loader:
        """The real processor, in a worker that starts only when a check asks for it."""
        return self._load_aside(recipes.processor(self._snapshot))

    @cached_property
    def requests(self) -> Requests:
        """Those of the main loader and the survey together."""
        seen = []
        for name in ("main", "survey"):
            with suppress(Blocked):
                seen += [loader.requests] if (loader := getattr(self, name)) else []
        return Requests(
            frozenset(name for each in seen for name in each.asked),
            frozenset(name for each in seen for name in each.opened),
            frozenset(name for each in seen for name in each.strays),
        )

    def copy_of_main(self) -> Loader:
        """The same tokenizer in a worker of its own, for work that is spread over the cores."""
        self._aside.append(loader := Loader(self._host, self.main.recipe, self._snapshot.root, sole=bool(self._sole)))
        return loader

    def tokenizers_file(self, file: str) -> Loader:
        """The tokenizers library on one file, whatever transformers would take in its place."""
        known = next((each for each in self._aside if each.file == file), None)
        return known or self._load_aside(
            recipes.tokenizers_file(self._snapshot.folder, file, f"file{len(self._aside)}")
        )

    @cached_property
    def fallback(self) -> Loader | None:
        """The repository's own class once more, left to its default special tokens."""
        changed = [name for name in WITHHELD_FROM if WITHHELD_KEY in self._files.json(name)]
        if not (reference := self.code.reference) or not changed or not self.main:
            return None
        kept = {name: {k: v for k, v in self._files.json(name).items() if k != WITHHELD_KEY} for name in changed}
        edited = self.enter_context(self._snapshot.edited({name: json.dumps(kept[name]).encode() for name in kept}))
        return self._load(recipes.fallback(edited, reference, changed), edited, list_ahead=self._everything)

    @cached_property
    def reloaded(self) -> Loader:
        """The main loader's tokenizer after a save into a worker's scratch folder, and a load from there."""
        if self._sole:
            raise Skip(f"Only transformers saves a tokenizer again, and this one is read by {self._sole.name}.")
        run_code = self.main.recipe.arguments["run_code"]
        recipe = recipes.reloaded(self._snapshot, self._declared_class, run_code)
        # One load at a time in the background leaves a core to the checks.
        after = (self.main.engine.spare or self.main.engine) if self._everything else None
        return self._load(recipe, after=after, list_ahead=self._everything, reloads=not run_code)

    @cached_property
    def declared_class(self) -> Loader | None:
        """The class that the repository names, where `AutoTokenizer` chose another."""
        main = self.main.outcome
        if isinstance(main, LoadFailure) or main.declared != "other" or not (name := self._declared_class):
            return None
        return self._load(recipes.declared_class(self._snapshot, name, bool(self.code.reference)))

    @cached_property
    def natives(self) -> tuple[Loader, ...]:
        """Each native library that has a readable file here, the main loader aside."""
        others = [each for each in recipes.natives(self._snapshot.folder, self._repository) if each != self._sole]
        return tuple(self._load(each, list_ahead=self._everything) for each in others)

    @cached_property
    def unread(self) -> dict[str, str]:
        """File -> install command, where a repository also carries the file of an optional library that is absent."""
        return {
            str(loader.file): runtime.install
            for loader in self.natives
            if (runtime := loader.recipe.runtime)
            and runtime.optional
            and isinstance(outcome := loader.engine.outcome, LoadFailure)
            and outcome.missing_packages
        }

    @cached_property
    def _sole(self) -> Recipe | None:
        return recipes.sole(self._snapshot.folder, self._repository)

    @property
    def transformers_version(self) -> str | None:
        version: str | None = self._host.launcher.versions()["libraries"].get("transformers")
        return version

    def environment(self) -> dict[str, Any]:
        """What the report says of the workers."""
        facts: dict[str, Any] = {}
        with suppress(Blocked):
            versions = self._host.launcher.versions()
            facts |= {"transformers": self.transformers_version}
            facts |= {"python": versions["python"], "libraries": versions["libraries"]}
            if isinstance(main := self.main.outcome, Tokenizer):
                facts["tokenizer_class"] = main.class_name
                copies = ("fallback", "reloaded")
                others = [loader.name for loader in self._started[1:] if loader.name not in copies and _works(loader)]
                facts["paths"] = [*main.paths, *others]
        if asked := self.requests.asked:
            facts["loader_files"] = {"asked": sorted(asked), "opened": sorted(self.requests.opened)}
            with suppress(Blocked):
                if configs := self._configs_read_by_code():
                    facts["loader_files"]["read_by_code"] = configs
        held = [layer for layer, why_not in self._trust.layers.items() if why_not is None]
        return facts | {"remote_code": self._trust.outcome, "confinement": held}

    @property
    def _declared_class(self) -> str | None:
        return self.code.reference or (self.declared.tokenizer_class[0] if self.declared.tokenizer_class else None)

    def _configs_read_by_code(self) -> list[str]:
        engines = (loader.engine for loader in self._started if loader.recipe.arguments.get("run_code"))
        return sorted({each.detail for engine in engines for each in engine.attempts if each.kind == CONFIG_READ})

    def _held_templates(self) -> dict[str, Mapping[str, str]]:
        held = {}
        with suppress(Blocked):
            if isinstance(main := self.main.outcome, Tokenizer) and not main.is_native:
                held["tokenizer"] = main.templates
        with suppress(Blocked):
            if (surveyed := self.surveyed) and surveyed.templates:
                held["processor"] = surveyed.templates
        return held

    def _load_aside(self, recipe: Recipe) -> Loader:
        self._aside.append(loader := Loader(self._host, recipe, self._snapshot.root))
        return loader

    def _load(self, recipe: Recipe, snapshot: Snapshot | None = None, **timing: Any) -> Loader:
        root = (snapshot or self._snapshot).root
        if self._snapshot.template and not recipe.runtime:
            recipe = _with_template(recipe, self._snapshot.template.name, self._files)
        self._started.append(loader := Loader(self._host, recipe, root, sole=recipe is self._sole, **timing))
        return loader


def _with_template(recipe: Recipe, name: str, files: Files) -> Recipe:
    """Releases of transformers before 4.47 read no template from a file of its own."""
    extra = recipe.arguments["extra"] | {"chat_template": re.sub(r"\r\n?", "\n", files.text(name))}
    setup = f"{recipe.setup}\n{recipe.variable}.chat_template = (folder / {name!r}).read_text('utf-8')"
    return replace(recipe, arguments={**recipe.arguments, "extra": extra}, setup=setup)


def _works(loader: Loader) -> bool:
    with suppress(Blocked):
        return isinstance(loader.outcome, Tokenizer)
    return False
