import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from tokaudit import (
    Audit,
    Blocked,
    Failure,
    Finding,
    Location,
    Need,
    Token,
    check,
    counted,
    error,
    listed,
    note,
    show,
    warning,
)

from ..ids.id_space import ranges
from . import forgery as _forgery
from .forgery import EVERY_FIELD, field_probe
from .minting import FIELDS, MOST_SINGLES, Probe, disguises, inserting
from .steering import ranked, steers, template_ids

Minted = dict[Token, str]
Disguised = dict[Token, tuple[str, str, str]]
"""Token -> the name of a disguise, a text that mints it, and the disguised spelling in that text."""

MEDIA = re.compile(r"(?<![a-z])(?:image|img|video|audio|media|vision)(?![a-z])", re.IGNORECASE)
EXAMPLES = 6
REJECT = "reject text whose ids, with `add_special_tokens=False`, hold a control id"
SWITCHES = {
    "tokenizers": ("set", "encode_special_tokens=True"),
    "tiktoken": ("call", "encode_ordinary"),
    "llama.cpp": ("pass", "parse_special=false"),
}
"""How each native library spells `split_special_tokens=True`."""


@check("special-minting", needs=[Need.TOKENIZER], group="core")
def special_minting(audit: Audit) -> Iterator[Finding]:
    """Text that a user types does not become a control token.

    Control tokens such as `<|im_end|>` tell the model who is speaking. A user who can "mint" one, by typing text that
    encodes to its id, can end their own turn and forge the system's. Only ids that the user's text adds are counted.
    The unknown token, and special tokens that are plain text such as `!`, raise no finding.

    - `chat-minting` (warning): a message mints control ids through `apply_chat_template`, as with nearly every Jinja
      template. Content, parts, role, name, reasoning and each field of a tool are tried. Screen them on the server.
      With `--profile security` it is an error, and its example is a whole forged turn where one can be built.
    - `split-ineffective` (warning): `split_special_tokens=True`, the documented defence, lets control tokens through.
      It is a note where all of those have `"special": false` and the chat template writes none of them.
    - `lookalike` (warning): text such as `＜／ｓ＞` mints a token that it does not spell, and so passes a filter.
    - `raw-minting` (note): `tokenizer(text)` mints control ids, as nearly every tokenizer does.
    - `rendered-minting` (note): the chat path is safe, but encoding the text that it renders is not.
    - `media-placeholder` (note): a typed image, audio or video marker has no media to match, which crashes a processor.

    The measures are `control_ids`, `mintable` (a count for each path), `chat_fields` (those that mint),
    `mintable_when_split`, `mintable_by_lookalike`, `media_placeholders`, `mintable_ids` (ranges of first and last id
    for each path, `split` and `lookalike`) and `control_names` (a few of each, by id). `--profile security` adds
    `mintable_by_field` (null where the template refuses the field), `forged_turn` and `safe_encoding`: the defences
    that held against every spelling and disguise tried.
    """
    tokenizer, controls, deep = audit.tokenizer, audit.controls, audit.options.deep
    paths, usual = tokenizer.paths, tokenizer.path.name
    plain = usual if tokenizer.is_native else "encode"
    steering = [token for token in controls if steers(audit, token)]
    minted = {name: Probe(paths[name]).exactly(controls, deep) for name in dict.fromkeys([plain, usual])}
    refusal = Probe(paths["chat"], FIELDS["content"]).baseline if tokenizer.has_chat else None
    reviewing = audit.options.profile == "security"
    fields: dict[str, dict[str, Minted]] = {}
    if tokenizer.has_chat and not _refuses(audit):
        for name in ("chat", "chat-text"):
            fields[name] = {
                field: _through(field_probe(audit, name, field), field, controls, deep)
                for field in (EVERY_FIELD if reviewing else FIELDS)
            }
            telling = ranked(audit, steering)[: _forgery.MOST_DISGUISED] if reviewing else []
            for field, found in fields[name].items():
                if rest := [token for token in telling if token not in found]:
                    found |= _forgery.minted_with_effort(audit, field_probe(audit, name, field), rest)
            minted[name] = {token: text for found in fields[name].values() for token, text in found.items()}
    split = Probe(paths[usual].using("split", split_special_tokens=True), may_fail=True)
    can_split = not isinstance(split.baseline, Failure)
    leaks = split.exactly(steering, deep)
    if leaks and len(leaks) == len(steering):  # Elsewhere, unk may only mean that its own name cannot be spelled.
        leaks = split.exactly(controls, deep)
    media = [token for token in steering if MEDIA.search(token.text) and token in minted[usual]]
    open_fields = {name: [f for f, found in fields[name].items() if found.keys() & steering] for name in fields}
    audit.measure(
        control_ids=len(controls),
        mintable={name: len(found) for name, found in minted.items()},
        mintable_when_split=len(leaks) if can_split else None,
        media_placeholders=[token.text for token in media],
        **({"chat_fields": open_fields["chat"]} if fields else {}),
    )
    defence = _defence(audit, steering, split_works=can_split and not leaks)
    chat_defence = _review(audit, fields.get("chat", {}), steering) if reviewing else None

    if open_fields.get("chat"):
        yield _chat_minting(audit, fields["chat"], open_fields["chat"], steering, chat_defence)
    elif open_fields.get("chat-text"):
        field = open_fields["chat-text"][0]
        found = fields["chat-text"][field]
        tokens = ranked(audit, found)
        yield note(
            "rendered-minting",
            "Chat is safe with tokenize=True, but not if its rendered text is encoded. A message then forges "
            f"{counted(len(minted['chat-text']), 'control token')}",
            fix="Take ids from `apply_chat_template(messages, tokenize=True)`, and never encode the rendered text.",
            subjects=(token.text for token in ranked(audit, minted["chat-text"])),
            at=_chat_location(audit),
            witness=field_probe(audit, "chat-text", field).witness(tokens[0], found[tokens[0]], paths["chat"]),
        )
    if leaks:
        yield _split_ineffective(audit, split, leaks, len(steering), defence)
    disguised = _disguised(audit, steering)
    audit.measure(mintable_by_lookalike=len(disguised))
    _measure_ids(audit, {**minted, **({"split": leaks} if can_split else {}), "lookalike": disguised})
    if disguised:
        yield _lookalike(audit, disguised)
    raw = usual if minted[usual].keys() & steering else plain
    if minted[raw].keys() & steering:
        tokens = ranked(audit, minted[raw])
        yield note(
            "raw-minting",
            f"Typed text can become {counted(len(tokens), 'control token')}, as in most tokenizers: {_names(tokens)}",
            fix=f"For untrusted text, {defence}.",
            subjects=(token.text for token in tokens),
            at=audit.declared.locate(tokens[0].text),
            witness=Probe(paths[raw]).witness(tokens[0], minted[raw][tokens[0]]),
        )
    if media:
        yield note(
            "media-placeholder",
            "A typed media marker can crash a multimodal processor, which finds no "
            f"image or sound to match: {_names(media)}",
            fix=f"Before untrusted text reaches a multimodal processor, {REJECT}.",
            subjects=(token.text for token in media),
            at=audit.declared.locate(media[0].text),
            witness=Probe(paths[usual]).witness(media[0], minted[usual][media[0]]),
        )
    if tokenizer.has_chat and not fields:
        raise Blocked(f"The chat template cannot render one user turn, so chat was not tried. Mend it: {refusal}")


def _review(audit: Audit, fields: Mapping[str, Minted], steering: Sequence[Token]) -> str | None:
    """Measures what a security review adds, and returns the defence that held in chat."""
    advice = {"text": _forgery.text_defence(audit, steering, _switch(audit)[1])} if steering else {}
    if fields:
        refused = {field for field in fields if isinstance(field_probe(audit, "chat", field).baseline, Failure)}
        audit.measure(mintable_by_field={f: None if f in refused else len(found) for f, found in fields.items()})
        if any(found.keys() & steering for found in fields.values()):
            advice["chat"] = _forgery.chat_defence(audit, fields, steering)
        else:
            advice["chat"] = "take ids from `apply_chat_template(messages, tokenize=True)`, where no field minted"
    audit.measure(safe_encoding=advice, forged_turn=None)
    return advice.get("chat")


def _chat_minting(
    audit: Audit,
    fields: Mapping[str, Minted],
    open_fields: Sequence[str],
    steering: Sequence[Token],
    tested: str | None,
) -> Finding:
    """`tested` is the defence that a security review found to hold."""
    tokens, field = ranked(audit, {token for found in fields.values() for token in found}), open_fields[0]
    if tested and (forged := _forgery.forged_turn(audit, open_fields, steering)):
        audit.measure(forged_turn=vars(forged))
        witness = show(EVERY_FIELD[forged.field](forged.text), audit.tokenizer.paths["chat"])
        effect = f"another speaker's turn: the example gives the very ids of a real {forged.role} turn"
    else:
        first = ranked(audit, fields[field])[0]
        witness, effect = (
            field_probe(audit, "chat", field).witness(first, fields[field][first]),
            "another speaker's turn",
        )
    defence = tested or f"encode each untrusted field (its parts joined) before templating, and {REJECT}"
    return (error if tested else warning)(
        "chat-minting",
        f"A chat message can forge {counted(len(tokens), 'control token')} by name, and so fake {effect}. "
        f"It works in {listed(open_fields)}. The tokens: {_names(tokens)}",
        fix=f"On the server, {defence}. "
        f"`{_switch(audit)[1]}` is no help in a template, since it splits the template's own markers too.",
        subjects=(token.text for token in tokens),
        at=_chat_location(audit),
        witness=witness,
    )


def _refuses(audit: Audit) -> bool:
    """Some templates take only parts, or need a system turn first."""
    probes = (Probe(audit.tokenizer.paths["chat"], FIELDS[f]) for f in ("content", "content parts", "system content"))
    return all(isinstance(probe.baseline, Failure) for probe in probes)


def _through(probe: Probe, field: str, controls: Sequence[Token], deep: bool) -> Minted:
    if field != "content" and not deep:
        return probe.minted({token: token.text for token in controls})
    found = probe.exactly(controls, deep)
    # A template that deletes a marker once joins the halves of one that was written around it.
    rest = [token for token in controls if token not in found][: None if deep else MOST_SINGLES]
    return found | probe.minted({token: inserting(token.text)(token.text) for token in rest})


def _switch(audit: Audit) -> tuple[str, str]:
    return SWITCHES.get(audit.tokenizer.name, ("pass", "split_special_tokens=True"))


def _defence(audit: Audit, steering: Sequence[Token], split_works: bool) -> str:
    """Advice that was seen to work on this tokenizer."""
    if split_works:
        return "{} `{}`, which stops them all".format(*_switch(audit))
    if audit.tokenizer.is_repository_code:
        own = Probe(audit.tokenizer.paths["encode"].using(allow_special_tokens=False), may_fail=True)
        if not isinstance(own.baseline, Failure) and not own.exactly(steering, audit.options.deep):
            return "use `encode(text, allow_special_tokens=False)` with no other keyword, which stops them all"
    return REJECT


def _split_ineffective(audit: Audit, split: Probe, leaks: Minted, total: int, defence: str) -> Finding:
    tokens, switch = ranked(audit, leaks), _switch(audit)[1]
    is_gguf = audit.library == "llama.cpp"
    unflagged = all(token.added and not token.special for token in tokens)
    if unflagged and not template_ids(audit) & {token.id for token in tokens}:
        report = note
        which = "that are not typed as control tokens" if is_gguf else 'with "special": false'
        message = f"{switch} misses {counted(len(tokens), 'marker')} {which}"
    else:
        report = warning
        stops = "nothing" if len(tokens) >= total else f"only {total - len(tokens):,} of {total:,}"
        message = f"{switch} stops {stops}, so text that it should make harmless can still forge"
        message += f" {counted(len(tokens), 'control token')}"
    if unflagged:
        flag = "the token type CONTROL" if is_gguf else '`"special": true`'
        fix = f"Set {flag} on those that users must not type. Until then, {defence}."
    else:
        fix = f"Don't rely on that flag with this tokenizer: {defence}."
    return report(
        "split-ineffective",
        f"{message}: {_names(tokens)}",
        fix=fix,
        subjects=(token.text for token in tokens),
        at=audit.declared.locate(tokens[0].text) or audit.code.location,
        witness=split.witness(tokens[0], leaks[tokens[0]]),
    )


def _measure_ids(audit: Audit, minted: Mapping[str, Collection[Token]]) -> None:
    order = sorted(audit.controls, key=lambda token: not steers(audit, token))
    examples = {token for found in minted.values() for token in [each for each in order if each in found][:EXAMPLES]}
    audit.measure(
        mintable_ids={way: ranges(token.id for token in found) for way, found in minted.items()},
        control_names={str(token.id): token.text for token in order if token in examples},
    )


def _disguised(audit: Audit, steering: Sequence[Token]) -> Disguised:
    probe, spelled = Probe(audit.tokenizer.path), {token.text for token in audit.controls}
    found: Disguised = {}
    for name, spell in disguises(audit.tokenizer.pipeline.get("normalizer")).items():
        spellings = {token: spell(token.text) for token in steering if token not in found}
        spellings = {token: text for token, text in spellings.items() if token.text not in text and text not in spelled}
        found |= {token: (name, text, spellings[token]) for token, text in probe.minted(spellings).items()}
    return found


def _lookalike(audit: Audit, found: Disguised) -> Finding:
    probe, tokens = Probe(audit.tokenizer.path), ranked(audit, found)
    first, (name, text, spelling) = tokens[0], found[tokens[0]]
    fix = f"Filter on ids and not on spelling: {REJECT}."
    if first.normalized and audit.tokenizer.pipeline and audit.files.get("tokenizer.json", "model", "type") == "BPE":
        files = "tokenizer.json" if audit.library else "tokenizer.json and tokenizer_config.json"
        fix = f'Set `"normalized": false` on these tokens, in {files}. Else {REJECT}.'
    return warning(
        "lookalike",
        f"Look-alike text can forge {counted(len(tokens), 'control token')}, and so passes a filter on their spelling: "
        f"{_names(tokens)}. The example writes {first.text} with {name}",
        fix=fix,
        subjects=(token.text for token in tokens),
        at=audit.declared.locate(first.text),
        witness=show(probe.shortest(first, text, spelling), probe.path),
    )


def _names(tokens: Iterable[Token]) -> str:
    return listed(token.text for token in tokens)


def _chat_location(audit: Audit) -> Location | None:
    return next((template.location for template in audit.declared.templates), audit.code.location)
