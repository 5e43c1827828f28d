from collections.abc import Iterator

from tokaudit import Audit, Finding, Skip, check, listed, script, warning

from ..chat.turn_ends import never_stops
from .config_ids import TOKENIZER_CONFIG, Names, Setting, settings
from .id_tables import added_tables, merges, post_processor, vocabulary_files
from .placeholders import language_ids, placeholders

HARM = {
    "bos": "texts start with different tokens",
    "eos": "programs disagree on where a text ends",
    "pad": "the model can take padding for text, and text for padding",
    "decoder_start": "generation can start from the wrong token",
    **dict.fromkeys(["sep", "cls", "unk", "mask", "forced_bos", "forced_eos"], "the model looks for the wrong token"),
}
STAND_INS = {"bos": ("bos", "cls"), "eos": ("eos", "sep"), "forced_eos": ("eos", "sep")}


@check("token-ids", group="catalogue")
def token_ids(audit: Audit) -> Iterator[Finding]:
    """Every file gives each token the same id and the same role.

    The same facts are written in up to ten files, and each program reads only some of them. Where they disagree, a
    model works in one program and gets wrong ids in the next. Find out what it was trained with, and write that
    everywhere. All of a SentencePiece model's ids may be shifted by one constant, and `eos_token_id` may be a list.

    - `vocabularies-differ` (error): a token has different ids in two vocabulary files, unless `loader-parity` shows it.
    - `tokens-differ`: one vocabulary file lacks tokens of another. An error where it gives their ids to other tokens,
      and otherwise a warning.
    - `merges-differ` (error): `merges.txt` and `tokenizer.json` have different merges, or another order.
    - `added-ids-differ` (error): the tables of added tokens disagree with each other, with the vocabulary, or with the
      ids that loading gives.
    - `added-token-missing` (warning): one table of added tokens lacks a token of another.
    - `post-processor-id` (error): the post-processor or the saved padding writes a token with another id than its own.
    - `placeholder-id` (error): an id such as `image_token_id` is not that of the token which stands for the medium.
    - `language-id` (error): `lang_to_id` in `generation_config.json` disagrees with the vocabulary.
    - `bos-id`, `eos-id`, `pad-id` and the like (warning): a config, or the text model's config inside it, has another
      id for a role than the tokenizer, or the id of ordinary text, or of no token.
    - `roles-differ` (warning): `tokenizer_config.json` and `special_tokens_map.json` give a role to different tokens.
    - `empty-special-token` (warning): a special token is the empty string. Name a token, or use `null`.
    - `unknown-special-token` (warning): a special token is in no vocabulary, so loading makes up an id for it.
    """
    if not audit.vocabulary and audit.options.static:
        raise Skip("The files list no vocabulary, and --static loads no tokenizer.")
    for compare in (vocabulary_files, merges, added_tables, post_processor, _roles_differ, _empty, _unknown):
        yield from compare(audit)
    if (names := Names(audit)).are_known:
        found = settings(audit)
        audit.measure(config_ids=len(found))
        yield from _role_ids(audit, names, found)
        yield from placeholders(audit, names, found)
        yield from language_ids(audit)


def _role_ids(audit: Audit, names: Names, found: list[Setting]) -> Iterator[Finding]:
    for role, harm in HARM.items():
        given = [each for each in found if each.role == role]
        keys = [f"{name}_token" for name in STAND_INS.get(role, (role,))]
        holders = [names.roles[key] for key in keys if key in names.roles]
        # A stand-in is accepted, but only the role's own token is demanded.
        own = names.roles.get(keys[0])
        if own and _is_made_up(audit, own.text):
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
        yield warning(
            f"{role.replace('_', '-')}-id",
            f"{said}, so {harm}.",
            fix=fix,
            subjects=wrong,
            at=wrong[0].at(audit),
            also=[*(each.at(audit) for each in wrong[1:]), audit.declared.locate(own.text) if own else None],
        )


def _fits(audit: Audit, names: Names, setting: Setting, holders: list[int], demanded: bool) -> bool:
    if demanded and not {*holders} & {*setting.ids}:
        return False
    unseen = not audit.loaded and bool(audit.code.reference)  # The class may define ids that no file lists.
    return all(id in holders or names.is_marker(id) or (unseen and names.text(id) is None) for id in setting.ids)


def _roles_differ(audit: Audit) -> Iterator[Finding]:
    if len(special := audit.declared.special) < 2:
        return
    (first, ours), (second, theirs) = special.items()
    if roles := [role for role, text in ours.items() if text and theirs.get(role) not in (None, "", text)]:
        said = listed(f"{role} is {ours[role]} in {first} but {theirs[role]} in {second}" for role in roles)
        yield warning(
            "roles-differ",
            f"{said}, so which one is used depends on the program and its version.",
            fix=f"Give {listed(roles)} the same value in both files, or delete {second}.",
            subjects=roles,
            at=audit.files.locate(second, roles[0]),
            also=[audit.files.locate(first, roles[0])],
        )


def _empty(audit: Audit) -> Iterator[Finding]:
    declared = audit.declared
    places = [(file, role) for file, roles in declared.special.items() for role, text in roles.items() if not text]
    places += [(file, "a listed special token") for file, texts in declared.listed_special.items() if "" in texts]
    places += [(file, "an added token") for file, table in declared.added.items() if not all(t.text for t in table)]
    if places:
        yield warning(
            "empty-special-token",
            f"The text of {listed(f'{what} in {file}' for file, what in places)} is empty, so templates and programs "
            "that use it get no token, or the unknown one.",
            fix="Write the token's text there, or null for a role that the model does not have.",
            subjects=[what for _, what in places],
            at=audit.files.locate(*places[0]),
        )


def _is_made_up(audit: Audit, text: str) -> bool:
    """Whether no file lists this token, though the files are of a kind that lists them all."""
    declared = audit.declared
    if not declared.base or text in declared.base:
        return False
    has_model = bool(declared.sentencepiece_file or declared.ranks_file or audit.code.reference)
    is_complete = declared.base_file == "tokenizer.json" or TOKENIZER_CONFIG in declared.added or not has_model
    return is_complete and not any(token.text == text for table in declared.added.values() for token in table)


def _unknown(audit: Audit) -> Iterator[Finding]:
    declared, tokenizer = audit.declared, audit.loaded
    named = {text: "" for texts in declared.listed_special.values() for text in texts}
    named |= {token.text: f"the class's {role} " for role, token in (tokenizer.roles if tokenizer else {}).items()}
    named |= {text: f"{role} " for roles in declared.special.values() for role, text in roles.items()}
    added = {token.text for table in declared.added.values() for token in table}
    unknown = [text for text in named if text and text not in added and _is_made_up(audit, text)]
    if tokenizer and (rows := audit.rows):  # `id-range` reports an id that has no row.
        unknown = [text for text in unknown if tokenizer.vocabulary.get(text, 0) < rows.count]
    if audit.code.reference:  # The class may define tokens itself.
        unknown = [text for text in unknown if tokenizer and text not in tokenizer.vocabulary]
    if unknown:
        at = declared.locate(unknown[0])
        yield warning(
            "unknown-special-token",
            f"No vocabulary file has {listed(named[text] + text for text in unknown)}, so transformers makes up an id "
            "that the model was not trained on, and other programs have none.",
            fix=f"Name a token of the vocabulary in {TOKENIZER_CONFIG}, or add the token and save the tokenizer.",
            subjects=unknown,
            at=at,
            script=script([tokenizer], f"print({tokenizer.recipe.variable}.convert_tokens_to_ids({unknown!r}))")
            if tokenizer
            else "",
        )
