"""Whether the lengths that other configs than the tokenizer's hold fit the positions that the model has."""

from collections.abc import Iterator

from tokaudit import Audit, Edit, Finding, Kind, Severity, Use
from tokaudit.facts.positions import Positions

from .length_limit import INVALID

_TRUNCATING = {
    "sentence_bert_config.json": ("max_seq_length",),
    "config_sentence_transformers.json": ("max_seq_length", "query_length", "document_length"),
}

CONFIG_LENGTH = Kind(
    "config-length-past-positions",
    Severity.WARNING,
    "A length such as sentence-transformers' `max_seq_length` or generation's `max_length` is above the model's "
    "positions.",
    "Lower it to the number of positions.",
    detail="A warning if the positions are a table, which a long text overruns. Otherwise `max_seq_length` gets a "
    "note, and generation's lengths nothing.",
)


def other_lengths(audit: Audit) -> Iterator[Finding]:
    positions = audit.model.positions
    for file, keys in _TRUNCATING.items():
        for key in keys:
            yield from _truncating(audit, file, key, positions)
    if positions and positions.learned and Use.GENERATE in audit.uses:
        yield from _generating(audit, positions)


def _truncating(audit: Audit, file: str, key: str, positions: Positions | None) -> Iterator[Finding]:
    if (limit := audit.files.get(file, key)) is None:
        return
    at = audit.files.locate(file, key)
    if type(limit) not in (int, float) or not limit >= 1:
        yield INVALID(
            f"{key} in {file} is {str(limit)[:40]!r}, which is no positive number, so truncation raises or "
            "leaves no text.",
            fix=f"Set {key} in {file} to the number of tokens that the model takes.",
            subjects=[key],
            at=at,
        )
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
