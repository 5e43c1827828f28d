"""Finds an input that breaks a property, and shrinks it. Candidates go to the workers in batches."""

import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from tokaudit.core.errors import Blocked
from tokaudit.core.finding import Severity
from tokaudit.source.files.spellings import Spellings

Input = TypeVar("Input", str, list[Any])
Fails = Callable[[Sequence[Input]], Sequence[bool]]
"""Says for each input of a batch whether it shows the defect."""

LONGEST_ORDINARY = 10_000
MOST_CANDIDATES = 64
WORK = 1_500_000
"""Shrinking stops once it has tried this many characters, so that its result does not depend on the machine."""
LAST_RESORT_SECONDS = 10
_PRESENTATION_FORMS = (
    "<font>",
    "<initial>",
    "<medial>",
    "<final>",
    "<isolated>",
    "<square>",
    "<circle>",
    "<vertical>",
    "<small>",
)
SIMPLEST = "a1 \n."


class Ordinary:
    """Tells the text that people type every day, where a defect is an error, from edge text."""

    def __init__(self, added: Iterable[str]) -> None:
        self._added = Spellings(filter(str.strip, added))

    def __call__(self, text: str) -> bool:
        return (
            len(text) <= LONGEST_ORDINARY
            and text == text.strip()
            and _is_composed(text)
            and ((text.isprintable() and text.isascii()) or all(map(_is_typed, {*text})))
            and not self._added.occur_in(text)
        )


def _is_composed(text: str) -> bool:
    """Whether no neighbours join into one character, as a half-width kana and its voicing mark do under NFKC."""
    if unicodedata.is_normalized("NFKC", text):
        return True
    apart = "".join(unicodedata.normalize("NFKC", each) for each in text)
    return unicodedata.is_normalized("NFC", text) and unicodedata.is_normalized("NFC", apart)


@cache
def _is_typed(character: str) -> bool:
    """Keyboards give what NFKC would change, such as `，` and `…`, but not the forms that only typesetters use."""
    if character in "\u2581\ufffd" or unicodedata.decomposition(character).startswith(_PRESENTATION_FORMS):
        return False
    return unicodedata.category(character)[0] != "C" or character in "\t\n\r"


@dataclass(frozen=True)
class Found:
    """The most telling text that shows a defect."""

    text: str
    ordinary: bool
    """Whether it is ordinary text."""
    failing: tuple[str, ...]
    """Every searched text that shows the defect, before shrinking."""
    prompt: bool = False
    """Whether it is one of the chat template's prompts, since no ordinary text shows the defect."""

    @property
    def severity(self) -> Severity:
        """An error on ordinary text or a prompt, and a warning on edge text."""
        return Severity.ERROR if self.ordinary or self.prompt else Severity.WARNING


Shrink = Callable[[str, Fails[str], Callable[[str], bool]], str]


def find(
    fails: Fails[str],
    texts: Sequence[str],
    is_ordinary: Callable[[str], bool],
    prompts: Sequence[str] = (),
    shrinker: Shrink | None = None,
) -> Found | None:
    """A shrunk ordinary text that fails, else the first such prompt, else a shrunk edge text."""
    found = _shrunk_among(fails, texts, is_ordinary, shrinker or shrink)
    if prompts and not (found and found.ordinary):
        failing = tuple(text for text, failed in zip(prompts, fails(prompts), strict=True) if failed)
        return Found(failing[0], False, failing, prompt=True) if failing else found
    return found


def _shrunk_among(
    fails: Fails[str], texts: Sequence[str], is_ordinary: Callable[[str], bool], shrinker: Shrink
) -> Found | None:
    failing = tuple(text for text, failed in zip(texts, fails(texts), strict=True) if failed)
    if not failing:
        return None
    start = min(failing, key=lambda text: (not is_ordinary(text), len(text)))
    if not is_ordinary(start):
        start = shrinker(start, fails, bool)
    if is_ordinary(start):
        start = shrinker(start, fails, is_ordinary)
    return Found(start, is_ordinary(start), failing)


def shrink_thriftily(text: str, fails: Fails[str], keep: Callable[[str], bool]) -> str:
    """Only cuts off the ends, one candidate at a time, for a program that is slow to answer."""
    size = len(text) // 2
    while size:
        cuts = (each for cut in (text[size:], text[:-size]) if (each := cut if keep(cut) else cut.strip()))
        shorter = next((each for each in cuts if keep(each) and fails([each])[0]), None)
        text, size = (shorter, min(size, len(shorter) // 2)) if shorter else (text, size // 2)
    return text


def shrink(start: Input, fails: Fails[Input], keep: Callable[[Input], bool] = bool) -> Input:
    """A smaller and simpler text or list that still fails, and of which `keep` holds."""
    best, work, deadline = start, 0, time.monotonic() + LAST_RESORT_SECONDS

    def improve(candidates: Iterable[Input]) -> bool:
        nonlocal best, work
        if work > WORK or time.monotonic() > deadline:
            return False
        batch = [candidate for candidate in candidates if candidate != best and keep(candidate)]
        work += sum(len(candidate) + 100 for candidate in batch)
        try:
            winners = [candidate for candidate, failed in zip(batch, fails(batch), strict=True) if failed]
        except Blocked:  # The tokenizer has died too often to go on, and what we have still shows it.
            work = WORK + 1
            return False
        best = min(winners, key=len, default=best)
        return bool(winners)

    size = max(len(best) // 2, 1)
    while size:
        if improve(_cuts(best, size)):
            size = min(size, max(len(best) // 2, 1))
        elif size > 4:
            size //= 2
        else:
            size -= 1
    while isinstance(best, str) and len(best) <= 40 and (improve(_simpler(best)) or improve(_cuts(best, 1))):
        pass
    return best


def _cuts(value: Input, size: int) -> Iterator[Input]:
    """Copies without one stretch of this size. A long value gets few, since each costs its length."""
    most = MOST_CANDIDATES if len(value) < 2_000 else 4
    last: int = len(value) - size
    step: int = max(size if size > 4 else 1, -(-last // most))
    for start in dict.fromkeys([*range(0, last, step), max(last, 0)]):
        yield value[:start] + value[start + size :]


def _simpler(text: str) -> Iterator[str]:
    for index, character in enumerate(text):
        for simple in SIMPLEST.partition(character)[0]:
            yield text[:index] + simple + text[index + 1 :]
