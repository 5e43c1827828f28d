"""Whether `model_max_length` and the lengths in other configs fit the positions that the model has."""

from collections.abc import Iterator
from typing import Any

from tokaudit import Audit, Edit, Finding, Kind, Location, Severity, Use
from tokaudit.catalog import causes
from tokaudit.facts.positions import NO_LIMIT, Positions
from tokaudit.source.files.names import EMBEDDER_CONFIG, SENTENCE_CONFIG, TOKENIZER_CONFIG

from .class_causes import class_name

KEY = "model_max_length"
CLASS_LIMITS = {"MarianTokenizer": 512, "marian": 512}
"""The default of a class, for an audit that does not load it."""
_TRUNCATING = ("max_seq_length", "query_length", "document_length")

PAST_POSITIONS = Kind(
    "length-past-positions",
    Severity.WARNING,
    "`model_max_length` is above the model's positions, so truncation lets through text that is too long for it.",
    "Set `model_max_length` to the number of positions.",
    detail="A warning if the positions are a table, which a long text overruns, and a note otherwise. RoBERTa and its "
    "kin reserve two rows of that table. A note too for a model that is given no text, as in OCR.",
)
NOT_SET = Kind(
    "length-unset",
    Severity.WARNING,
    "A model with a table of positions has no length limit, so truncation does nothing and a long text crashes it.",
    "Set `model_max_length` to the number of positions.",
    detail="Not reported for a model that is given no text, as in OCR.",
)
SHORT = Kind(
    "length-short",
    Severity.WARNING,
    "`model_max_length` is far below the model's positions, so truncation drops text that would fit.",
    "Set `model_max_length` to the number of positions, unless the difference is meant.",
    detail="A note where the limit is at most half of the positions, and a warning where it is at most an eighth.",
)
INVALID = Kind(
    "length-invalid",
    Severity.WARNING,
    "The length limit is not a positive number, so truncation raises or leaves no text.",
    "Set `model_max_length` to the number of tokens that the model takes.",
)
CONFIG_LENGTH = Kind(
    "config-length-past-positions",
    Severity.WARNING,
    "A length such as sentence-transformers' `max_seq_length` or generation's `max_length` is above the model's "
    "positions.",
    "Lower it to the number of positions.",
    detail="A warning if the positions are a table, which a long text overruns. Otherwise `max_seq_length` gets a "
    "note, and generation's lengths nothing.",
)
KINDS = (PAST_POSITIONS, NOT_SET, SHORT, INVALID, CONFIG_LENGTH)


def length_limit(audit: Audit) -> Iterator[Finding]:
    files = audit.files
    key = KEY if KEY in files.json(TOKENIZER_CONFIG) or "max_len" not in files.json(TOKENIZER_CONFIG) else "max_len"
    limit = files.get(TOKENIZER_CONFIG, key)
    at = files.locate(TOKENIZER_CONFIG, key) if TOKENIZER_CONFIG in files else None
    if limit is not None and not _is_length(limit):
        yield _invalid(key, TOKENIZER_CONFIG, key, limit, at)
    elif positions := audit.model.positions:
        if limit is None:
            limit = audit.loaded.settings.get(KEY) if audit.loaded else CLASS_LIMITS.get(class_name(audit) or "")
        yield from _against_positions(audit, limit, positions, at)


def _is_length(value: Any) -> bool:
    return type(value) in (int, float) and value >= 1


def _invalid(setting: str, file: str, key: str, value: object, at: Location | None) -> Finding:
    return INVALID(
        f"{setting} is {str(value)[:40]!r}, which is no positive number, so truncation raises or leaves no text.",
        fix=f"Set {key} in {file} to the number of tokens that the model takes.",
        subjects=[key],
        at=at,
    )


def _against_positions(
    audit: Audit, limit: float | None, positions: Positions, at: Location | None
) -> Iterator[Finding]:
    reads_text = _reads_text(audit)
    crashes = positions.learned and reads_text

    def report(kind: Kind, severity: Severity, message: str) -> Finding:
        fix = f'Set "{KEY}": {positions.usable} in {TOKENIZER_CONFIG}'
        fix += "." if severity is Severity.WARNING else ", unless the difference is meant."
        return kind(
            message,
            fix=fix,
            severity=severity,
            subjects=[KEY],
            at=at or positions.at,
            also=[positions.at] if at else [],
            edits=[Edit(TOKENIZER_CONFIG, (KEY,), positions.usable)] if positions.usable > 0 else [],
            # A server's error in the file's place has taken the limit with it.
            follows=[causes.damaged_file(TOKENIZER_CONFIG)],
        )

    if limit is None or limit >= NO_LIMIT:
        if crashes:
            message = (
                f"{KEY} is not set, so truncation=True cuts nothing, and a text longer than {positions} crashes it."
            )
            yield report(NOT_SET, Severity.WARNING, message)
    elif limit > positions.usable and crashes:
        message = f"{KEY} is {limit:,}, above {positions}, so a long text crashes the model even with truncation=True."
        yield report(PAST_POSITIONS, Severity.WARNING, message)
    elif limit > positions.usable * positions.rope_factor:
        message = (
            f"{KEY} is {limit:,}, above {positions}, so truncation lets longer text through than it is set up for."
        )
        yield report(PAST_POSITIONS, Severity.NOTE, message)
    elif 2 * limit <= positions.usable:
        message = f"{KEY} is only {limit:,}, so truncation=True drops text that fits {positions}."
        far = reads_text and 8 * limit * positions.rope_factor <= positions.usable
        yield report(SHORT, Severity.WARNING if far else Severity.NOTE, message)


def _reads_text(audit: Audit) -> bool:
    """A model that only writes down what it sees or hears is given no text. Whisper's decoder takes a prompt."""
    model_type = audit.model.type
    only_writes = Use.TRANSCRIBE in audit.uses or model_type in ("vision-encoder-decoder", "speech-encoder-decoder")
    return not only_writes or model_type == "whisper"


def other_lengths(audit: Audit) -> Iterator[Finding]:
    positions = audit.model.positions
    for file in (SENTENCE_CONFIG, EMBEDDER_CONFIG):
        for key in _TRUNCATING:
            yield from _truncating(audit, file, key, positions)
    if positions and positions.learned and Use.GENERATE in audit.uses:
        yield from _generating(audit, positions)


def _truncating(audit: Audit, file: str, key: str, positions: Positions | None) -> Iterator[Finding]:
    if (limit := audit.files.get(file, key)) is None:
        return
    at = audit.files.locate(file, key)
    if not _is_length(limit):
        yield _invalid(f"{key} in {file}", file, key, limit, at)
    elif positions and limit > positions.usable * (1 if positions.learned else positions.rope_factor):
        harm = "a long text crashes it" if positions.learned else "it gets longer text than it is set up for"
        yield CONFIG_LENGTH(
            f"{key} in {file} is {limit:,}, above {positions}. sentence-transformers truncates to that, so {harm}.",
            fix=f'Set "{key}": {positions.usable} in {file}.',
            severity=Severity.WARNING if positions.learned else Severity.NOTE,
            subjects=[key],
            at=at,
            also=[positions.at],
            edits=[Edit(file, (key,), positions.usable)] if positions.usable > 0 else [],
        )


def _generating(audit: Audit, positions: Positions) -> Iterator[Finding]:
    model, file = audit.model, audit.model.generation_file
    key = "max_length" if model.generation("max_new_tokens", file).value is None else "max_new_tokens"
    if key == "max_length" and model.type == "whisper":  # Its generate() lowers that.
        return
    # The last token that is written needs no position.
    if type(limit := model.generation(key, file).value) is int and limit > positions.usable + 1:
        is_total = key == "max_length"
        yield CONFIG_LENGTH(
            f"{key} in {file} is {limit:,}, above {positions}, so an answer that runs long crashes the model.",
            fix=f"Lower {key} in {file} to {positions.usable}{'' if is_total else ', less the longest prompt'}.",
            subjects=[key],
            at=audit.files.locate(file, key),
            also=[positions.at],
            edits=[Edit(file, (key,), positions.usable)] if is_total and positions.usable > 0 else [],
        )
