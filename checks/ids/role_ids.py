"""The ids that the configs give roles such as BOS and padding, against the tokenizer's tokens for those roles."""

from collections.abc import Iterator

from tokaudit import Audit, Edit, Finding, Kind, Severity, listed

from ..chat.turn_ends import never_stops
from .config_ids import GENERATION, TOKENIZER_CONFIG, Names, Setting, is_made_up

HARM = {
    "bos": "texts start with different tokens",
    "eos": "programs disagree on where a text ends",
    "pad": "the model can take padding for text, and text for padding",
    "decoder_start": "generation can start from the wrong token",
    **dict.fromkeys(["sep", "cls", "unk", "mask", "forced_bos", "forced_eos"], "the model looks for the wrong token"),
}
STAND_INS = {"bos": ("bos", "cls"), "eos": ("eos", "sep"), "forced_eos": ("eos", "sep")}

ROLE_KINDS = {
    role: Kind(
        f"{role.replace('_', '-')}-id",
        Severity.WARNING,
        f"A config's `{role}_token_id` does not fit the tokenizer, so {harm}.",
        "Set it to the id of the token that the model was trained with, and give the tokenizer the same token.",
        detail="A config, or the text model's config inside it, has another id for the role than the tokenizer, or the "
        "id of ordinary text, or of no token.",
    )
    for role, harm in HARM.items()
}
KINDS = tuple(ROLE_KINDS.values())


def mismatches(audit: Audit, names: Names, found: list[Setting]) -> Iterator[Finding]:
    for role, harm in HARM.items():
        given = [each for each in found if each.role == role]
        keys = [f"{name}_token" for name in STAND_INS.get(role, (role,))]
        holders = [names.roles[key] for key in keys if key in names.roles]
        # A stand-in is accepted, but only the role's own token is demanded.
        own = names.roles.get(keys[0])
        if own and is_made_up(audit, own.text):
            continue
        wrong = [each for each in given if not _fits(audit, names, each, [token.id for token in holders], bool(own))]
        if role == "eos" and wrong:
            reported = never_stops(audit, names)
            wrong = [each for each in wrong if not reported or each.ids != reported.ids]
        if not wrong and not own and role != "eos" and len({each.ids for each in given}) > 1:
            wrong = given
        if not wrong:
            continue
        said = listed(f"{each} is {listed(map(names.describe, each.ids))}" for each in wrong)
        if own:
            said += f", but the tokenizer's {keys[0]} is {own.text} ({own.id})"
            fix = f"Set {listed(wrong)} to {own.id}, or correct {keys[0]} in {TOKENIZER_CONFIG} if the config is right."
        else:
            fix = f"Set {listed(wrong)} to the id of the control token that the model was trained with."
        if own and role == "eos" and all(names.is_marker(id) for each in wrong for id in each.ids):
            both = sorted({own.id, *(id for each in wrong for id in each.ids)})
            fix = f"Make the token that ends an answer the eos_token, or set {listed(wrong)} to {both}."
        yield ROLE_KINDS[role](
            f"{said}, so {harm}.",
            fix=fix,
            subjects=wrong,
            at=wrong[0].at(audit),
            also=[*(each.at(audit) for each in wrong[1:]), audit.declared.locate(own.text) if own else None],
            edits=_edits(audit, names, given, wrong),
        )


def _fits(audit: Audit, names: Names, setting: Setting, holders: list[int], demanded: bool) -> bool:
    if demanded and not {*holders} & {*setting.ids}:
        return False
    unseen = not audit.loaded and bool(audit.code.reference)  # The class may define ids that no file lists.
    return all(id in holders or names.is_marker(id) or (unseen and names.text(id) is None) for id in setting.ids)


def _edits(audit: Audit, names: Names, given: list[Setting], wrong: list[Setting]) -> list[Edit]:
    """Only where one config is out of step with the tokenizer's files, and no other config takes its side."""
    file, key = wrong[0].file, f"{wrong[0].role}_token"
    token = names.roles.get(key)
    if not token or names.agreed_id(token.text) is None:
        return []
    if any(each.file != file or len(each.ids) > 1 for each in wrong):
        return []
    if any(roles.get(key, token.text) != token.text for roles in audit.declared.special.values()):
        return []
    others = [each for each in given if each.file != file and each.keys == (f"{key}_id",)]
    if any(token.id not in each.ids for each in others):
        return []
    # Another control token may be meant: it takes a second config to overrule it, and a stop id is never removed.
    disputed = any(names.is_marker(each.ids[0]) for each in wrong)
    if disputed and (not others or (file, key) == (GENERATION, "eos_token")):
        return []
    return [Edit(file, each.keys, token.id) for each in wrong]
