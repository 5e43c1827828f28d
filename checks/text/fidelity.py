"""Tells damage to a text from what a tokenizer's family changes by design, and from what other checks explain."""

import re
import string
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import groupby

from tokaudit import Audit, Spellings, Tokenizer, Use, answered
from tokaudit.facts.alphabet import Alphabet, skeleton
from tokaudit.facts.markers import is_word
from tokaudit.facts.pieces import BYTE_PIECE, token_bytes

from .han_split import HAN
from .punctuation import folds

FORMS = ("NFC", "NFD", "NFKC", "NFKD")
WORD_GAP = re.compile(r"[a-z]\s+(?=[a-z])")
SPACED, CLEANED = "a . b , c", "a. b, c"
CLEANED_SPACE = re.compile(r"\s+(?=[.?!,']|n't)|(?<=')\s+")


def chunks(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def decoded_unk(tokenizer: Tokenizer) -> str:
    """What the unknown token decodes to, if there is one."""
    unk = tokenizer.roles.get("unk_token")
    shown = tokenizer.decode([[unk.id]], may_fail=True)[0] if unk else ""
    return shown.strip() if isinstance(shown, str) else ""


def is_subsequence(part: str, whole: str) -> bool:
    """Whether deleting characters from `whole` can give `part`."""
    remaining = iter(whole)
    return all(character in remaining for character in part)


def spelled(tokenizer: Tokenizer, texts: Sequence[str]) -> dict[str, str]:
    """Text -> what its ids spell without the decoder. If that is the text, the decoder is at fault."""
    rows = answered(texts, tokenizer.path.bare.encode(texts, may_fail=True))
    return {text: b"".join(token_bytes(tokenizer, id) for id in ids).decode(errors="replace") for text, ids in rows}


def _words(text: str) -> list[str]:
    return [*filter(None, map(skeleton, unicodedata.normalize("NFKC", text).split()))]


class Fidelity:
    """Encodes and decodes, and judges what comes back by the standard of the tokenizer's family."""

    def __init__(self, audit: Audit, alphabet: Alphabet, tokenizer: Tokenizer) -> None:
        self.tokenizer, self._alphabet = tokenizer, alphabet
        # Any keyword sends some classes down another path, so it is given only where it has work to do.
        cleans = tokenizer.settings.get("clean_up_tokenization_spaces")
        self.keywords = {"clean_up_tokenization_spaces": False} if cleans else {}
        self.is_exact = alphabet.has_bytes and not (
            alphabet.has_step("normalizer", "Precompiled", "BertNormalizer", "Nmt")
            or "a</w>" in alphabet.vocabulary
            or (audit.declared.sentencepiece_file and not tokenizer.pipeline)
        )
        """Whether the family promises to keep spacing and every character."""
        self.cuts_syllables = audit.files.get(tokenizer.file or "", "tokenizer.ggml.model") == "bert"
        """llama.cpp's WordPiece strips accents by keeping the first part of each character, whatever the rest is."""
        self.answered: set[str] = set()
        """The texts that were encoded and decoded without an error."""
        self.forms = [form for form in FORMS if alphabet.has_step("normalizer", form)] or self._forms_in_code()
        self.cleans_up = self.changes([SPACED]).get(SPACED, "").strip() == CLEANED
        """Whether decoding deletes spaces before punctuation, whatever it is told."""
        self.drops_punctuation = self._drops_punctuation(audit)
        replaced = (text.strip() for text in alphabet.patterns("normalizer"))
        self.folds = folds(audit, tokenizer, replaced, self.is_exact, skeleton)
        """Punctuation that becomes other punctuation by design."""
        self._lowers = self.changes(["A"]).get("A", "").strip() == "a"
        self.unk = "" if alphabet.has_bytes else decoded_unk(tokenizer)
        texts = [token.text for token in (*audit.added, *audit.controls) if token.text.strip()]
        words = [text for text in texts if is_word(text) and (text.isascii() or not alphabet.is_byte_level)]
        self.words = {*words}
        """The added tokens that are plain text, and so have to come back in running text."""
        self._added = Spellings(text for text in texts if text not in self.words)
        self._is_ordinary, self._holds = audit.is_ordinary, cache(alphabet.holds)
        marks_spaces = alphabet.spells_spaces or (alphabet.is_byte_level and "a</w>" not in alphabet.vocabulary)
        self._keeps_gaps = marks_spaces and Use.DECODE in audit.uses

    def in_scope(self, text: str) -> str:
        """The text without what other checks answer for: Han, markers, and characters with no token."""
        alphabet = self._alphabet
        text = "".join(self._added.split(HAN.sub("", text)))
        if alphabet.has_bytes and alphabet.model.get("type") == "Unigram":  # It reads a byte token's name as the token.
            text = BYTE_PIECE.sub("", text)
        for mark in self.folds:
            text = text.replace(mark, "")
        if self.drops_punctuation:
            text = "".join(c for c in text if skeleton(c).strip(string.punctuation) == skeleton(c))
        if alphabet.missing_bytes:
            text = text.translate({ord(c): None for c in {*text} if alphabet.lacks_byte_of(c)})
        if self._lowers or self.forms:  # The tokenizer's Unicode tables may fold what Python's do not know yet.
            text = "".join(c for c in text if c > "\U0001ffff" or unicodedata.category(c) != "Cn")
        if self.cuts_syllables:
            text = "".join(c for c in text if skeleton(c) == skeleton(unicodedata.normalize("NFD", c)[0]))
        if alphabet.missing_unk or alphabet.is_label_set:
            text = "".join(c for c in text if c in alphabet.vocabulary or c == " ")
        return CLEANED_SPACE.sub("", text) if self.cleans_up else text

    def changes(self, texts: Sequence[str]) -> dict[str, str]:
        """Text -> what came back, for those that changed."""
        encoded = dict(answered(texts, self.tokenizer.path.bare.encode(texts)))
        decoded = self.tokenizer.decode([*encoded.values()], **self.keywords)
        results = dict(answered([*encoded], decoded))
        self.answered.update(results)
        return {text: back for text, back in results.items() if back != text}

    def damages(self, texts: Sequence[str]) -> list[bool]:
        changed = self.changes(texts)
        return [text in changed and self.is_damage(text, changed[text]) for text in texts]

    def damages_ids(self, texts: Sequence[str]) -> list[bool]:
        """Whether the harm is done before decoding, so that the model itself misses part of the text."""
        read = spelled(self.tokenizer, texts)
        shows_spaces = self.is_exact or self._alphabet.spells_spaces
        rows = ((text, read.get(text, "")) for text in texts)
        lost = [self.is_damage(text, got) and (shows_spaces or skeleton(text) != skeleton(got)) for text, got in rows]
        return [*map(all, zip(lost, self.damages(texts), strict=True))]

    def damages_in_decoding(self, texts: Sequence[str]) -> list[bool]:
        """Whether the ids are right, and the text still comes back damaged."""
        return [harm and not early for harm, early in zip(self.damages(texts), self.damages_ids(texts), strict=True)]

    def is_damage(self, text: str, back: str) -> bool:
        same = self._same_exactly(text, back) if self.is_exact else self._same_loosely(text, back)
        if (same and self._is_by_design(text, back)) or self.in_scope(text) != text:
            return False
        return not self._added.occur_in(unicodedata.normalize("NFKC", text))

    def _is_by_design(self, text: str, back: str) -> bool:
        """The proof of a family's excuse: no learnt piece holds what is lost. Casing is for `settings` to judge."""
        if text == back or (self.unk and self.unk in back) or not self._is_ordinary(text):
            return True
        if self._lowers:
            text, back = text.lower(), back.lower()
        lost = [character for character in {*text} - {" "} if text.count(character) > back.count(character)]
        is_broken_up = back.strip().count("\n") > text.count("\n")
        if is_broken_up or any(map(self._holds, lost)) or ("  " in text and "  " not in back and self._holds("  ")):
            return self._alphabet.is_ctc
        return not self._keeps_gaps or _words(text) == _words(back)

    def _forms_in_code(self) -> list[str]:
        """A Python class declares no normalizer, so it is asked."""
        probe = "e\u0301 \xe9 \ufb01"
        back = None if self.tokenizer.pipeline else self.changes([probe]).get(probe)
        return [form for form in FORMS if back == unicodedata.normalize(form, probe)]  # type: ignore[arg-type]

    def _drops_punctuation(self, audit: Audit) -> bool:
        """One of transformers' Python classes that strips it all prepares text for an encoder, as in training."""
        tokenizer = self.tokenizer
        if tokenizer.pipeline or tokenizer.is_repository_code or tokenizer.is_native or Use.DECODE in audit.uses:
            return False
        return skeleton(self.changes([probe := f"a{string.punctuation}b"]).get(probe, "")) == "ab"

    def _same_exactly(self, text: str, back: str) -> bool:
        for form in self.forms:
            text, back = (unicodedata.normalize(form, each) for each in (text, back))  # type: ignore[arg-type]
        if self._lowers:
            text, back = text.casefold(), back.casefold()
        if self._alphabet.is_byte_level:
            return back in (text, f" {text}")
        # SentencePiece marks the start of a text with a space, and takes one off again.
        text, back = text.replace("▁", " "), back.replace("▁", " ") if "▁" in text else back
        return back in (text, f" {text}", text.removeprefix(" "))

    def _same_loosely(self, text: str, back: str) -> bool:
        if self.unk and self.unk in back:
            return is_subsequence(skeleton(back.replace(self.unk, "")), skeleton(text))
        if self._alphabet.is_ctc:
            text, back = ("".join(c for c, _ in groupby(skeleton(each.replace("|", "")))) for each in (text, back))
            return text == back
        if "▁" in back and "▁" not in text:
            return False
        if (
            self._alphabet.marks_gaps
            and text.isascii()
            and text.isprintable()
            and WORD_GAP.findall(" ".join(text.lower().split())) != (WORD_GAP.findall(" ".join(back.lower().split())))
        ):
            return False
        return skeleton(text) == skeleton(back)
