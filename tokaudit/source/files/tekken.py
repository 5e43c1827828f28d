"""Mistral's Tekken format: tiktoken ranks in JSON, whose ids follow a block of special tokens."""

from binascii import a2b_base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tokaudit.source.files.vocabulary import byte_spelling

# What mistral-common assumes for a file from before the list `special_tokens`.
_EARLY_SPECIAL = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]"),
    *("[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]"),
    *("[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
)
_MAX_SPECIAL = 2**20


def first_rank_id(file: Mapping[str, Any]) -> int:
    count = _setting(file, "default_num_special_tokens")
    return count if count is not None and count <= _MAX_SPECIAL else 0


def ranks(file: Mapping[str, Any]) -> dict[str, int]:
    """Each ordinary token, in the GPT-2 byte spelling, with its id. The file lists more than the model uses."""
    rows, first, size = file.get("vocab"), first_rank_id(file), _setting(file, "default_vocab_size")
    table = {}
    for row in rows[: None if size is None else max(size - first, 0)] if isinstance(rows, list) else ():
        with suppress(LookupError, TypeError, ValueError):
            if type(row["rank"]) is int:
                table[byte_spelling(a2b_base64(row["token_bytes"]))] = first + row["rank"]
    return table


def special(file: Mapping[str, Any], *, implied: bool) -> dict[int, str]:
    """Id -> text. `implied` adds the tokens that the file does not list, under mistral-common's names for them."""
    rows, count = file.get("special_tokens"), first_rank_id(file) if implied else 0
    table = {id: f"<SPECIAL_{id}>" for id in range(count)}
    if rows is None:
        table.update(enumerate(_EARLY_SPECIAL[:count]))
    for row in rows if isinstance(rows, list) else ():
        if isinstance(row, dict) and type(row.get("rank")) is int and isinstance(row.get("token_str"), str):
            table[row["rank"]] = row["token_str"]
    return table


def _setting(file: Mapping[str, Any], key: str) -> int | None:
    config = file.get("config")
    value = config.get(key) if isinstance(config, dict) else None
    return value if type(value) is int and value >= 0 else None
