"""The ids that the configs give roles such as BOS and padding, against the tokenizer's tokens for those roles."""

import re
from collections.abc import Iterator

from tokaudit import Audit, Edit, Finding, Kind, Severity, Token, Use, listed
from tokaudit.facts.config_ids import Setting, overriding
from tokaudit.facts.stops import exported_stops, never_stops, stops, unstopped
from tokaudit.source.files.names import GENERATION_CONFIG, MODEL_CONFIG, TOKENIZER_CONFIG

HARM = {
    "bos": "texts start with different tokens",
    "eos": "programs disagree on where a text ends",
    "pad": "the model can take padding for text, and text for padding",
    "decoder_start": "generation can start from the wrong token",
    **dict.fromkeys(["sep", "cls", "unk", "mask", "forced_bos", "forced_eos"], "the model looks for the wrong token"),
}
STAND_INS = {"bos": ("bos", "cls"), "eos": ("eos", "sep"), "forced_eos": ("eos", "sep")}
ONLY_IN_GENERATION = ("bos", "eos", "decoder_start", "forced_bos", "forced_eos")
DELIBERATE = {
    "bos": "That is usual for a chat model, whose prompts start with that token.",
    "eos": "That is usual for a chat model, which stops at the end of its turn.",
    "pad": "That is harmless: a model that generates only fills finished answers with it.",
    "unk": "That is harmless: the vocabulary spells every text in bytes, so none is unknown.",
}
DETAILS = {
    "bos": " A note where it is the token that opens a chat. Not reported where the tokenizer has no BOS and the "
    "decoder starts from `decoder_start_token_id`.",
    "eos": " An error where a model without a chat format stops only at tokens that end nothing, or any model at "
    "ordinary text. A note where a "
    "chat model stops at the end of its turn.",
    "pad": " A note where generation only fills finished answers with another control token.",
    "unk": " A note where it is another control token's, and the vocabulary spells every text.",
}
ENDS_SOMETHING = re.compile(r"end|eo[a-z](?![a-z])|stop|sep|return|/|user|human", re.IGNORECASE)

ROLE_KINDS = {
    role: Kind(
        f"{role.replace('_', '-')}-id",
        Severity.ERROR if role == "eos" else Severity.WARNING,
        f"A config's `{role}_token_id` does not fit the tokenizer, so {harm}.",
        "Set it to the id of the token that the model was trained with, and give the tokenizer the same token.",
        detail="A config, or the text model's config inside it, has another id for the role than the tokenizer, or the "
        "id of ordinary text, or of no token." + DETAILS.get(role, ""),
    )
    for role, harm in HARM.items()
}
KINDS = tuple(ROLE_KINDS.values())


def mismatches(audit: Audit, found: list[Setting]) -> Iterator[Finding]:
    for role in HARM:
        own = audit.vocab.roles.get(_token_keys(role)[0])
        if own and audit.vocab.is_made_up(own.text):
            continue
        if role == "bos" and not own and _has_decoder_start(audit, found):
            continue
        given = [each for each in found if each.role == role]
        if mismatched := _mismatched(audit, role, given, own):
            yield _finding(audit, given, mismatched, own)


def _token_keys(role: str) -> list[str]:
    """The role's own key, then those of its stand-ins."""
    return [f"{name}_token" for name in STAND_INS.get(role, (role,))]


def _mismatched(audit: Audit, role: str, given: list[Setting], own: Token | None) -> list[Setting]:
    """A stand-in is accepted, but only the role's own token is demanded."""
    roles = audit.vocab.roles
    holders = [roles[key].id for key in _token_keys(role) if key in roles]
    wrong = [each for each in given if not _fits(audit, each, holders, bool(own))]
    if role == "eos" and wrong:
        reported = never_stops(audit)
        unstopping = [
            each.ids
            for each in (*filter(None, [reported]), *exported_stops(audit))
            if each is reported or unstopped(audit.chat.endings, each.ids)
        ]
        wrong = [each for each in wrong if each.ids not in unstopping]
    if not wrong and not own and role != "eos" and len({each.ids for each in given}) > 1:
        return given
    return wrong


def _finding(audit: Audit, given: list[Setting], mismatched: list[Setting], own: Token | None) -> Finding:
    vocab, role = audit.vocab, given[0].role
    harmful = [each for each in mismatched if not _is_deliberate(audit, each, bool(own))]
    wrong, key = harmful or mismatched, _token_keys(role)[0]
    said = listed(f"{each} is {listed(map(vocab.describe, each.ids))}" for each in wrong)
    said += f", but the tokenizer's {key} is {own.text} ({own.id})" if own else ""
    severity, message, fix = Severity.WARNING, f"{said}, so {HARM[role]}.", _fix(audit, wrong, own)
    is_editable = harmful and not any(_would_freeze_eos(audit, each) for each in harmful)
    edits = _edits(audit, given, harmful) if is_editable else []
    if not harmful:
        severity, message = Severity.NOTE, f"{said}. {DELIBERATE[role]}"
        fix = f"None is needed. To make them agree: {fix}"
    elif not own and len({each.ids for each in given}) == 1:
        message = f"{said}, and the tokenizer has no {key}, so the model gives that role to no control token."
    elif own and not vocab.has_no_row(own.id) and role == "eos" and _runs_on(audit, wrong):
        severity, fix = Severity.ERROR, overriding(audit, wrong[0], own.id) or f"Set {listed(wrong)} to {own.id}."
        message = f"Generation never stops at the end of a text: {said}."
        if vocab.agreed_id(own.text) is not None:
            edits = [Edit(each.file, each.keys, [*each.ids, own.id]) for each in wrong if own.id not in each.ids]
    elif role == "eos" and any(_stops_at_text(audit, each) for each in wrong):
        severity, message = Severity.ERROR, f"Answers are cut off at ordinary text: {said}."
    # The place is that of the first mismatch even if it is deliberate, since its file is in the fingerprint.
    return ROLE_KINDS[role](
        message,
        fix=fix,
        severity=severity,
        subjects=mismatched,
        at=mismatched[0].at(audit),
        also=[*(each.at(audit) for each in mismatched[1:]), audit.declared.locate(own.text) if own else None],
        edits=edits,
        affects=Use.GENERATE if role in ONLY_IN_GENERATION and not _pools_at_eos(audit, role) else None,
    )


def _fix(audit: Audit, wrong: list[Setting], own: Token | None) -> str:
    role = wrong[0].role
    key = _token_keys(role)[0]
    if not own:
        return f"Set {listed(wrong)} to the id of the control token that the model was trained with."
    if audit.vocab.has_no_row(own.id):
        return (
            f"Set {key} in {TOKENIZER_CONFIG} to the token that the model was trained with: "
            "the present one has no embedding row."
        )
    if frozen := [each for each in wrong if _would_freeze_eos(audit, each)]:
        return (
            f"Give the tokenizer a pad_token that ends nothing, and set {listed(frozen)} to its id. "
            "Never give it the id of EOS: the embedding does not train the row of its padding."
        )
    if inherited := overriding(audit, wrong[0], own.id):
        return inherited
    ids = {id for each in wrong for id in each.ids}
    if role == "eos" and all(map(audit.vocab.is_marker, ids)):
        return f"Make the token that ends an answer the eos_token, or set {listed(wrong)} to {sorted({own.id, *ids})}."
    return f"Set {listed(wrong)} to {own.id}, or correct {key} in {TOKENIZER_CONFIG} if the config is right."


def _has_decoder_start(audit: Audit, found: list[Setting]) -> bool:
    """An encoder-decoder reads `bos_token_id` only where it has no `decoder_start_token_id`."""
    is_pair = not audit.model.has_config or bool(audit.model.is_encoder_decoder)
    return is_pair and any(each.role == "decoder_start" for each in found)


def _is_deliberate(audit: Audit, setting: Setting, has_own: bool) -> bool:
    """Whether the setting names another control token for a usual reason, which `DELIBERATE` gives."""
    if not all(map(audit.vocab.is_marker, setting.ids)) or (setting.role == "pad" and len(setting.ids) > 1):
        return False
    if setting.role == "pad":
        if _would_freeze_eos(audit, setting):
            return True
        # A fine-tune often pads with another token than its base, which only a pooling head would notice.
        return (
            setting.file == GENERATION_CONFIG
            or setting.is_restated
            or not has_own
            or (setting.file in audit.inherited and Use.GENERATE in audit.uses)
        )
    if setting.role == "unk":
        return audit.vocab.alphabet.has_bytes and not audit.vocab.alphabet.missing_bytes
    if setting.role not in DELIBERATE:
        return False
    texts = [audit.vocab.piece(id) or "" for id in setting.ids]
    if not audit.loaded:  # Without rendering, a token's place in the chat format is unknown.
        if audit.code.chat_framing and not audit.declared.templates:
            audit.caveat(f"The class's chat framing did not run, and is assumed to write {listed(texts)}.")
            return True
        return any(text in template.source for template in audit.declared.templates for text in texts)
    if setting.role == "bos":
        return any(prompt.startswith(text) for prompt in audit.plain_prompts for text in texts)
    return any(token.id in setting.ids for ending in audit.chat.endings[:1] for token in ending.tokens)


def _would_freeze_eos(audit: Audit, setting: Setting) -> bool:
    """Whether the tokenizer pads with its EOS. In the model's config that id becomes a row which is never trained."""
    pad, eos = (audit.vocab.roles.get(role) for role in ("pad_token", "eos_token"))
    is_generators = setting.role == "pad" and setting.file == MODEL_CONFIG and Use.GENERATE in audit.uses
    return is_generators and bool(pad and eos and pad.id == eos.id)


def _runs_on(audit: Audit, wrong: list[Setting]) -> bool:
    """Whether a model without a chat format stops only at control tokens that have no role and end nothing."""
    if Use.CHAT in audit.uses or (stop := stops(audit)) is None or stop not in wrong:
        return False
    has_role = {token.id for token in audit.vocab.roles.values()}
    return all(
        audit.vocab.is_marker(id) and id not in has_role and not ENDS_SOMETHING.search(audit.vocab.piece(id) or "")
        for id in stop.ids
    )


def _stops_at_text(audit: Audit, setting: Setting) -> bool:
    """A model may be meant to stop at a line break."""
    texts = (audit.vocab.text_of(id) or "" for id in setting.ids if not audit.vocab.is_marker(id))
    return (setting.is_restated or setting == stops(audit)) and any(map(str.strip, texts))


def _pools_at_eos(audit: Audit, role: str) -> bool:
    """Text towers such as CLIP's, and encoder-decoder classifiers, find a text's vector by `eos_token_id`."""
    is_tower = Use.SEE in audit.uses or "text_model" in audit.model.type
    return role == "eos" and (is_tower or bool(audit.model.is_encoder_decoder))


def _fits(audit: Audit, setting: Setting, holders: list[int], demanded: bool) -> bool:
    if setting.role in ("bos", "pad") and len(setting.ids) > 1:  # Only generation's stops may be several.
        return False
    if demanded and not {*holders} & {*setting.ids}:
        return False
    unseen = not audit.loaded and bool(audit.code.reference)  # The class may define ids that no file lists.
    return all(
        id in holders or audit.vocab.is_marker(id) or (unseen and audit.vocab.piece(id) is None) for id in setting.ids
    )


def _edits(audit: Audit, given: list[Setting], wrong: list[Setting]) -> list[Edit]:
    """Only where one config is out of step with the tokenizer's files, and no other config takes its side."""
    file, key = wrong[0].file, f"{wrong[0].role}_token"
    token = audit.vocab.roles.get(key)
    if not token or audit.vocab.agreed_id(token.text) is None:
        return []
    if any(each.file != file or len(each.ids) > 1 for each in wrong):
        return []
    if any(roles.get(key, token.text) != token.text for roles in audit.declared.special.values()):
        return []
    others = [each for each in given if each.file != file and each.keys == (f"{key}_id",)]
    if any(token.id not in each.ids for each in others):
        return []
    # Another control token may be meant: it takes a second config to overrule it, and a stop id is never removed.
    disputed = any(audit.vocab.is_marker(each.ids[0]) for each in wrong)
    if disputed and (not others or (file, key) == (GENERATION_CONFIG, "eos_token")):
        return []
    return [Edit(file, each.keys, token.id) for each in wrong]
