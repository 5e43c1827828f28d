"""The texts and conversations in one row of a corpus, however deep they lie."""

import json
import re
from contextlib import suppress
from typing import Any

_Turns = list[dict[str, Any]]

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
_PROMPTS = ("prompt", "question", "instruction", "input")
_ANSWERS = ("completion", "response", "chosen", "rejected")
# The same keys hold text at times: `id` is also Indonesian, and a `role` may be a persona.
_LABEL_KEYS, _LABEL = ("id", "tool_call_id", "role", "from", "type"), re.compile(r"[\w.:/-]*", re.ASCII)
_MEDIA = re.compile(r"image|audio|video|file")


class Row:
    """Raises ValueError, with a reason that calls the row "it"."""

    def __init__(self, record: Any) -> None:
        self.texts: list[str] = []
        self.conversations: list[dict[str, Any]] = []
        if not isinstance(record, str | list | dict):
            raise ValueError(f"{json.dumps(record)} is neither a text nor a conversation")
        self._read(record)
        if not self.texts:
            raise ValueError("it has no text")

    def _read(self, value: Any) -> None:
        if isinstance(value, str):
            self.texts.append(value)
        elif is_turns(value):
            self._read_object({"messages": value})
        elif isinstance(value, list):
            for item in value:
                self._read(item)
        elif isinstance(value, dict):
            self._read_object(value)

    def _read_object(self, fields: dict[str, Any]) -> None:
        if isinstance(request := fields.get("input"), dict) and request.keys().isdisjoint(fields):
            # OpenAI's preference format keeps the prompt's messages a level below their answers.
            fields = request | {key: value for key, value in fields.items() if key != "input"}
        chats = {key: turns for key, value in fields.items() if (turns := _turns(key, value))}
        for key, value in fields.items():
            if key in chats:
                for turn in chats[key]:
                    self._read_turn(turn)
            elif not (_is_label(key, value) or (chats and key == "tools")):
                self._read(value)
        if chats:
            messages = {key: [_message(turn) for turn in turns] for key, turns in chats.items()}
            tools = _tools(fields.get("tools"))
            # Any other key, such as an id, would reach apply_chat_template as a keyword.
            self.conversations += [{"messages": each, **tools} for each in _joined(fields, messages)]

    def _read_turn(self, turn: Any) -> None:
        message = _message(turn)
        self.texts.append(message["content"])
        self._read([call["function"]["arguments"] for call in message.get("tool_calls", ())])
        self._read({key: value for key, value in message.items() if key not in ("role", "content", "tool_calls")})
        if isinstance(parts := turn.get("content"), list):  # Such as reasoning, or a tool's result.
            self._read([part for part in parts if _text_of(part) is None and not _MEDIA.search(str(part.get("type")))])


def joined_pairs(record: Any) -> tuple[list[str], list[str]]:
    """A prompt in strings with each of its answers, as a trainer joins them, and the strings that went into those."""
    fields = record if isinstance(record, dict) else {}
    asked, answers = (
        [text for key in keys if isinstance(text := fields.get(key), str) and text]
        for keys in (("system", "context", *_PROMPTS, "user"), (*_ANSWERS, "output", "answer", "assistant"))
    )
    if not (asked and answers):
        return [], []
    gap = "" if "prompt" in fields else "\n"
    return ["\n".join(asked) + gap + answer for answer in answers], asked + answers


def is_turns(value: Any) -> bool:
    return isinstance(value, list) and any(map(_is_turn, value))


def _is_turn(value: Any) -> bool:
    keys = value.keys() if isinstance(value, dict) else set()
    return keys >= {"role", "content"} or keys >= {"role", "tool_calls"} or keys >= {"from", "value"}


def _is_label(key: str, value: Any) -> bool:
    return key in _LABEL_KEYS and isinstance(value, str) and bool(_LABEL.fullmatch(value))


def _turns(key: str, value: Any) -> list[Any]:
    if key != "text" and isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = _unpacked(value)
    if key in _ANSWERS and _is_turn(value):
        return [value]
    return value if is_turns(value) else []


def _joined(fields: dict[str, Any], chats: dict[str, _Turns]) -> list[_Turns]:
    """Whole conversations. Preference data keeps the prompt apart from its answers, or repeats it in each."""
    answers = {key: turns for key, turns in chats.items() if key != "messages" and _is_answer(turns)}
    whole = {key: turns for key, turns in chats.items() if key not in answers}
    key = next((key for key in (*_PROMPTS, *whole) if key in whole and key not in _ANSWERS), None)
    if key is None:
        asked = [fields[key] for key in _PROMPTS if isinstance(fields.get(key), str)]
        prompt = [{"role": "user", "content": text} for text in filter(None, asked)][:1]
    else:
        answers |= _plain_answers(fields, chats)
        prompt = whole.pop(key) if answers else []
        # Some data sets give the prompt with its preferred answer.
        while len(prompt) > 1 and prompt[-1:] in answers.values():
            prompt = prompt[:-1]
    return [*whole.values(), *(prompt + turns for turns in answers.values())]


def _plain_answers(fields: dict[str, Any], chats: dict[str, _Turns]) -> dict[str, _Turns]:
    """The answers that are strings, each as a turn."""
    names = (name for name in _ANSWERS if name not in chats and isinstance(fields.get(name), str))
    return {name: [{"role": "assistant", "content": fields[name]}] for name in names}


def _is_answer(turns: _Turns) -> bool:
    return turns[0]["role"].strip().lower() in ("assistant", "model")


def _tools(value: Any) -> dict[str, Any]:
    if not (tools := _unpacked(value)):
        return {}
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise ValueError("its tools are not a list of objects")
    return {"tools": tools}


def _message(turn: Any) -> dict[str, Any]:
    """A turn as chat templates take it."""
    if isinstance(turn, dict) and "role" not in turn and isinstance(speaker := turn.get("from"), str):
        rest = {key: value for key, value in turn.items() if key not in ("from", "value")}
        turn = rest | {"role": _SHAREGPT_ROLES.get(speaker, speaker), "content": turn.get("value")}
    if not isinstance(turn, dict) or not isinstance(turn.get("role"), str):
        raise ValueError("a message has no role")
    message = {key: value for key, value in turn.items() if value is not None}
    if calls := message.pop("tool_calls", None):
        message["tool_calls"] = [_tool_call(call) for call in (calls if isinstance(calls, list) else [calls])]
    content = message.get("content", "" if calls else None)
    if isinstance(content, list) and all(isinstance(part, dict | str) for part in content):
        content = "\n".join(text for text in map(_text_of, content) if text is not None)
    if not isinstance(content, str):
        raise ValueError("a message has no content that is a string or a list of parts")
    return message | {"content": content}


def _text_of(part: Any) -> str | None:
    text = part.get("text") if isinstance(part, dict) else part
    return text if isinstance(text, str) else None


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
