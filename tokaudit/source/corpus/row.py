"""The texts and conversations in one row of a corpus, however deep they lie."""

import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from tokaudit.source.corpus.tokenized import COLUMNS, tokenized

_Turns = list[dict[str, Any]]
Side = dict[str, Any] | str | None
"""One of a preference pair with its prompt: a conversation or a text. None where it is missing."""

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
_PROMPTS = ("prompt", "question", "instruction", "input")
_ANSWERS = ("completion", "response", "chosen", "rejected")
_STRING_PROMPTS = ("system", "context", *_PROMPTS, "user")
_STRING_ANSWERS = (*_ANSWERS, "output", "answer", "assistant")
_PAIRS = (("chosen", "rejected"), ("preferred_output", "non_preferred_output"))
_CHATS = ("messages", "conversations")
_MAIN = (*_CHATS, "text", "input_ids")
"""A row that has such a column is about it, and its other strings are no stand-in."""
_LANGUAGES, _LONGEST_LANGUAGE = ("language", "lang"), 40
# The same keys hold text at times: `id` is also Indonesian, and a `role` may be a persona.
_LABEL_KEYS, _LABEL = ("id", "tool_call_id", "role", "from", "type"), re.compile(r"[\w.:/-]*", re.ASCII)
_MEDIA = re.compile(r"image|audio|video|file")


class Row:
    """Raises ValueError, with a reason that calls the row "it"."""

    def __init__(self, record: Any, chat_columns: Collection[str] = ()) -> None:
        """`chat_columns` are those in which earlier rows had a conversation."""
        self.texts: list[str] = []
        self.conversations: list[dict[str, Any]] = []
        self._turns: dict[int, Any] = {}
        """By the identity of a message that had to be converted, the turn as the row has it."""
        self._by_key: dict[str, dict[str, Any]] = {}
        if not isinstance(record, str | list | dict):
            raise ValueError(f"{'null' if record is None else 'a number'} is neither a text nor a conversation")
        self.tokenized = tokenized(record)
        self._fields = fields = record if isinstance(record, dict) else {}
        key = next((key for key in fields if key.lower() in _LANGUAGES and _is_name(fields[key])), None)
        self.language = fields[key].strip() if key and len(fields) > 1 else ""
        unread = {key if self.language else None, *(COLUMNS if self.tokenized else ())}
        self._read(record if unread == {None} else {key: value for key, value in fields.items() if key not in unread})
        if not (self.conversations or self.tokenized):
            self._require_text(chat_columns)

    @property
    def as_stored(self) -> list[dict[str, Any] | None]:
        """Each conversation with its parts, nulls and arguments in strings, or None where it has none of those."""
        return [
            each | {"messages": [self._turns.get(id(message), message) for message in each["messages"]]}
            if self._turns and any(id(message) in self._turns for message in each["messages"])
            else None
            for each in self.conversations
        ]

    @property
    def chat_columns(self) -> set[str]:
        return self._by_key.keys() & _CHATS

    @property
    def prompt(self) -> str:
        """What a trainer puts before each answer that is a string."""
        asked = [] if self.conversations else self._strings(_STRING_PROMPTS)
        return "\n".join(asked) + "\n" * bool(asked and "prompt" not in self._fields)

    @property
    def documents(self) -> list[str]:
        """The texts as a trainer encodes them, with the prompt joined to each of its answers."""
        texts = list(filter(None, self.texts))
        if self.conversations or not (
            len(texts) > 1 and (prompt := self.prompt) and (answers := self._strings(_STRING_ANSWERS))
        ):
            return texts
        joined = answers + self._strings(_STRING_PROMPTS)
        return [*(prompt + answer for answer in answers), *(text for text in texts if text not in joined)]

    @property
    def pair(self) -> tuple[Side, Side] | None:
        """The chosen and the rejected, in a row that has a column for either."""
        for keys in _PAIRS:
            if not self._fields.keys().isdisjoint(keys) and any(
                isinstance(self._fields.get(key, 0), str | list | dict | None) for key in keys
            ):
                texts = {key: self.prompt + text for key in keys for text in self._strings([key])}
                chosen, rejected = (self._by_key.get(key) or texts.get(key) for key in keys)
                return chosen, rejected
        return None

    @property
    def is_unanswered(self) -> bool:
        """Whether it has a prompt that is a string, and only blanks where its answer would be."""
        if self.conversations:
            return False
        answers = [self._fields[key] for key in _STRING_ANSWERS if key in self._fields]
        return bool(answers and self.prompt) and all(each is None or not str(each).strip() for each in answers)

    def _strings(self, keys: Iterable[str]) -> list[str]:
        return [text for key in keys if isinstance(text := self._fields.get(key), str) and text]

    def _require_text(self, chat_columns: Collection[str]) -> None:
        for key, value in ((key, self._fields[key]) for key in _CHATS if self._fields.get(key)):
            if key in chat_columns or re.match(r"\s*\[\s*\{", value if isinstance(value, str) else repr(value)[:9]):
                raise ValueError(f"its {key} are no list of objects with the keys 'role' and 'content'")
        if main := [key for key in _MAIN if key in self._fields]:
            held = [self._fields.get(key) for key in (*main, *_STRING_PROMPTS, *_STRING_ANSWERS)]
            if not any(each and isinstance(each, str | list | dict) for each in held):
                raise ValueError(f"it has no {'text' if main[0] == 'text' else 'list'} under {main[0]!r}")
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
        messages = {key: [_message(turn) for turn in turns] for key, turns in chats.items()}
        for key, value in fields.items():
            if key in chats:
                for turn, message in zip(chats[key], messages[key], strict=True):
                    self._read_turn(turn, message)
            elif not (_is_label(key, value) or (chats and key == "tools")):
                self._read(value)
        if chats:
            tools = _tools(fields.get("tools"))
            # Any other key, such as an id, would reach apply_chat_template as a keyword.
            whole = {key: {"messages": each, **tools} for key, each in _joined(fields, messages).items()}
            self.conversations += whole.values()
            self._by_key |= whole

    def _read_turn(self, turn: Any, message: dict[str, Any]) -> None:
        self.texts.append(message["content"])
        if message is turn:
            return
        if "role" in turn and turn != message:
            self._turns[id(message)] = turn
        self._read([call["function"]["arguments"] for call in message.get("tool_calls", ())])
        self._read({key: value for key, value in message.items() if key not in ("role", "content", "tool_calls")})
        if isinstance(parts := turn.get("content"), list):  # Such as reasoning, or a tool's result.
            self._read([part for part in parts if _text_of(part) is None and not _MEDIA.search(str(part.get("type")))])


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value.strip()) <= _LONGEST_LANGUAGE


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


def _joined(fields: dict[str, Any], chats: dict[str, _Turns]) -> dict[str, _Turns]:
    """Whole conversations. Preference data keeps the prompt apart from its answers, or repeats it in each."""
    if chats.keys() == {"messages"} and fields.keys().isdisjoint(_ANSWERS):
        return chats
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
    return whole | {key: prompt + turns for key, turns in answers.items()}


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
    """A turn as chat templates take it. One of only a role and a text is that already."""
    if type(turn) is dict and len(turn) == 2 and type(turn.get("role")) is type(turn.get("content")) is str:
        return turn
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
