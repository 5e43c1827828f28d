"""Why two loaders disagree, as far as their pipelines show it, and what to change."""

import json
import unicodedata
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from tokaudit import Audit, Edit, Location, Tokenizer, Witness, listed
from tokaudit.compare.loaders import adds_own_space, spaces_a_word
from tokaudit.compare.probes import EVERYDAY
from tokaudit.facts.plain_class import (
    PLAIN_CLASSES,
    class_adds_behaviour,
    class_required,
    declaring,
    is_transformers_5,
    plain_class_edits,
    use_the_file,
)
from tokaudit.facts.working_release import LAST_OF_4
from tokaudit.source.files.models import NORMAL_PIECE, USER_DEFINED_PIECE
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

MODEL_SETTINGS = ("byte_fallback", "ignore_merges", "continuing_subword_prefix", "end_of_word_suffix")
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
class Explanation:
    why: str
    """A clause, or nothing where the cause does not show."""
    fix: str
    at: Location | None
    edits: tuple[Edit, ...] = ()
    upstream: str = ""
    """The library at fault, where no change to the files helps."""
    settings: tuple[str, ...] = ()
    """Those of the file that the class overrides."""


def cause(audit: Audit, other: Tokenizer, witness: Witness) -> Explanation:
    """Of a text that is cut into different tokens."""
    if not other.is_native:
        return _against_declared(audit, other)
    if other.traits.is_reference:
        found = _token_flags(audit, other, witness.text or "") or _against_file(audit, other, witness)
        return replace(found, settings=tuple(_changes(audit.tokenizer, other, "")[1]))
    if fix := _not_the_class(other):
        return Explanation("", fix, file_location(other))
    return _against_model(audit, other, witness)


def cause_of_move(audit: Audit, other: Tokenizer, piece: str) -> Explanation:
    """Of a piece that has different ids."""
    if not other.is_native:
        return _against_declared(audit, other)
    fix = f"Give each of these tokens its id from training, in {other.file} and in every file that lists it."
    if not other.traits.is_reference:
        fix = _not_the_class(other) or (_rebuild(other) if TOKENIZER_FILE in audit.files else fix)
    return Explanation("", fix, audit.declared.locate(piece) or file_location(other))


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


def _spelled(witness: Witness, tokenizer: Tokenizer) -> str:
    return "".join(witness.pieces.get(tokenizer.path.name, ()))


def _falls_back(witness: Witness, tokenizer: Tokenizer) -> bool:
    return "<0x" in _spelled(witness, tokenizer) and "<0x" not in (witness.text or "")


def _model(tokenizer: Tokenizer) -> Step:
    model = tokenizer.pipeline.get("model", {})
    return {"type": model.get("type"), **{key: model.get(key) or None for key in MODEL_SETTINGS}}


def _changes(tokenizer: Tokenizer, reference: Tokenizer, whose: str) -> tuple[str, Step]:
    """What `tokenizer` does to the pipeline of `reference`, and the settings of the latter that it overrides."""
    if not tokenizer.pipeline or not reference.pipeline:
        return "", {}
    ours, theirs = ([*each.steps("normalizer", "pre_tokenizer"), _model(each)] for each in (tokenizer, reference))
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


def _token_flags(audit: Audit, other: Tokenizer, text: str) -> Explanation | None:
    in_file = {token.text: token for token in other.added}
    for token in audit.tokenizer.added:
        if token.text in text and (twin := in_file.get(token.text)):
            flags = {flag: getattr(twin, flag) for flag in FLAGS if getattr(twin, flag) != getattr(token, flag)}
            if flags:
                why = f"{audit.tokenizer.class_name} changes {listed(flags)} of the token {token.text}"
                fix = (
                    f"Give {token.text} the same flags in tokenizer.json and in added_tokens_decoder of "
                    f"{TOKENIZER_CONFIG}."
                )
                return Explanation(why, fix, audit.declared.locate(token.text))
    return None


def _against_file(audit: Audit, other: Tokenizer, witness: Witness) -> Explanation:
    tokenizer = audit.tokenizer
    why, overridden = _changes(tokenizer, other, "the file's")
    if _falls_back(witness, other) and not _falls_back(witness, tokenizer) and _model(tokenizer)["type"] == "Unigram":
        # A Unigram model does not show that setting, and the other steps are not to blame for this witness.
        why, overridden = f"{tokenizer.class_name} drops the file's byte_fallback, so rare characters become unk", {}
    otherwise = "If it was trained with the class, replace the file with what tok.backend_tokenizer.save writes."
    if keys := {CONFIG_KEYS[key]: value for key, value in overridden.items() if key in CONFIG_KEYS}:
        fix = (
            f"If the model was trained with tokenizer.json, set {json.dumps(keys)[1:-1]} in "
            f"{TOKENIZER_CONFIG}. {otherwise}"
        )
        return Explanation(
            why,
            fix,
            audit.files.locate(TOKENIZER_CONFIG, next(iter(keys))) if TOKENIZER_CONFIG in audit.files else None,
        )
    at = class_location(audit) or Location(TOKENIZER_FILE)
    if not tokenizer.pipeline:
        fix = f"Make {tokenizer.class_name} and tokenizer.json agree, or remove the file."
        if not tokenizer.is_repository_code:
            fix = f"Make tokenizer.json normalize text as {tokenizer.class_name} does, or remove the file."
        return Explanation(_deleted(tokenizer, other, witness), fix, at)
    if tokenizer.class_name in PLAIN_CLASSES:
        fix = "Replace tokenizer.json with what tok.backend_tokenizer.save writes, or remove the setting of"
        return Explanation(why, f"{fix} {TOKENIZER_CONFIG} that overrides it.", Location(TOKENIZER_FILE))
    if tokenizer.is_repository_code:
        return Explanation(why, f"If the model was trained with tokenizer.json, {use_the_file(audit)}. {otherwise}", at)
    why = _since_5(audit, why)
    declared = audit.declared.tokenizer_class
    is_overruled = declared and declared[0].removesuffix("Fast") != tokenizer.class_name.removesuffix("Fast")
    if is_overruled and not class_required(audit):
        fix = f"AutoTokenizer picks {tokenizer.class_name} by model_type in config.json, whatever class is declared."
        return Explanation(
            why, f"{fix} Load with PreTrainedTokenizerFast.from_pretrained to keep the file. {otherwise}", at
        )
    if class_adds_behaviour(audit) and is_transformers_5(audit):
        fix = f"{tokenizer.class_name} does more than tokenize, so it has to stay. If the model was trained with"
        return Explanation(why, f"{fix} tokenizer.json, require transformers {LAST_OF_4}.", at, upstream="transformers")
    fix = f"If the model was trained with tokenizer.json, {use_the_file(audit)}. {otherwise}"
    return Explanation(why, fix, at, plain_class_edits(audit))


def _since_5(audit: Audit, why: str) -> str:
    if why and is_transformers_5(audit):
        return f"{why}. transformers 5 lets the class replace the steps of tokenizer.json. {LAST_OF_4} runs them"
    return why


def _deleted(tokenizer: Tokenizer, other: Tokenizer, witness: Witness) -> str:
    """The cause where a class in Python takes characters out of a text before it cuts it."""
    ours, theirs = _spelled(witness, tokenizer), _spelled(witness, other)
    lost = [each for each in dict.fromkeys(witness.text or "") if each in theirs and each not in ours]
    if not lost or not set(ours) <= set(theirs):
        return ""
    return f"{tokenizer.class_name} deletes {listed(map(repr, lost))}, which {other.file} keeps"


def _against_declared(audit: Audit, other: Tokenizer) -> Explanation:
    why, _ = _changes(other, audit.tokenizer, "the")
    if other.is_repository_code:
        fix = f"Load {other.class_name} by name, or use a version of transformers whose AutoTokenizer picks it."
    elif audit.tokenizer.class_name in PLAIN_CLASSES and TOKENIZER_FILE in audit.files:
        # Declaring another class would change BOS or the padding under transformers 4, where this one is sound.
        why, fix = _since_5(audit, why), f"Load it with AutoTokenizer, and never with {other.class_name} by name."
        if audit.model.type:
            fix += f" Keep config.json in every copy, since AutoTokenizer may take {other.class_name} without it."
    else:
        fix = (
            f'Set "tokenizer_class": "{audit.tokenizer.class_name}" in {TOKENIZER_CONFIG}, if the model was '
            "trained with it."
        )
    return Explanation(why, fix, class_location(audit))


def _not_the_class(other: Tokenizer) -> str | None:
    """The fix where the fault can only be the library's or its file's."""
    if other.traits.is_conversion:
        return f"Convert the model to {other.file} again, from this revision of the repository."
    if other.file == TOKENIZER_FILE:  # The reference library was compared first, and did not show this difference.
        return (
            f"Report this to the maintainers of {other.name}, and serve {TOKENIZER_FILE} with another "
            "library until then."
        )
    return None


def _against_model(audit: Audit, other: Tokenizer, witness: Witness) -> Explanation:
    """Against a file that has no pipeline to read, such as a SentencePiece model or tiktoken ranks."""
    tokenizer, at, text = audit.tokenizer, file_location(other), witness.text or ""
    normalizers = tokenizer.steps("normalizer")
    if not tokenizer.pipeline:
        return _python_class(audit, other, witness)
    if text[:1].isalnum() and spaces_a_word(tokenizer) != spaces_a_word(other) and not adds_own_space(audit, other):
        return _prefix_space(audit, other)
    if cut := _cut_piece(audit, other, witness):
        return cut
    if text.startswith(" ") and any(step.get("type") == "Metaspace" for step in tokenizer.steps("pre_tokenizer")):
        why = f"Metaspace puts no space before a text that starts with one, and {other.name} does"
        if _spelled(witness, other) == f"▁{_spelled(witness, tokenizer)}":
            # The step that always adds one would add it after every control token too.
            return Explanation(why, "Strip leading spaces before encoding.", at, upstream="tokenizers")
    if not unicodedata.is_normalized("NFC", text) and any(e.get("type") == "Precompiled" for e in normalizers):
        why = f"tokenizers' Precompiled step leaves decomposed letters apart, and {other.name} composes them"
        fix = f'Put {{"type": "NFC"}} before that step in the normalizer of {TOKENIZER_FILE}'
        if tokenizer.class_name in PLAIN_CLASSES and TOKENIZER_FILE in audit.files:
            return Explanation(why, f"{fix}.", at)
        return Explanation(why, "Put text in Unicode form NFC before encoding.", at, upstream="tokenizers")
    if not audit.is_ordinary(text) and text not in EVERYDAY:
        fix = "Serve with the library that the model was trained with, or clean such text first."
        spells_added = any(token.text.strip() and token.text in text for token in tokenizer.added)
        return Explanation("", fix, at, upstream="" if spells_added else "tokenizers")
    if TOKENIZER_FILE in audit.files:
        return Explanation("", _rebuild(other), at)
    if _merges_by_id(audit, other):
        why = (
            f"with no tokenizer.json, {tokenizer.class_name} merges pieces in the order of their ids, and "
            f"{other.name} by their scores. transformers 5 does that, and {LAST_OF_4} does not"
        )
        fix = f"Load and save it under transformers {LAST_OF_4}, and publish the tokenizer.json that this writes."
        return Explanation(why, fix, at)
    return Explanation("", _convert(audit, other), at)


def _python_class(audit: Audit, other: Tokenizer, witness: Witness) -> Explanation:
    tokenizer, at, text = audit.tokenizer, file_location(other), witness.text or ""
    why = _deleted(tokenizer, other, witness)
    if not tokenizer.is_repository_code:
        fix = f"Don't serve with {other.name} alone: {tokenizer.class_name} prepares text for it as in training."
        if why or not audit.is_ordinary(text):
            return Explanation(why, fix, at, upstream="transformers")
        return Explanation(why, f"{fix} If its vocabulary lacks pieces of {other.file}, publish a matching pair.", at)
    fix = f"Make {tokenizer.class_name} pass text to {other.name} unchanged, unless the model was trained this way."
    return Explanation(why, fix, class_location(audit) or at)


def _cut_piece(audit: Audit, other: Tokenizer, witness: Witness) -> Explanation | None:
    tokenizer, at = audit.tokenizer, file_location(other)
    whole = set(user_defined(audit, other)) - {token.text for token in tokenizer.added}
    for piece in witness.pieces.get(other.path.name, ()):
        if piece in whole and piece not in witness.pieces.get(tokenizer.path.name, ()):
            why = f"{tokenizer.class_name} cuts up {piece}, a user-defined piece that {other.name} keeps whole"
            fix = (
                f"Pass the user-defined pieces of {other.file} that tok.get_added_vocab() lacks, such as {piece}, to "
                "tok.add_tokens, and save. Passing one that it has would take away its special flag."
            )
            return Explanation(why, fix, at)
    return None


def _prefix_space(audit: Audit, other: Tokenizer) -> Explanation:
    tokenizer, wanted = audit.tokenizer, spaces_a_word(other)
    why = f"only {other.name if wanted else tokenizer.class_name} puts a space before the text"
    at = (
        audit.files.locate(TOKENIZER_CONFIG, "add_prefix_space")
        if TOKENIZER_CONFIG in audit.files
        else file_location(other)
    )
    setting = f'"add_prefix_space": {json.dumps(wanted)} in {TOKENIZER_CONFIG}'
    if TOKENIZER_FILE in audit.files:
        fix = (
            f"If the model was trained with {other.file}, set {setting}, and make the same change to the Metaspace or "
            f"Prepend step of tokenizer.json. Otherwise remove {other.file}."
        )
        return Explanation(why, fix, at)
    # The setting alone would leave the class's other departures, and its user-defined pieces cut up.
    if is_transformers_5(audit) and not tokenizer.is_repository_code:
        return Explanation(why, _convert(audit, other), at)
    return Explanation(why, f"Set {setting}.", at)


def _merges_by_id(audit: Audit, other: Tokenizer) -> bool:
    """Whether the class made its own merges for a SentencePiece model whose scores are in another order."""
    tokenizer = audit.tokenizer
    if not is_transformers_5(audit) or tokenizer.class_name in PLAIN_CLASSES or _model(tokenizer)["type"] != "BPE":
        return False
    pieces = audit.files.pieces(other.file or "")
    scores = (getattr(each, "score", 0) for each in pieces if each.type == NORMAL_PIECE and len(each.piece) > 1)
    return any(first < second for first, second in pairwise(scores))


def _convert(audit: Audit, other: Tokenizer) -> str:
    """The plain class converts a SentencePiece model by that model's own settings, and a named class by its own."""
    stays = audit.tokenizer.class_name in PLAIN_CLASSES or class_required(audit)
    if stays or other.file != audit.declared.sentencepiece_file:
        return f"Ship a tokenizer.json that encodes as {other.file} does, and {use_the_file(audit)}."
    return (
        f"If the model was trained with {other.file}, {declaring(audit)}. Then load it under transformers 5.27 or "
        'later, which converts the file as it is, and publish what tok.backend_tokenizer.save("tokenizer.json") writes.'
    )


def _rebuild(other: Tokenizer) -> str:
    return (
        f"If the model was trained with {other.file}, delete tokenizer.json, then load and save the tokenizer to "
        f"convert it afresh. Otherwise remove {other.file}."
    )
