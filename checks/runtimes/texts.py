"""A runtime's ids for a text, and its text for ids."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tokaudit import Failure, Finding, Kind, Severity, Use, Witness, counted, literal

from ..parity.comparison import described
from .avoiding import advice
from .pair import NOT_COMPARED, Cell, Compared, RuntimePair, failed
from .probes import probe_prompts, probe_texts, search

if TYPE_CHECKING:
    from tokaudit import RunningRuntime

_REPORT = "Report the input to the runtime's maintainers. The finding says whether a change to the files avoids it."
_LEVELS = "An error on ordinary text or a chat prompt, and a warning on edge text."
_FRAMED = "Hi there"
_CLEANED_UP = re.compile(r" +(?=[.?!,']|n't)|(?<=') +")
"""The spaces that `clean_up_tokenization_spaces` takes out."""

DIFFERENT_IDS = Kind(
    "different-ids",
    Severity.ERROR,
    "A runtime encodes a text differently, so the model gets ids that it was not trained on.",
    _REPORT,
    detail=_LEVELS,
)
DIFFERENT_FRAMING = Kind(
    "different-framing",
    Severity.ERROR,
    "A runtime puts other special tokens around a text, such as no BOS or a second one.",
    _REPORT,
)
ENCODE_FAILS = Kind(
    "encode-fails",
    Severity.ERROR,
    "A runtime raises, crashes or hangs on a text, so a prompt that holds it fails.",
    _REPORT,
    detail=f"{_LEVELS} A crash or a hang is an error on any text.",
)
DIFFERENT_TEXT = Kind(
    "different-text",
    Severity.ERROR,
    "A runtime decodes the ids of a text differently, or not at all, so users read what the model did not write.",
    _REPORT,
    detail="An error on ordinary text. A warning on edge text, and where it only cleans up spaces before punctuation. "
    "A note where the runtime gives the text back and the repository's tokenizer does not.",
    affects=Use.DECODE,
)
FOLLOWS_FILE = Kind(
    "follows-file",
    Severity.NOTE,
    "A runtime agrees with the file that it reads, from which `AutoTokenizer` departs.",
    "Mend what `loader-parity` reports, or for a GGUF file what `gguf-metadata` does.",
)
KINDS = (DIFFERENT_IDS, DIFFERENT_FRAMING, ENCODE_FAILS, DIFFERENT_TEXT, FOLLOWS_FILE)


def ids(pair: RuntimePair) -> Compared:
    if not (pair.runtime.file and pair.tokenizer.traits.encodes):
        return NOT_COMPARED
    texts, prompts = _encodable(pair, probe_texts(pair)), _encodable(pair, probe_prompts(pair))
    findings = [*_different_ids(pair, texts, prompts), *_encode_fails(pair, texts, prompts), *_framing(pair)]
    rows = zip(pair.encodes_wrongly(texts), pair.runtime.encode(texts), strict=True)
    wrong = sum(differs or failed(got) for differs, got in rows)
    if findings:
        other = "other BOS or EOS" if findings[0].kind == DIFFERENT_FRAMING.name else "a prompt differs"
        return findings, Cell.of(findings, _share(wrong, texts) if wrong else other)
    notes = list(_follows_file(pair, texts))
    return notes, Cell("pass", f"as {pair.runtime.file}" if notes else counted(len(texts), "text"))


def decoding(pair: RuntimePair) -> Compared:
    if not (pair.runtime.decodes and pair.tokenizer.traits.encodes):
        return NOT_COMPARED

    def wrong(batch: Sequence[str], compared: Callable[[str], str] = str, or_kept: bool = True) -> list[bool]:
        """With `or_kept`, the text itself is right too, whatever the repository's tokenizer makes of its ids."""
        own = pair.own(batch)
        lists = [each for each in own if isinstance(each, list) and each]
        originals = [[text] * or_kept for text, each in zip(batch, own, strict=True) if isinstance(each, list) and each]
        verdicts = (
            bool(right)
            and (failed(got) or (isinstance(got, str) and compared(got) not in map(compared, [*right, *kept])))
            for got, right, kept in zip(pair.runtime.decode(lists), pair.readings(lists), originals, strict=True)
        )
        return [isinstance(each, list) and bool(each) and next(verdicts) for each in own]

    texts = _encodable(pair, probe_texts(pair))
    harmful = search(pair, partial(wrong, compared=partial(_CLEANED_UP.sub, "")), texts)
    found = harmful or search(pair, wrong, texts)
    if not found or isinstance(given := pair.own([found.text])[0], Failure):
        kept = search(pair, partial(wrong, or_kept=False), texts)
        return list(_keeps_text(pair, kept.text)) if kept else [], Cell("pass", counted(len(texts), "text"))
    (got,), (right,) = pair.runtime.decode([given]), pair.readings([given])
    what = f"cannot decode the ids of {described(found)}: {got}" if failed(got) else ""
    what = what or f"decodes the ids of {described(found)} differently, so users read what the model did not write"
    finding = DIFFERENT_TEXT(
        f"{pair.named} {what}",
        fix=advice(pair.audit, pair.runtime, lambda other: other.decode([given])[0] in right, decoding=True),
        severity=found.severity if harmful else Severity.WARNING,
        subjects=[pair.runtime.name],
        at=pair.at,
        witness=pair.witness(f"decode({given!r})", right[0], got, ids=given),
    )
    counts = finding if Use.DECODE in pair.audit.uses else replace(finding, severity=Severity.WARNING)
    return [finding], Cell.of([counts], _share(sum(wrong(texts)), texts))


def _keeps_text(pair: RuntimePair, text: str) -> Iterator[Finding]:
    if isinstance(given := pair.own([text])[0], list):
        yield DIFFERENT_TEXT(
            f"{pair.named} gives back a text that the repository's own tokenizer decodes wrongly, so the two disagree "
            "through no fault of the runtime",
            fix="Mend what `text-roundtrip` reports.",
            severity=Severity.NOTE,
            subjects=[pair.runtime.name],
            at=pair.at,
            witness=pair.witness(f"decode({given!r})", pair.readings([given])[0][0], text, ids=given),
        )


def _encodable(pair: RuntimePair, texts: Sequence[str]) -> list[str]:
    """Without those that give no ids, which a server refuses as an empty prompt."""
    return [text for text, own in zip(texts, pair.own(texts), strict=True) if isinstance(own, list) and own]


def _share(count: int, texts: Sequence[str]) -> str:
    return f"{count:,} of {counted(len(texts), 'text')}"


def _shown(pair: RuntimePair, text: str, framed: bool = False) -> Witness:
    (expected,), (got,) = pair.own([text], framed), pair.runtime.encode([text], add_special_tokens=framed)
    return pair.witness(f"encode({literal(text)}{', add_special_tokens=True' * framed})", expected, got, text=text)


def _advice(pair: RuntimePair, text: str, framed: bool = False) -> str:
    def is_mended(other: "RunningRuntime") -> bool:
        return other.encode([text], add_special_tokens=framed) == pair.own([text], framed)

    return advice(pair.audit, pair.runtime, is_mended)


def _different_ids(pair: RuntimePair, texts: list[str], prompts: list[str]) -> Iterator[Finding]:
    if found := search(pair, pair.encodes_wrongly, texts, prompts):
        yield DIFFERENT_IDS(
            f"{pair.named} encodes {described(found)} differently, so the model gets ids that it was not trained on",
            fix=_advice(pair, found.text),
            severity=found.severity,
            subjects=[pair.runtime.name],
            at=pair.at,
            witness=_shown(pair, found.text),
        )


def _encode_fails(pair: RuntimePair, texts: list[str], prompts: list[str]) -> Iterator[Finding]:
    def fails(batch: Sequence[str]) -> list[bool]:
        rows = zip(pair.own(batch), pair.runtime.encode(batch), strict=True)
        return [isinstance(own, list) and bool(own) and failed(got) for own, got in rows]

    if not (found := search(pair, fails, texts, prompts)):
        return
    (failure,) = pair.runtime.encode([found.text])
    dies = isinstance(failure, Failure) and failure.kind != "raised"
    yield ENCODE_FAILS(
        f"{pair.named} fails on {described(found)}, and so does a prompt that holds it: {failure}",
        fix=_advice(pair, found.text),
        severity=Severity.ERROR if dies else found.severity,
        subjects=[pair.runtime.name],
        at=pair.at,
        witness=_shown(pair, found.text),
    )


def _framing(pair: RuntimePair) -> Iterator[Finding]:
    if pair.traits.frames and not pair.departs([_FRAMED])[0] and pair.encodes_wrongly([_FRAMED], framed=True)[0]:
        yield DIFFERENT_FRAMING(
            f"{pair.named} puts other special tokens around a text, which the model was not trained on",
            fix=_advice(pair, _FRAMED, framed=True),
            subjects=[pair.runtime.name],
            at=pair.at,
            witness=_shown(pair, _FRAMED, framed=True),
        )


def _follows_file(pair: RuntimePair, texts: list[str]) -> Iterator[Finding]:
    departing = [(text, False) for text, departs in zip(texts, pair.departs(texts), strict=True) if departs]
    departing += [(_FRAMED, True)] * (pair.traits.frames and pair.departs([_FRAMED], framed=True)[0])
    if departing:
        yield FOLLOWS_FILE(
            f"{pair.named} follows {pair.runtime.file} where AutoTokenizer departs from it, so the two disagree "
            "through no fault of the runtime",
            subjects=[pair.runtime.name],
            at=pair.at,
            witness=_shown(pair, *min(departing, key=lambda each: len(each[0]))),
        )
