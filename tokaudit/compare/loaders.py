"""What it is fair to compare between the class that AutoTokenizer picks and each other loader, by its traits."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace

from tokaudit.compare.allowances import Allowances
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.encodings import Outcome
from tokaudit.compare.mismatch import Aspect
from tokaudit.compare.side import Side
from tokaudit.facts.audit import Audit
from tokaudit.facts.pieces import byte_piece
from tokaudit.programs.program import Program
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.source.files.names import TOKENIZER_CONFIG

IDLE_UNK = "which is harmless, since byte fallback leaves no text unknown"
_QUOTES = ("``", "''")


def idle_unk(ours: Tokenizer, other: Tokenizer) -> str | None:
    """The unknown token, where both spell every text in bytes, so that its id is of no account."""
    unknown = ours.roles.get("unk_token")
    has_bytes = all(byte_piece(byte) in each.vocabulary for each in (ours, other) for byte in range(256))
    if not (unknown and has_bytes) or unknown == ours.roles.get("pad_token"):
        return None
    encoded = (each.path.bare.encode(["\U00020000"], may_fail=True)[0] for each in (ours, other))
    spelled = (isinstance(ids, list) and len(ids) >= 4 for ids in encoded)
    return unknown.text if all(spelled) else None


def with_loader(audit: Audit, other: Tokenizer, known: Callable[[str], bool] = lambda text: False) -> Comparison:
    """A difference on a `known` text is reported elsewhere."""
    allowed = Allowances(by_piece=True, ties=True)
    is_prepared: Callable[[str], bool] = _never
    if other.is_native:
        allowed = replace(allowed, unshared=_unshared(audit, other))
        is_prepared = _rewritten(audit) if other.traits.renumbered else _composed(audit.tokenizer)
    if other.traits.renumbered:
        allowed = replace(allowed, renumbered=_controls(audit, other), spaced=adds_own_space(audit, other))

    def excused(aspect: Aspect, text: str) -> bool:
        if aspect in (Aspect.TEXT, Aspect.STREAM):
            # A loader need decode only the ids that it gives itself. A class may hide markers, such as timestamps.
            return allowed.spaced or "<|" in text or not comparison.bare.are(Outcome.SAME, [text])[0]
        # The class cuts a prompt at its markers, so such a library never gets a whole one.
        is_cut_first = other.traits.renumbered and text in audit.prompts
        return is_cut_first or is_prepared(text) or known(text)

    sides = Side(audit, audit.tokenizer), Side(audit, other)
    comparison = Comparison(*sides, replace(allowed, excused=excused), may_fail=False)
    return comparison


def source_libraries(audit: Audit) -> list[Tokenizer]:
    """The native libraries that speak for the repository. A conversion may itself be at fault, so it does not."""
    return [other for other in audit.others.values() if other.is_native and not other.traits.is_conversion]


def adds_own_space(audit: Audit, other: Program) -> bool:
    """Whether the class is set to put the space before a text, in place of a SentencePiece model that puts none.

    `"legacy": false` does so on every release: it turns the model's dummy prefix off, and may save the model so.
    """
    if other.file != audit.declared.sentencepiece_file or audit.files.get(TOKENIZER_CONFIG, "legacy") is not False:
        return False
    spaced = [spaces_a_word(each) for each in (audit.tokenizer, audit.reference or audit.tokenizer, other)]
    return spaced == [True, True, False]


def spaces_a_word(program: Program) -> bool:
    (ids,) = program.encode(["a"])
    return isinstance(ids, list) and "".join(map(program.spelling, ids)).startswith("▁")


def _never(text: str) -> bool:
    return False


def _unshared(audit: Audit, other: Tokenizer) -> set[str]:
    tokenizer, unshared = audit.tokenizer, _lacking(audit, other)
    if not other.traits.reads_controls:
        # Runs of whitespace are added tokens too, but they are part of ordinary text.
        return unshared | {text for text in _controls(audit, other) if text.strip()}
    if tokenizer.settings.get("split_special_tokens"):  # Only transformers reads that setting.
        return unshared | {token.text for token in tokenizer.added if token.special}
    return unshared


def _lacking(audit: Audit, other: Tokenizer) -> set[str]:
    """The tokens that the class keeps whole and the library was never given."""
    tokenizer = audit.tokenizer
    added = {token.text for token in tokenizer.added}
    unlisted = added - {token.text for token in other.added}
    if other.traits.is_reference:
        return unlisted
    own = added | {token.text for token in audit.controls}
    if not tokenizer.pipeline:  # A Python class may keep tokens of its own without calling them added.
        size = len(other.vocabulary)
        own |= {piece for piece, id in tokenizer.vocabulary.items() if id >= size}
    absent = own - other.vocabulary.keys()
    # A backend need not list its added tokens, and then its vocabulary has to tell.
    return absent | unlisted if other.traits.knows_added and other.added else absent


def _controls(audit: Audit, other: Tokenizer) -> set[str]:
    """The added and control tokens of both."""
    theirs = {other.pieces[id] for id in other.special_ids & other.pieces.keys()}
    return theirs | {token.text for token in (*audit.tokenizer.added, *audit.controls)}


def _composed(tokenizer: Tokenizer) -> Callable[[str], bool]:
    """Whether a class in Python puts a text into NFC first, as Qwen's does. A file of ranks cannot say so."""
    if tokenizer.pipeline:
        return _never
    apart, composed = tokenizer.path.bare.encode(["e\u0301", "é"], may_fail=True)
    return (lambda text: not unicodedata.is_normalized("NFC", text)) if apart == composed else _never


def _rewritten(audit: Audit) -> Callable[[str], bool]:
    """Whether the class is set to rewrite a text before the library sees it, as those of ALBERT and XLNet are."""
    config, normalizers = audit.files.json(TOKENIZER_CONFIG), audit.tokenizer.steps("normalizer")
    lowers = audit.tokenizer.settings.get("do_lower_case") or config.get("do_lower_case")
    strips = config.get("keep_accents") is False or any(step.get("type") == "StripAccents" for step in normalizers)
    quotes = [quote for quote in _QUOTES if any(step.get("pattern") == {"String": quote} for step in normalizers)]

    def changes(text: str) -> bool:
        if strips and any(unicodedata.category(c)[0] == "M" or not unicodedata.is_normalized("NFKD", c) for c in text):
            return True
        if config.get("split_by_punct") and any(unicodedata.category(c)[0] in "PS" for c in text):
            return True
        if lowers and (plain := unicodedata.normalize("NFKC", text)) != plain.lower():
            return True
        # The classes that rewrite quotes also part a comma from the digit before it.
        return bool(quotes and re.search(r"\d,", text)) or any(quote in text for quote in quotes)

    return changes
