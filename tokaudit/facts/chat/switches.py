"""The variables that a template leaves to its caller, such as `enable_thinking`."""

import re
from dataclasses import dataclass
from typing import Any

from tokaudit.facts.chat.words import Words

USUAL_SWITCHES = ("enable_thinking", "reasoning_effort", "thinking_budget")
"""Clients send these whatever the template, so one that it reads is a switch even if it also sets it."""

_NO_SWITCH = re.compile(
    r"loop|varargs|kwargs|messages|tools|documents|add_generation_prompt|\w+_token"
    # `apply_chat_template` takes these for itself.
    r"|self|conversation|chat_template|tokenize|padding|truncation|max_length|continue_final_message"
    r"|tokenizer_kwargs|return_(?:tensors|dict|assistant_tokens_mask)"
)
_HISTORY = re.compile(r"preserve|keep|retain|clear|drop|truncate|strip|skip|history|past", re.IGNORECASE)
_GRADED = re.compile(r"effort|strength|level|mode", re.IGNORECASE)
_MOST_SPELLED = 8


@dataclass(frozen=True)
class Switch:
    """A keyword of `apply_chat_template` that the template reads, with the values that it may expect."""

    name: str
    values: tuple[Any, ...]

    @property
    def is_for_history(self) -> bool:
        return bool(_HISTORY.search(self.name))

    @property
    def settings(self) -> list[dict[str, Any]]:
        return [{self.name: value} for value in self.values]


def switches(words: Words) -> list[Switch]:
    """In the order of the source. Python framing may take the most usual one."""
    settable = {*USUAL_SWITCHES, *words.inputs}
    names = [name for name in words.variables if name in settable and not _NO_SWITCH.fullmatch(name)]
    return [Switch(name, _values(name, words)) for name in (names if words.is_known else USUAL_SWITCHES[:1])]


def _values(name: str, words: Words) -> tuple[Any, ...]:
    if "budget" in name:
        return 0, 1024
    spelled = words.values.get(name, [])[:_MOST_SPELLED]
    if _GRADED.search(name):
        return tuple(dict.fromkeys(["none", "low", "high", *spelled, *([False, True] if "mode" in name else [])]))
    return False, True, *spelled
