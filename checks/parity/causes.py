"""Why two loaders disagree, as far as their pipelines show it, and what to change."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokaudit import Audit, Edit, Location, Tokenizer, Witness, listed

FILE, CONFIG, MODEL = "tokenizer.json", "tokenizer_config.json", "config.json"
PLAIN_CLASS = "PreTrainedTokenizerFast"
PLAIN_CLASSES = (PLAIN_CLASS, "TokenizersBackend")
USE_THE_FILE = f'set "tokenizer_class": "{PLAIN_CLASS}" in {CONFIG}, which loads tokenizer.json as it is'
NEED_THEIR_CLASS = ("processor_class", "src_lang", "tgt_lang", "language", "task")
"""Keys that show that a processor demands the class, or that the class does more than tokenize."""
USER_DEFINED_PIECE = 4
FLAGS = ("lstrip", "rstrip", "single_word", "normalized")
CONFIG_KEYS = {
    "lowercase": "do_lower_case",
    "strip_accents": "strip_accents",
    "handle_chinese_chars": "tokenize_chinese_chars",
    "add_prefix_space": "add_prefix_space",
}
"""A step's setting -> the key of the config that overrides it."""

Step = dict[str, Any]


@dataclass(frozen=True)
class Cause:
    why: str
    """A clause, or nothing where the cause does not show."""
    fix: str
    at: Location | None
    edits: tuple[Edit, ...] = ()


def cause(audit: Audit, other: Tokenizer, witness: Witness) -> Cause:
    """Of a text that is cut into different tokens."""
    if not other.is_native:
        return _against_declared(audit, other)
    if other.traits.is_reference:
        return _token_flags(audit, other, witness.text or "") or _against_file(audit, other)
    if fix := _not_the_class(other):
        return Cause("", fix, file_location(other))
    return _against_model(audit, other, witness)


def cause_of_move(audit: Audit, other: Tokenizer, piece: str) -> Cause:
    """Of a piece that has different ids."""
    if not other.is_native:
        return _against_declared(audit, other)
    fix = f"Give each of these tokens its id from training, in {other.file} and in every file that lists it."
    if not other.traits.is_reference:
        fix = _not_the_class(other) or (_rebuild(other) if FILE in audit.files else fix)
    return Cause("", fix, audit.declared.locate(piece) or file_location(other))


def user_defined(audit: Audit, other: Tokenizer) -> list[str]:
    """SentencePiece's kind of added token: the pieces that it never cuts up."""
    if not other.file or other.file not in (audit.declared.sentencepiece_file, audit.declared.mistral_file):
        return []
    pieces = audit.files.pieces(other.file)
    return [each.piece for each in pieces if each.type == USER_DEFINED_PIECE and isinstance(each.piece, str)]


def class_location(audit: Audit) -> Location | None:
    """Of the class that the repository names, whether or not AutoTokenizer picks it."""
    if reference := audit.code.reference:
        return audit.code.locate(f"class {reference.rpartition('.')[2]}")
    return audit.class_setting


def file_location(library: Tokenizer) -> Location | None:
    return Location(library.file) if library.file else None


def _changes(tokenizer: Tokenizer, reference: Tokenizer, whose: str) -> tuple[str, Step]:
    """What `tokenizer` does to the pipeline of `reference`, and the settings of the latter that it overrides."""
    if not tokenizer.pipeline or not reference.pipeline:
        return "", {}
    ours, theirs = (
        [*each.steps("normalizer", "pre_tokenizer"), {"type": each.pipeline.get("model", {}).get("type")}]
        for each in (tokenizer, reference)
    )
    added = {str(step.get("type")): step for step in ours if step not in theirs}
    dropped = {str(step.get("type")): step for step in theirs if step not in ours}
    clauses = []
    overridden: Step = {}
    for name in [name for name in dropped if name in added]:
        new, old = added.pop(name), dropped.pop(name)
        # Offsets are no part of the ids.
        if settings := {key: old[key] for key in old if old[key] != new.get(key) and key != "trim_offsets"}:
            clauses.append(f"changes {listed(settings)} in {whose} {name} step")
            overridden |= settings
    if dropped and added:
        clauses.append(f"replaces {whose} {_named(dropped)} with {listed(added)}")
    elif dropped or added:
        clauses.append(f"drops {whose} {_named(dropped)}" if dropped else f"adds its own {_named(added)}")
    return (f"{tokenizer.class_name} {' and '.join(clauses)}" if clauses else ""), overridden


def _named(types: dict[str, Step]) -> str:
    return f"{listed(types)} step{'s' * (len(types) > 1)}"


def _token_flags(audit: Audit, other: Tokenizer, text: str) -> Cause | None:
    in_file = {token.text: token for token in other.added}
    for token in audit.tokenizer.added:
        if token.text in text and (twin := in_file.get(token.text)):
            flags = {flag: getattr(twin, flag) for flag in FLAGS if getattr(twin, flag) != getattr(token, flag)}
            if flags:
                why = f"{audit.tokenizer.class_name} changes {listed(flags)} of the token {token.text}"
                fix = f"Give {token.text} the same flags in tokenizer.json and in added_tokens_decoder of {CONFIG}."
                return Cause(why, fix, audit.declared.locate(token.text))
    return None


def _against_file(audit: Audit, other: Tokenizer) -> Cause:
    tokenizer = audit.tokenizer
    why, overridden = _changes(tokenizer, other, "the file's")
    otherwise = "If it was trained with the class, replace the file with what tok.backend_tokenizer.save writes."
    if keys := {CONFIG_KEYS[key]: value for key, value in overridden.items() if key in CONFIG_KEYS}:
        fix = f"If the model was trained with tokenizer.json, set {json.dumps(keys)[1:-1]} in {CONFIG}. {otherwise}"
        return Cause(why, fix, audit.files.locate(CONFIG, next(iter(keys))) if CONFIG in audit.files else None)
    at = class_location(audit) or Location(FILE)
    if tokenizer.is_repository_code or not tokenizer.pipeline:
        return Cause(why, f"Make {tokenizer.class_name} and tokenizer.json agree, or remove the file.", at)
    if tokenizer.class_name in PLAIN_CLASSES:
        fix = "Replace tokenizer.json with what tok.backend_tokenizer.save writes, or remove the setting of"
        return Cause(why, f"{fix} {CONFIG} that overrides it.", Location(FILE))
    declared = audit.declared.tokenizer_class
    if declared and declared[0].removesuffix("Fast") != tokenizer.class_name.removesuffix("Fast"):
        fix = f"AutoTokenizer picks {tokenizer.class_name} by model_type in config.json, whatever class is declared."
        return Cause(why, f"{fix} Load with PreTrainedTokenizerFast.from_pretrained to keep the file. {otherwise}", at)
    fix = f"If the model was trained with tokenizer.json, {USE_THE_FILE}. {otherwise}"
    return Cause(why, fix, at, tuple(_plain_class_edits(audit)))


def _plain_class_edits(audit: Audit) -> Iterator[Edit]:
    """What USE_THE_FILE takes. None where something else depends on the class."""
    config = audit.files.json(CONFIG)
    if audit.code.reference or any(map(config.get, NEED_THEIR_CLASS)):
        return
    yield Edit(CONFIG, ("tokenizer_class",), PLAIN_CLASS)
    if audit.files.get(MODEL, "tokenizer_class"):
        yield Edit(MODEL, ("tokenizer_class",), PLAIN_CLASS)
    # What the old class supplied by default now has to be written down.
    named = {role for roles in audit.declared.special.values() for role in roles}
    yield from (Edit(CONFIG, (role,), token.text) for role, token in audit.tokenizer.roles.items() if role not in named)
    if "model_input_names" not in config:
        # The plain class returns token_type_ids under transformers 4, which generate() refuses, and none under 5.
        segments = audit.files.get(MODEL, "type_vocab_size")
        types = ["token_type_ids"] if type(segments) is int and segments > 1 else []
        yield Edit(CONFIG, ("model_input_names",), ["input_ids", *types, "attention_mask"])


def _against_declared(audit: Audit, other: Tokenizer) -> Cause:
    why, _ = _changes(other, audit.tokenizer, "the")
    if other.is_repository_code:
        fix = f"Load {other.class_name} by name, or use a version of transformers whose AutoTokenizer picks it."
    elif audit.tokenizer.class_name in PLAIN_CLASSES and FILE in audit.files:
        fix = f"To give every user the same ids, {USE_THE_FILE}."
    else:
        fix = f'Set "tokenizer_class": "{audit.tokenizer.class_name}" in {CONFIG}, if the model was trained with it.'
    return Cause(why, fix, class_location(audit))


def _not_the_class(other: Tokenizer) -> str | None:
    """The fix where the fault can only be the library's or its file's."""
    if other.traits.is_conversion:
        return f"Convert the model to {other.file} again, from this revision of the repository."
    if other.file == FILE:  # The reference library was compared first, and did not show this difference.
        return f"Report this to the maintainers of {other.name}, and serve {FILE} with another library until then."
    return None


def _against_model(audit: Audit, other: Tokenizer, witness: Witness) -> Cause:
    """Against a file that has no pipeline to read, such as a SentencePiece model or tiktoken ranks."""
    tokenizer, at = audit.tokenizer, file_location(other)
    if tokenizer.is_repository_code:
        fix = f"Make {tokenizer.class_name} pass text to {other.name} unchanged, unless the model was trained this way."
        return Cause("", fix, class_location(audit) or at)
    ours, theirs = ("".join(witness.pieces.get(each.path.name, ())) for each in (tokenizer, other))
    if theirs and (ours == f"▁{theirs}" or theirs == f"▁{ours}") and (witness.text or " ")[0].isalnum():
        wanted = len(theirs) > len(ours)
        why = f"only {other.name if wanted else tokenizer.class_name} puts a space before the text"
        fix = f'Set "add_prefix_space": {json.dumps(wanted)} in {CONFIG}'
        if FILE in audit.files:
            fix += ", and make the same change to the Metaspace or Prepend step of tokenizer.json"
        return Cause(why, f"{fix}.", audit.files.locate(CONFIG, "add_prefix_space") if CONFIG in audit.files else at)
    whole = set(user_defined(audit, other)) - {token.text for token in tokenizer.added}
    for piece in witness.pieces.get(other.path.name, ()):
        if piece in whole and piece not in witness.pieces.get(tokenizer.path.name, ()):
            why = f"{tokenizer.class_name} cuts up {piece}, a user-defined piece that {other.name} keeps whole"
            fix = f"Pass the user-defined pieces of {other.file}, such as {piece}, to tok.add_tokens, and save."
            return Cause(why, fix, at)
    if not audit.is_ordinary(witness.text or ""):
        return Cause("", "Serve with the library that the model was trained with, or clean such text first.", at)
    if FILE in audit.files:
        return Cause("", _rebuild(other), at)
    return Cause("", f"Ship a tokenizer.json that encodes as {other.file} does, and {USE_THE_FILE}.", at)


def _rebuild(other: Tokenizer) -> str:
    return (
        f"If the model was trained with {other.file}, delete tokenizer.json, then load and save the tokenizer to "
        f"convert it afresh. Otherwise remove {other.file}."
    )
