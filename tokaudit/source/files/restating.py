"""Files that restate a tokenizer's ids, vocabulary or chat format for another runtime. They are known by their "
"shape."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tokaudit.source.files.names import is_wanted, is_weights

Keys = tuple[str, ...]
MOST_FILES = 20
SMALL_BYTES, TABLE_BYTES = 100_000, 4_000_000
FEWEST_TOKENS = 100
ID_KEY = re.compile(r"(\w+?)_token_(?:ids?|index)")
_EXPORTED = (".onnx", ".xml", ".gguf", ".tflite", ".pte", ".mnn", ".mlmodel", ".rkllm", "/model.bin", "_shard_0.bin")
_TABLE = re.compile(r"(?:vocab|token)[\w.-]*\.(?:json|txt)", re.IGNORECASE)
_DEEPEST = 4


def is_modelfile(name: str) -> bool:
    return "modelfile" in name.rpartition("/")[2].lower().split(".")


def candidates(sizes: Mapping[str, int]) -> list[str]:
    """The small files, at the top and beside exported weights, that no loader of transformers reads."""
    exports = {name.rpartition("/")[0] for name in sizes if f"/{name}".endswith(_EXPORTED)}
    found = []
    for name, size in sizes.items():
        folder, _, base = name.rpartition("/")
        if (
            is_wanted(name)
            or is_weights(name)
            or any(part.startswith((".", "checkpoint-")) for part in name.split("/"))
        ):
            continue
        is_table = bool(_TABLE.fullmatch(base)) and size <= TABLE_BYTES
        is_small = size <= SMALL_BYTES and (is_modelfile(name) or (base.endswith(".json") and ".index." not in base))
        if (is_table or is_small) and (not folder or folder in exports or is_modelfile(name)):
            found.append(name)
    return sorted(found, key=lambda name: (name.count("/"), name))


def restating_files(names: Collection[str]) -> list[str]:
    """Among a snapshot's files, those that may restate a fact and are no part of the tokenizer."""
    own = (name for name in names if not is_wanted(name) or name.startswith("vocabulary"))
    return [name for name in own if name.endswith((".json", ".txt")) and not name.startswith("tokenizer.")]


def id_values(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, str, Any]]:
    """The keys, the role and the id or ids of each `*_token_id` at any depth."""
    for key, each in value.items() if isinstance(value, dict) and len(keys) < _DEEPEST else ():
        ids = each if isinstance(each, list) else [each]
        if (match := ID_KEY.fullmatch(key)) and ids and all(type(id) is int for id in ids):
            yield (*keys, key), match[1], each
        elif isinstance(each, dict) and len(each) < FEWEST_TOKENS * 10:
            yield from id_values(each, (*keys, key))


def token_tables(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, dict[str, int]]]:
    """Each long list of strings, and each long table from strings to numbers, as token -> id."""
    if isinstance(value, list | dict) and len(value) >= FEWEST_TOKENS:
        if isinstance(value, list) and {*map(type, value)} == {str}:
            yield keys, {token: id for id, token in enumerate(value)}
            return
        if isinstance(value, dict) and {*map(type, value.values())} == {int}:
            yield keys, value
            return
    for key, each in value.items() if isinstance(value, dict) and len(keys) < _DEEPEST else ():
        yield from token_tables(each, (*keys, key))


def restates(name: str, raw: bytes) -> bool:
    value = parse_value(name, raw)
    return is_modelfile(name) or any(id_values(value)) or any(token_tables(value))


def parse_value(name: str, raw: bytes) -> Any:
    try:
        return json.loads(raw.decode()) if name.endswith(".json") else _lines_as_table(raw.decode())
    except (ValueError, RecursionError):
        return None


def _lines_as_table(text: str) -> dict[str, int] | list[str]:
    """A file with a token on each line, or a token and its id."""
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    rows = [line.rpartition(" ") for line in lines]
    is_numbered = all(gap and id.isascii() and id.isdigit() and len(id) < 10 for _, gap, id in rows)
    return {token: int(id) for token, _, id in rows} if is_numbered else lines
