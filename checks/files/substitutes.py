"""Files that transformers loads in place of tokenizer.json or config.json, which other programs go on reading."""

from collections.abc import Iterator, Sequence
from typing import Any

from tokaudit import Audit, Edit, Finding, Kind, Location, Severity, Tokenizer, Witness, listed, show
from tokaudit.source.files.names import TOKENIZER_FILE

SUBSTITUTE_DIFFERS = Kind(
    "substitute-differs",
    Severity.ERROR,
    "transformers loads another file in place of tokenizer.json or config.json, and the two differ, so other programs "
    "and a reviewer see another tokenizer.",
    "Keep the right content under the usual name, and delete the other file and the setting that lists it.",
    detail="An error where ordinary text gets other ids or decodes otherwise, and a warning for any other difference.",
)
SUBSTITUTE_MISSING = Kind(
    "substitute-missing",
    Severity.ERROR,
    "A setting makes transformers load an absent file in place of tokenizer.json or config.json.",
    "Delete the setting, or add the file.",
    detail="A warning where the class can fall back on another vocabulary file.",
)
_STEPS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_BOOKKEEPING = ("version", "configuration_files", "transformers_version")
_MOST_COMPARED, _MOST_PROBES = 8, 500


def substitute_findings(audit: Audit) -> Iterator[Finding]:
    """Every listed file counts, since another release of transformers takes another."""
    files = audit.files_as_written
    for number, (usual, name, version, at) in enumerate(audit.substitutes):
        takes = f"From release {version} on, transformers loads {name} in place of {usual}"
        setting = f'"{at.keys[0]}" from {at.file}'
        if (name := name.removeprefix("./")) not in files:
            falls_back = usual == TOKENIZER_FILE and audit.declared.vocabularies.keys() - {TOKENIZER_FILE}
            yield SUBSTITUTE_MISSING(
                f"{takes}, and there is no such file.",
                fix=f"Delete {setting}, or add {name}.",
                severity=Severity.WARNING if falls_back else Severity.ERROR,
                subjects=[name],
                at=at,
                edits=_unlisting(at) if usual in files else (),
            )
        elif usual in files and (parts := _differences(files.json(usual), files.json(name))):
            witness, severity = None, Severity.WARNING
            if usual == TOKENIZER_FILE and not audit.options.static and number < _MOST_COMPARED:
                first, second = (audit.file_loader(each).outcome for each in (usual, name))
                if isinstance(first, Tokenizer) and isinstance(second, Tokenizer):
                    witness, severity = _witness(audit, first, second, parts)
                    if not witness and _only_respelled(first, second, parts):
                        continue
            yield SUBSTITUTE_DIFFERS(
                f"{takes}, which other programs read, and the two differ in {listed(parts)}.",
                fix=f"Keep the right content in {usual}, then delete {name}, and {setting}.",
                severity=severity,
                subjects=[f"{name}: {part}" for part in parts],
                at=files.locate(name, *parts[0].split(".")),
                also=[at],
                witness=witness,
            )


def _unlisting(at: Location) -> list[Edit]:
    return [Edit(at.file, at.keys)] if at.file != "config.json" else []


def _parts(content: dict[str, Any]) -> dict[str, Any]:
    parts = {key: value for key, value in content.items() if key not in _BOOKKEEPING}
    if isinstance(parts.get("model"), dict):
        parts |= {f"model.{key}": value for key, value in parts.pop("model").items()}
    if isinstance(merges := parts.get("model.merges"), list):  # Older releases write a pair as one string.
        parts["model.merges"] = [each.split(" ") if isinstance(each, str) else each for each in merges]
    return parts


def _differences(usual: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """A flag that is off, or null, is the same as none."""
    first, second = (
        {key: value for key, value in _parts(each).items() if value is not None and value is not False}
        for each in (usual, other)
    )
    return [key for key in first | second if first.get(key) != second.get(key)]


def _only_respelled(first: Tokenizer, second: Tokenizer, parts: list[str]) -> bool:
    """The library reads old and new spellings of a step into one form."""
    return {*parts} <= {*_STEPS, "model.type"} and first.pipeline == second.pipeline


def _witness(audit: Audit, first: Tokenizer, second: Tokenizer, parts: list[str]) -> tuple[Witness | None, Severity]:
    def differ(texts: Sequence[str]) -> list[bool]:
        ours, theirs = (
            zip(each.path.encode(texts, may_fail=True), each.roundtrip(texts, may_fail=True), strict=True)
            for each in (first, second)
        )
        return [one != other for one, other in zip(ours, theirs, strict=True)]

    # A rule for one rare word shows on no corpus.
    steps = [each.pipeline.get(step) for each in (first, second) for step in _STEPS if step in parts]
    probes = [
        *_strings(steps),
        *(each.spelling(id) for each, rest in ((first, second), (second, first)) for id in _moved(each, rest)),
    ]
    if not (found := audit.find(differ, [*filter(None, probes), *audit.texts])):
        return None, Severity.WARNING
    return show(found.text, first.path, second.path, decode=True), found.severity


def _moved(tokenizer: Tokenizer, other: Tokenizer) -> list[int]:
    return [id for piece, id in tokenizer.vocabulary.items() if other.vocabulary.get(piece) != id][:_MOST_PROBES]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value[:200]
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _strings(member)
