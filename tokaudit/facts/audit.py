"""All that a check can see of the tokenizer under audit."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import tokaudit_corpora
from tokaudit.core.errors import Blocked, Skip
from tokaudit.core.finding import Finding, Location, Use
from tokaudit.core.options import Options
from tokaudit.facts.chat.formats import ChatFormats
from tokaudit.facts.markers import BRACKETED, CONTROL_SHAPE
from tokaudit.facts.model import Model
from tokaudit.facts.vocab import Vocab
from tokaudit.facts.working_release import release_advice
from tokaudit.programs import recipes
from tokaudit.programs.attempts import Requests
from tokaudit.programs.documents import as_called
from tokaudit.programs.expansion import Expansion, expansion
from tokaudit.programs.failure import Failure, LoadFailure
from tokaudit.programs.ledger import Ledger
from tokaudit.programs.loaders import Loader, Loaders
from tokaudit.programs.paths import Conversation
from tokaudit.programs.probing import search, token_sample
from tokaudit.programs.probing.row_quotes import RowQuotes
from tokaudit.programs.serving import Call
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.programs.worker.runtime import Repository, Traits
from tokaudit.source.corpus.reading import Corpus, CorpusRow, audited_corpus, corpus_rows
from tokaudit.source.files.code import Code
from tokaudit.source.files.declared import Declared
from tokaudit.source.files.folder import Files
from tokaudit.source.files.names import ADAPTER_WEIGHTS
from tokaudit.source.files.redirects import LoadedFiles, Substitute, substitutes
from tokaudit.source.files.references import TOKENIZER_CONFIGS, path_settings
from tokaudit.source.files.spellings import Spellings
from tokaudit.source.files.vocabulary import Token
from tokaudit.source.snapshot.adapter import BASE_GENERATION
from tokaudit.source.snapshot.model import Snapshot
from tokaudit.source.snapshot.rows import EmbeddingRows, embedding_rows, rows_conflict
from tokaudit.source.snapshot.weights import Weights

if TYPE_CHECKING:
    from tokaudit.programs.inference import RequestedRuntime

Fact = TypeVar("Fact")

_TURNS = [{"role": role, "content": text} for role, text in (("user", "Hi"), ("assistant", "Hello"), ("user", "Why?"))]
DROPOUT_SETTING = ("tokenizer.json", "model", "dropout")
SAMPLING_SETTING = ("tokenizer_config.json", "sp_model_kwargs", "enable_sampling")
"""The file and keys of each setting that makes ids random."""
_SAMPLED = "The quick brown fox answers international questions about tokenization. " * 4


def is_dropout(setting: Location) -> bool:
    """Of the two settings that `Audit.randomness` gives."""
    return tuple(setting.keys) == DROPOUT_SETTING[1:]


def _around(tokens: Iterable[Token]) -> tuple[str, ...]:
    return tuple(shape.format(token.text) for token in tokens for shape in ("{}", "a{}b", "a {} b", "{}\nHi"))


class Audit:
    """What a check is given. Its values are computed once and shared between checks, so don't change them."""

    plain_chats: tuple[Conversation, ...] = (
        {"messages": _TURNS[:1], "add_generation_prompt": True},
        {"messages": _TURNS[:2]},
        {"messages": _TURNS, "add_generation_prompt": True},
        {"messages": [{"role": "system", "content": "Be brief."}, *_TURNS[:2]]},
    )
    """A few short conversations of the shapes that every chat model takes."""

    def __init__(
        self,
        snapshot: Snapshot,
        files: Files,
        options: Options,
        loaders: Loaders | None,
        random_texts: Callable[[], Sequence[str]],
        *,
        release: str | None = None,
        releases: Callable[[], Mapping[str, Tokenizer]] = dict,
        base: Callable[[], "Audit | None"] = lambda: None,
        progress: Callable[[str], None] = lambda _: None,
        runtimes: Sequence["RequestedRuntime"] = (),
    ) -> None:
        self.files = files
        """The target's files. Where transformers loads another in place of a usual one, that name gives the other."""
        self.files_as_written = files.written if isinstance(files, LoadedFiles) else files
        """The same with each file under its own name, as programs other than transformers see them."""
        self.declared = loaders.declared if loaders else Declared(files)
        """What the files say, before any loader has interpreted them."""
        self.code = loaders.code if loaders else Code(files)
        """What the syntax tree of the repository's class shows."""
        self.tensors = snapshot.tensors
        """The shapes of the model's token, output and position tables, where it has safetensors weights."""
        self.options = options
        """What the user asked for."""
        self.release = release
        """The release of transformers that this audit is for, under `--transformers`."""
        self.runtimes = tuple(runtimes)
        """The inference runtimes that `--runtime` asks for."""
        self.mends: Callable[[str], bool] | None = None
        """Under `fix`, whether a `CHECK/KIND` is to be mended. Edits that take a search are sought only then."""
        self.snapshot = snapshot
        self.ledger = loaders.ledger if loaders else Ledger()
        self._loaders, self._random_texts, self._releases = loaders, random_texts, releases
        self._base, self._progress = base, progress
        self._shared: dict[object, Any] = {}
        self._random: dict[Tokenizer, Location | None] = {}

    def measure(self, **measures: Any) -> None:
        """Put figures into this check's `measures`."""
        self.ledger.tally.measures.update(measures)

    def caveat(self, sentence: str) -> None:
        """Tell the report's reader what this check assumed, sampled or left untried. The check can still pass."""
        self.ledger.tally.caveats[str(sentence)] = None

    def block(self, reason: str) -> None:
        """Let this check go on, but not pass: it sees less than it needs."""
        self.ledger.tally.blocked = reason

    def progress(self, what: str, done: int, total: int | None = None) -> None:
        """Show on a terminal how far long work is, such as `progress("rows", 500, 30_000)`."""
        filled = min(20 * done // total, 20) if total else 0
        self._progress(f"[{'#' * filled:<20}] {done:,} of {total:,} {what}" if total else f"{done:,} {what}")

    def shared(self, compute: Callable[["Audit"], Fact]) -> Fact:
        """`compute(audit)`, worked out once for all the checks that ask."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        fact: Fact = self._shared[compute]
        return fact

    # The model

    @cached_property
    def model(self) -> Model:
        """What the model's configs say: its type, family, heads, positions, token ids and any other value."""
        return Model(self)

    @property
    def uses(self) -> frozenset[Use]:
        """What the model is for, which decides how grave a defect is."""
        return self.model.uses

    @cached_property
    def rows(self) -> EmbeddingRows | None:
        """The size of the embedding table, or None where neither weights nor config tell."""
        return embedding_rows(self.snapshot, self.files.json("config.json"), self.options.vocab_size)

    @cached_property
    def weights(self) -> Weights:
        """The rows of the embedding table and the head."""
        return Weights(self.snapshot, self.options)

    @property
    def base(self) -> "Audit | None":
        """The same view of the model that `--base` names."""
        return self._base()

    @property
    def rows_unreadable(self) -> str | None:
        """Why the model's embedding table could not be looked at, though it has one."""
        return None if self.rows else self.snapshot.rows_unknown

    @cached_property
    def rows_conflict(self) -> tuple[EmbeddingRows, EmbeddingRows] | None:
        """The weights' size and the config's, where they disagree."""
        own = (tensor.file == ADAPTER_WEIGHTS for tensor in self.tensors.values())
        if "config.json" in self.inherited and any(own):  # The base's config knows nothing of a resized table.
            return None
        return rows_conflict(self.tensors, self.files.json("config.json"))

    @cached_property
    def inherited(self) -> frozenset[str]:
        """Those of `files` that the base model supplied, since the target lacks them."""
        return frozenset(name for name, origin in self.snapshot.origins.items() if not origin.relative)

    @property
    def base_unreadable(self) -> str | None:
        """Why the generation config that an adapter inherits could not be had."""
        return self.snapshot.unfetched.get(BASE_GENERATION)

    @cached_property
    def chat(self) -> ChatFormats:
        """How it writes conversations: its templates, their turns and switches, and what they support."""
        return ChatFormats(self)

    # Loaders

    @property
    def library(self) -> str | None:
        """The native library that stands in for `AutoTokenizer`, where that has nothing to go on."""
        return self._sole.name if self._sole else None

    @property
    def traits(self) -> Traits:
        """Those of `library`, else of transformers. They are known without loading."""
        return self._sole.traits if self._sole else Traits()

    @property
    def library_remedy(self) -> tuple[str, Location] | None:
        """A fix and its place, where `library` changes text and its file has no pipeline to edit."""
        file = self.declared.base_file or self.declared.mistral_file
        return (self.traits.remedy.format(file), Location(file)) if self.traits.remedy and file else None

    @property
    def loader(self) -> Loader:
        """The attempt to load with `AutoTokenizer`, or with `library`. Its `outcome` is a Tokenizer or LoadFailure."""
        return self._running.main

    @property
    def tokenizer(self) -> Tokenizer:
        """What `loader` gives. Where there is none, asking ends the check as blocked."""
        if isinstance(outcome := self.loader.outcome, LoadFailure):
            raise Blocked("The tokenizer did not load. Mend what the `load` check reports.")
        ranks = self.declared.ranks_file if outcome.pipeline and "tokenizer.json" not in self.files else None
        if ranks and ranks == self.declared.base_file and not outcome.is_repository_code:
            self.caveat(
                f"{ranks} holds no split pattern, so transformers guessed one, and the ids may not be the model's. "
                "Add the model's tokenizer.json."
            )
        return as_called(outcome)

    @property
    def loaded(self) -> Tokenizer | None:
        """The tokenizer, for a check that can go on with the files alone. It then cannot pass, `--static` aside."""
        try:
            return self.tokenizer if self._loaders else None
        except Blocked as why:
            self.block(str(why))
            return None

    @property
    def fallback(self) -> Tokenizer | None:
        """The repository's class as it loads when `additional_special_tokens` is withheld, if that adds tokens."""
        if not (tokenizer := self.loaded) or not (loader := self._running.fallback):
            return None
        if isinstance(outcome := loader.outcome, LoadFailure):
            return None
        known = {(token.id, token.text) for token in tokenizer.added}
        new = [token for token in outcome.added if (token.id, token.text) not in known]
        return outcome if any(tokenizer.vocabulary.get(token.text) != token.id for token in new) else None

    @property
    def reloader(self) -> Loader:
        """The attempt to save the tokenizer and load it again. `Need.RELOAD` starts it early."""
        return self._running.reloaded

    @property
    def reloaded(self) -> Tokenizer | LoadFailure:
        """What `reloader` gives."""
        return outcome if isinstance(outcome := self.reloader.outcome, LoadFailure) else as_called(outcome)

    @property
    def declared_loader(self) -> Loader | None:
        """The attempt to load the class that the repository names, where `AutoTokenizer` chose another."""
        return self._running.declared_class if self.loaded else None

    @property
    def other_loaders(self) -> tuple[Loader, ...]:
        """`declared_loader`, and each native library that has a file here."""
        declared, unread = self.declared_loader, self.unread_files
        return (*filter(None, [declared]), *(each for each in self._running.natives if each.file not in unread))

    @property
    def unread_files(self) -> dict[str, str]:
        """File -> the command that installs its library, for a file that the repository's tokenizer does without."""
        return self._running.unread

    @property
    def others(self) -> dict[str, Tokenizer]:
        """Those of `other_loaders` that loaded, by name. Where one could not be tried, the check cannot pass."""
        found = {}
        for loader in self.other_loaders:
            try:
                if isinstance(loader.outcome, Tokenizer):
                    found[loader.name] = as_called(loader.outcome)
                    if loader.file == self.declared.ranks_file and self.code.guesses_split_pattern:
                        self.caveat(f"{loader.name} ran with the usual split pattern of the model's family.")
            except Blocked as why:
                self.block(str(why))
        return found

    @property
    def reference(self) -> Tokenizer | None:
        """The one of `others` that runs tokenizer.json as it is written."""
        return next((each for each in self.others.values() if each.traits.is_reference), None) if self.loaded else None

    @property
    def releases(self) -> Mapping[str, Tokenizer]:
        """Where `--transformers` names several, the tokenizer under each release that loads it."""
        return {release: as_called(tokenizer) for release, tokenizer in self._releases().items()}

    @property
    def transformers_version(self) -> str | None:
        """None with `--static`."""
        return self._loaders.transformers_version if self._loaders else None

    def release_advice(self, error: Failure | str) -> str:
        """A sentence that names a release of transformers without this error, or nothing where none is known."""
        failure = Failure(error) if isinstance(error, str) else error
        return release_advice(failure, self.files, self.transformers_version, self.releases)

    # What the loaders read

    @property
    def substitutes(self) -> tuple[Substitute, ...]:
        """The files that some release of transformers takes for tokenizer.json or config.json."""
        return tuple(substitutes(self.files_as_written))

    @property
    def path_settings(self) -> tuple[tuple[str, Location], ...]:
        """Each path that a setting of the tokenizer holds, such as `vocab_file`, and where."""
        settings = ((name, *each) for name in TOKENIZER_CONFIGS for each in path_settings(self.files.json(name)))
        return tuple((path, self.files.locate(name, key)) for name, key, path in settings)

    @property
    def requests(self) -> Requests:
        """The files that AutoTokenizer, AutoConfig and AutoProcessor were seen to look for. None with `--static`."""
        return self._loaders.requests if self._loaders else Requests()

    @property
    def unfetched(self) -> dict[str, str]:
        """File, or module as `org/repo--file.py` -> why it was not read, though one of those loaders would read it."""
        return {name: why for name, why in self.snapshot.unfetched.items() if name != BASE_GENERATION}

    @property
    def imported_modules(self) -> tuple[str, ...]:
        """What AutoConfig and AutoProcessor were about to import, in the same form. Blocked if that was not seen."""
        return surveyed.modules if self._loaders and (surveyed := self._loaders.surveyed) else ()

    def file_loader(self, file: str) -> Loader:
        """The attempt to load one of `files_as_written` with the tokenizers library."""
        return self._running.tokenizers_file(file)

    def another_loader(self) -> Loader:
        """A new attempt like `loader`, in a worker of its own, for work that is spread over the cores."""
        return self._running.copy_of_main()

    def expansion(self, medium: str, attribute: str) -> Expansion:
        """What the model's processor makes of one `image` or `audio` input and the placeholder in its `attribute`."""
        return expansion(self._running.processor.engine, medium, attribute)

    # Random ids

    def randomness(self, tokenizer: Tokenizer | None = None) -> Location | None:
        """The setting that makes the ids of a tokenizer random, by default of `tokenizer`. An unread one does not."""
        tokenizer = tokenizer or self.tokenizer
        if tokenizer not in self._random:
            self._random[tokenizer] = self._randomness(tokenizer)
        return self._random[tokenizer]

    def require_steady_ids(self, *tokenizers: Tokenizer) -> None:
        """End the check as blocked where `tokenizer`, or one of these, gives random ids."""
        for setting in filter(None, map(self.randomness, (self.tokenizer, *tokenizers))):
            if is_dropout(setting):
                raise Blocked('BPE dropout makes the ids random. Set "dropout" to null in tokenizer.json.')
            raise Blocked(f'Sampling makes the ids random. Delete "enable_sampling" from {setting.file}.')

    # Places

    def locate_class(self, needle: str = "") -> Location | None:
        """Where the loaded class is written, at a line that has `needle`; else where it is named, or its file."""
        if file := self.tokenizer.file:
            return Location(file)
        return self.code.locate(needle) if self.tokenizer.is_repository_code else self.class_setting

    @property
    def class_setting(self) -> Location | None:
        """The `tokenizer_class` entry."""
        return named[1] if (named := self.declared.tokenizer_class) else None

    @property
    def template_location(self) -> Location | None:
        """The chat template, else the method that frames chats in Python, else the entry that names the class."""
        in_python = self.code.chat_framing or self.code.location
        return next((template.location for template in self.declared.templates), in_python)

    # Tokens: from the loaded tokenizer, else from the files

    @property
    def vocab(self) -> Vocab:
        """What ids stand for, the tokens that have a role, and the alphabet in which pieces are spelled."""
        _ = self.loaded  # A failed load blocks each check that asks, and not only the first.
        return self.shared(Vocab)

    @property
    def vocabulary(self) -> dict[str, int]:
        """Piece -> id, added tokens included."""
        return tokenizer.vocabulary if (tokenizer := self.loaded) else self._declared_vocabulary

    @property
    def added(self) -> tuple[Token, ...]:
        """The added tokens, by id."""
        return tokenizer.added if (tokenizer := self.loaded) else self._declared_added

    @property
    def controls(self) -> tuple[Token, ...]:
        """The tokens that steer the model and have an embedding row: special, reserved, or shaped like `<|this|>`."""
        return self._controls if self.loaded else self._declared_controls

    @cached_property
    def added_spellings(self) -> Spellings:
        """Finds the added and control tokens in a text, other than runs of whitespace."""
        return Spellings(token.text for token in (*self.added, *self.controls) if token.text.strip())

    def sample(self, tokens: Iterable[Token]) -> list[Token]:
        """Those to try in text: all, unless the tokenizer has over 2,000 added tokens and `--deep` is off.

        A sample has some of each numbered series, and gives this check a caveat and the measure `sampled_tokens`.
        """
        if not (left_out := self._untried):
            return list(tokens)
        total = len(self._added_or_control)
        self._say_sampled("sampled_tokens", total - len(left_out), total, "added tokens")
        return [token for token in tokens if token.text not in left_out]

    @property
    def samples_tokens(self) -> bool:
        """Whether `sample` leaves any out."""
        return bool(self._untried)

    # Inputs

    def corpus(self, *names: str) -> tuple[str, ...]:
        """The texts of the named files of corpora/, such as `prose`, `code` or `chinese`, or of all."""
        return tuple(tokaudit_corpora.texts(*names))

    @property
    def texts(self) -> tuple[str, ...]:
        """Every corpus, the user's own texts, then the seeded random texts.

        Of a large `--corpus` it has a sample, and gives this check a caveat and the measure `sampled_rows`.
        """
        self._measure_rows(self._own.texts)
        return self._texts

    @property
    def corpus_texts(self) -> tuple[str, ...]:
        """Those of `texts` that are the user's own."""
        self._measure_rows(self._own.texts)
        return self._own.texts

    def corpus_rows(self, part: int | None = None) -> Iterator[CorpusRow]:
        """Every row of the user's `--corpus`, read as it is asked for. `part` picks one of its files, from 0."""
        return corpus_rows(self._own, part)

    def over_corpus(self, work: Callable[["Audit", int], Fact]) -> Iterator[Fact]:
        """`work(audit, part)` for each file of the corpus, in order. See `each_file` of `check`."""
        for part in range(len(self._own.files)):
            done = self._own.worked_out.get((work.__module__, work.__qualname__, part))
            yield pickle.loads(done) if done else work(self, part)

    def without_row(self, finding: Finding, row: CorpusRow | None = None) -> Finding:
        """The finding with no more of a row's text than the piece at fault, and a snippet that reads it from the file.

        The audit does this for every row that checks search. Call it for one that came from `corpus_rows`.
        """
        return self.row_quotes.finding(finding, row)

    @cached_property
    def row_quotes(self) -> RowQuotes:
        """What `without_row` works with."""

        def written() -> Iterator[str]:
            yield from (template.source for template in self.declared.templates)
            yield from (token.text for token in self._declared_added)

        return RowQuotes(self._own.sample, written())

    @property
    def corpus_size(self) -> tuple[int, int]:
        """How many `corpus_rows` there are, and how many characters and ids they have."""
        return self._own.rows, self._own.characters

    @property
    def around_sample(self) -> tuple[str, ...]:
        """A `sample` of the added and control tokens: alone, between letters or spaces, and before a line break."""
        return _around(self.sample(self._added_or_control))

    @property
    def conversations(self) -> dict[str, Conversation]:
        """Name -> conversation, simplest first. The user's own come last, as `corpus-1` and so on."""
        self._measure_rows(self._own.conversations)
        own = {f"corpus-{number}": each for number, each in enumerate(self._own.conversations, 1)}
        return {**tokaudit_corpora.conversations(), **own}

    @property
    def ordinary_conversations(self) -> tuple[Conversation, ...]:
        """Those whose messages are ordinary text, as a server gets them: ready for an answer where one is due."""
        self._measure_rows(self._own.conversations)
        return self._ordinary_conversations

    @property
    def prompts(self) -> tuple[str, ...]:
        """What the chat template makes of `ordinary_conversations`, shortest first."""
        self._measure_rows(self._own.conversations)
        return self._prompts

    @cached_property
    def plain_prompts(self) -> tuple[str, ...]:
        """What it makes of those of `plain_chats` that it accepts."""
        return self.chat.prompts(self.plain_chats)

    @cached_property
    def is_ordinary(self) -> Callable[[str], bool]:
        """Whether a text is ordinary, so that a defect on it is an error."""
        tokens = (*self._declared_added, *self.added)
        markers = (token for token in tokens if token.special or BRACKETED.search(token.text))
        # A letter or a word stays ordinary text, whatever table lists it.
        texts = [token.text for token in (*markers, *self.controls)]
        # A token with a role may be in no table, or have no embedding row.
        texts += [text for roles in self.declared.special.values() for text in roles.values()]
        texts += [token.text for token in tokenizer.roles.values()] if (tokenizer := self.loaded) else []
        return search.Ordinary(texts)

    def find(
        self,
        fails: search.Fails[str],
        texts: Sequence[str] | None = None,
        prompts: Sequence[str] = (),
        *,
        is_edge: Callable[[str], bool] | None = None,
    ) -> search.Found | None:
        """A text that `fails`: an ordinary one of `texts`, else one of `prompts`, else edge text.

        `texts` are `self.texts` by default, and their witness is shrunk. `fails` maps a batch of texts to booleans.
        `is_edge` marks more text as edge text than `is_ordinary` does.
        """
        is_ordinary = (lambda text: self.is_ordinary(text) and not is_edge(text)) if is_edge else self.is_ordinary
        return search.find(fails, self.texts if texts is None else texts, is_ordinary, prompts)

    def _measure_rows(self, taken: Sequence[object]) -> None:
        if taken and self._own.sampled:
            self._say_sampled("sampled_rows", self._own.sampled, self._own.rows, "rows of the corpus")

    def _say_sampled(self, measure: str, tried: int, total: int, what: str) -> None:
        self.measure(**{measure: {"tried": tried, "of": total}})
        self.caveat(f"Tried {tried:,} of {total:,} {what}. --deep tries all.")

    @cached_property
    def _texts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.corpus(), *self._own.texts, *self._random_texts()]))

    @cached_property
    def _ordinary_conversations(self) -> tuple[Conversation, ...]:
        return tuple(
            {**each, "add_generation_prompt": each["messages"][-1]["role"] != "assistant"}
            for each in self.conversations.values()
            if each["messages"]
            and all(self.is_ordinary(text) for turn in each["messages"] if isinstance(text := turn.get("content"), str))
        )

    @cached_property
    def _prompts(self) -> tuple[str, ...]:
        return tuple(sorted(dict.fromkeys(self.chat.prompts(self.ordinary_conversations)), key=len))

    def _randomness(self, tokenizer: Tokenizer) -> Location | None:
        if tokenizer.pipeline:
            model = tokenizer.pipeline.get("model")
            return self.files.locate(*DROPOUT_SETTING) if isinstance(model, dict) and model.get("dropout") else None
        if tokenizer.is_native or not self.files.get(*SAMPLING_SETTING):
            return None
        first, *again = tokenizer.replay([Call("call", _SAMPLED)] * 8)
        return self.files.locate(*SAMPLING_SETTING) if any(ids != first for ids in again) else None

    @cached_property
    def _sole(self) -> recipes.Recipe | None:
        return recipes.sole(self.snapshot.folder, Repository(self.files, self.declared, self.code))

    @property
    def _running(self) -> Loaders:
        if self._loaders is None:
            raise Skip("--static loads no tokenizer.")
        return self._loaders

    @cached_property
    def _own(self) -> Corpus:
        return audited_corpus(self.options)

    @cached_property
    def _added_or_control(self) -> tuple[Token, ...]:
        return tuple({token.text: token for token in (*self.added, *self.controls) if token.text}.values())

    @cached_property
    def _untried(self) -> frozenset[str]:
        if self.options.deep or self.options.static or len(tokens := self._added_or_control) <= token_sample.ALL_UP_TO:
            return frozenset()
        written = "\0".join(template.source for template in self.declared.templates)
        needed = [text for roles in self.declared.special.values() for text in roles.values()]
        needed += self.added_spellings.within(written)
        return token_sample.untried(tokens, self.declared.added.values(), needed)

    @cached_property
    def _declared_added(self) -> tuple[Token, ...]:
        tables = reversed(self.declared.added.values())
        return tuple(sorted({token.text: token for table in tables for token in table}.values(), key=lambda t: t.id))

    @cached_property
    def _declared_vocabulary(self) -> dict[str, int]:
        return self.declared.base | {token.text: token.id for token in self._declared_added}

    @cached_property
    def _controls(self) -> tuple[Token, ...]:
        tokenizer = self.tokenizer
        return self._controls_among({tokenizer.pieces[id] for id in tokenizer.special_ids & tokenizer.pieces.keys()})

    @cached_property
    def _declared_controls(self) -> tuple[Token, ...]:
        named = [*map(dict.values, self.declared.special.values()), *self.declared.listed_special.values()]
        return self._controls_among({text for texts in named for text in texts})

    def _controls_among(self, special: set[str]) -> tuple[Token, ...]:
        vocabulary, declared = self.vocabulary, self.declared
        texts = special | declared.sentencepiece_controls.keys()
        if declared.ranks_file and declared.base_file == declared.ranks_file:  # tiktoken has no other kind past them.
            texts |= {text for text, id in vocabulary.items() if id >= len(declared.base)}
        elif self.code.reference:  # A class may keep tokens of its own, which no table of added tokens lists.
            texts |= set(filter(CONTROL_SHAPE.fullmatch, vocabulary.keys() - declared.base.keys()))
        found = {
            vocabulary[text]: Token(vocabulary[text], text, special=text in special)
            for text in sorted(texts & vocabulary.keys())
        }
        for token in self.added:
            if token.special or token.id in found or CONTROL_SHAPE.fullmatch(token.text):
                found[token.id] = token
        return tuple(found[id] for id in sorted(found) if found[id].text and (not self.rows or id < self.rows.count))
