"""A witness's conversation in short phrases, for any format that people read. They are not yet safe to show.

Values are written as JSON, so that an object, a string that holds one, an empty string and null all look different.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from tokaudit.core.finding import Message, Witness

RENDERED = "rendered"
"""The path of the witness's own conversation, beside which others may be shown."""
_WORD = re.compile(r"[\w-]+", re.ASCII)


def speaker(message: Message) -> str:
    return _name(message["role"]) if "role" in message else "(no role)"


def said(message: Message, *, verbose: bool = False) -> str:
    """The content, the calls as `name(arguments)`, and any other field as `key=value`."""
    rest = {key: value for key, value in message.items() if key != "role"}
    words = [_content(rest.pop("content"))] if "content" in rest else []
    if isinstance(calls := rest.get("tool_calls"), list | tuple) and calls:
        words.append("calls " + ", ".join(_call(each, verbose) for each in rest.pop("tool_calls")))
    return " ".join(words + _fields(rest if verbose else _without_plain(rest, "tool_call_id")))


def tools(witness: Witness, *, verbose: bool = False) -> list[str]:
    """Their names, or with `verbose` their definitions."""
    given = witness.keywords.get("tools")
    return [_json(each) if verbose else _tool_name(each) for each in given] if isinstance(given, list | tuple) else []


def switches(witness: Witness) -> list[str]:
    """The other keywords. An empty list of tools is among them, since a template can tell it from none."""
    return _fields({key: value for key, value in witness.keywords.items() if key != "tools" or not tools(witness)})


def verb(witness: Witness) -> str:
    """What stands before each text in `decoded`. A rendering under its conversation needs no word."""
    return "decodes to" if witness.messages is None or witness.results else ""


def repeats_rendering(witness: Witness, path: str) -> bool:
    """That two conversations render alike can be the point, as with a switch that does nothing."""
    alike = RENDERED in witness.decoded and witness.decoded.get(path) == witness.decoded[RENDERED]
    return alike and path != RENDERED and path not in witness.marks and path not in witness.results


def _content(content: Any) -> str:
    return f"[{', '.join(map(_part, content))}]" if isinstance(content, list | tuple) else _json(content)


def _part(part: Any) -> str:
    if not isinstance(part, Mapping) or not isinstance(kind := part.get("type"), str):
        return _json(part)
    own = [_json(part[kind])] if kind in part else []
    return " ".join([_name(kind), *own, *_fields({key: part[key] for key in part if key not in ("type", kind)})])


def _call(call: Any, verbose: bool) -> str:
    function = call.get("function") if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or "name" not in function or function.keys() - {"name", "arguments"}:
        return _json(call)
    arguments = _json(function["arguments"]) if "arguments" in function else ""
    rest = {key: value for key, value in call.items() if key != "function" and (key, value) != ("type", "function")}
    fields = _fields(rest if verbose else _without_plain(rest, "id"))
    return " ".join([f"{_name(function['name'])}({arguments})", *fields])


def _tool_name(tool: Any) -> str:
    function = tool.get("function", tool) if isinstance(tool, Mapping) else None
    return _name(function["name"]) if isinstance(function, Mapping) and "name" in function else _json(tool)


def _without_plain(fields: Mapping[str, Any], id_key: str) -> dict[str, Any]:
    """An ordinary id is noise, but one that holds a control token may be the point."""
    return {key: value for key, value in fields.items() if key != id_key or not _is_word(value)}


def _fields(fields: Mapping[str, Any]) -> list[str]:
    return [f"{_name(key)}={_json(value)}" for key, value in fields.items()]


def _name(value: Any) -> str:
    return value if _is_word(value) else _json(value)


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and bool(_WORD.fullmatch(value))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda it: dict(it) if isinstance(it, Mapping) else str(it))
