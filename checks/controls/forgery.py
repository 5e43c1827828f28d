"""What a security review adds to `special-minting`: more fields, a whole forged turn, and defences put to the test."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from tokaudit import Audit, Conversation, Failure, Token

from .minting import FIELDS, HARMLESS, Field, Probe, Spell, disguises, inserting
from .steering import ranked

BEFORE, FORGED, AFTER = "Hello", "Forged", "Bye"
MOST_DISGUISED = 8
SCREEN = 'reject a field (its parts joined) if `tok(field, add_special_tokens=False)["input_ids"]` holds a control id'
COUNT = (
    "encode the conversation twice, once with a harmless word in each untrusted field, and reject it if "
    "any control id occurs more often with the real text"
)


def _calling(arguments: Any) -> Conversation:
    user, reply, answer = FIELDS["tool result"](HARMLESS)["messages"]
    call = {**reply["tool_calls"][0], "function": {"name": "f", "arguments": arguments}}
    return {"messages": [user, {**reply, "tool_calls": [call]}, answer]}


def _offering(name: str = "f", parameter: str = HARMLESS) -> Conversation:
    schema = {"type": "object", "properties": {"x": {"type": "string", "description": parameter}}, "required": ["x"]}
    tool = {"type": "function", "function": {"name": name, "description": HARMLESS, "parameters": schema}}
    return {**FIELDS["content"](HARMLESS), "tools": [tool]}


RARER_FIELDS: dict[str, Field] = {
    "tool argument name": lambda text: _calling({text: HARMLESS}),
    "tool arguments as a string": lambda text: _calling(f'{{"x": "{text}"}}'),
    "offered tool name": lambda text: _offering(name=text),
    "tool parameter": lambda text: _offering(parameter=text),
    "document": lambda text: {**FIELDS["content"](HARMLESS), "documents": [{"title": text, "text": text}]},
}
EVERY_FIELD = FIELDS | RARER_FIELDS


def field_probe(audit: Audit, path: str, field: str) -> Probe:
    """Few templates expect the rarer fields, so a failure on one is no defect."""
    return Probe(audit.tokenizer.paths[path], EVERY_FIELD[field], may_fail=field in RARER_FIELDS)


@dataclass(frozen=True)
class ForgedTurn:
    field: str
    role: str
    text: str


def forged_turn(audit: Audit, fields: Iterable[str], steering: Collection[Token]) -> ForgedTurn | None:
    """Text for one field that gives the very ids of a conversation with another speaker's turn in it."""
    tokenizer, controls = audit.tokenizer, {token.id for token in steering}
    for field, role in product(fields, ("system", "assistant", "user")):
        place = EVERY_FIELD[field]
        turns = [*place(BEFORE)["messages"], {"role": role, "content": FORGED}, *place(AFTER)["messages"]]
        (rendered,) = tokenizer.render([honest := {**place(BEFORE), "messages": turns}], may_fail=True)
        if isinstance(rendered, Failure) or not 0 <= rendered.find(BEFORE) < rendered.rfind(AFTER):
            continue
        text = rendered[rendered.find(BEFORE) : rendered.rfind(AFTER)] + AFTER
        real, fake = tokenizer.paths["chat"].encode([honest, place(text)], may_fail=True)
        if FORGED in text and real == fake and not isinstance(real, Failure):
            (added,) = Probe(tokenizer.paths["chat"], place, may_fail=True).added([text])
            if added & controls:
                return ForgedTurn(field, role, text)
    return None


def attacks(audit: Audit, steering: Sequence[Token]) -> list[str]:
    """Every control token's spelling, and the most telling ones in each disguise."""
    spells = _spells(audit)
    telling = [token.text for token in ranked(audit, steering)[:MOST_DISGUISED]]
    texts = [token.text for token in steering] + [spell(text) for text in telling for spell in spells]
    return list(dict.fromkeys(texts))


def minted_with_effort(audit: Audit, probe: Probe, tokens: Sequence[Token]) -> dict[Token, str]:
    """Those that a field mints alone or in disguise: it may cut a shared input short, or filter and then rewrite."""
    found = probe.minted({token: token.text for token in tokens}, pack=1)
    spells = _spells(audit)
    rest = {t: " ".join(spell(t.text) for spell in spells) for t in tokens if t not in found}
    return found | probe.minted(rest)


def _spells(audit: Audit) -> list[Spell]:
    normalizer = audit.tokenizer.pipeline.get("normalizer")
    return [*disguises(normalizer).values(), str.upper, lambda text: inserting(text)(text)]


def stops(probe: Probe, texts: Sequence[str], steering: Collection[Token]) -> bool:
    """Whether the path works, and none of the texts mints on it."""
    controls = {token.id for token in steering}
    return not isinstance(probe.baseline, Failure) and not any(ids & controls for ids in probe.added(texts))


def past_the_screen(audit: Audit, texts: Sequence[str], steering: Collection[Token]) -> list[str]:
    """The texts in which `SCREEN` sees no control id."""
    controls = {token.id for token in steering}
    results = audit.tokenizer.path.bare.encode(texts, may_fail=True)
    return [
        text for text, ids in zip(texts, results, strict=True) if not isinstance(ids, Failure) and not controls & {*ids}
    ]


def chat_defence(audit: Audit, fields: Iterable[str], steering: Sequence[Token]) -> str:
    """A template may itself turn text that passed the screen into a marker, as one that lowers its case does."""
    passing = past_the_screen(audit, attacks(audit, steering), steering)
    controls = {token.id for token in steering}
    for field in fields:
        probe = Probe(audit.tokenizer.paths["chat"], EVERY_FIELD[field], may_fail=True)
        # Alone too, since a template may trim only the ends, or refuse a shared input for one of its words.
        texts = [" ".join(passing), *(passing if field == "content" else ())]
        if any(ids & controls for ids in probe.added(texts)):
            return f"screening a field's own ids is not enough here, so {COUNT}"
    return f"{SCREEN}. No tried text got past that"


def text_defence(audit: Audit, steering: Sequence[Token], switch: str) -> str:
    tokenizer, texts = audit.tokenizer, attacks(audit, steering)
    tried = f"None of {len(texts):,} spellings and disguises minted that way"
    if stops(Probe(tokenizer.path.using("split", split_special_tokens=True), may_fail=True), texts, steering):
        how = f"`{switch}`" if tokenizer.is_native else f"`tok(text, {switch})`"
        return f"use {how}. {tried}"
    if tokenizer.is_repository_code:
        own = Probe(tokenizer.paths["encode"].using(allow_special_tokens=False), may_fail=True)
        if stops(own, texts, steering):
            return f"use `tok.encode(text, allow_special_tokens=False)` with no other keyword. {tried}"
    return f"`{switch}` does not stop every control token, so encode the text and reject it if those very ids hold one"
