"""Remedies for ids that a file quotes. They correct the quotation, and never a token's own id."""

import re
from collections.abc import Iterator
from typing import Any

from tokaudit.auditing.audit import Audit
from tokaudit.fix.edits import Edit, Keys
from tokaudit.report.finding import Finding

FILE, CONFIG, MODEL, GENERATION = "tokenizer.json", "tokenizer_config.json", "config.json", "generation_config.json"
ADDED, EOS = "added_tokens.json", "eos_token_id"


def add_stop(audit: Audit, finding: Finding) -> Iterator[Edit]:
    wanted = [id for text in finding.subjects if (id := _agreed_id(audit, text)) is not None]
    if not (at := finding.location) or len(wanted) < len(finding.subjects):
        return
    if at.file in (MODEL, GENERATION):
        file, keys, stops = at.file, at.keys, _ids(audit.files.get(at.file, *at.keys))
    else:  # No config gives a stop id, so the tokenizer's EOS has been the one.
        eos = audit.tokenizer.roles.get("eos_token")
        file, keys, stops = GENERATION if GENERATION in audit.files else MODEL, (EOS,), [eos.id] if eos else []
    # Ids among which there is no control token were meant for another vocabulary.
    ids = list(dict.fromkeys([*(stops if any(_is_marker(audit, id) for id in stops) else []), *wanted]))
    yield Edit(file, keys, ids if len(ids) > 1 else ids[0])


def copy_stop(audit: Audit, finding: Finding) -> Iterator[Edit]:
    value = audit.files.get(MODEL, EOS) or audit.files.get(MODEL, "text_config", EOS)
    if _ids(value):
        yield Edit(GENERATION, (EOS,), value)


def role_id(audit: Audit, finding: Finding) -> Iterator[Edit]:
    """One config is out of step with the tokenizer's files, and no other config takes its side."""
    role = finding.kind.removesuffix("-id") + "_token"
    token, places = audit.tokenizer.roles.get(role), _settings(finding)
    if not token or _agreed_id(audit, token.text) is None or len({file for file, _ in places}) != 1:
        return
    if any(roles.get(role, token.text) != token.text for roles in audit.declared.special.values()):
        return
    file = places[0][0]
    others = [
        ids for name in {MODEL, GENERATION, CONFIG} - {file} if (ids := _ids(audit.files.get(name, f"{role}_id")))
    ]
    if any(token.id not in ids for ids in others):
        return
    for _, keys in places:
        stale = _ids(audit.files.get(file, *keys))
        # Another control token may be meant: it takes a second config to outvote it, and a stop is never given up.
        disputed = any(_is_marker(audit, id) for id in stale)
        if len(stale) != 1 or (disputed and (not others or (file, role) == (GENERATION, "eos_token"))):
            return
    yield from (Edit(file, keys, token.id) for _, keys in places)


def placeholder_id(audit: Audit, finding: Finding) -> Iterator[Edit]:
    """Only where the tokenizer's config names the token for that medium."""
    for file, keys in _settings(finding):
        role = str(keys[-1]).rpartition("_")[0]
        text = audit.declared.special.get(CONFIG, {}).get(role) or audit.files.get(CONFIG, "extra_special_tokens", role)
        if (id := _agreed_id(audit, text)) is not None and type(audit.files.get(file, *keys)) is int:
            yield Edit(file, keys, id)


def language_ids(audit: Audit, finding: Finding) -> Iterator[Edit]:
    for text in finding.subjects:
        if (id := _agreed_id(audit, text)) is not None:
            yield Edit(GENERATION, ("lang_to_id", text), id)


def post_processor_ids(audit: Audit, finding: Finding) -> Iterator[Edit]:
    padding = audit.files.get(FILE, "padding", "pad_token"), ("padding", "pad_id")
    for text, keys in (*_quoted_ids(audit, ("post_processor",)), padding):
        id, written = _agreed_id(audit, text) if text in finding.subjects else None, audit.files.get(FILE, *keys)
        if id is not None and type(written) is int and written != id:
            yield Edit(FILE, keys, id)


def legacy_table_ids(audit: Audit, finding: Finding) -> Iterator[Edit]:
    """added_tokens.json is outvoted where both newer tables and the loaded tokenizer give another id."""
    tables = {file: {token.text: token.id for token in table} for file, table in audit.declared.added.items()}
    for text in finding.subjects:
        id = audit.vocabulary.get(text)
        outvoted = id is not None and all(tables.get(file, {}).get(text) == id for file in (FILE, CONFIG))
        if outvoted and tables.get(ADDED, {}).get(text, id) != id:
            yield Edit(ADDED, (text,), id)


def _quoted_ids(audit: Audit, step: Keys) -> Iterator[tuple[Any, Keys]]:
    """Each token that a post-processor names, and the way to the id that it writes for it."""

    def members(*keys: str | int) -> list[Any]:
        value = audit.files.get(FILE, *step, *keys)
        return list(value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ())

    for key in ("cls", "sep"):
        yield audit.files.get(FILE, *step, key, 0), (*step, key, 1)
    for name in members("special_tokens"):
        entry = (*step, "special_tokens", name)
        for index in members("special_tokens", name, "tokens"):
            yield audit.files.get(FILE, *entry, "tokens", index), (*entry, "ids", index)
    for index in members("processors"):
        yield from _quoted_ids(audit, (*step, "processors", index))


def _settings(finding: Finding) -> list[tuple[str, Keys]]:
    """The places of subjects such as "text_config.pad_token_id in config.json"."""
    parts = (subject.rpartition(" in ") for subject in finding.subjects)
    return [(file, tuple(keys.split("."))) for keys, _, file in parts]


def _agreed_id(audit: Audit, text: Any) -> int | None:
    """The token's id, if the loaded tokenizer and every table that lists it give the same."""
    if not isinstance(text, str) or (id := audit.vocabulary.get(text)) is None:
        return None
    declared = audit.declared
    claims = {token.id for table in declared.added.values() for token in table if token.text == text}
    # A class may renumber a SentencePiece model.
    tables = (table for file, table in declared.vocabularies.items() if file != declared.sentencepiece_file)
    return id if claims | {table[text] for table in tables if text in table} <= {id} else None


def _ids(value: Any) -> list[int]:
    ids = value if isinstance(value, list) else [value]
    return ids if all(type(id) is int for id in ids) else []


def _is_marker(audit: Audit, id: int) -> bool:
    text = audit.tokenizer.pieces.get(id, "")
    listed = any(token.id == id for token in (*audit.added, *audit.controls))
    return (listed and bool(text.strip())) or bool(re.fullmatch(r"<(?!0x).*\w.*>|\[\w+\]", text))
