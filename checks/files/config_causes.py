"""The values that `AutoTokenizer` refuses in the files beside tokenizer.json."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tokaudit import Audit, LoadFailure, Location
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

from .class_causes import Cause, class_name
from .missing_files import needs_merges
from .shapes import (
    BOOLEAN,
    INTEGER,
    STRING,
    Misfit,
    Record,
    Shape,
    anything,
    by_type,
    id_table,
    list_of,
    map_of,
    nullable,
    one_of,
    pair,
)
from .tokenizer_file import TOKEN_FLAGS

SPECIAL_MAP, TABLE = "special_tokens_map.json", "added_tokens_decoder"
_REFUSED = re.compile(r"Validation error for field '(\w+)'")
_ROLES = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
_TOKEN_KEYS = {"content": nullable(STRING), **TOKEN_FLAGS}
_SIDE = one_of("left", "right")
_CLASS_PAIR = pair(nullable(STRING), nullable(STRING))
_IDS = nullable(by_type("an id or a list of ids", {int: anything, list: list_of(INTEGER)}))
_MODEL_SHAPE = Record(
    {
        **dict.fromkeys(("vocab_size", "max_position_embeddings", "pad_token_id"), nullable(INTEGER)),
        **dict.fromkeys(("bos_token_id", "eos_token_id"), _IDS),
    }
)
_BY_CLASS: dict[str, dict[str, Shape]] = {
    r"(Distil|Mobile)?Bert|Electra|MPNet": {
        "do_lower_case": BOOLEAN,
        "tokenize_chinese_chars": BOOLEAN,
        "strip_accents": nullable(BOOLEAN),
    },
    r"GPT2|GPTNeoX|Roberta|Bart": {"add_prefix_space": BOOLEAN},
    r"T5": {"extra_ids": by_type("an integer", {int: anything, bool: anything})},
}
"""The settings that these classes hand to `tokenizers`, which takes no other type."""


def config_causes(audit: Audit) -> Iterator[Cause]:
    files = audit.files
    outcome = None if audit.options.static else audit.loader.outcome
    failure = outcome if isinstance(outcome, LoadFailure) else None
    if failure and failure.float_fields:
        yield _float_fields(audit, failure.float_fields)
    for file, shape in _shapes(audit):
        if files.json(file) and (misfit := shape(files.json(file))):
            fix = f"Correct {misfit.name} in {file}, or restore the file."
            yield Cause(f"{misfit.name} in {file} {misfit.what}", fix, misfit.locate(files, file))
    if needs_merges(audit) and not audit.code.reference:
        for number, line in enumerate(files.text("merges.txt").removesuffix("\n").split("\n"), 1):
            if line.count(" ") != 1 and not line.startswith("#version") and _reads_pairs(audit):
                what = f"line {number:,} of merges.txt is not two tokens with one space between them"
                yield Cause(what, "Delete that line, or restore the file.", Location("merges.txt", number))
                return
    if failure and (refused := _REFUSED.search(failure.words)) and refused[1] in files.json("config.json"):
        fix = f"Give {refused[1]} in config.json a value of the type that the error names."
        yield Cause(f"it refuses {refused[1]} in config.json", fix, files.locate("config.json", refused[1]))


def _float_fields(audit: Audit, names: Sequence[str]) -> Cause:
    paths = {name: name.split(".") for name in names}
    values = {name: audit.files.get("config.json", *keys) for name, keys in paths.items()}
    wanted = (
        f"{name} as {value}.0" if type(value) is int else f"each number of {name}" for name, value in values.items()
    )
    return Cause(
        f"config.json has integers where it takes only floats, in {', '.join(paths)}",
        f"In config.json, write with a decimal point: {', '.join(wanted)}.",
        audit.files.locate("config.json", *next(iter(paths.values()))),
    )


def _reads_pairs(audit: Audit) -> bool:
    """The classes that mark the ends of words are mostly Python, and pass over what they cannot read."""
    return "Ġ" in audit.declared.base


def _shapes(audit: Audit) -> Iterator[tuple[str, Shape]]:
    files = audit.files
    entry = by_type("an object or a list of two", {list: _CLASS_PAIR, dict: _auto_map})
    yield TOKENIZER_CONFIG, Record({"tokenizer_class": nullable(STRING), "auto_map": entry, TABLE: _added_table})
    if (model_type := files.get("config.json", "model_type")) and "auto_map" not in files.json("config.json"):
        yield "config.json", _MODEL_SHAPE
    if isinstance(model_type, list | dict):
        yield "config.json", Record(model_type=STRING)
    if audit.code.reference:  # Its constructor may drop or convert any setting.
        return
    # transformers reads the older files only where the config has no table of added tokens.
    is_old = TABLE not in files.json(TOKENIZER_CONFIG)
    replaced = files.json(SPECIAL_MAP) if is_old else {}
    yield TOKENIZER_CONFIG, Record({key: shape for key, shape in _settings(audit).items() if key not in replaced})
    if is_old:
        yield SPECIAL_MAP, Record(_special_tokens(Record(_TOKEN_KEYS)))
        yield "added_tokens.json", map_of(by_type("an id", {int: anything, float: anything, bool: anything}))
        yield TOKENIZER_FILE, Record(added_tokens=anything)
    if TOKENIZER_FILE not in files and "merges.txt" in files:
        yield "vocab.json", id_table


def _settings(audit: Audit) -> dict[str, Shape]:
    own = next((shapes for name, shapes in _BY_CLASS.items() if _is_class(audit, name)), {})
    return {
        **_special_tokens(Record(_TOKEN_KEYS, __type=one_of("AddedToken"))),
        "padding_side": _SIDE,
        "truncation_side": _SIDE,
        "split_special_tokens": BOOLEAN,
        "model_input_names": by_type("a list", dict.fromkeys((list, str, dict), anything)),
        "chat_template": _templates,
        **own,
    }


def _is_class(audit: Audit, pattern: str) -> bool:
    return re.fullmatch(f"(?:{pattern})(?:Tokenizer)?", class_name(audit) or "", re.IGNORECASE) is not None


def _special_tokens(saved: Shape) -> dict[str, Shape]:
    token = by_type("a token", {str: anything, dict: saved})
    several = nullable(by_type("a list of tokens", {list: list_of(token), dict: anything}))
    lists = dict.fromkeys(("additional_special_tokens", "extra_special_tokens"), several)
    return dict.fromkeys(_ROLES, nullable(token)) | lists


def _auto_map(classes: Any) -> Misfit | None:
    return Record({"AutoTokenizer": nullable(_CLASS_PAIR)})(classes)


def _added_table(table: Any) -> Misfit | None:
    if misfit := map_of(Record(_TOKEN_KEYS))(table):
        return misfit
    unnumbered = (key for key in table if not re.fullmatch(r"\s*[-+]?\d+\s*", key))
    return next((Misfit("has a key that is no id").under(key) for key in unnumbered), None)


def _templates(value: Any) -> Misfit | None:
    return list_of(Record(name=anything, template=anything))(value) if isinstance(value, list) else None
