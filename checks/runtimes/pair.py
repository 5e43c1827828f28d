"""Puts one input to a runtime and to the repository's tokenizer, and shows what each made of it."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tokaudit import Audit, Failure, Finding, Location, Severity, Tokenizer, Witness, printing

from ..parity.comparison import unlike
from ..parity.pairs import decodings, finds_added

if TYPE_CHECKING:
    from tokaudit import RunningRuntime

Ids = list[int]
MOST_PIECES = 200


class Cell(NamedTuple):
    """One cell of the table of runtimes."""

    outcome: str
    """`pass`, `warning`, `fail`, `skip` or `blocked`."""
    detail: str

    @classmethod
    def of(cls, findings: Iterable[Finding], detail: str) -> "Cell":
        levels = {each.severity for each in findings}
        return cls("fail" if Severity.ERROR in levels else "warning" if Severity.WARNING in levels else "pass", detail)


Compared = tuple[list[Finding], Cell]
NOT_COMPARED: Compared = [], Cell("skip", "")


def failed(result: object) -> bool:
    return isinstance(result, Failure) and result.kind != "untried"


class RuntimePair:
    def __init__(self, audit: Audit, runtime: "RunningRuntime") -> None:
        self.audit, self.runtime, self.tokenizer, self.traits = audit, runtime, audit.tokenizer, runtime.declaration
        self.named = f"{runtime.name} {runtime.version}"
        self.at = Location(runtime.file) if runtime.file else None
        self.reference = self.tokenizer.name if self.tokenizer.name != runtime.name else f"{runtime.name} library"
        """The label of the repository's results."""

    @cached_property
    def library(self) -> Tokenizer | None:
        """The one that defines what the runtime's file means, unless that is the tokenizer itself."""
        return next((each for each in self.audit.others.values() if each.file and each.file == self.runtime.file), None)

    def own(self, texts: Sequence[str], framed: bool = False) -> list[Ids | Failure]:
        """The repository's ids. Its crashes are for other checks to report."""
        return (self.tokenizer.path if framed else self.tokenizer.path.bare).encode(texts, may_fail=True)

    def departs(self, texts: Sequence[str], framed: bool = False) -> list[bool]:
        rows = zip(self.own(texts, framed), self.runtime.encode(texts, add_special_tokens=framed), strict=True)
        return [unlike(self.tokenizer, ours, theirs) for ours, theirs in rows]

    def encodes_wrongly(self, texts: Sequence[str], framed: bool = False) -> list[bool]:
        """Whether it gives neither the repository's ids nor those that its own file calls for."""
        wrong = {text: None for text, departs in zip(texts, self.departs(texts, framed), strict=True) if departs}
        if wrong and (library := self.library):
            # A library that does not find the added tokens would excuse a runtime that splits them.
            fair = [text for text in wrong if finds_added(library) or not self.audit.added_spellings.occur_in(text)]
            expected = (library.path if framed else library.path.bare).encode(fair, may_fail=True)
            got = self.runtime.encode(fair, add_special_tokens=framed)
            for text, ours, theirs in zip(fair, expected, got, strict=True):
                if not isinstance(ours, Failure) and not unlike(self.tokenizer, ours, theirs):
                    del wrong[text]
        return [text in wrong for text in texts]

    def readings(self, lists: Sequence[Ids]) -> list[list[str]]:
        """For each list, the texts that are right. The first is the tokenizer's own."""
        hidden = [self.tokenizer.decode(lists, may_fail=True, skip_special_tokens=True)] * self.traits.hides_special
        own = [self.library.decode(lists, may_fail=True)] if self.library else []
        found = []
        for texts in zip(*hidden, *decodings(self.audit, lists), *own, strict=True):
            right = [text for text in texts if isinstance(text, str)]
            spaced = self.traits.joins_pieces and not self.tokenizer.is_byte_level
            found.append(right + [f" {text}" for text in right] * spaced)
        return found

    def witness(self, call: str, expected: Any, got: Any, **given: Any) -> Witness:
        """`call` is the driver's method with its arguments, as Python. `given` are the witness's input and places."""
        name, version = self.runtime.name, self.audit.transformers_version
        source = self.reference if self.tokenizer.is_native else f"transformers {version}"
        lines = [self.runtime.setup, printing(name, f"runtime.{call}", isinstance(got, Failure))]
        lines += [f"# What {source} gives:", printing(self.reference, repr(expected))] * (expected is not None)
        shown = {self.reference: expected, name: got}
        results = {path: ids for path, ids in shown.items() if isinstance(ids, list)}
        return Witness(
            results=results,
            # A runtime's ids are spelled as the model reads them.
            pieces={
                path: list(map(self.tokenizer.spelling, ids))
                for path, ids in results.items()
                if len(ids) <= MOST_PIECES
            },
            decoded={path: text for path, text in shown.items() if isinstance(text, str)},
            errors={name: str(got)} if isinstance(got, Failure) else {},
            script="\n".join(lines),
            **given,
        )
