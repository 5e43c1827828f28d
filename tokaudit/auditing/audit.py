"""All that a check can see of the tokenizer under audit."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import tokaudit_corpora
from tokaudit.auditing import search
from tokaudit.corpus import Corpus, read_corpus
from tokaudit.engines.choice import sole_recipe
from tokaudit.engines.engine import LoadFailure
from tokaudit.engines.failure import LEDGER
from tokaudit.engines.loaders import Loader, Loaders
from tokaudit.engines.paths import Conversation
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.errors import Blocked, Skip
from tokaudit.files.code import Code
from tokaudit.files.declared import Declared
from tokaudit.files.folder import Files
from tokaudit.files.vocabulary import Token
from tokaudit.options import Options
from tokaudit.snapshot.model import Snapshot
from tokaudit.snapshot.rows import EmbeddingRows, embedding_rows, rows_conflict

_CONTROL_SHAPE = re.compile(r"<[|｜].+[|｜]>", re.DOTALL)


class Audit:
    def __init__(
        self,
        snapshot: Snapshot,
        files: Files,
        options: Options,
        loaders: Loaders | None,
        random_texts: Callable[[], Sequence[str]],
    ) -> None:
        self.files = files
        self.declared = loaders.declared if loaders else Declared(files)
        """What the files say, before any loader has interpreted them."""
        self.code = loaders.code if loaders else Code(files)
        """What the syntax tree of the repository's class shows."""
        self.tensors = snapshot.tensors
        """The shapes of the model's token, output and position tables, where it has safetensors weights."""
        self.options = options
        self._snapshot, self._loaders, self._random_texts = snapshot, loaders, random_texts

    def measure(self, **measures: Any) -> None:
        """Put figures into this check's `measures`."""
        if ledger := LEDGER.get():
            ledger.measures.update(measures)

    # The model

    @cached_property
    def rows(self) -> EmbeddingRows | None:
        """The size of the embedding table, or None where neither weights nor config tell."""
        return embedding_rows(self._snapshot, self.files.json("config.json"), self.options.vocab_size)

    @cached_property
    def rows_conflict(self) -> tuple[EmbeddingRows, EmbeddingRows] | None:
        """The weights' size and the config's, where they disagree."""
        return rows_conflict(self.tensors, self.files.json("config.json"))

    # Loaders

    @cached_property
    def library(self) -> str | None:
        """The native library that stands in for `AutoTokenizer`, where that has nothing to go on."""
        recipe = sole_recipe(self._snapshot, self.files, self.declared, self.code)
        return recipe.name if recipe else None

    @property
    def loader(self) -> Loader:
        """The attempt to load with `AutoTokenizer`, or with `library`. Its `outcome` is a Tokenizer or LoadFailure."""
        return self._running.main

    @property
    def tokenizer(self) -> Tokenizer:
        """What `loader` gives. Where there is none, asking ends the check as blocked."""
        if isinstance(outcome := self.loader.outcome, LoadFailure):
            raise Blocked("The tokenizer did not load. Mend what the `load` check reports.")
        return outcome

    @property
    def loaded(self) -> Tokenizer | None:
        """The tokenizer, for a check that can go on with the files alone. It then cannot pass, `--static` aside."""
        try:
            return self.tokenizer if self._loaders else None
        except Blocked as why:
            if ledger := LEDGER.get():
                ledger.blocked = str(why)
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
    def other_loaders(self) -> tuple[Loader, ...]:
        """The declared class where `AutoTokenizer` chose another, and each native library that has a file here."""
        declared = self._running.declared_class if self.loaded else None
        unread = self.unread_files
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
                    found[loader.name] = loader.outcome
            except Blocked as why:
                if not (ledger := LEDGER.get()):
                    raise
                ledger.blocked = str(why)
        return found

    @property
    def transformers_version(self) -> str | None:
        return self._loaders.transformers_version if self._loaders else None

    # Tokens: from the loaded tokenizer, else from the files

    @property
    def vocabulary(self) -> dict[str, int]:
        """Piece -> id, added tokens included."""
        return tokenizer.vocabulary if (tokenizer := self.loaded) else self._declared_vocabulary

    @property
    def added(self) -> tuple[Token, ...]:
        return tokenizer.added if (tokenizer := self.loaded) else self._declared_added

    @property
    def controls(self) -> tuple[Token, ...]:
        """The tokens that steer the model and have an embedding row: special, reserved, or shaped like `<|this|>`."""
        return self._controls if self.loaded else self._declared_controls

    # Inputs

    def corpus(self, *names: str) -> tuple[str, ...]:
        """The texts of the named corpora, or of all."""
        return tuple(tokaudit_corpora.texts(*names))

    @cached_property
    def texts(self) -> tuple[str, ...]:
        """Every corpus, the user's own texts, then the seeded random texts."""
        return tuple(dict.fromkeys([*self.corpus(), *self._own.texts, *self._random_texts()]))

    @cached_property
    def around_added(self) -> tuple[str, ...]:
        """Every added and control token alone, between letters, between spaces and before a line break."""
        tokens = dict.fromkeys(token.text for token in (*self.added, *self.controls) if token.text)
        return tuple(shape.format(text) for text in tokens for shape in ("{}", "a{}b", "a {} b", "{}\nHi"))

    @property
    def conversations(self) -> dict[str, Conversation]:
        """Name -> conversation, simplest first. The user's own come last, as `corpus-1` and so on."""
        own = {f"corpus-{number}": each for number, each in enumerate(self._own.conversations, 1)}
        return {**tokaudit_corpora.conversations(), **own}

    @cached_property
    def is_ordinary(self) -> Callable[[str], bool]:
        """Whether a text is ordinary, so that a defect on it is an error."""
        return search.Ordinary(token.text for token in (*self._declared_added, *self.added, *self.controls))

    def find(self, fails: search.Fails[str], texts: Sequence[str] | None = None) -> search.Found | None:
        """Search `texts`, by default `self.texts`, for one that `fails`, and shrink it. Ordinary text comes first."""
        return search.find(fails, self.texts if texts is None else texts, self.is_ordinary)

    @property
    def _running(self) -> Loaders:
        if self._loaders is None:
            raise Skip("--static loads no tokenizer.")
        return self._loaders

    @cached_property
    def _own(self) -> Corpus:
        return self.options.corpus_content or read_corpus(self.options.corpus)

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
        found = {
            vocabulary[text]: Token(vocabulary[text], text, special=text in special)
            for text in sorted(texts & vocabulary.keys())
        }
        for token in self.added:
            if token.special or token.id in found or _CONTROL_SHAPE.fullmatch(token.text):
                found[token.id] = token
        return tuple(found[id] for id in sorted(found) if found[id].text and (not self.rows or id < self.rows.count))
