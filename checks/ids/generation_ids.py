"""The ids by which generation is steered: a transcriber's task and timestamps, and the forced and forbidden tokens."""

import re
from collections.abc import Iterator
from typing import Any

from tokaudit import Audit, Edit, Finding, Kind, Severity, Use, answered, listed, show
from tokaudit.source.files.names import GENERATION_CONFIG, MODEL_CONFIG

_NO_TIMESTAMPS, _FIRST_TIMESTAMP = "<|notimestamps|>", "<|0.00|>"
_TABLES = {"task_to_id": "<|{}|>", "text_decoder_lang_to_code_id": "__{}__"}
"""Key -> how the vocabulary spells a name of that table."""
_TOKENS = {
    "decoder_start_token_id": ("<|startoftranscript|>",),
    "no_timestamps_token_id": (_NO_TIMESTAMPS,),
    "prev_sot_token_id": ("<|startofprev|>",),
    "no_speech_token_id": ("<|nospeech|>", "<|nocaptions|>"),
}
_PROMPT = (r"<\|[a-z]{2,3}(?:[-_]\w+)?\|>", r"<\|(?:transcribe|translate)\|>", re.escape(_NO_TIMESTAMPS))
"""What follows the start of a transcript, in order. Each may be left out."""
_FORCED = "forced_decoder_ids"
_RAISING = (_FORCED, "bad_words_ids", "force_words_ids", "sequence_bias")
_SUPPRESSING = ("suppress_tokens", "begin_suppress_tokens")

TASK_ID = Kind(
    "task-id",
    Severity.ERROR,
    "An id such as those of `task_to_id` or `no_timestamps_token_id` is another token's, so the model is asked for "
    "something else.",
    "Copy the tokenizer's ids into the config.",
    detail="A warning in config.json, where generation_config.json is read instead.",
)
FORCED_ID = Kind(
    "forced-id",
    Severity.ERROR,
    "`forced_decoder_ids` is not a language, a task and `<|notimestamps|>`, so every transcript starts wrongly.",
    "Take the ids from the tokenizer's `get_decoder_prompt_ids`, or remove the key.",
    detail="A warning in config.json, where generation_config.json is read instead.",
)
TIMESTAMP_ID = Kind(
    "timestamp-id",
    Severity.WARNING,
    "The first timestamp does not follow `<|notimestamps|>`, so generation and the tokenizer disagree on every time.",
    "Restore the added tokens that the model was trained with.",
)
LISTED_ID = Kind(
    "listed-id-past-table",
    Severity.ERROR,
    "A list of forced or forbidden tokens has an id past the embedding table, so it was made for another vocabulary.",
    "Make the list again with this tokenizer.",
    detail="A warning for `suppress_tokens` and `begin_suppress_tokens`, where only some programs raise, and in "
    "config.json, where generation_config.json is read instead.",
    affects=Use.GENERATE,
)
WORDS_FORBIDDEN = Kind(
    "words-forbidden",
    Severity.WARNING,
    "`suppress_tokens` forbids a token that everyday words need, so the model has to misspell them.",
    "Take those ids out of the list.",
    affects=Use.GENERATE,
)
KEYS = tuple(_TOKENS)
KINDS = (TASK_ID, FORCED_ID, TIMESTAMP_ID, LISTED_ID, WORDS_FORBIDDEN)


def generation_ids(audit: Audit) -> Iterator[Finding]:
    for file in (GENERATION_CONFIG, MODEL_CONFIG):
        severity = Severity.ERROR if file == audit.model.generation_file else Severity.WARNING
        yield from _named(audit, file, severity)
        yield from _forced(audit, file, severity)
        yield from _past_table(audit, file, severity)
    yield from _forbidden_words(audit)
    known = audit.vocabulary
    if _NO_TIMESTAMPS in known and known.get(_FIRST_TIMESTAMP, first := known[_NO_TIMESTAMPS] + 1) != first:
        yield TIMESTAMP_ID(
            f"{_FIRST_TIMESTAMP} has the id {known[_FIRST_TIMESTAMP]}, but generation counts time from {first}, the id "
            f"after {_NO_TIMESTAMPS}, so timestamps are shifted.",
            subjects=[_FIRST_TIMESTAMP],
            at=audit.declared.locate(_FIRST_TIMESTAMP),
        )


def _named_ids(audit: Audit, file: str) -> dict[tuple[str, ...], tuple[int, str]]:
    """Keys -> the id that the file gives there, and the token of the vocabulary that the keys name."""
    model, known = audit.model, audit.vocabulary
    values: dict[tuple[str, ...], Any] = {(key,): model.generation(key, file).value for key in _TOKENS}
    meant: dict[tuple[str, ...], str] = {}
    for key, spelling in _TABLES.items():
        if isinstance(table := model.generation(key, file).value, dict):
            values |= {(key, name): id for name, id in table.items()}
            meant |= {(key, name): spelling.format(name) for name in table}
    if _NO_TIMESTAMPS in known and model.is_encoder_decoder is not False:
        meant |= {(key,): text for key, texts in _TOKENS.items() for text in texts if text in known}
    return {keys: (values[keys], text) for keys, text in meant.items() if text in known and type(values[keys]) is int}


def _named(audit: Audit, file: str, severity: Severity) -> Iterator[Finding]:
    known, given = audit.vocabulary, _named_ids(audit, file)
    if wrong := {keys: text for keys, (id, text) in given.items() if id != known[text]}:
        said = (f"{'.'.join(keys)} is {audit.vocab.describe(given[keys][0])}, not {wrong[keys]}" for keys in wrong)
        mended = (f"{'.'.join(keys)} to {known[text]}" for keys, text in wrong.items())
        is_usable = not any(audit.vocab.has_no_row(known[text]) for text in wrong.values())
        yield TASK_ID(
            f"In {file}, {listed(said)}, so the model is asked for something else than the caller meant.",
            fix=f"In {file}, set {listed(mended)}."
            if is_usable
            else "Restore the tokenizer that the model has rows for.",
            severity=severity,
            subjects=[".".join(keys) for keys in wrong],
            at=audit.files.locate(file, *next(iter(wrong))),
            edits=[
                Edit(file, keys, id) for keys, text in wrong.items() if (id := audit.vocab.agreed_id(text)) is not None
            ],
        )


def _forced(audit: Audit, file: str, severity: Severity) -> Iterator[Finding]:
    ids = _ids(_FORCED, audit.model.generation(_FORCED, file).value)
    if _NO_TIMESTAMPS not in audit.vocabulary or any(audit.vocab.has_no_row(id) for id in ids):
        return
    texts = [audit.vocab.piece(id) or "" for id in ids]
    if _NO_TIMESTAMPS in texts:  # What follows it is a forced start of the text.
        texts = texts[: texts.index(_NO_TIMESTAMPS) + 1]
    # A fine-tune may repeat the start token, or add markers of its own, which come after the model's.
    last = audit.vocabulary[_NO_TIMESTAMPS]
    texts = [each for each in texts if each != "<|startoftranscript|>" and audit.vocabulary.get(each, 0) <= last]
    remaining = iter(_PROMPT)
    if not all(any(re.fullmatch(pattern, text) for pattern in remaining) for text in texts):
        yield FORCED_ID(
            f"{_FORCED} in {file} forces {listed(map(audit.vocab.describe, ids))}, which is not a language, a task and "
            f"{_NO_TIMESTAMPS} in that order, so every transcript starts with a prompt that the model never saw.",
            severity=severity,
            subjects=[_FORCED],
            at=audit.files.locate(file, _FORCED),
        )


def _past_table(audit: Audit, file: str, severity: Severity) -> Iterator[Finding]:
    lists = {key: _ids(key, audit.model.generation(key, file).value) for key in (*_RAISING, *_SUPPRESSING)}
    past = {key: strays for key, ids in lists.items() if (strays := [id for id in ids if audit.vocab.has_no_row(id)])}
    if past and audit.rows:
        raises = any(key in _RAISING for key in past)
        harm = "generation raises" if raises else "it forbids other tokens than were meant, and some programs raise"
        yield LISTED_ID(
            f"In {file}, {listed(f'{key} has {listed(ids)}' for key, ids in past.items())}, past the model's "
            f"{audit.rows.count:,} rows. The list was made for another vocabulary, so {harm}.",
            fix=f"Make {listed(past)} in {file} again with this tokenizer.",
            severity=severity if raises else Severity.WARNING,
            subjects=past,
            at=audit.files.locate(file, next(iter(past))),
        )


def _forbidden_words(audit: Audit) -> Iterator[Finding]:
    """A transcriber rightly forbids quotes and brackets, which nobody speaks."""
    setting = audit.model.generation(_SUPPRESSING[0], audit.model.generation_file)
    if not (forbidden := {*_ids(_SUPPRESSING[0], setting.value)}) or not (tokenizer := audit.loaded):
        return
    words = list(dict.fromkeys(re.findall(r" [A-Za-z]+(?:['-][a-z]+)?", " ".join(audit.corpus("prose")))))
    hit = {word: forbidden & {*ids} for word, ids in answered(words, tokenizer.encode(words)) if forbidden & {*ids}}
    if ids := sorted({id for each in hit.values() for id in each}):
        yield WORDS_FORBIDDEN(
            f"suppress_tokens in {setting.file} forbids {listed(map(audit.vocab.describe, ids))}, so the model cannot "
            f"write words such as {min(hit, key=len).strip()!r} as it learnt them.",
            subjects=ids,
            at=setting.at,
            witness=show(min(hit, key=len), tokenizer.path.bare),
            edits=[Edit(setting.file, setting.keys, [id for id in setting.value if id not in ids])],
        )


def _ids(key: str, value: Any) -> list[int]:
    """The ids of one list, without the positions or the biases that it pairs them with."""
    if not isinstance(value, list):
        return []
    if key in (_FORCED, "sequence_bias"):
        value = [pair[1 if key == _FORCED else 0] for pair in value if isinstance(pair, list) and len(pair) == 2]
    for _ in range(3):  # `force_words_ids` nests its lists deepest.
        value = [id for each in value for id in (each if isinstance(each, list) else [each])]
    return [id for id in value if type(id) is int]
