"""Judges the text that two programs make of the same ids."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tokaudit.compare.allowances import Allowances
from tokaudit.compare.mismatch import Aspect
from tokaudit.compare.tables import Tokens
from tokaudit.programs.failure import Failure
from tokaudit.programs.paths import Ids
from tokaudit.programs.program import Program

_CLEANED_UP = re.compile(r" +(?=[.?!,']|n't)|(?<=') +")
"""The spaces that `clean_up_tokenization_spaces` takes out."""


def cleaned_up(text: str) -> str:
    return _CLEANED_UP.sub("", text)


@dataclass(frozen=True)
class Decodings:
    """One way of decoding: whole, whole without special tokens, or id by id."""

    first: Program
    second: Program
    tokens: Tokens
    allowed: Allowances
    skips_special: bool = False
    streams: bool = False

    @property
    def aspect(self) -> Aspect:
        return Aspect.STREAM if self.streams else Aspect.TEXT

    @property
    def keywords(self) -> dict[str, Any]:
        return {"skip_special_tokens": True} if self.skips_special else {}

    def differs(self, texts: Sequence[str], compared: Callable[[str], str] = str) -> list[bool]:
        """Whether the first side's ids for each text decode differently, once `compared` is applied to both."""
        rows = zip(texts, self.first.path.bare.encode(texts, may_fail=True), strict=True)
        shared = {text: ids for text, ids in rows if isinstance(ids, list) and ids and self.tokens.keep(ids)}
        wrong = zip(shared, self.are_wrong(list(shared.values()), compared), strict=True)
        found = {text for text, is_wrong in wrong if is_wrong and not self.allowed.excused(self.aspect, text)}
        return [text in found for text in texts]

    def are_wrong(self, lists: Sequence[Ids], compared: Callable[[str], str] = str) -> list[bool]:
        theirs, ours = self.decoded(self.second, lists), self.decoded(self.first, lists)
        # The other readings cost a request each, and are needed only where the plain one differs.
        rows = enumerate(zip(ours, theirs, strict=True))
        suspects = [at for at, (one, other) in rows if isinstance(one, str) and one != other and _was_tried(other)]
        readings = zip(suspects, self.readings([lists[at] for at in suspects]), strict=True)
        wrong = {
            at
            for at, right in readings
            if isinstance(got := theirs[at], Failure) or compared(got) not in map(compared, right)
        }
        return [at in wrong for at in range(len(lists))]

    def decoded(self, program: Program, lists: Sequence[Ids], **keywords: Any) -> list[str | Failure]:
        """A server's stream is held to the whole text."""
        if self.streams and (program is self.second or not self.second.traits.is_served):
            return [got if isinstance(got, Failure) else got.text for got in program.stream(lists, **self.keywords)]
        return program.decode(lists, may_fail=True, **self.keywords, **keywords)

    def readings(self, lists: Sequence[Ids]) -> list[list[str]]:
        """For each list, the texts that are right. The first is the first side's own."""
        first, traits = self.first, self.second.traits
        ways = [self.decoded(first, lists, skip_special_tokens=True)] if traits.always_hides_special else []
        ways.append(self.decoded(first, lists))
        if self.second.is_native and not first.is_native:  # Other programs differ on whether they clean up spaces.
            ways.append(self.decoded(first, lists, clean_up_tokenization_spaces=False))
        ways += [self.decoded(each, lists) for each in self.allowed.readings if _shares_ids(each, self.second)]
        if traits.spells_pieces and not first.is_byte_level:
            ways.append(["".join(map(first.spelling, ids)) for ids in lists])
        right = [[text for text in texts if isinstance(text, str)] for texts in zip(*ways, strict=True)]
        is_spaced = traits.joins_pieces and not first.is_byte_level
        return [texts + [f" {text}" for text in texts] * is_spaced for texts in right]


def _was_tried(result: str | Failure) -> bool:
    return not (isinstance(result, Failure) and result.kind == "untried")


def _shares_ids(reading: Program, program: Program) -> bool:
    """Whether a loader's ids are the model's, or it reads the very file that the program does."""
    return not reading.traits.renumbered or reading.file == program.file
