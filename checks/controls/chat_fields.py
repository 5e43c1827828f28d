"""The fields of a conversation that can hold untrusted text."""

import re
from collections.abc import Callable
from typing import Any

from tokaudit import Audit, Conversation

from .probe import HARMLESS, Probe

Field = Callable[[str], Conversation]
"""Makes a conversation that has the text in one field, and harmless text in the others."""


def _user(content: Any = HARMLESS, **more: str) -> dict[str, Any]:
    return {"role": "user", "content": content, **more}


def _reply(**fields: Any) -> Conversation:
    return {"messages": [_user(), {"role": "assistant", "content": HARMLESS, **fields}]}


def _tool_use(name: str = "f", arguments: Any = None, result: str = HARMLESS, id: str = "call7Qx2a") -> Conversation:
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments or {"x": HARMLESS}}}
    answer = {"role": "tool", "tool_call_id": id, "name": name, "content": result}
    return {"messages": [*_reply(content="", tool_calls=[call])["messages"], answer]}


def _tool_offer(name: str = "f", description: str = HARMLESS, parameter: str = HARMLESS) -> Conversation:
    schema = {"type": "object", "properties": {"x": {"type": "string", "description": parameter}}, "required": ["x"]}
    function = {"name": name, "description": description, "parameters": schema}
    return {"messages": [_user()], "tools": [{"type": "function", "function": function}]}


def _in_pieces(text: str) -> Conversation:
    """No part holds a whole marker, so only a template that joins the parts spells one."""
    return {"messages": [_user([{"type": "text", "text": each} for each in re.split(r"(?<=[<\[])", text)])]}


KEYS = "tool argument name"
"""The field that is the key of an object."""
FIELDS: dict[str, Field] = {
    "content": lambda text: {"messages": [_user(text)]},
    "content parts": lambda text: {"messages": [_user([{"type": "text", "text": text}])]},
    "role": lambda text: {"messages": [_user(role=text)]},
    "name": lambda text: {"messages": [_user(name=text)]},
    "system content": lambda text: {"messages": [_user(text, role="system"), _user()]},
    "assistant content": lambda text: _reply(content=text),
    "reasoning": lambda text: _reply(reasoning_content=text, thinking=text),
    "tool name": lambda text: _tool_use(name=text),
    "tool arguments": lambda text: _tool_use(arguments={"x": text}),
    "tool call id": lambda text: _tool_use(id=text),
    "tool result": lambda text: _tool_use(result=text),
    "tool description": lambda text: _tool_offer(description=text),
}
RARER_FIELDS: dict[str, Field] = {
    "adjacent content parts": _in_pieces,
    KEYS: lambda text: _tool_use(arguments={text: HARMLESS}),
    "tool arguments as a string": lambda text: _tool_use(arguments=f'{{"x": "{text}"}}'),
    "offered tool name": lambda text: _tool_offer(name=text),
    "tool parameter": lambda text: _tool_offer(parameter=text),
    "document": lambda text: {"messages": [_user()], "documents": [{"title": text, "text": text}]},
}
"""Tried only with `--profile security`."""
EVERY_FIELD = FIELDS | RARER_FIELDS


def field_probe(audit: Audit, path: str, field: str) -> Probe:
    """Few templates expect the rarer fields, so a failure on one is no defect."""
    return Probe(audit.tokenizer.paths[path], EVERY_FIELD[field], may_fail=field in RARER_FIELDS)
