import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from tokaudit import Audit, Finding, Kind, Need, Severity, Tokenizer, Use, answered, check, listed, show, stretches
from tokaudit.facts.alphabet import Alphabet
from tokaudit.facts.labels import in_encoding
from tokaudit_corpora import han_characters

from .culprit import culprit
from .fidelity import chunks, decoded_unk, is_subsequence, spelled
from .han_split import HAN, HAN_SPLIT, han_split
from .unknowns import TEXT_UNKNOWN

RUN = 256
STRIDE = 97
"""A prime, so that the sample meets every value of each UTF-8 byte."""
NEIGHBOURS = ("a", "1", "の")
SEARCHED = 100
RARE = "丂"
"""Few vocabularies have a token for it."""

HAN_DAMAGED = Kind(
    "han-damaged",
    Severity.ERROR,
    "Chinese characters are dropped or garbled by encoding and decoding, with no error to tell the user.",
    "Mend the step that the finding names.",
    detail="This includes characters that become the unknown token though the vocabulary has bytes to spell them. A "
    "warning where only compatibility or very new characters are hit. A note where the ids are right and the model "
    "never decodes.",
)
HAN_UNKNOWN = Kind(
    "han-unknown",
    Severity.NOTE,
    "Chinese characters become the unknown token, or a speech model drops them, as the vocabulary has no bytes.",
    TEXT_UNKNOWN.remedy,
)

_fold = partial(unicodedata.normalize, "NFKC")


class RoundTrip:
    """Encodes and decodes, and tells damage from what this kind of tokenizer does by design."""

    def __init__(self, tokenizer: Tokenizer, alphabet: Alphabet) -> None:
        self.tokenizer, self._alphabet = tokenizer, alphabet
        self.tried: set[str] = set()
        """The characters of the texts that were encoded and decoded without an error."""
        vocabulary = tokenizer.vocabulary
        # A table of characters may hold Ġ and Ċ as letters. Then it has the space and the control characters too.
        spells_bytes = tokenizer.is_byte_level and not all(character in vocabulary for character in " \x05")
        self.has_bytes = spells_bytes or all(f"<0x{byte:X}>" in vocabulary for byte in b"\x80\xbf")
        """Unlike `Alphabet.has_bytes`, this asks only for the first and last byte that continue a Han character."""
        self.unk = decoded_unk(tokenizer)
        (words,) = tokenizer.roundtrip(["a1,b"], may_fail=True)
        self._adds_spaces = (
            not self.has_bytes
            or " " in str(words).strip()
            or any(step.get("type") == "BertNormalizer" for step in tokenizer.steps("normalizer"))
        )

    def __call__(self, texts: Sequence[str]) -> dict[str, str]:
        """Text -> what came back, for those that did not survive."""
        rows = list(answered(texts, self.tokenizer.roundtrip(texts)))
        self.tried.update(*(text for text, _ in rows))
        return {text: back for text, back in rows if back != text and self._plain(back) != self._plain(text)}

    def is_damage(self, text: str, back: str) -> bool:
        """Whether a change is more than unk in place of what a vocabulary without bytes cannot spell."""
        if self._alphabet.is_label_set and not self._alphabet.characters.issuperset(text):
            return False
        if self.has_bytes or not self.unk:
            return True
        if self.unk not in back:  # BERT's Python cleaner drops what its Unicode tables lack.
            return all(unicodedata.category(character) != "Cn" for character in text)
        return not is_subsequence(self._plain(back.replace(self.unk, "")), self._plain(text))

    def misread(self, texts: Sequence[str]) -> list[str]:
        """Those whose ids already spell something else, so that the decoder is not the cause."""
        read = spelled(self.tokenizer, texts)
        return [text for text in texts if self._plain(read.get(text, "")) != self._plain(text)]

    def _plain(self, text: str) -> str:
        return _fold("".join(text.split()) if self._adds_spaces else text.strip()).casefold()


def _survivors(measures: Mapping[str, Any]) -> str:
    characters, lost = measures["characters"], measures["lost"]
    share = f"{characters - lost:,} of" if lost else "all"
    return f"{share} {characters:,} Han characters survive"


@check(
    "han-roundtrip",
    needs=[Need.TOKENIZER],
    group="core",
    kinds=[HAN_DAMAGED, HAN_SPLIT, HAN_UNKNOWN],
    headline=_survivors,
)
def han_roundtrip(audit: Audit) -> Iterator[Finding]:
    """Every Chinese character comes back from encoding and decoding.

    Most Han characters are too rare for a token of their own, so they are the first to show a missing byte, a wrong
    decoder or a normalizer that rewrites text. Every character of every CJK block is tried in runs. Common ones and a
    sample of the rest are also tried alone and beside Latin letters, digits and kana; `--deep` does so with all.
    Folding compatibility ideographs (NFC, NFKC) and BERT's spaces around Han are healthy.

    The measures are `characters` (those tried without an error), `lost` (for either reason) and `lost_to_unk`.
    """
    tokenizer, everything = audit.tokenizer, han_characters()
    trip = RoundTrip(tokenizer, alphabet := audit.vocab.alphabet)
    common = "".join(dict.fromkeys("".join(HAN.findall("".join(audit.corpus("chinese"))))))
    sample = everything if audit.options.deep else "".join(dict.fromkeys(common + everything[::STRIDE]))

    changed = trip(chunks(everything, RUN))
    missing = _missing(changed)
    # One unknown character can take a whole word with it, so those that the vocabulary has are judged alone.
    known = set() if trip.has_bytes or not missing else missing & {*_fold("".join(tokenizer.vocabulary))}
    singles = list(dict.fromkeys([*sample, *sorted(known)]))
    changed |= (alone := trip(singles))
    lost = (missing - known) | _missing(alone)
    intact = "".join(character for character in sample if character not in lost)
    for neighbour in NEIGHBOURS:
        if not trip([neighbour]):
            changed |= trip([neighbour + neighbour.join(chunk) + neighbour for chunk in chunks(intact, 32)])

    damaged = {text: back for text, back in changed.items() if trip.is_damage(text, back)}
    broken = _missing(
        {text: back for text, back in damaged.items() if trip.has_bytes or not trip.unk or trip.unk not in back}
    )
    unknown = lost - broken
    if tried := trip.tried.intersection(everything):
        audit.measure(characters=len(tried), lost=len(lost | broken), lost_to_unk=len(unknown))
    if damaged:
        yield from _damage(audit, alphabet, trip, list(damaged), broken)
    if unknown:
        example = next(c for c in common + everything if c in unknown)
        fate = f"become {trip.unk}" if trip.unk and trip.unk in changed.get(example, trip.unk) else "are dropped"
        unk = tokenizer.roles.get("unk_token")
        yield HAN_UNKNOWN(
            f"{len(unknown):,} of {len(tried):,} Chinese characters {fate}, by design: the vocabulary lacks them and "
            "has no bytes to spell them with",
            subjects=[trip.unk or "dropped"],
            at=audit.declared.locate(unk.text if unk else trip.unk),
            witness=show(example, tokenizer.path.bare, decode=True),
        )
    yield from han_split(audit, common if audit.options.deep else common[:64])


def _missing(changed: dict[str, str]) -> set[str]:
    """The Han characters that did not come back, even folded."""
    missing: set[str] = set()
    for text, back in changed.items():
        kept = {*_fold(back)}
        missing.update(c for c in "".join(HAN.findall(text)) if _fold(c) not in kept)
    return missing


def _damage(audit: Audit, alphabet: Alphabet, trip: RoundTrip, texts: list[str], broken: set[str]) -> Iterator[Finding]:
    def fails(texts: Sequence[str]) -> list[bool]:
        changed = trip(texts)
        return [text in changed and bool(HAN.search(text)) and trip.is_damage(text, changed[text]) for text in texts]

    # The commonest block leads, and its characters are ordinary text.
    ordered = [character for character in han_characters() if character in broken]
    if Use.DECODE not in audit.uses:  # What the ids lose must not hide behind a fault of the decoder.
        ordered = list(dict.fromkeys([*trip.misread(ordered), *ordered]))
    candidates = [*ordered[:SEARCHED], *sorted(texts, key=lambda text: not audit.is_ordinary(text))[:SEARCHED]]
    found = audit.find(fails, candidates)
    text = found.text if found else texts[0]  # A tokenizer with dropout or state may not fail twice.
    cause = culprit(audit, alphabet, text, ids_are_right=not trip.misread([text]))
    if broken:
        what = f"{len(broken):,} of {len(han_characters()):,} Chinese characters are dropped or garbled"
    else:
        what = "Chinese text is changed"
    how = "because byte_fallback is off" if cause.name == "byte_fallback" else "by encoding and decoding"
    finding = HAN_DAMAGED(
        f"{what} {how}, with no error to tell the user{': ' * bool(broken)}{listed(ordered)}",
        fix=cause.fix,
        severity=Severity.ERROR if audit.is_ordinary(text) else Severity.WARNING,
        subjects=stretches(map(ord, broken), "U+{:04X}".format) or ["in context"],
        at=cause.at,
        witness=show(text, trip.tokenizer.path.bare, decode=True),
        edits=cause.edits,
        affects=cause.affects,
        stands_at=[*cause.loss_in_decoding, *(cause.loss_at_large if fails([RARE])[0] else ())],
        follows=cause.follows,
    )
    yield in_encoding(audit, finding) if cause.only_encodes else finding
