from collections.abc import Iterator
from math import inf

from tokaudit import Audit, Edit, Finding, Kind, Severity, Skip, Use, check, listed, script, show
from tokaudit.catalog import causes
from tokaudit.facts.labels import in_encoding
from tokaudit.facts.markers import BRACKETED
from tokaudit.source.files.names import TOKENIZER_CONFIG

from . import generation_ids, id_tables, placeholders, role_ids
from .restated import PATTERNS_DIFFER, restated_patterns, restated_vocabularies

ROLES_DIFFER = Kind(
    "roles-differ",
    Severity.WARNING,
    "tokenizer_config.json and special_tokens_map.json give a role to different tokens, so programs disagree on it.",
    "Give the role the same token in both files.",
)
EMPTY_SPECIAL_TOKEN = Kind(
    "empty-special-token",
    Severity.WARNING,
    "A special token is the empty string, so templates and programs that use it get no token, or the unknown one.",
    "Write the token's text there, or null for a role that the model does not have.",
)
UNKNOWN_SPECIAL_TOKEN = Kind(
    "unknown-special-token",
    Severity.ERROR,
    "A special token is in no vocabulary, so loading makes up an id that the model was not trained on.",
    "Name a token of the vocabulary in tokenizer_config.json, or add the token and save the tokenizer.",
    detail="An error for the `eos_token` that a file gives a model which generates, and otherwise a warning.",
)
PAD_IS_TEXT = Kind(
    "pad-is-text",
    Severity.WARNING,
    "`pad_token` is ordinary text, such as `!`, so that text in a prompt is read as padding.",
    "Pad with a token that ordinary text never gives.",
    detail="The blank of a speech model's alphabet is left out.",
)


@check(
    "token-ids",
    group="catalogue",
    kinds=[
        *generation_ids.KINDS,
        *id_tables.KINDS,
        *placeholders.KINDS,
        *role_ids.KINDS,
        PATTERNS_DIFFER,
        ROLES_DIFFER,
        EMPTY_SPECIAL_TOKEN,
        UNKNOWN_SPECIAL_TOKEN,
        PAD_IS_TEXT,
    ],
)
def token_ids(audit: Audit) -> Iterator[Finding]:
    """Every file gives each token the same id and the same role.

    The same facts are written in up to ten files, and each program reads only some of them. Where they disagree, a
    model works in one program and gets wrong ids in the next. Find out what it was trained with, and write that
    everywhere. All of a SentencePiece model's ids may be shifted by one constant, and `eos_token_id` may be a list.
    The ids that steer generation count too: Whisper's tasks, languages and timestamps, and forced or forbidden tokens.
    So do the ids, vocabularies and split patterns that an [export's files](reference/targets.md#restated-facts)
    restate.
    """
    if not audit.vocabulary and audit.options.static:
        raise Skip("The files list no vocabulary, and --static loads no tokenizer.")
    yield from id_tables.vocabulary_files(audit)
    yield from (in_encoding(audit, each) for each in id_tables.merges(audit))
    yield from id_tables.added_tables(audit)
    yield from restated_patterns(audit)
    yield from (in_encoding(audit, each) for each in id_tables.post_processor(audit))
    yield from _roles_differ(audit)
    yield from _empty(audit)
    yield from _unknown(audit)
    if audit.vocab.are_known:
        yield from restated_vocabularies(audit)
        yield from _pad_is_text(audit)
        found = audit.model.ids
        audit.measure(config_ids=len(found))
        yield from role_ids.mismatches(audit, found)
        yield from placeholders.media_ids(audit, found)
        yield from placeholders.language_ids(audit)
        others = [each for each in found if each.role not in role_ids.HARM and each.keys[-1] not in generation_ids.KEYS]
        yield from placeholders.named_ids(audit, others)
        yield from generation_ids.generation_ids(audit)


def _roles_differ(audit: Audit) -> Iterator[Finding]:
    if len(special := audit.declared.special) < 2:
        return
    (first, ours), (second, theirs) = special.items()
    if roles := [role for role, text in ours.items() if text and theirs.get(role) not in (None, "", text)]:
        said = listed(f"{role} is {ours[role]} in {first} but {theirs[role]} in {second}" for role in roles)
        in_use = {role: token.text for role, token in tokenizer.roles.items()} if (tokenizer := audit.loaded) else {}
        # Where transformers already follows the first file, the edit changes nothing for it.
        is_settled = all(in_use.get(role) == ours[role] for role in roles)
        yield ROLES_DIFFER(
            f"{said}, so which one is used depends on the program and its version.",
            fix=f"Give {listed(roles)} the same value in both files."
            + (f" transformers follows {first}, so correct {second}." if is_settled else ""),
            subjects=roles,
            at=audit.files.locate(second, roles[0]),
            also=[audit.files.locate(first, roles[0])],
            edits=[Edit(second, (role,), ours[role]) for role in roles if is_settled],
        )


def _pad_is_text(audit: Audit) -> Iterator[Finding]:
    pad = audit.vocab.roles.get("pad_token")
    if not pad or not pad.text.isprintable() or BRACKETED.search(pad.text) or audit.vocab.alphabet.is_label_set:
        return
    if not (len(pad.text) == 1 and pad.text.isascii()) and not any(pad.text in text for text in audit.corpus("prose")):
        return
    text, witness = f"a{pad.text}b", None
    if tokenizer := audit.loaded:
        (ids,) = tokenizer.encode([text])
        if not isinstance(ids, list) or pad.id not in ids:
            return
        witness = show(text, tokenizer.path.bare)
    files = [file for file, roles in audit.declared.special.items() if "pad_token" in roles] or [TOKENIZER_CONFIG]
    yield PAD_IS_TEXT(
        f"pad_token is the ordinary text {pad.text!r}, so each one in a prompt gets the padding id {pad.id}, and code "
        "that masks padding by id or skips special tokens drops it.",
        fix=f"Set pad_token in {listed(files)} to a control token, and list {pad.text!r} as no added token. If "
        f"the model reads its padding, as a diffusion model does, go on filling with id {pad.id} in the calling code.",
        subjects=["pad_token"],
        at=audit.files.locate(files[0], "pad_token") if files[0] in audit.files else audit.declared.locate(pad.text),
        witness=witness,
    )


def _empty(audit: Audit) -> Iterator[Finding]:
    declared = audit.declared
    places = [(file, role) for file, roles in declared.special.items() for role, text in roles.items() if not text]
    places += [(file, "a listed special token") for file, texts in declared.listed_special.items() if "" in texts]
    places += [(file, "an added token") for file, table in declared.added.items() if not all(t.text for t in table)]
    if places:
        yield EMPTY_SPECIAL_TOKEN(
            f"The text of {listed(f'{what} in {file}' for file, what in places)} is empty, so templates and programs "
            "that use it get no token, or the unknown one.",
            subjects=[what for _, what in places],
            at=audit.files.locate(*places[0]),
        )


def _unknown(audit: Audit) -> Iterator[Finding]:
    declared, tokenizer = audit.declared, audit.loaded
    named = {text: "" for texts in declared.listed_special.values() for text in texts}
    named |= {token.text: f"the class's {role} " for role, token in (tokenizer.roles if tokenizer else {}).items()}
    named |= {text: f"{role} " for roles in declared.special.values() for role, text in roles.items()}
    added = {token.text for table in declared.added.values() for token in table}
    made_up = [text for text in named if text and text not in added and audit.vocab.is_made_up(text)]
    if unknown := _not_explained(audit, made_up):
        # The class cuts a prompt at its fill_token, which is meant to have no id.
        is_cut_mark = all(named[text] == "fill_token " for text in unknown)
        is_eos = any(roles.get("eos_token") in unknown for roles in declared.special.values())
        never_ends = is_eos and Use.GENERATE in audit.uses
        harm = " Whatever waits for eos_token never stops." if never_ends else ""
        yield UNKNOWN_SPECIAL_TOKEN(
            f"No vocabulary file has {listed(named[text] + text for text in unknown)}, so transformers makes up an id "
            f"that the model was not trained on, and other programs have none.{harm}",
            severity=Severity.ERROR if never_ends else Severity.WARNING,
            subjects=unknown,
            at=declared.locate(unknown[0]),
            upstream="transformers" if is_cut_mark else "",
            stands_at=[causes.made_up_tokens(made_up)],
            script=script([tokenizer], f"print({tokenizer.recipe.variable}.convert_tokens_to_ids({unknown!r}))")
            if tokenizer
            else "",
        )


def _not_explained(audit: Audit, made_up: list[str]) -> list[str]:
    """Without those that have no row, which `id-range` reports, and those that the repository's class defines."""
    if not (tokenizer := audit.loaded):
        return [] if audit.code.reference else made_up
    texts = [text for text in made_up if not audit.vocab.has_no_row(tokenizer.vocabulary.get(text, 0))]
    if not audit.code.reference:
        return texts
    # The tokens that loading makes up lie past the class's own size.
    appended = {token.text for token in audit.added if token.id >= tokenizer.settings.get("vocab_size", inf)}
    return [text for text in texts if text in appended or text not in tokenizer.vocabulary]
