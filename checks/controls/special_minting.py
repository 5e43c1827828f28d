from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tokaudit import Audit, Blocked, Finding, Kind, Need, Severity, Token, Use, check, counted, listed, show
from tokaudit.catalog import causes
from tokaudit.core.id_ranges import ranges

from . import chat_minting
from .added_flags import copies, flag_edits
from .chat_fields import field_probe
from .chat_minting import ByField, chat_findings, merged, minted_by_field, open_fields, refusal
from .defences import REJECT, chat_defence, plain_defence, split_probe, text_defence
from .disguises import disguises
from .probe import Minted, Probe
from .ranking import MEDIA, counted_controls, ranked, steers, template_ids, texts_of
from .sanitizing import RELEASES, is_set
from .special_flag import parsed_markers

EXAMPLES = 6

SPLIT_INEFFECTIVE = Kind(
    "split-ineffective",
    Severity.WARNING,
    "`split_special_tokens=True`, the documented defence, lets control tokens through, so users can still forge them.",
    f'Set `"special": true` on the tokens that users must not type, unless a parser of the output needs them. '
    f"Else {REJECT}.",
    detail='A note where all of those have `"special": false` and the chat template writes none of them.',
    affects=Use.CHAT,
)
LOOKALIKE = Kind(
    "lookalike",
    Severity.WARNING,
    "Text such as `＜／ｓ＞` mints a control token that it does not spell, and so passes a filter.",
    f"Filter on ids and not on spelling: {REJECT}.",
    affects=Use.CHAT,
)
RAW_MINTING = Kind(
    "raw-minting",
    Severity.NOTE,
    "`tokenizer(text)` turns typed text into control tokens, as nearly every tokenizer does, so untrusted text can "
    "steer the model.",
    f"For untrusted text, pass `split_special_tokens=True` where that works. Else {REJECT}.",
    usual="typed text can become control tokens",
)
MEDIA_PLACEHOLDER = Kind(
    "media-placeholder",
    Severity.NOTE,
    "A typed image, audio or video marker has no media to match, which crashes a processor.",
    f"Before untrusted text reaches a multimodal processor, {REJECT}.",
)
KINDS = (*chat_minting.KINDS, SPLIT_INEFFECTIVE, LOOKALIKE, RAW_MINTING, MEDIA_PLACEHOLDER)


class _Disguised(NamedTuple):
    disguise: str
    spelling: str
    text: str
    """An input that holds the spelling, and mints the token."""


_WAYS = {
    "encode": "tok.encode()",
    "call": "tok()",
    "chat": "the chat template",
    "chat-text": "a chat that is rendered first",
}


def _headline(measures: Mapping[str, Any]) -> str | None:
    if not (total := measures["control_ids"]):
        return None
    ways: dict[int, list[str]] = {}
    for path, count in measures["mintable"].items():
        ways.setdefault(count, []).append(_WAYS.get(path, path))
    tokens = counted(total, "sampled control token" if "sampled_tokens" in measures else "control token")
    if len(ways) == 1:
        return f"typed text can produce {_share(max(ways), total)} of the {tokens}"
    shares = (f"{_share(count, total)} through {listed(names)}" for count, names in ways.items())
    return f"of the {tokens}, typed text can produce {', and '.join(shares)}"


def _share(count: int, total: int) -> str:
    return "all" if count == total else f"{count:,}" if count else "none"


@check("special-minting", needs=[Need.TOKENIZER], group="core", kinds=KINDS, headline=_headline)
def special_minting(audit: Audit) -> Iterator[Finding]:
    """Text that a user types does not become a control token.

    Control tokens such as `<|im_end|>` tell the model who is speaking. A user who can "mint" one, by typing text that
    encodes to its id, can end their own turn and forge the system's. Only ids that the user's text adds are counted.
    The unknown token, and special tokens that are plain text such as `!`, raise no finding. For a model without a
    chat format, which has no turn to forge, every finding is a note.

    The measures are `control_ids`, `mintable` (a count for each path), `chat_fields` (those that mint),
    `mintable_when_split`, `mintable_by_lookalike`, `media_placeholders`, `mintable_ids` (ranges of first and last id
    for each path, `split` and `lookalike`) and `control_names` (a few of each, by id). `--profile security` adds
    `mintable_by_field` (null where the template refuses the field), `forged_turn` and `safe_encoding`: the defences
    that held against every spelling and disguise tried.
    """
    tokenizer, controls = audit.tokenizer, audit.sample(audit.controls)
    steering = [token for token in controls if steers(audit, token)]
    usual, probes = tokenizer.path.name, _text_probes(audit)
    minted = {name: probe.minted_as_spelled(controls, audit.options.deep) for name, probe in probes.items()}
    refused = refusal(audit) if tokenizer.has_chat else None
    chat_paths = ("chat", "chat-text") if tokenizer.has_chat and refused is None else ()
    chats = {name: minted_by_field(audit, name, steering) for name in chat_paths}
    minted |= {name: merged(by_field) for name, by_field in chats.items()}
    can_split, leaks = split_probe(audit).works, _leaks(audit, steering)
    media = [token for token in steering if MEDIA.search(token.text) and token in minted[usual]]
    audit.measure(
        control_ids=len(audit.controls),
        mintable={name: len(found) for name, found in minted.items()},
        mintable_when_split=len(leaks) if can_split else None,
        media_placeholders=texts_of(media),
        **({"chat_fields": open_fields(chats["chat"], steering)} if chats else {}),
    )
    defence = plain_defence(audit, steering, split_works=can_split and not leaks)
    tested = _test_defences(audit, chats.get("chat", {}), steering) if audit.options.profile == "security" else {}

    if chats:
        yield from chat_findings(audit, chats, steering, tested.get("chat"))
    if leaks:
        yield _split_ineffective(audit, leaks, len(steering), defence)
    disguised = _disguised(audit, steering)
    audit.measure(mintable_by_lookalike=len(disguised))
    _measure_ids(audit, {**minted, **({"split": leaks} if can_split else {}), "lookalike": disguised})
    if disguised:
        yield _lookalike(audit, disguised)
    if raw := next((name for name in reversed(probes) if minted[name].keys() & steering), None):
        yield _raw_minting(audit, probes[raw], minted[raw], defence)
    if media:
        yield _media_placeholder(audit, probes[usual], media, minted[usual][media[0]])
    if refused is not None:
        raise Blocked(f"The chat template cannot render one user turn, so chat was not tried. Mend it: {refused}")


def _text_probes(audit: Audit) -> dict[str, Probe]:
    """One for transformers' `encode`, then one for the usual path."""
    tokenizer = audit.tokenizer
    first = tokenizer.path if tokenizer.is_native else tokenizer.paths["encode"]
    if not Probe(first).works:
        audit.block(f"`{first.name}` fails on one word, so what it mints was not measured.")
        first = tokenizer.path
    return {path.name: Probe(path) for path in (first, tokenizer.path)}


def _media_placeholder(audit: Audit, probe: Probe, media: Sequence[Token], text: str) -> Finding:
    return MEDIA_PLACEHOLDER(
        "A typed media marker can crash a multimodal processor, which finds no "
        f"image or sound to match: {listed(texts_of(media))}",
        subjects=texts_of(media),
        at=audit.declared.locate(media[0].text),
        witness=probe.witness(media[0], text),
    )


def _leaks(audit: Audit, steering: Sequence[Token]) -> Minted:
    """The tokens that text mints although `split_special_tokens` is on."""
    probe, deep = split_probe(audit), audit.options.deep
    leaks = probe.minted_as_spelled(steering, deep)
    # The unknown token counts only where nothing is stopped: its id may just mean that its name cannot be encoded.
    stops_none = leaks and len(leaks) == len(steering)
    return probe.minted_as_spelled(audit.sample(audit.controls), deep) if stops_none else leaks


def _test_defences(audit: Audit, chat: ByField, steering: Sequence[Token]) -> dict[str, str]:
    """The defences that held, for `text` and for `chat`. It takes the measures of the security profile."""
    advice = {"text": text_defence(audit, steering)} if steering else {}
    if chat:
        accepted = {field for field in chat if field_probe(audit, "chat", field).works}
        audit.measure(mintable_by_field={f: len(found) if f in accepted else None for f, found in chat.items()})
        if open_fields(chat, steering):
            advice["chat"] = chat_defence(audit, chat, steering)
        else:
            advice["chat"] = "take ids from `apply_chat_template(messages, tokenize=True)`, where no field minted"
            advice["chat"] += f", in {RELEASES}" if is_set(audit) else ""
    audit.measure(safe_encoding=advice, forged_turn=None)
    return advice


def _raw_minting(audit: Audit, probe: Probe, minted: Minted, defence: str) -> Finding:
    tokens = ranked(audit, minted)
    return RAW_MINTING(
        f"Typed text can become {counted_controls(audit, len(tokens))}, as in most tokenizers: "
        f"{listed(texts_of(tokens))}",
        fix=f"For untrusted text, {defence}.",
        subjects=texts_of(tokens),
        at=audit.declared.locate(tokens[0].text),
        witness=probe.witness(tokens[0], minted[tokens[0]]),
    )


def _split_ineffective(audit: Audit, leaks: Minted, total: int, defence: str) -> Finding:
    tokens, (_, switch) = ranked(audit, leaks), audit.tokenizer.traits.split_switch
    is_gguf = audit.declared.is_gguf
    unflagged = all(token.added and not token.special for token in tokens)
    written = template_ids(audit)
    if unflagged and not written & {token.id for token in tokens}:
        severity = Severity.NOTE
        which = "that are not typed as control tokens" if is_gguf else 'with "special": false'
        message = f"{switch} misses {counted_controls(audit, len(tokens), 'marker')} {which}"
    else:
        severity = Severity.WARNING
        stops = "nothing" if len(tokens) >= total else f"only {total - len(tokens):,} of {total:,}"
        message = f"{switch} stops {stops}, so text that it should make harmless can still forge"
        message += f" {counted_controls(audit, len(tokens))}"
    parsed = parsed_markers(audit, tokens) if unflagged else []
    if unflagged and len(parsed) < len(tokens):
        flag = "the token type CONTROL" if is_gguf else '`"special": true`'
        but = f", but not on {listed(texts_of(parsed))}, which a parser of the output needs" if parsed else ""
        fix = f"Set {flag} on those that users must not type{but}. Until then, {defence}."
    else:
        fix = f"Don't rely on that flag with this tokenizer: {defence}."
    return SPLIT_INEFFECTIVE(
        f"{message}: {listed(texts_of(tokens))}",
        fix=fix,
        severity=severity,
        subjects=texts_of(tokens),
        at=audit.declared.locate(tokens[0].text) or audit.code.location,
        witness=split_probe(audit).witness(tokens[0], leaks[tokens[0]]),
        follows=[causes.not_special(token.text for token in tokens if token.id in written)] if unflagged else [],
    )


def _measure_ids(audit: Audit, minted: Mapping[str, Collection[Token]]) -> None:
    order = sorted(audit.sample(audit.controls), key=lambda token: not steers(audit, token))
    examples = {token for found in minted.values() for token in [each for each in order if each in found][:EXAMPLES]}
    audit.measure(
        mintable_ids={way: ranges(token.id for token in found) for way, found in minted.items()},
        control_names={str(token.id): token.text for token in order if token in examples},
    )


def _disguised(audit: Audit, steering: Sequence[Token]) -> dict[Token, _Disguised]:
    probe, spelled = Probe(audit.tokenizer.path), {token.text for token in audit.controls}
    found: dict[Token, _Disguised] = {}
    for name, spell in disguises(audit.tokenizer).items():
        spellings = {token: spell(token.text) for token in steering if token not in found}
        spellings = {token: text for token, text in spellings.items() if token.text not in text and text not in spelled}
        found |= {token: _Disguised(name, spellings[token], text) for token, text in probe.minted(spellings).items()}
    return found


def _lookalike(audit: Audit, found: Mapping[Token, _Disguised]) -> Finding:
    probe, tokens = Probe(audit.tokenizer.path), ranked(audit, found)
    first, example = tokens[0], found[tokens[0]]
    fix, edits = LOOKALIKE.remedy, []
    if first.normalized and audit.tokenizer.pipeline and audit.files.get("tokenizer.json", "model", "type") == "BPE":
        files = "tokenizer.json" if audit.library else "tokenizer.json and tokenizer_config.json"
        fix = f'Set `"normalized": false` on these tokens, in {files}. Else {REJECT}.'
        # After a normalizer that adds a prefix, the flag also decides the ids of the text beside the token.
        moves_text = any(step.get("type") in ("Prepend", "Strip") for step in audit.tokenizer.steps("normalizer"))
        if not moves_text and not audit.samples_tokens:
            texts = set(texts_of(tokens))
            flagged = [(file, t) for file, t in copies(audit) if t.normalized and t.text in texts]
            edits = flag_edits(audit, flagged, "normalized", False)
    return LOOKALIKE(
        f"Look-alike text can forge {counted_controls(audit, len(tokens))}, and so passes a filter on their "
        f"spelling: {listed(texts_of(tokens))}. The example writes {first.text} with {example.disguise}",
        fix=fix,
        edits=edits,
        subjects=texts_of(tokens),
        at=audit.declared.locate(first.text),
        witness=show(probe.shortest(first, example.text, example.spelling), probe.path),
    )
