"""What it is fair to compare between the class that AutoTokenizer picks and each other loader."""

import re
import unicodedata
from collections.abc import Callable

from tokaudit import Audit, Tokenizer

from .causes import steps, user_defined
from .comparison import Comparison

QUOTES = ("``", "''")


def pair(audit: Audit, other: Tokenizer) -> Comparison:
    tokenizer = audit.tokenizer
    if not other.is_native:
        return Comparison(tokenizer, other)
    added = {token.text for token in (*tokenizer.added, *audit.controls)}
    if other.name == "tokenizers":
        unshared = {token.text for token in tokenizer.added} - {token.text for token in other.added}
        if tokenizer.settings.get("split_special_tokens"):  # The file has no such setting.
            unshared |= {token.text for token in tokenizer.added if token.special}
        return Comparison(tokenizer, other, unshared=unshared)
    unshared = added - other.vocabulary.keys()
    if not tokenizer.pipeline:  # A Python class may keep tokens of its own without calling them added.
        size = len(other.vocabulary)
        unshared |= {piece for piece, id in tokenizer.vocabulary.items() if id >= size} - other.vocabulary.keys()
    if other.name == "mistral-common":
        # It takes control tokens from the structure of a chat, and never from text. Its ids are the model's own.
        controls = {other.pieces[id] for id in other.special_ids & other.pieces.keys()}
        return Comparison(tokenizer, other, unshared=unshared | {text for text in added | controls if text.strip()})
    if other.name != "sentencepiece":
        return Comparison(tokenizer, other, unshared=unshared)
    # sentencepiece never reads a control piece from text, and has no notion of cutting text at an added token.
    controls = added | audit.declared.sentencepiece_controls.keys()
    unshared |= {text for text in controls if text.strip()}  # Runs of whitespace are part of ordinary text.
    return Comparison(tokenizer, other, unshared=unshared, renumbered=controls, leave_out=_prepared(audit))


def spells_marker(audit: Audit, other: Tokenizer) -> Callable[[str], bool]:
    """Whether a text spells a user-defined piece shaped like `<fim_middle>`, which makes it edge text."""
    markers = [text for text in user_defined(audit, other) if re.fullmatch(r"▁?[<\[].+[>\]]", text)]
    pattern = re.compile("|".join(re.escape(text.lstrip("▁")) for text in markers) or "(?!)")
    return lambda text: bool(pattern.search(text))


def _prepared(audit: Audit) -> Callable[[str], bool]:
    """Whether the class is set to rewrite a text before SentencePiece sees it, as those of ALBERT and XLNet are."""
    config, normalizers = audit.files.json("tokenizer_config.json"), steps(audit.tokenizer, "normalizer")
    lowers = audit.tokenizer.settings.get("do_lower_case") or config.get("do_lower_case")
    strips = config.get("keep_accents") is False or any(step.get("type") == "StripAccents" for step in normalizers)
    quotes = [quote for quote in QUOTES if any(step.get("pattern") == {"String": quote} for step in normalizers)]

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
