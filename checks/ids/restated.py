"""Vocabularies and split patterns that other files restate, against the tokenizer's own."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from tokaudit import Audit, Finding, Kind, Location, Severity, counted, listed, printing
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE
from tokaudit.source.files.restating import restating_files, token_tables

from .id_tables import VOCABULARIES_DIFFER

_PATTERN_KEY = re.compile(r"\w*(?:regex|pattern|pat_str)")

PATTERNS_DIFFER = Kind(
    "patterns-differ",
    Severity.WARNING,
    "A config restates the split pattern, and the two cut text differently, so one of them is not that of training.",
    f"Give {TOKENIZER_FILE} and the config the pattern that the model was trained with.",
)


def restated_vocabularies(audit: Audit) -> Iterator[Finding]:
    """A table is the vocabulary if most of each is in the other. fairseq's and CTranslate2's may all be shifted."""
    ours = audit.vocabulary
    for file in restating_files(audit.files.names):
        for keys, theirs in token_tables(audit.files.value(file)):
            shifts = Counter(id - ours[token] for token, id in theirs.items() if token in ours)
            if not shifts or 2 * shifts.most_common(1)[0][1] < max(len(theirs), len(ours)):
                continue
            moved = [token for token, id in theirs.items() if ours.get(token, id) != id]
            if moved and (shifts.most_common(1)[0][0] == 0 or _is_read_by_id(audit, file)):
                said = (f"{token} ({ours[token]} and {theirs[token]})" for token in moved)
                yield VOCABULARIES_DIFFER(
                    f"{counted(len(moved), 'token has', 'tokens have')} one id in the tokenizer and another in {file}, "
                    f"so a runtime that reads both gives the model wrong ids: {listed(said)}.",
                    fix=f"Export the model again, and publish the tokenizer that {file} is made from.",
                    subjects=moved,
                    at=audit.files.locate(file, *keys) if keys else audit.files.find(file, moved[0]),
                )


def _is_read_by_id(audit: Audit, file: str) -> bool:
    return file.endswith(".json") and audit.declared.base_file == TOKENIZER_FILE


def restated_patterns(audit: Audit) -> Iterator[Finding]:
    steps = reference.steps("pre_tokenizer") if (reference := audit.reference) else []
    own = [step["pattern"]["Regex"] for step in steps if step.get("type") == "Split" and "Regex" in step["pattern"]]
    for file in (TOKENIZER_CONFIG, *restating_files(audit.files.names)) if reference and len(own) == 1 else ():
        for key, value in audit.files.json(file).items():
            if _PATTERN_KEY.fullmatch(key) and isinstance(value, str) and "\\p{" in value and value != own[0]:
                yield from _patterns_differ(audit, audit.files.locate(file, key), (own[0], value))


def _patterns_differ(audit: Audit, at: Location, patterns: tuple[str, str]) -> Iterator[Finding]:
    reference = audit.reference
    assert reference

    def fails(texts: Sequence[str]) -> list[bool]:
        rows = zip(*(reference.split(texts, pattern) for pattern in patterns), strict=True)
        return [isinstance(ours, list) and isinstance(theirs, list) and ours != theirs for ours, theirs in rows]

    if (found := audit.find(fails, audit.corpus())) and found.ordinary:
        ours, theirs = (reference.split([found.text], pattern)[0] for pattern in patterns)
        cut = "[part for part, _ in Split(Regex({!r}), 'isolated').pre_tokenize_str({!r})]"
        lines = map(printing, (TOKENIZER_FILE, at.file), (cut.format(each, found.text) for each in patterns))
        yield PATTERNS_DIFFER(
            f"The pre_tokenizer of {TOKENIZER_FILE} cuts {found.text!r} into {ours}, and {at.keys[0]} in {at.file} "
            f"into {theirs}, so one of them gives the model pieces that it was not trained on.",
            subjects=at.keys,
            at=at,
            script="\n".join(["from tokenizers import Regex", "from tokenizers.pre_tokenizers import Split", *lines]),
        )
