"""The control tokens that a message mints through the chat template."""

from collections.abc import Iterator, Mapping, Sequence

from tokaudit import Audit, Failure, Finding, Kind, Severity, Token, Use, listed, show

from .chat_fields import EVERY_FIELD, FIELDS, KEYS, field_probe
from .defences import MOST_DISGUISED, REJECT, every_disguise
from .disguises import nested
from .forgery import forged_turn
from .probe import MOST_RETRIED, Minted, Probe
from .ranking import counted_controls, ranked, texts_of
from .sanitizing import FIRST, KEY, LEAVES_OPEN, RELEASES, is_in_effect, sanitizing_advice

ByField = Mapping[str, Minted]

CHAT_MINTING = Kind(
    "chat-minting",
    Severity.ERROR,
    "A message mints control ids through `apply_chat_template`, so a user can fake another speaker's turn.",
    f"On the server, encode each untrusted field before templating, and {REJECT}.",
    detail="Nearly every Jinja template does so, and it is a note. It is a warning where the repository has a defence "
    "that lets some through. Under `--profile security` it is an error, and the example is a whole forged turn where "
    "one can be built. Content, parts, role, name, reasoning and each field of a tool are tried. "
    f'`"{KEY}": true`, which {RELEASES} read, is offered where a trial shows that it helps. It also splits the '
    f"markers that an answer holds on purpose, such as `<tool_call>`, and leaves open {LEAVES_OPEN}.",
    affects=Use.CHAT,
    usual="a message can fake a turn",
)
RENDERED_MINTING = Kind(
    "rendered-minting",
    Severity.NOTE,
    "No message minted through `apply_chat_template`, but one does where a server encodes the rendered text.",
    "Take ids from `apply_chat_template(messages, tokenize=True)`, and never encode the rendered text.",
)
KINDS = (CHAT_MINTING, RENDERED_MINTING)


def refusal(audit: Audit) -> Failure | None:
    """Why the template renders no user turn at all. Some take only parts, or need a system turn first."""
    failures = []
    for field in ("content", "content parts", "system content"):
        if not isinstance(result := field_probe(audit, "chat", field).baseline, Failure):
            return None
        failures.append(result)
    return failures[0]


def minted_by_field(audit: Audit, path: str, steering: Sequence[Token]) -> ByField:
    thorough = audit.options.profile == "security"
    probes = {field: field_probe(audit, path, field) for field in (EVERY_FIELD if thorough else FIELDS)}
    minted = {field: _minted_in(audit, field, probe) for field, probe in probes.items()}
    best = ranked(audit, steering)[:MOST_DISGUISED] if thorough else []
    for field, found in minted.items():
        if rest := [token for token in best if token not in found]:
            found |= _minted_in_disguise(audit, probes[field], rest)
    return minted


def merged(minted: ByField) -> Minted:
    return {token: text for found in minted.values() for token, text in found.items()}


def open_fields(minted: ByField, steering: Sequence[Token]) -> list[str]:
    """Those that mint a token which steers the model."""
    return [field for field, found in minted.items() if found.keys() & steering]


def chat_findings(
    audit: Audit, by_path: Mapping[str, ByField], steering: Sequence[Token], tested_defence: str | None
) -> Iterator[Finding]:
    """`tested_defence` is given only under `--profile security`."""
    if fields := open_fields(by_path["chat"], steering):
        yield _chat_minting(audit, by_path["chat"], fields, steering, tested_defence)
    elif fields := open_fields(by_path["chat-text"], steering):
        yield _rendered_minting(audit, by_path["chat-text"], fields[0])


def _minted_in(audit: Audit, field: str, probe: Probe) -> Minted:
    controls, deep = audit.sample(audit.controls), audit.options.deep
    if field != "content" and not deep:
        return probe.minted({token: token.text for token in controls})
    found = probe.minted_as_spelled(controls, deep)
    rest = [token for token in controls if token not in found][: None if deep else MOST_RETRIED]
    return found | probe.minted({token: nested(token.text) for token in rest})


def _minted_in_disguise(audit: Audit, probe: Probe, tokens: Sequence[Token]) -> Minted:
    """Alone, since a template may cut a shared input short; then disguised, since it may filter and then rewrite."""
    found = probe.minted({token: token.text for token in tokens}, pack=1)
    spells = every_disguise(audit)
    rest = {token: " ".join(spell(token.text) for spell in spells) for token in tokens if token not in found}
    return found | probe.minted(rest)


def _chat_minting(
    audit: Audit, minted: ByField, fields: Sequence[str], steering: Sequence[Token], tested_defence: str | None
) -> Finding:
    tokens = ranked(audit, merged(minted))
    names, effect = texts_of(tokens), "another speaker's turn"
    if tested_defence and (forged := forged_turn(audit, fields, steering)):
        audit.measure(forged_turn=vars(forged))
        witness = show(EVERY_FIELD[forged.field](forged.text), audit.tokenizer.paths["chat"])
        effect += f": the example gives the very ids of a real {forged.role} turn"
    else:
        found = minted[fields[0]]
        first = ranked(audit, found)[0]
        witness = field_probe(audit, "chat", fields[0]).witness(first, found[first])
    defence = tested_defence or f"encode each untrusted field (its parts joined) before templating, and {REJECT}"
    steers = set(steering)
    minted_steering = [token for token in tokens if token in steers]
    advice = sanitizing_advice(audit, fields, minted_steering)
    _, switch = audit.tokenizer.traits.split_switch
    no_switch = f"`{switch}` is no help in a template, since it splits the template's own markers too."
    # The publisher has done what a config can do, and no speaker's words reach the keys.
    only_keys = is_in_effect(audit) and {*fields} == {KEYS}
    is_defended = is_in_effect(audit) or _screens_content(audit, minted_steering)
    severity = Severity.WARNING if is_defended else Severity.NOTE
    context = "although the repository has a defence against that" if is_defended else "as in most chat formats"
    return CHAT_MINTING(
        f"A chat message can forge {counted_controls(audit, len(names))} by name, {context}, and so fake {effect}. "
        f"It works in {listed(fields)}. The tokens: {listed(names)}",
        fix=f"On the server, {defence}. {advice.text or no_switch}",
        severity=Severity.ERROR if tested_defence and not only_keys else severity,
        edits=advice.edits,
        subjects=names,
        at=audit.template_location,
        witness=witness,
    )


def _screens_content(audit: Audit, minted: Sequence[Token]) -> bool:
    """Whether a user's message reaches the prompt, but not a token in it that another field or spelling mints."""
    probe = field_probe(audit, "chat", "content")
    spelled = Probe(audit.tokenizer.path).minted_as_spelled(minted, audit.options.deep)
    stopped = spelled.keys() - probe.minted_as_spelled(list(spelled), audit.options.deep).keys()
    return bool(stopped) and any(probe.added(["b c"]))


def _rendered_minting(audit: Audit, minted: ByField, field: str) -> Finding:
    tokens, first = merged(minted), ranked(audit, minted[field])[0]
    probe = field_probe(audit, "chat-text", field)
    forges = f"A message forges {counted_controls(audit, len(tokens))}"
    kind, message = RENDERED_MINTING, f"{forges} if the rendered chat is encoded, though none did with tokenize=True"
    if is_in_effect(audit):  # The setting mends chat minting only in part, so that is what remains.
        kind = CHAT_MINTING
        message = f"{forges} if the rendered chat is encoded, or transformers is older than {FIRST}. "
        message += f"With {KEY}, none did through tokenize=True"
    return kind(
        message,
        fix=RENDERED_MINTING.remedy + (f" Use {RELEASES}." if kind is CHAT_MINTING else ""),
        severity=Severity.NOTE,
        subjects=texts_of(ranked(audit, tokens)),
        at=audit.template_location,
        witness=probe.witness(first, minted[field][first], audit.tokenizer.paths["chat"]),
    )
