"""The one interface to whatever encodes, decodes or renders: a library, a saved copy, a runtime or a server."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from tokaudit.programs.failure import Failure
from tokaudit.programs.paths import Conversation, EncodePath, Ids
from tokaudit.programs.recipes import Recipe
from tokaudit.programs.replies import Description, Shape, is_ids, is_text
from tokaudit.programs.serving import Call, Stream, is_stream
from tokaudit.programs.worker.runtime import Traits
from tokaudit.source.files.pipeline import pipeline_steps
from tokaudit.source.files.vocabulary import spelled_bytes


class Program(ABC):
    """Every method takes a batch and gives a result, or a Failure, for each input. `traits` say which ones it has."""

    def __init__(self, recipe: Recipe, traits: Traits, description: Description) -> None:
        self.recipe = recipe
        """For snippets: `setup` loads it into `variable`, and `expression(operation, input, keywords)` uses it."""
        self.traits = traits
        """What it can do, and how it differs from transformers by design."""
        self.name = recipe.name
        """`transformers`, `fallback`, `reloaded`, `declared`, or the name of a library, a runtime or a server."""
        self.file = recipe.file
        """The file that it loaded, unless it is transformers."""
        self.is_native = recipe.library != "transformers"
        """Whether another program than transformers runs it."""
        self.class_name = description.class_name
        """The loaded class."""
        self.is_repository_code = description.is_repository_code
        """Whether the class is the repository's own Python."""
        self.added = description.added
        """Its added tokens, by id."""
        self.roles = description.roles
        """The token for each role that is set, such as `eos_token`."""
        self.special_ids = description.special_ids
        """The ids that `skip_special_tokens` leaves out."""
        self.has_chat = description.has_chat
        """Whether it has a chat template, or frames chats in Python."""
        self.templates = description.templates
        """Name -> source of the chat templates that it holds."""
        self.settings = description.settings
        """Its numbers and flags, such as `model_max_length`."""
        self.pipeline = description.pipeline
        """The steps in use, as tokenizer.json spells them. Empty for a tokenizer that is not built on `tokenizers`."""
        self._memory: dict[str, dict[str, Any]] = {}

    @abstractmethod
    def run(self, operation: str, inputs: Sequence[Any], shape: Shape, **keywords: Any) -> list[Any]:
        """A result of this shape, or a Failure, for each input."""

    def record(self, source: object, operation: str, keywords: Mapping[str, Any], *columns: Sequence[Any]) -> None:  # noqa: B027
        """Notes inputs and their results, where the audit reports this program's failures by itself."""

    @cached_property
    def paths(self) -> dict[str, EncodePath]:
        """Each of its ways from text to ids, by name."""
        return {self.name: EncodePath(self.name, self, "call")}

    @property
    def path(self) -> EncodePath:
        """The usual path: `call`, or a program's only one."""
        return self.paths.get("call") or self.paths[self.name]

    def encode(self, texts: Sequence[str], *, add_special_tokens: bool = False) -> list[Ids | Failure]:
        """The ids of each text by the usual path. Every Failure is left to the caller."""
        return (self.path if add_special_tokens else self.path.bare).encode(texts, may_fail=True)

    def decode(self, ids: Sequence[Sequence[int]], *, may_fail: bool = False, **keywords: Any) -> list[str | Failure]:
        """The text of each list of ids. The audit reports a Failure, unless `may_fail` leaves that to the check."""
        return self._texts("decode", ids, may_fail, keywords)

    def stream(self, ids: Sequence[Sequence[int]], **keywords: Any) -> list[Stream | Failure]:
        """Each list decoded id by id, with special tokens kept and no clean-up. A Failure is the caller's to report."""
        results = self.run("stream", list(ids), is_stream, **keywords)
        return [got if isinstance(got, Failure) else Stream(tuple(got["chunks"]), got["whole"]) for got in results]

    def render(self, conversations: Sequence[Conversation]) -> Sequence[str | Ids | Failure]:
        """Each prompt as text or as ids, whichever the program shows."""
        return self.run("render", conversations, lambda got: is_text(got) or is_ids(got))

    def piped(self, calls: Sequence[Call]) -> str:
        """The snippet for these calls, where they are lines to pipe in. Empty where `recipe` gives it."""
        return ""

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        """Piece -> id, added tokens included. Empty for a program that does not list it."""
        return {}

    @cached_property
    def pieces(self) -> dict[int, str]:
        """Id -> piece, as the vocabulary spells it."""
        return {id: piece for piece, id in self.vocabulary.items()}

    @cached_property
    def is_byte_level(self) -> bool:
        """Whether pieces spell bytes in GPT-2's alphabet, where a space is "Ġ"."""
        return all(piece in self.vocabulary for piece in "ĠĊ") and "▁" not in self.vocabulary

    @property
    def is_unigram(self) -> bool:
        """Whether its model is a Unigram, which scores the same pieces alike in any order."""
        return bool(self.pipeline.get("model", {}).get("type") == "Unigram")

    def steps(self, *stages: str) -> list[dict[str, Any]]:
        """The steps of these stages of `pipeline`, such as `normalizer`, with sequences unpacked."""
        return [step for stage in stages for step in pipeline_steps(self.pipeline.get(stage))]

    def spelling(self, id: int) -> str:
        """An id's piece for people: with a byte-level piece as the text or the bytes that it stands for."""
        piece = self.pieces.get(id, "")
        if self.is_byte_level and id not in self._added_ids and (raw := spelled_bytes(piece)) is not None:
            return raw.decode(errors="backslashreplace")
        return piece

    def memory(self, operation: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """The results that a path has given so far."""
        return self._memory.setdefault(json.dumps([operation, keywords], sort_keys=True), {})

    @cached_property
    def _added_ids(self) -> set[int]:
        return {token.id for token in self.added}

    def _texts(self, operation: str, inputs: Sequence[Any], may_fail: bool, keywords: dict[str, Any]) -> list[Any]:
        results = self.run(operation, list(inputs), is_text, **keywords)
        if not may_fail:
            self.record(self, operation, keywords, inputs, results)
        return results
