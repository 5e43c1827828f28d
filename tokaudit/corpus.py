"""The user's own texts and conversations, from the files of `--corpus`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokaudit.errors import UsageError
from tokaudit.userfiles import expanded, read_text

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
_FORMS = 'Write one record a line: a string, {"text": "..."} or {"messages": [{"role": "user", "content": "..."}]}.'


@dataclass(frozen=True)
class Corpus:
    texts: tuple[str, ...] = ()
    """What the conversations say is among them."""
    conversations: tuple[Mapping[str, Any], ...] = ()
    """Shortest first."""


def read_corpus(names: Iterable[str]) -> Corpus:
    texts: list[str] = []
    conversations: dict[str, Mapping[str, Any]] = {}
    for path in map(expanded, names):
        before = len(texts)
        for where, record in _records(path):
            try:
                said, conversation = _read(record)
                spelled = json.dumps(conversation or said, ensure_ascii=False)
                spelled.encode()
            except UnicodeEncodeError:
                raise _refusal(path, where, "it holds half of a surrogate pair, which is no text. Remove it.") from None
            except ValueError as error:
                raise _refusal(path, where, f"{error}. {_FORMS}") from None
            texts += filter(None, said)
            if conversation:
                conversations[spelled] = conversation
        if len(texts) == before:
            raise UsageError(f"The corpus {path} holds no text. Give a file with one text a line.")
    return Corpus(tuple(dict.fromkeys(texts)), tuple(conversations[key] for key in sorted(conversations, key=len)))


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    text = read_text(path, "corpus")
    # Not splitlines, which also cuts at characters that are worth trying, such as U+2028.
    lines = [(f"line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if path.suffix.lower() not in _JSON_SUFFIXES:
        with suppress(ValueError, RecursionError):  # A pipe has no extension to tell by.
            if all(line.lstrip().startswith("{") for _, line in lines):
                lines = [(where, json.loads(line)) for where, line in lines]
        yield from lines
        return
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        for where, line in lines:
            try:
                yield where, json.loads(line)
            except (ValueError, RecursionError) as error:
                raise _refusal(path, where, f"it is not JSON ({getattr(error, 'msg', error)}). {_FORMS}") from None
    else:
        records = whole if isinstance(whole, list) and not _is_turns(whole) else [whole]
        yield from ((f"record {number}", record) for number, record in enumerate(records, 1))


def _is_turns(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(turn, dict) and turn.keys() & {"role", "from"} for turn in value)


def _read(record: Any) -> tuple[list[str], dict[str, Any] | None]:
    if isinstance(record, str):
        return [record], None
    if isinstance(record, list):
        record = {"messages": record}
    if not isinstance(record, dict):
        raise ValueError(f"{json.dumps(record)} is neither a text nor a conversation")
    key = "messages" if "messages" in record else next((key for key in record if _is_turns(record[key])), None)
    if key is None:
        if isinstance(record.get("text"), str):
            return [record["text"]], None
        if "text" not in record and (said := [value for value in record.values() if isinstance(value, str)]):
            return said, None
        raise ValueError("it has no text")
    if not _is_turns(record[key]):
        raise ValueError("its messages are not a list of objects with a role")
    # Any other key, such as an id, would reach apply_chat_template as a keyword.
    conversation = {"messages": [_message(turn) for turn in record[key]]}
    if tools := _unpacked(record.get("tools")):
        if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
            raise ValueError("its tools are not a list of objects")
        conversation["tools"] = tools
    return [message["content"] for message in conversation["messages"]], conversation


def _message(turn: Any) -> dict[str, Any]:
    """A turn as chat templates take it."""
    if isinstance(turn, dict) and "role" not in turn and isinstance(speaker := turn.get("from"), str):
        turn = {"role": _SHAREGPT_ROLES.get(speaker, speaker), "content": turn.get("value")}
    if not isinstance(turn, dict) or not isinstance(turn.get("role"), str):
        raise ValueError("a message has no role")
    message = {key: value for key, value in turn.items() if value is not None}
    if calls := message.pop("tool_calls", None):
        message["tool_calls"] = [_tool_call(call) for call in (calls if isinstance(calls, list) else [calls])]
    content = message.get("content", "" if calls else None)
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        content = "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    if not isinstance(content, str):
        raise ValueError("a message has no content that is a string or a list of parts")
    return message | {"content": content}


def _tool_call(call: Any) -> dict[str, Any]:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError("a tool call names no function")
    if not isinstance(arguments := _unpacked(function.get("arguments")) or {}, dict):
        raise ValueError("the arguments of a tool call are not a JSON object")
    outer = call if "function" in call else {"type": "function"}
    return {**outer, "function": function | {"arguments": arguments}}


def _unpacked(value: Any) -> Any:
    """OpenAI's format and many data sets keep JSON in a string, where templates expect the value."""
    with suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def _refusal(path: Path, where: str, why: str) -> UsageError:
    return UsageError(f"The corpus {path} cannot be used, at {where}: {why}")
