"""The config's ids for images, video and sound, against the tokens whose names say that they stand for them."""

import re
from collections.abc import Collection, Iterable, Iterator

from tokaudit import Audit, Edit, Finding, Kind, Severity, Use, listed
from tokaudit.catalog import causes
from tokaudit.facts.config_ids import Setting
from tokaudit.source.files.names import GENERATION_CONFIG, TOKENIZER_CONFIG

_SYNONYMS = {
    **dict.fromkeys(["img", "patch"], "image"),
    **dict.fromkeys(["begin", "bos"], "start"),
    **dict.fromkeys(["pad", "placeholder", "soft", "context", "token", "of"], ""),
    "eos": "end",
    "vid": "video",
    "boi": "start image",
    "eoi": "end image",
    "boa": "start audio",
    "eoa": "end audio",
}
_TEXT_ROLES = ("bos_token", "eos_token", "pad_token")
_MEDIA = {"image", "video", "audio", "vision", "media"}

PLACEHOLDER_ID = Kind(
    "placeholder-id",
    Severity.ERROR,
    "An id such as `image_token_id` is not that of the medium's token, so the model does not find where the "
    "medium goes.",
    "Set it to the id of the token that the processor writes.",
    detail="A note where the tokenizer has no token for the medium, and no config shows that the model takes it.",
)
LANGUAGE_ID = Kind(
    "language-id",
    Severity.ERROR,
    "`lang_to_id` in generation_config.json disagrees with the vocabulary, so the model is asked for the "
    "wrong language.",
    "Copy the tokenizer's ids into lang_to_id.",
)
NAMED_ID = Kind(
    "named-id",
    Severity.WARNING,
    "An id such as `box_start_token_id` is not that of the token of the same name, so the model looks for another.",
    "Set it to the id of the token that the model was trained with.",
)
KINDS = (PLACEHOLDER_ID, LANGUAGE_ID, NAMED_ID)


def media_ids(audit: Audit, found: list[Setting]) -> Iterator[Finding]:
    faults: dict[Setting, str] = {}
    for setting in found:
        id = setting.ids[0]
        # A negative id is a mark that the model's own code puts in, and no token.
        if id < 0 or not _is_medium(setting.role):
            continue
        if fitting := _fitting(audit, setting.role):
            if id not in fitting:
                faults[setting] = f"the token for it is {' or '.join(map(audit.vocab.describe, fitting[:3]))}"
        elif audit.vocab.piece(id) is not None and not audit.vocab.is_marker(id):
            faults[setting] = "that is no placeholder"
        elif audit.vocab.piece(id) is None and not audit.code.reference:
            faults[setting] = "no text can produce that"
        elif taken := [role for role in _TEXT_ROLES if role in audit.vocab.roles and audit.vocab.roles[role].id == id]:
            faults[setting] = f"that is the {taken[0]}"
        elif _is_other_side(setting.role, audit.vocab.piece(id) or ""):
            faults[setting] = "that marks the other side of a medium"
    if faults:
        said = (f"{each} is {audit.vocab.describe(each.ids[0])}, but {why}" for each, why in faults.items())
        yield PLACEHOLDER_ID(
            f"{'; '.join(said)}, so the model does not find where an image, video or sound belongs in a prompt.",
            fix=f"Set {listed(faults)} to the id of the token that the processor writes.",
            subjects=faults,
            at=next(iter(faults)).at(audit),
            edits=_placeholder_edits(audit, faults),
            affects=_only_use(audit, faults),
            stands_at=[causes.wrong_placeholder(str(each)) for each in faults],
        )


def _only_use(audit: Audit, wrong: Collection[Setting]) -> Use | None:
    """A text model may keep the ids of a multimodal sibling's config. A token for the medium shows that it is meant."""
    senses = {Use.HEAR if "audio" in _meaning(each.role) else Use.SEE for each in wrong}
    return None if senses & audit.uses or any(_fitting(audit, each.role) for each in wrong) else min(senses)


def named_ids(audit: Audit, found: list[Setting]) -> Iterator[Finding]:
    """Those of `found` that are no medium's, where the tokenizer has a token of that name."""
    faults: dict[Setting, int] = {}
    for setting in found:
        id, meaning = setting.ids[0], _meaning(setting.role)
        # Another spelling may be meant: the plain word `user` in a turn's header, or `<box>` for the start of a box.
        is_spelled = _meaning(audit.vocab.piece(id) or "") in (meaning, meaning - {"start"})
        if id < 0 or _is_medium(setting.role) or not meaning - {"start", "end"} or is_spelled:
            continue
        if (fitting := _fitting(audit, setting.role)) and not {*fitting} & {*setting.ids}:
            faults[setting] = fitting[0]
    if faults:
        said = (
            f"{each} is {audit.vocab.describe(each.ids[0])}, not {audit.vocab.describe(id)}"
            for each, id in faults.items()
        )
        yield NAMED_ID(
            f"{listed(said)}, so the model looks for another token than the tokenizer writes.",
            subjects=faults,
            at=next(iter(faults)).at(audit),
            edits=_placeholder_edits(audit, faults),
        )


def _placeholder_edits(audit: Audit, wrong: Iterable[Setting]) -> Iterator[Edit]:
    """Only where the tokenizer's config names the token for that medium: a fitting name alone is a guess."""
    roles = audit.declared.special.get(TOKENIZER_CONFIG, {})
    for setting in wrong:
        key = f"{setting.role}_token"
        id = audit.vocab.agreed_id(roles.get(key) or audit.files.get(TOKENIZER_CONFIG, "extra_special_tokens", key))
        if id is not None and not setting.is_list:
            yield Edit(setting.file, setting.keys, id)


def language_ids(audit: Audit) -> Iterator[Finding]:
    table, known = audit.model.generation("lang_to_id").value, audit.vocabulary
    table = {text: id for text, id in table.items() if type(id) is int} if isinstance(table, dict) else {}
    if wrong := [text for text, id in table.items() if known.get(text, id) != id]:
        agreed = {text: id for text in wrong if (id := audit.vocab.agreed_id(text)) is not None}
        yield LANGUAGE_ID(
            f"lang_to_id in {GENERATION_CONFIG} has other ids than the tokenizer, so the model is asked for the wrong "
            f"language: {listed(f'{text} ({table[text]}, not {known[text]})' for text in wrong)}.",
            subjects=wrong,
            at=audit.files.locate(GENERATION_CONFIG, "lang_to_id", wrong[0]),
            edits=[Edit(GENERATION_CONFIG, ("lang_to_id", text), id) for text, id in agreed.items()],
        )


def _fitting(audit: Audit, role: str) -> list[int]:
    """The token that the tokenizer gives this role, else those whose names mean the same."""
    key, known = f"{role}_token", audit.vocabulary
    named = [table.get(key) for table in audit.declared.special.values()]
    named.append(audit.files.get(TOKENIZER_CONFIG, "extra_special_tokens", key))
    if ids := [known[text] for text in named if isinstance(text, str) and text in known]:
        return list(dict.fromkeys(ids))
    meaning = _meaning(role)
    return [token.id for token in audit.added if token.text.startswith(("<", "[")) and _meaning(token.text) == meaning]


def _is_other_side(role: str, token: str) -> bool:
    sides = [_meaning(name) & {"start", "end"} for name in (role, token)]
    return sides in ([{"start"}, {"end"}], [{"end"}, {"start"}])


def _is_medium(role: str) -> bool:
    meaning = _meaning(role) - {"start", "end"}
    return bool(meaning) and meaning <= _MEDIA


def _meaning(name: str) -> set[str]:
    words = re.findall(r"[a-z]+|[0-9]+", name.lower())
    meaning = {part for word in words for part in _SYNONYMS.get(word, word).split()}
    return meaning | {"end"} if name.startswith(("</", "[/")) else meaning
