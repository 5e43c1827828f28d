"""Advice against minting. Each defence is tried on the tokenizer before it is advised."""

from collections.abc import Iterable, Sequence

from tokaudit import Audit, Token, answered

from .chat_fields import EVERY_FIELD
from .disguises import Spell, disguises, nested
from .probe import Probe
from .ranking import ranked

MOST_DISGUISED = 8
REJECT = "reject text whose ids, with `add_special_tokens=False`, hold a control id"
SCREEN = 'reject a field (its parts joined) if `tok(field, add_special_tokens=False)["input_ids"]` holds a control id'
COUNT = (
    "encode the conversation twice, once with a harmless word in each untrusted field, and reject it if "
    "any control id occurs more often with the real text"
)


def split_probe(audit: Audit) -> Probe:
    """The usual path, told to read control tokens as plain text."""
    return Probe(audit.tokenizer.path.using("split", split_special_tokens=True), may_fail=True)


def every_disguise(audit: Audit) -> list[Spell]:
    """The look-alikes, and those that work only through a template's own filters."""
    return [*disguises(audit.tokenizer).values(), str.upper, nested]


def plain_defence(audit: Audit, steering: Sequence[Token], split_works: bool) -> str:
    """What stops every control token's own spelling."""
    if split_works:
        verb, switch = audit.tokenizer.traits.split_switch
        return f"{verb} `{switch}`, which stops them all"
    if (own := _own_keyword_probe(audit)) and own.works and not own.minted_as_spelled(steering, audit.options.deep):
        return "use `encode(text, allow_special_tokens=False)` with no other keyword, which stops them all"
    return REJECT


def text_defence(audit: Audit, steering: Sequence[Token]) -> str:
    """What stops the disguises too, outside chat."""
    texts, (_, switch) = _attacks(audit, steering), audit.tokenizer.traits.split_switch
    tried = f"None of {len(texts):,} spellings and disguises minted that way"
    if (split := split_probe(audit)).works and not split.mints_any(texts, steering):
        how = f"`{switch}`" if audit.tokenizer.is_native else f"`tok(text, {switch})`"
        return f"use {how}. {tried}"
    if (own := _own_keyword_probe(audit)) and own.works and not own.mints_any(texts, steering):
        return f"use `tok.encode(text, allow_special_tokens=False)` with no other keyword. {tried}"
    return f"`{switch}` does not stop every control token, so encode the text and reject it if those very ids hold one"


def chat_defence(audit: Audit, fields: Iterable[str], steering: Sequence[Token]) -> str:
    """A template may itself turn text that passed `SCREEN` into a marker, as one that lowers its case does."""
    passing = _past_the_screen(audit, _attacks(audit, steering), steering)
    for field in fields:
        probe = Probe(audit.tokenizer.paths["chat"], EVERY_FIELD[field], may_fail=True)
        # Alone too, since a template may trim only the ends, or refuse a shared input for one of its words.
        if probe.mints_any([" ".join(passing), *(passing if field == "content" else ())], steering):
            return f"screening a field's own ids is not enough here, so {COUNT}"
    return f"{SCREEN}. No tried text got past that"


def _own_keyword_probe(audit: Audit) -> Probe | None:
    """Classes that repositories ship often have a keyword of their own for splitting."""
    if not audit.tokenizer.is_repository_code:
        return None
    return Probe(audit.tokenizer.paths["encode"].using(allow_special_tokens=False), may_fail=True)


def _attacks(audit: Audit, steering: Sequence[Token]) -> list[str]:
    """Every control token's spelling, and the highest ranked ones in each disguise."""
    spells = every_disguise(audit)
    disguised = [spell(token.text) for token in ranked(audit, steering)[:MOST_DISGUISED] for spell in spells]
    return list(dict.fromkeys([*(token.text for token in steering), *disguised]))


def _past_the_screen(audit: Audit, texts: Sequence[str], steering: Sequence[Token]) -> list[str]:
    """The texts in which `SCREEN` sees no control id."""
    controls = {token.id for token in steering}
    results = audit.tokenizer.encode(texts)
    return [text for text, ids in answered(texts, results) if controls.isdisjoint(ids)]
