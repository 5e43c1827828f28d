"""The prompt that a runtime builds for a conversation."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from tokaudit import Failure, Finding, Kind, Severity, counted
from tokaudit_corpora import chats
from tokaudit_corpora.chats import QUESTION, Chat, Message

from ..chat.formats import Format, formats
from ..chat.proofs import parting
from ..chat.trial import said, shared_length
from .avoiding import report_to
from .pair import NOT_COMPARED, Cell, Compared, Ids, RuntimePair, failed

MOST_FINDINGS, MOST_OWN, SHOWN = 3, 20, 30
_TIME = re.compile(r"\b\d\d:\d\d(?::\d\d)?\b")
_LEVELS = "An error on a plain conversation, and a warning on one with tools, reasoning or several system messages."
_REMEDY = "Write that part of the template another way, or report the conversation to the runtime's maintainers."
_ARGUMENTS = {"latitude": 37.7749295, "count": 3, "exact": True, "city": "Zürich <東京>", "tags": ["a", "b"]}
_SCHEMAS = [
    *({"type": name} for name in ("number", "integer", "boolean", "string")),
    {"type": "array", "items": {"type": "string"}},
]

DIFFERENT_PROMPT = Kind(
    "different-prompt",
    Severity.ERROR,
    "A runtime builds another prompt for a conversation than the chat template does.",
    _REMEDY,
    detail=_LEVELS,
)
PROMPT_FAILS = Kind(
    "prompt-fails",
    Severity.ERROR,
    "A runtime fails on a conversation that the chat template renders, so such a request gets no answer.",
    _REMEDY,
    detail=_LEVELS,
)
OWN_PROMPT = Kind(
    "own-prompt",
    Severity.NOTE,
    "Shows the prompt of a runtime that does not run the repository's template.",
    "Nothing, if the model was trained on that prompt.",
)
KINDS = (DIFFERENT_PROMPT, PROMPT_FAILS, OWN_PROMPT)


def prompts(pair: RuntimePair) -> Compared:
    if not pair.runtime.renders:
        return NOT_COMPARED
    trial = _Trial(pair)
    if not (pair.tokenizer.has_chat and (tried := trial.plain + trial.others)):
        return list(trial.own_prompt()), NOT_COMPARED[1]
    plain, others = trial.differing(trial.plain), trial.differing(trial.others)
    # What spoils a plain conversation spoils the others too.
    by_cause = {trial.cause(each): each for each in reversed(plain[:1] or others)}
    shown = sorted(by_cause.values(), key=tried.index)[:MOST_FINDINGS]
    findings = [trial.finding(trial.shortened(each), is_plain=bool(plain)) for each in shown]
    detail = f"{len(plain + others)} of " * bool(findings) + counted(len(tried), "chat")
    return findings or list(trial.own_prompt()), Cell.of(findings, detail)


def _is_text_alone(messages: Sequence[Message]) -> bool:
    """A runtime would fetch the address in an image part."""
    return bool(messages) and all(
        each.keys() == {"role", "content"} and type(each["content"]) is str for each in messages
    )


def _is_answered(messages: Sequence[Message]) -> bool:
    return bool(messages[-1]["role"] == "assistant")


@dataclass
class _Trial:
    pair: RuntimePair

    @cached_property
    def plain(self) -> list[Chat]:
        varied = chats.chat("a question with quotes and accents", chats.user(content='Qu\'est-ce que "東京" <b>&é?\n1'))
        shapes = [QUESTION, chats.WITH_SYSTEM.first(2), chats.TWO_EXCHANGES.first(3), varied]
        return self._sendable([replace(each, shape="a plain conversation") for each in shapes])

    @cached_property
    def others(self) -> list[Chat]:
        pair, shapes = self.pair, chats.system_chats()
        names = {each.name for each in pair.audit.declared.templates if each.used_by}
        if self._mentions("tool") and "tool_use" not in names:  # A runtime may be given only the default template.
            tool = chats.tool(1, dict(zip(_ARGUMENTS, _SCHEMAS, strict=True)))
            typed = chats.user(), chats.calling(chats.call(1, _ARGUMENTS)), chats.result()
            shapes += [chats.chat("a question with a tool", chats.user(), tools=[chats.tool()])]
            # Servers put an empty text in the place of null content, and continue a last assistant turn.
            shapes += [each for each in chats.tool_rounds() if all(m["content"] is not None for m in each.messages)]
            shapes += [chats.chat("a call with numbers among its arguments", *typed, tools=[tool])]
        if self._mentions("enable_thinking") and pair.traits.takes_keywords:
            shapes.append(chats.chat("a question with reasoning on", chats.user(), enable_thinking=True))
        own = (each["messages"] for name, each in pair.audit.conversations.items() if name.startswith("corpus-"))
        for messages in islice(filter(_is_text_alone, own), MOST_OWN):
            shapes.append(
                Chat("a conversation of the corpus", tuple(messages[: len(messages) - _is_answered(messages)]))
            )
        return self._sendable(shapes[: 5 if pair.traits.is_slow else None])

    def differing(self, given: list[Chat]) -> list[Chat]:
        got = self.pair.runtime.render([each.conversation for each in given])
        return [each for each, theirs in zip(given, got, strict=True) if failed(theirs) or self._differs(each, theirs)]

    def cause(self, chat: Chat) -> str:
        """The same for conversations that differ for one reason."""
        ours, theirs = self._texts(chat)
        start = shared_length(ours, str(theirs))
        return str(theirs) if isinstance(theirs, Failure) else ours[start : start + 4] + theirs[start : start + 4]

    def shortened(self, chat: Chat) -> Chat:
        cause = self.cause(chat)
        while shorter := [e for e in self.differing(self._sendable(list(chat.shorter()))) if self.cause(e) == cause]:
            chat = shorter[0]
        return chat

    def finding(self, chat: Chat, is_plain: bool) -> Finding:
        pair, (ours, theirs), got = self.pair, self._texts(chat), self._got(chat)
        chat_format, marks, line = self._format, {}, None
        if isinstance(theirs, Failure):
            kind, what = PROMPT_FAILS, f"fails on {chat.shape}, so such a request gets no answer: {theirs}"
        else:
            start = shared_length(ours, theirs)
            start -= len(re.findall(r"[\w.]{0,12}\Z", ours[:start])[0])
            kind, what = DIFFERENT_PROMPT, f"builds another prompt for {chat.shape} than the model was trained on: "
            what += f"{theirs[start : start + SHOWN]!r} in place of {ours[start : start + SHOWN]!r}"
            if chat_format and not pair.traits.own_template:
                span = parting(chat_format, ours, theirs)
                line = chat_format.proof(chat, span).source_line
                if isinstance(got, str):
                    marks = {pair.reference: span, pair.runtime.name: parting(chat_format, theirs, ours)}
        expected = self._ids(ours) if isinstance(got, list) else ours
        given = {"messages": list(chat.messages), "keywords": dict(chat.keywords), "marks": marks, "source_line": line}
        witness = pair.witness(f"render(**{chat.conversation!r})", expected, got, **given)
        where = f"line {line[0]} of the template" if line else "that part of the template"
        fix = f"The files can avoid it only if {where} can be written another way. {report_to(pair.runtime)}"
        if pair.traits.own_template:
            fix = f"The files can avoid it. {pair.traits.own_template}"
        elif not (chat_format and chat_format.template):
            fix = f"The files cannot avoid it, since {pair.runtime.name} runs no Python. {report_to(pair.runtime)}"
        elif isinstance(theirs, str) and shared_length(html.unescape(ours), theirs) > shared_length(ours, theirs):
            fix = (
                f"{pair.runtime.name} keeps the text, and transformers escapes it as HTML, as Jinja does with all that "
                f"`+` joins to a value marked `safe`. In {where}, take out `| safe`, or join with `~`."
            )
        return kind(
            f"{pair.named} {what}",
            fix=fix,
            severity=Severity.ERROR if is_plain else Severity.WARNING,
            subjects=[pair.runtime.name],
            at=chat_format.place(witness) if chat_format else pair.at,
            witness=witness,
        )

    def own_prompt(self) -> Iterator[Finding]:
        pair, chat = self.pair, QUESTION.prompted()
        if pair.traits.own_template and isinstance(got := self._got(chat), str):
            witness = pair.witness(f"render(**{chat.conversation!r})", None, got, messages=list(chat.messages))
            yield OWN_PROMPT(
                f"{pair.named} does not run Jinja templates. For one question it builds the prompt {got!r}",
                fix=f"Nothing, if the model was trained on that. Otherwise: {pair.traits.own_template}",
                subjects=[pair.runtime.name],
                at=pair.at,
                witness=witness,
            )

    @cached_property
    def _format(self) -> Format | None:
        return next(iter(formats(self.pair.audit)), None)

    def _mentions(self, word: str) -> bool:
        templates = self.pair.audit.declared.templates
        return any(word in each.source for each in templates) if templates else word == "tool"

    def _sendable(self, given: list[Chat]) -> list[Chat]:
        """Those that wait for an answer and that the template renders, with the values that servers default apart."""
        values = {"enable_thinking": False, "date_string": "14 Mar 2025"} if self.pair.traits.takes_keywords else {}
        values = {name: value for name, value in values.items() if self._mentions(name)}
        waiting = (each for each in given if each.messages and each.messages[-1]["role"] != "assistant")
        ready = [replace(each, keywords={**values, **each.keywords}).prompted() for each in waiting]
        ready = list(map(self._format.fitted, ready)) if self._format else ready
        rendered = self.pair.tokenizer.render([each.conversation for each in ready], may_fail=True)
        return [each for each, text in zip(ready, rendered, strict=True) if isinstance(text, str)]

    def _got(self, chat: Chat) -> str | Ids | Failure:
        return self.pair.runtime.render([chat.conversation])[0]

    def _ids(self, text: str) -> Ids | Failure:
        return self.pair.own([text])[0]

    def _readings(self, chat: Chat) -> list[str]:
        """A server may hand text to the template as parts, and take off the BOS that it will add as an id."""
        rendered = self.pair.tokenizer.render([chat.conversation, chat.in_parts().conversation], may_fail=True)
        texts = [text for text in rendered if isinstance(text, str)]
        last = said(chat.messages[-1])[-1].strip()
        texts = texts[:1] + [text for text in texts[1:] if "'type': 'text'" not in text and last in text]
        bos = self.pair.tokenizer.roles.get("bos_token") if self.pair.traits.strips_bos else None
        return texts + [text.removeprefix(bos.text) for text in texts] if bos else texts

    def _differs(self, chat: Chat, got: str | Ids | Failure) -> bool:
        if isinstance(got, str):
            return _TIME.sub("", got) not in [_TIME.sub("", text) for text in self._readings(chat)]
        if isinstance(got, Failure):
            return False
        pair, readings = self.pair, self._readings(chat)
        paths = [pair.tokenizer.path.bare, *([pair.library.path.bare] if pair.library else [])]
        if any(got in path.encode(readings, may_fail=True) for path in paths):
            return False
        return got not in pair.tokenizer.paths["chat"].encode([chat.conversation], may_fail=True)

    def _texts(self, chat: Chat) -> tuple[str, str | Failure]:
        """The nearest right prompt, and the runtime's."""
        got = self._got(chat)
        theirs = self.pair.tokenizer.decode([got], may_fail=True)[0] if isinstance(got, list) else got
        return max(self._readings(chat), key=lambda text: shared_length(text, str(theirs))), theirs
