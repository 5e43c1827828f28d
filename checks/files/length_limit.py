"""Whether `model_max_length` fits the positions that the model has."""

from collections.abc import Iterator

from tokaudit import Audit, Edit, Finding, Kind, Severity, Use
from tokaudit.catalog import causes
from tokaudit.facts.positions import NO_LIMIT
from tokaudit.source.files.names import TOKENIZER_CONFIG

from .class_causes import class_name

KEY = "model_max_length"
CLASS_LIMITS = {"MarianTokenizer": 512, "marian": 512}
"""The default of a class, for an audit that does not load it."""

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
KINDS = (PAST_POSITIONS, NOT_SET, SHORT, INVALID)


def length_limit(audit: Audit) -> Iterator[Finding]:
    files = audit.files
    key = KEY if KEY in files.json(TOKENIZER_CONFIG) or "max_len" not in files.json(TOKENIZER_CONFIG) else "max_len"
    limit = files.get(TOKENIZER_CONFIG, key)
    at = files.locate(TOKENIZER_CONFIG, key) if TOKENIZER_CONFIG in files else None
    if limit is not None and (type(limit) not in (int, float) or not limit >= 1):
        yield INVALID(
            f"{key} is {str(limit)[:40]!r}, which is no positive number, so truncation raises or leaves no text.",
            fix=f"Set {key} in {TOKENIZER_CONFIG} to the number of tokens that the model takes.",
            subjects=[key],
            at=at,
        )
        return
    if not (positions := audit.model.positions):
        return
    if limit is None and (tokenizer := audit.loaded):
        limit = tokenizer.settings.get(KEY)
    elif limit is None:
        limit = CLASS_LIMITS.get(class_name(audit) or "")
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
            follows=[
                causes.damaged_file(TOKENIZER_CONFIG)
            ],  # A server's error in its place has taken the limit with it.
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
