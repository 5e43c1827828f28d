"""Why a file cannot be read by the library that loads it."""

import ast
import codecs
import json
import re
import warnings
from collections.abc import Container
from dataclasses import dataclass
from typing import Any, Literal

from tokaudit.source.files.names import is_template

Kind = Literal["lfs-pointer", "empty", "broken-json", "byte-order-mark", "encoding", "broken-file"]

_LFS = re.compile(rb"version https://(?:git-lfs|hawser)\.github\.com/spec/")
_ANNEX = re.compile(rb"(?:/|(?:\.\./)*\.git/)annex/objects/")
_HTML = re.compile(rb"\s*<(?:!doctype\s+html|html[\s>]\s*(?:<head|<body|lang=|xmlns=))", re.IGNORECASE)
_TEXT_REPLY = re.compile(
    rb"\s*(?:(?:(?:Entry|Repository|Revision) not found|Invalid (?:username or password|credentials)"
    rb"|Access to (?:model|dataset) \S+ is restricted|(?:HTTP |Error )?[45]\d\d:? [A-Z][a-z]+|Not Found|Unauthorized"
    rb"|Forbidden|Access Denied|Bad Gateway|Too Many Requests|Internal Server Error|Service Unavailable"
    rb"|(?:Found|Moved Permanently|Temporary Redirect)\. Redirecting to)[^\n{]*\s*\Z"
    rb"|(?:<\?xml[^>]*>\s*)?<Error>\s*<Code>)"
)
_REPLY_TEXTS = frozenset({"error", "errors", "message", "detail", "msg", "error_description"})
_REPLY_KEYS = _REPLY_TEXTS | {"code", "status", "statuscode", "status_code", "success", "data", "title", "type"}
_REPLY_KEYS |= {"documentation_url", "requestid", "request_id", "timestamp", "path"}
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
    harm: str = ""
    """What happens where a loader reads the file all the same. Empty where it fails."""
    is_reply: bool = False
    """Whether a server's error was saved in the file's place."""


def _line_at(raw: bytes, offset: int) -> int:
    return raw.count(b"\n", 0, offset) + 1


def stand_in_problem(name: str, raw: bytes) -> Problem | None:
    """What a download that went wrong leaves in the place of a file of any format."""
    if _LFS.match(raw):
        return Problem("lfs-pointer", name, 1, "it is a Git LFS pointer, not the file itself")
    if _ANNEX.match(raw):
        return Problem("lfs-pointer", name, 1, "it is a git-annex pointer, not the file itself")
    if name.endswith((".html", ".md")) or (is_template(name) and b"{%" in raw):
        return None
    if _HTML.match(raw):
        return _reply(name, "it is an HTML page, such as a server's error page, not the file itself")
    if len(raw) < 4096 and (_TEXT_REPLY.match(raw) or _is_json_reply(raw)):
        said = " ".join(raw.decode(errors="replace").split())[:80]
        return _reply(name, f"it is a server's error, not the file itself: {said}", _is_json_reply(raw))
    return None


def _reply(name: str, detail: str, is_json: bool = False) -> Problem:
    parses = is_json if name.endswith(".json") else _takes_any_text(name)
    kind: Kind = "broken-json" if name.endswith(".json") and not parses else "broken-file"
    return Problem(kind, name, 1, detail, "what it should hold is silently lost" * parses, is_reply=True)


def _takes_any_text(name: str) -> bool:
    return is_template(name) or name.endswith("vocab.txt")


def _is_json_reply(raw: bytes) -> bool:
    try:
        value = json.loads(raw) if raw.lstrip().startswith(b"{") else {}
    except (ValueError, RecursionError):
        return False
    # A table of tokens may have the word "error" too, with an id.
    texts = [key for key in value if key.lower() in _REPLY_TEXTS and isinstance(value[key], str | dict | list)]
    return bool(texts) and {*map(str.lower, value)} <= _REPLY_KEYS


def padding_problem(name: str, raw: bytes, kind: Kind = "broken-file") -> Problem | None:
    """A download that reserves its space first leaves NULs where it stopped. A token may be one NUL, or a few."""
    start = len(raw.rstrip(b"\0")) if raw.endswith(b"\0\0") else raw.find(b"\0" * 256)
    if start < 0:
        return None
    harm = "the NULs are read in place of what it should hold" * _takes_any_text(name)
    return Problem(kind, name, _line_at(raw, start), "it is padded with NUL bytes, as a download that stopped is", harm)


def lines_problem(name: str, raw: bytes) -> Problem | None:
    """What an editor does to a file with a token or a merge on each line. Loaders take plain CRLF for LF."""
    if raw.startswith(codecs.BOM_UTF8) and raw[3:4] not in b"\r\n":
        harm = "its first token is not the model's" * name.endswith("vocab.txt")
        return Problem("byte-order-mark", name, 1, "it starts with a UTF-8 byte order mark", harm)
    if 1 < raw.count(b"\r\r\n") == raw.count(b"\n"):
        detail = "its line ends were converted twice, to CR CR LF"
        return Problem("broken-file", name, 1, detail, "Python reads an empty line after each one")
    return None


def merges_problem(name: str, raw: bytes, vocabulary: Container[str]) -> Problem | None:
    """Whether a file without a final line end stops within a merge. Its first merge shows how they are written."""
    _, first, *_ = [*raw.split(b"\n", 2), b""]
    made = [line.count(b" ") == 1 and _joined(line) in vocabulary for line in (first, raw.rpartition(b"\n")[2])]
    if made == [True, False] and not raw.endswith(b"\n"):
        return Problem("broken-file", name, _line_at(raw, len(raw)), "it is cut short in the middle of a merge")
    return None


def _joined(merge: bytes) -> str:
    return merge.rstrip(b"\r").replace(b" ", b"").decode(errors="replace")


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
        cause = encoding_problem(name, raw) or conflict_problem(name, raw, "broken-json")
        if cause := cause or padding_problem(name, raw, "broken-json"):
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
