"""What it is fair to compare between the class that AutoTokenizer picks and each other loader, by its traits."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from tokaudit import Audit, Failure, Spellings, Tokenizer

from .causes import adds_own_space, user_defined
from .comparison import Comparison

QUOTES = ("``", "''")


def pair(audit: Audit, other: Tokenizer) -> Comparison:
    tokenizer = audit.tokenizer
    if not other.is_native:
        return Comparison(tokenizer, other)
    unshared = _lacking(audit, other)
    if not other.traits.reads_controls:
        # Runs of whitespace are added tokens too, but they are part of ordinary text.
        unshared |= {text for text in _controls(audit, other) if text.strip()}
    elif tokenizer.settings.get("split_special_tokens"):  # Only transformers reads that setting.
        unshared |= {token.text for token in tokenizer.added if token.special}
    if not other.traits.renumbered:
        return Comparison(tokenizer, other, unshared=unshared, leave_out=_composed(tokenizer))
    is_rewritten = _rewritten(audit)
    return Comparison(
        tokenizer,
        other,
        unshared=unshared,
        renumbered=_controls(audit, other),
        # The class cuts a prompt at its markers, so such a library never gets a whole one.
        leave_out=lambda text: text in audit.prompts or is_rewritten(text),
        spaced=adds_own_space(audit, other),
    )


def source_libraries(audit: Audit) -> list[Tokenizer]:
    """The native libraries that speak for the repository. A conversion may itself be at fault, so it does not."""
    return [other for other in audit.others.values() if other.is_native and not other.traits.is_conversion]


def decodings(audit: Audit, lists: Sequence[Sequence[int]]) -> list[list[str | Failure]]:
    """Each right way to decode the lists. Programs differ on whether they clean up spaces."""
    tokenizer = audit.tokenizer
    readings = [tokenizer.decode(lists, may_fail=True)]
    if not tokenizer.is_native:
        readings.append(tokenizer.decode(lists, may_fail=True, clean_up_tokenization_spaces=False))
    references = (other for other in source_libraries(audit) if other.traits.is_reference)
    return readings + [other.decode(lists, may_fail=True) for other in references]


def finds_added(library: Tokenizer) -> bool:
    """Whether it is meant to find the repository's added tokens in text."""
    return library.traits.knows_added and library.traits.reads_controls


def spells_marker(audit: Audit, other: Tokenizer) -> Callable[[str], bool]:
    """Whether a text spells a user-defined piece shaped like `<fim_middle>`, which makes it edge text."""
    markers = (text for text in user_defined(audit, other) if re.fullmatch(r"▁?[<\[].+[>\]]", text))
    return Spellings(text.lstrip("▁") for text in markers).occur_in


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


def _composed(tokenizer: Tokenizer) -> Callable[[str], bool] | None:
    """Whether a class in Python puts a text into NFC first, as Qwen's does. A file of ranks cannot say so."""
    if tokenizer.pipeline:
        return None
    apart, composed = tokenizer.path.bare.encode(["e\u0301", "é"], may_fail=True)
    return (lambda text: not unicodedata.is_normalized("NFC", text)) if apart == composed else None


def _rewritten(audit: Audit) -> Callable[[str], bool]:
    """Whether the class is set to rewrite a text before the library sees it, as those of ALBERT and XLNet are."""
    config, normalizers = audit.files.json("tokenizer_config.json"), audit.tokenizer.steps("normalizer")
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
