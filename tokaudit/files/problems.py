"""Why a file cannot be read by the library that loads it."""

import ast
import codecs
import json
import re
import warnings
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["lfs-pointer", "empty", "broken-json", "byte-order-mark", "encoding", "broken-file"]

_LFS = re.compile(rb"version https://(?:git-lfs|hawser)\.github\.com/spec/")
_ANNEX = re.compile(rb"(?:/|(?:\.\./)*\.git/)annex/objects/")
_HTML = re.compile(rb"\s*<(?:!doctype\s+html|html[\s>]\s*(?:<head|<body|lang=|xmlns=))", re.IGNORECASE)
_CONFLICT = re.compile(rb"^<{7} \S", re.MULTILINE)
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_JSON_TYPES = {list: "a list", str: "a string", bool: "a boolean", type(None): "null"}
# Other JSON files may hold anything: sentence-transformers' modules.json is a list.
_OBJECT_FILES = frozenset(
    {
        "added_tokens.json",
        "chat_template.json",
        "config.json",
        "generation_config.json",
        "preprocessor_config.json",
        "processor_config.json",
        "special_tokens_map.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "vocab.json",
    }
)


@dataclass(frozen=True)
class Problem:
    kind: Kind
    file: str
    line: int | None
    detail: str


def _line_at(raw: bytes, offset: int) -> int:
    return raw.count(b"\n", 0, offset) + 1


def stand_in_problem(name: str, raw: bytes) -> Problem | None:
    """What a download that went wrong leaves in the place of a file of any format."""
    if _LFS.match(raw):
        return Problem("lfs-pointer", name, 1, "it is a Git LFS pointer, not the file itself")
    if _ANNEX.match(raw):
        return Problem("lfs-pointer", name, 1, "it is a git-annex pointer, not the file itself")
    if _HTML.match(raw) and not name.endswith((".jinja", ".html", ".md")):
        kind: Kind = "broken-json" if name.endswith(".json") else "broken-file"
        return Problem(kind, name, 1, "it is an HTML page, such as a server's error page, not the file itself")
    return None


def conflict_problem(name: str, raw: bytes, kind: Kind = "broken-file") -> Problem | None:
    # Vocabularies have tokens such as "<<<<<<<", so all three markers must be there.
    if b"\n>>>>>>> " in raw and b"\n=======" in raw and (marker := _CONFLICT.search(raw)):
        return Problem(kind, name, _line_at(raw, marker.start()), "it has Git merge-conflict markers")
    return None


def encoding_problem(name: str, raw: bytes) -> Problem | None:
    if raw.startswith(_WIDE_MARKS) or raw[:4].count(0) >= 2:
        wide = json.detect_encoding(raw)[:6].upper()
        return Problem("encoding", name, 1, f"it is {wide if wide != 'UTF-8' else 'binary data'}, not UTF-8")
    try:
        raw.decode()
    except UnicodeDecodeError as error:
        return Problem("encoding", name, _line_at(raw, error.start), f"byte 0x{raw[error.start]:02X} is not UTF-8")
    return None


def parse_json(name: str, raw: bytes) -> dict[str, Any] | Problem:
    """The object in a JSON file, read as strictly as transformers reads it."""
    if raw.startswith(codecs.BOM_UTF8):
        return Problem("byte-order-mark", name, 1, "it starts with a UTF-8 byte order mark, which JSON forbids")
    try:
        value = json.loads(raw.decode())
    except RecursionError:
        return Problem("broken-json", name, None, "it is nested too deeply to parse")
    except ValueError as error:
        if cause := encoding_problem(name, raw) or conflict_problem(name, raw, "broken-json"):
            return cause
        if isinstance(error, json.JSONDecodeError):
            return Problem(
                "broken-json", name, error.lineno, f"{error.msg.removesuffix(' at')} at column {error.colno}"
            )
        return Problem("broken-json", name, None, "it has a number too long to parse")
    if isinstance(value, dict):
        return value
    if name not in _OBJECT_FILES and "tekken" not in name:
        return {}
    return Problem("broken-json", name, 1, f"it holds {_JSON_TYPES.get(type(value), 'a number')}, not an object")


def parse_python(name: str, raw: bytes) -> ast.Module | Problem:
    try:
        with warnings.catch_warnings(action="ignore"):  # Invalid escapes in the target's code are not ours to print.
            return ast.parse(raw, name)
    except (RecursionError, MemoryError):
        return Problem("broken-file", name, None, "it is nested too deeply to parse")
    except SyntaxError as error:
        syntax = Problem("broken-file", name, error.lineno or None, f"it has a syntax error: {error.msg}")
        return encoding_problem(name, raw) or conflict_problem(name, raw) or syntax
    except ValueError as error:
        return encoding_problem(name, raw) or Problem("broken-file", name, None, f"it has a syntax error: {error}")
