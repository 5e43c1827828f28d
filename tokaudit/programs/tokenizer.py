"""A loaded tokenizer, as a check sees it. The real one lives in a worker."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from tokaudit.core.errors import Blocked
from tokaudit.programs.engine import Engine
from tokaudit.programs.failure import Failure
from tokaudit.programs.inputs import Span, is_conventions, is_inputs, is_spans
from tokaudit.programs.paths import Conversation, EncodePath, as_conversation
from tokaudit.programs.program import Program
from tokaudit.programs.recipes import Recipe
from tokaudit.programs.replies import Description, Shape, is_ids, is_ids_and_text, is_text, list_of
from tokaudit.programs.serving import Call, Cost, is_cost, is_result
from tokaudit.programs.tracing import Trace, as_trace, is_trace
from tokaudit.programs.worker.wire import unpacked


class Tokenizer(Program):
    """A `Program` that a library loaded from the target's files. It has these members besides."""

    def __init__(self, engine: Engine, description: Description, recipe: Recipe, sole: bool = False) -> None:
        """`sole` marks a native library that stands in for transformers, and so takes the names of its chat paths."""
        super().__init__(recipe, recipe.traits, description)
        self.engine, self._sole = engine, sole
        self.reads_controls = self.traits.reads_controls
        """Whether text that spells a control token is meant to give its id."""
        self.declared = description.declared
        """Whether the class that the repository names is this one (`same`), `other`, or `unknown` to transformers."""

    def run(self, operation: str, inputs: Sequence[Any], shape: Shape, **keywords: Any) -> list[Any]:
        return self.engine.run(operation, inputs, shape, **keywords)

    def record(self, source: object, operation: str, keywords: Mapping[str, Any], *columns: Sequence[Any]) -> None:
        self.engine.host.ledger.record(source, operation, keywords, *columns)

    @cached_property
    def paths(self) -> dict[str, EncodePath]:
        """`encode`, `call` and `batch`, or another loader's one path, with `chat` and `chat-text` where they exist."""
        if self.is_native or self.name == "declared":
            chats = ("chat", "chat-text") if self._sole and self.has_chat else ()
            own = {self.name: EncodePath(self.name, self, "call")}
            return own | {name: EncodePath(name, self, name.replace("-", "_")) for name in chats}
        names = ("encode", "call", "batch", *(("chat", "chat-text") if self.has_chat else ()))
        return {name: EncodePath(name, self, name.replace("-", "_")) for name in names}

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        """Piece -> id, added tokens included."""
        table = self.engine.vocabulary()
        if isinstance(table, Failure):
            raise Blocked(f"{self.class_name} cannot list its vocabulary: {table}")
        table.update((token.text, token.id) for token in self.added)
        return table

    @cached_property
    def has_fast_encoder(self) -> bool:
        """Whether `fast` can be asked for. Its results are another library's, and the caller's to check."""
        return not self.is_native and self.run("has_fast_encoder", [None], lambda got: type(got) is bool) == [True]

    def bare_ids(self, texts: Sequence[str], *, fast: bool = False) -> list[list[int] | Failure]:
        """The ids of `path.bare`, for more texts than are worth remembering. Every Failure is left to the caller."""
        if fast:
            return [got if isinstance(got, Failure) else got[0] for got in self._fast(texts, decode=False)]
        return self.run("bare", list(texts), is_ids)

    def roundtrip(self, texts: Sequence[str], *, may_fail: bool = False, **keywords: Any) -> list[str | Failure]:
        """Each text encoded without BOS and EOS, then decoded with these keywords."""
        return self._texts("roundtrip", texts, may_fail, keywords)

    def roundtrip_with_ids(self, texts: Sequence[str], *, fast: bool = False) -> list[tuple[list[int], str] | Failure]:
        """`bare_ids` and their decoding in one request. A Failure of either step is left to the caller."""
        if fast:
            return self._fast(texts, decode=True)
        results = self.run("roundtrip_with_ids", list(texts), is_ids_and_text)
        return [got if isinstance(got, Failure) else (got[0], got[1]) for got in results]

    def render(self, conversations: Sequence[str | Conversation], *, may_fail: bool = False) -> list[str | Failure]:
        """Each conversation as the chat template writes it. A refusal is a Failure that the audit does not report."""
        return self._texts("render", [as_conversation(item) for item in conversations], may_fail, {})

    @property
    def stream_method(self) -> str:
        """How servers decode id by id: `DecodeStream` on a `tokenizers` backend, else `prefix-offset`."""
        return "DecodeStream" if self.pipeline else "prefix-offset"

    def replay(self, calls: Sequence[Call], *, fresh: bool = False) -> list[Any]:
        """Makes every call, in order and past tokaudit's cache. With `fresh`, on a newly loaded tokenizer."""
        if fresh:
            self.engine.stop()
        return self.engine.run("step", [[call.operation, call.input, call.keywords] for call in calls], is_result)

    def races(self, calls: Sequence[Call], rounds: int) -> bool | Failure:
        """Whether these calls give other results when several threads make them at once."""
        steps = [[call.operation, call.input, call.keywords] for call in calls]
        outcome: bool | Failure = self.engine.run("race", [steps], lambda got: type(got) is bool, rounds=rounds)[0]
        return outcome

    def cost(self, texts: Sequence[str], operation: str = "call") -> list[Cost | Failure]:
        """What `encode`, `call`, `batch` or `roundtrip` spends on each text. The audit reports a Failure."""
        results = self.engine.run("cost", list(texts), is_cost, through=operation)
        source = self if operation == "roundtrip" else self.paths.get(operation, self.path)
        self.record(source, operation, {}, texts, results)
        return [got if isinstance(got, Failure) else Cost(got["seconds"], got["length"]) for got in results]

    def render_undated(self, conversations: Sequence[Conversation], source: str | None = None) -> list[str | Failure]:
        """Like `render` at a fixed date, perhaps with another template. Every Failure is left to the caller."""
        return self._texts("render_undated", conversations, True, {} if source is None else {"chat_template": source})

    def trace(self, conversations: Sequence[Conversation], source: str | None = None) -> list[Trace | Failure]:
        """Like `render_undated`, with the mask and with the line of the template that wrote each part."""
        keywords = {} if source is None else {"chat_template": source}
        results = self.engine.run("trace", list(conversations), is_trace, **keywords)
        return [got if isinstance(got, Failure) else as_trace(got) for got in results]

    def render_minijinja(self, conversations: Sequence[Conversation], source: str) -> list[str | Failure]:
        """Each conversation as a Rust server writes it at that date. Every Failure is left to the caller."""
        return self._texts("render_minijinja", conversations, True, {"source": source})

    def parse_response(self, response: str, declared: str, **keywords: Any) -> str | Failure | None:
        """The message, as JSON, that transformers parses from a model's output. A Failure is left to the caller.

        None where this release is too old for the `declared` key, `response_template` or `response_schema`.
        """
        (parsed,) = self.engine.run("parse_response", [response], _is_message, declared=declared, **keywords)
        return parsed if isinstance(parsed, Failure) else parsed or None

    def model_inputs(self, *texts: Sequence[str], **keywords: Any) -> dict[str, list[list[int]]] | Failure:
        """Key -> rows, as `tok(texts)` gives them, or `tok(firsts, seconds)`. A Failure is left to the caller."""
        batches = [list(batch) for batch in texts]
        got: dict[str, list[list[int]]] | Failure = self.engine.run("model_inputs", [batches], is_inputs, **keywords)[0]
        return got

    def conventions(self, text: str, *, trusted: bool = True) -> dict[str, str] | Failure:
        """The `repr` of attributes such as `padding_side`, and of the `keys` and `input_ids` of this text.

        Unless `trusted`, those of the `class` that loads without the repository's code; empty where the tokenizer or
        its model needs that code. A Failure is left to the caller.
        """
        operation = "conventions" if trusted else "conventions_untrusted"
        got: dict[str, str] | Failure = self.engine.run(operation, [text], is_conventions)[0]
        return got

    def split(self, texts: Sequence[str], pattern: str) -> list[list[str] | Failure]:
        """Each text as this regex cuts it. Only `audit.reference` has it. Every Failure is left to the caller."""
        return self.engine.run("split", list(texts), list_of(is_text), pattern=pattern)

    def spans(self, texts: Sequence[str | list[str]]) -> list[list[Span] | Failure]:
        """Each token's `id`, `start`, `end` and `word`, less the framing. A list is a text split into words.

        It needs a `pipeline`. Every Failure is left to the caller.
        """
        results = self.engine.run("spans", list(texts), is_spans)
        return [got if isinstance(got, Failure) else [Span(*row) for row in got] for got in results]

    def _fast(self, texts: Sequence[str], decode: bool) -> list[tuple[list[int], str] | Failure]:
        results = zip(texts, self.run("fast", texts, _is_packed, decode=decode), strict=True)
        return [
            got if isinstance(got, Failure) else (unpacked(got[0]), text if got[1] is None else got[1])
            for text, got in results
        ]


def _is_packed(value: Any) -> bool:
    return type(value) is list and len(value) == 2 and is_text(value[0]) and (value[1] is None or is_text(value[1]))


def _is_message(value: Any) -> bool:
    """JSON, or empty for none."""
    try:
        return is_text(value) and (not value or json.loads(value) is not None)
    except (ValueError, RecursionError):
        return False
