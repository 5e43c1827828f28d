import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial

from tokaudit import (
    Audit,
    Failure,
    Finding,
    Location,
    Need,
    Severity,
    Tokenizer,
    answered,
    byte_spelling,
    check,
    finding,
    listed,
    note,
    show,
    stretches,
)
from tokaudit_corpora import han_characters

from .han_split import HAN, misplit, raw_bytes

RUN = 256
STRIDE = 97
"""A prime, so that the sample meets every value of each UTF-8 byte."""
NEIGHBOURS = ("a", "1", "の")
SEARCHED = 100

_fold = partial(unicodedata.normalize, "NFKC")


class Trip:
    """Encodes and decodes, and tells damage from what this kind of tokenizer does by design."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.has_bytes = tokenizer.is_byte_level or all(f"<0x{byte:X}>" in tokenizer.vocabulary for byte in b"\x80\xbf")
        unk = tokenizer.roles.get("unk_token")
        (shown,) = tokenizer.decode([[unk.id]], may_fail=True) if unk else [""]
        self.unk = "" if isinstance(shown, Failure) else shown.strip()
        (words,) = tokenizer.roundtrip(["a1,b"], may_fail=True)
        self._adds_spaces = (
            not self.has_bytes
            or " " in str(words).strip()
            or "BertNormalizer" in str(tokenizer.pipeline.get("normalizer"))
        )

    def __call__(self, texts: Sequence[str]) -> dict[str, str]:
        """Text -> what came back, for those that did not survive."""
        rows = answered(texts, self.tokenizer.roundtrip(texts))
        return {text: back for text, back in rows if back != text and self._plain(back) != self._plain(text)}

    def is_damage(self, text: str, back: str) -> bool:
        """Whether a change is more than unk in place of what a vocabulary without bytes cannot spell."""
        if self.has_bytes or not self.unk:
            return True
        if self.unk not in back:  # BERT's Python cleaner drops what its Unicode tables lack.
            return all(unicodedata.category(character) != "Cn" for character in text)
        remaining = iter(self._plain(text))
        return not all(character in remaining for character in self._plain(back.replace(self.unk, "")))

    def _plain(self, text: str) -> str:
        return _fold("".join(text.split()) if self._adds_spaces else text.strip()).casefold()


@check("han-roundtrip", needs=[Need.TOKENIZER], group="core")
def han_roundtrip(audit: Audit) -> Iterator[Finding]:
    """Every Chinese character comes back from encoding and decoding.

    Most Han characters are too rare for a token of their own, so they are the first to show a missing byte, a wrong
    decoder or a normalizer that rewrites text. Every character of every CJK block is tried in runs. Common ones and a
    sample of the rest are also tried alone and beside Latin letters, digits and kana; `--deep` does so with all.
    Folding compatibility ideographs (NFC, NFKC) and BERT's spaces around Han are healthy.

    - `han-damaged` (error): characters are dropped or garbled, or become the unknown token though the vocabulary has
      bytes to spell them. It is a warning where only compatibility or very new characters are hit. The fix names the
      step at fault.
    - `han-split` (error): the declared split pattern cuts Han from its neighbours, but a token spans both. Load the
      tokenizer with a class that uses the pattern.
    - `han-unknown` (note): characters become the unknown token, in a vocabulary that has no bytes to fall back on.

    The measures are `characters`, `lost` (for either reason) and `lost_to_unk`.
    """
    tokenizer, everything = audit.tokenizer, han_characters()
    trip = Trip(tokenizer)
    common = "".join(dict.fromkeys("".join(HAN.findall("".join(audit.corpus("chinese"))))))
    sample = everything if audit.options.deep else "".join(dict.fromkeys(common + everything[::STRIDE]))

    changed = trip(_chunks(everything, RUN))
    missing = _missing(changed)
    # One unknown character can take a whole word with it, so those that the vocabulary has are judged alone.
    spelled = set() if trip.has_bytes or not missing else missing & {*_fold("".join(tokenizer.vocabulary))}
    singles = list(dict.fromkeys([*sample, *sorted(spelled)]))
    changed |= (alone := trip(singles))
    lost = (missing - spelled) | _missing(alone)
    intact = "".join(character for character in sample if character not in lost)
    for neighbour in NEIGHBOURS:
        if not trip([neighbour]):
            changed |= trip([neighbour + neighbour.join(chunk) + neighbour for chunk in _chunks(intact, 32)])

    damaged = {text: back for text, back in changed.items() if trip.is_damage(text, back)}
    broken = _missing(
        {text: back for text, back in damaged.items() if trip.has_bytes or not trip.unk or trip.unk not in back}
    )
    unknown = lost - broken
    audit.measure(characters=len(everything), lost=len(lost | broken), lost_to_unk=len(unknown))
    if damaged:
        yield from _damage(audit, trip, list(damaged), broken)
    if unknown:
        yield note(
            "han-unknown",
            f"{len(unknown):,} of {len(everything):,} Chinese characters become {trip.unk}, by design: the vocabulary "
            "lacks them and has no bytes to spell them with",
            fix="None is needed, unless the model must read them: then it needs a vocabulary with byte fallback.",
            subjects=[trip.unk],
            at=audit.declared.locate(unk.text if (unk := tokenizer.roles.get("unk_token")) else trip.unk),
            witness=show(next(c for c in common + everything if c in unknown), tokenizer.path.bare, decode=True),
        )
    yield from misplit(audit, common if audit.options.deep else common[:64])


def _chunks(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def _missing(changed: dict[str, str]) -> set[str]:
    """The Han characters that did not come back, even folded."""
    missing: set[str] = set()
    for text, back in changed.items():
        kept = {*_fold(back)}
        missing.update(c for c in "".join(HAN.findall(text)) if _fold(c) not in kept)
    return missing


def _damage(audit: Audit, trip: Trip, texts: list[str], broken: set[str]) -> Iterator[Finding]:
    def fails(texts: Sequence[str]) -> list[bool]:
        changed = trip(texts)
        return [text in changed and bool(HAN.search(text)) and trip.is_damage(text, changed[text]) for text in texts]

    # The commonest block leads, and its characters are ordinary text.
    ordered = [character for character in han_characters() if character in broken]
    candidates = [*ordered[:SEARCHED], *sorted(texts, key=lambda text: not audit.is_ordinary(text))[:SEARCHED]]
    found = audit.find(fails, candidates)
    text = found.text if found else texts[0]  # A tokenizer with dropout or state may not fail twice.
    fix, place = _remedy(audit, trip, text)
    if broken:
        what = f"{len(broken):,} of {len(han_characters()):,} Chinese characters are dropped or garbled"
    else:
        what = "Chinese text is changed"
    yield finding(
        Severity.ERROR if audit.is_ordinary(text) else Severity.WARNING,
        "han-damaged",
        f"{what} by encoding and decoding, with no error to tell the user{': ' * bool(broken)}{listed(ordered)}",
        fix=fix,
        subjects=stretches(map(ord, broken), "U+{:04X}".format) or ["in context"],
        at=place,
        witness=show(text, trip.tokenizer.path.bare, decode=True),
    )


def _remedy(audit: Audit, trip: Trip, text: str) -> tuple[str, Location | None]:
    """The fix, and the place of the step that damages this text."""
    tokenizer, files = trip.tokenizer, audit.files

    def step(*keys: str) -> Location | None:
        file = "tokenizer.json" if "tokenizer.json" in files else audit.declared.base_file
        return files.locate(file, *keys) if file else None

    if remedy := audit.library_remedy:
        return remedy
    if tokenizer.is_repository_code:
        return (
            f"Make {tokenizer.class_name} keep every byte, and join bytes before it decodes them.",
            audit.code.location,
        )
    if (raw := audit.others.get("tokenizers")) and raw.roundtrip([text], may_fail=True) == [text]:
        named = audit.declared.tokenizer_class
        fix = f"tokenizer.json keeps this text and {tokenizer.class_name} does not: "
        return fix + "set `tokenizer_class` to `PreTrainedTokenizerFast`.", named[1] if named else step()
    ids = tokenizer.path.bare(text)
    if not isinstance(ids, Failure) and b"".join(raw_bytes(tokenizer, id) for id in ids).strip() == text.encode():
        kind = "a `ByteLevel` decoder" if tokenizer.is_byte_level else "a decoder with `ByteFallback` and `Fuse`"
        return f"The ids are right and decoding is not: use {kind}, with no step that rewrites text.", step("decoder")
    if trip.has_bytes:
        spell = (lambda byte: byte_spelling(bytes([byte]))) if tokenizer.is_byte_level else "<0x{:02X}>".format
        if absent := [f"0x{byte:02X}" for byte in sorted({*text.encode()}) if spell(byte) not in tokenizer.vocabulary]:
            return f"Give every byte a token: the vocabulary lacks {listed(absent)}.", step("model", "vocab")
        if not tokenizer.is_byte_level and files.get("tokenizer.json", "model", "byte_fallback") is False:
            return "Set `byte_fallback` to true: the vocabulary has the byte tokens.", step("model", "byte_fallback")
    elif not trip.unk:
        return "Give the model an `unk_token` or byte fallback, so that nothing is dropped unseen.", step("model")
    culprit = "normalizer" if tokenizer.pipeline.get("normalizer") else "pre_tokenizer"
    return f"The text is changed before it becomes ids: look for the rule in `{culprit}`, and remove it.", step(culprit)
