"""What a tokenizer hands to its model besides ids: the other keys, padding, and each token's place in the text."""

from numbers import Integral
from typing import Any

SETTINGS = ("padding_side", "truncation_side", "model_max_length", "split_special_tokens")
ROLES = ("bos_token", "eos_token", "pad_token", "unk_token", "cls_token", "sep_token", "mask_token")


def columns(encoded: Any) -> dict[str, list[list[int]]]:
    """Key -> its row for each text. A key of another shape, such as a square mask, has no rows."""
    table = {str(key): rows.tolist() if hasattr(rows, "tolist") else rows for key, rows in encoded.items()}
    return {key: _rows(rows) for key, rows in table.items()}


def conventions(tokenizer: Any, text: str) -> dict[str, str]:
    """Attribute -> the `repr` of its value, with the `keys` and the `input_ids` that this text gets."""
    encoded = tokenizer(text)
    found = {name: getattr(tokenizer, name, None) for name in (*SETTINGS, *(f"{role}_id" for role in ROLES))}
    found |= {"keys": sorted(encoded), "input_ids": list(encoded["input_ids"])}
    return {name: repr(value) for name, value in found.items()}


def spans(encoding: Any, offsets: Any) -> list[list[int]]:
    """The id, start, end and word of each token that comes from the text. A token without a word has -1."""
    rows = zip(encoding.ids, offsets, encoding.word_ids, encoding.special_tokens_mask, strict=True)
    return [[id, *span, -1 if word is None else word] for id, span, word, framing in rows if not framing]


def _rows(rows: Any) -> list[list[int]]:
    try:
        if all(isinstance(value, Integral) for row in rows for value in row):
            return [[int(value) for value in row] for row in rows]
    except TypeError:
        pass
    return []
