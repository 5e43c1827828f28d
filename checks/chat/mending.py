"""Mends a template where the edit is mechanical.

Each kind of fault has some rewrites of an expression. They are made wherever no sound request notices, and then undone
wherever the fault does not come back. What is left is kept only if the laws then hold no worse.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from tokaudit import Edit, Failure, Finding, Kind, Severity
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.syntax import Broken, parse
from tokaudit_corpora.chats import Chat

from .laws import all_faults, faults
from .placeholders import placeholder_findings
from .rust_engine import MINIJINJA_FAILS

_MOST_TRIES = 3
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TAG = re.compile(rf"\{{#.*?#\}}|(\{{[{{%](?:{_STRING}|[^'\"])*?[}}%]\}})", re.DOTALL)
_STEP = r"""(?:\.\w+(?![\w(])|\[[-\w'"]+\])"""
_START = r"(?<![\w.\])'\"])(?<!set )"


def _value(keys: str, after: str = r"(?! *=[^=])(?!\s+is\s+(?:not\s+)?(?:un)?defined)") -> re.Pattern[str]:
    """An expression that reads one of these keys, such as `message['content']`."""
    last = rf"""(?:\.(?:{keys})\b|\[['"](?:{keys})['"]\]|\.get\(['"](?:{keys})['"](?:, *none)?\))"""
    return re.compile(rf"{_START}(?P<it>\w+{_STEP}*{last}){after}")


_ANY = rf"{_START}(?P<it>\w+{_STEP}*)"
_TOOLS = re.compile(rf"{_START}(?P<it>tools)\b(?! *=[^=])(?!\s+is\s+(?:not\s+)?(?:un)?defined)")
_Rule = tuple[re.Pattern[str], str]
_BLANK: _Rule = _value("content|description"), r"(\g<it> or '')"
_NO_SCHEMA: Sequence[_Rule] = [(_value(key), r"(\g<it> or {})") for key in ("parameters", "properties")]
_ABSENT: _Rule = _value("description|parameters", after=r"(?= *\| *tojson)"), r"(\g<it> | default(none))"
_NO_CALLS: _Rule = _value("tool_calls"), r"(\g<it> or none)"
_HAS_CALLS: _Rule = re.compile(rf"""['"]tool_calls['"] in (?P<it>\w+{_STEP}*)"""), r"\g<it>.tool_calls"
_ONCE: _Rule = (
    re.compile(rf"{_ANY} *\| *tojson(?:\([^()]*\))?"),
    r"(\g<it> if \g<it> is string else \g<0>)",
)
_NULL: _Rule = (
    re.compile(r"(?:(?<=\{\{ )|(?<=\{\{- ))(?P<it>\w+)(?= -?\}\})"),
    r"'null' if \g<it> is none else \g<it>",
)
_AS_JSON: _Rule = (
    re.compile(rf"{_ANY} *\| *string\b"),
    r"(\g<it> | tojson if \g<it> is none or (\g<it> is iterable and \g<it> is not string) else \g<0>)",
)
_ITERABLE: _Rule = re.compile(rf"{_ANY} is iterable"), r"(\g<it> is not none and \g<0>)"
# Only a list of nothing but text is joined, so that other content goes the way that it went.
_PARTS: _Rule = (
    _value("content"),
    r"(\g<it> | map(attribute='text') | join if \g<it> is sequence and \g<it> is not string "
    r"and \g<it> | selectattr('type', 'eq', 'text') | list == \g<it> else \g<it>)",
)
# Jinja cannot parse JSON, so the most that a template can do is to say what it takes.
_REFUSAL = r"raise_exception('Give the arguments of a call as an object, not as a JSON string.') if \g<it> is string"
_OBJECT: _Rule = re.compile(rf"{_ANY}(?= *\| *items|\.items\(\))"), rf"({_REFUSAL} else \g<it>)"
_ONLY_OBJECT: _Rule = (
    _value("arguments", after=r"(?= is (?:not )?mapping)"),
    rf"({_REFUSAL} and \g<it>[:1] == '{{' else \g<it>)",  # Another string may be in the format's own spelling.
)
_RULES: dict[str, Sequence[_Rule]] = {
    "arguments-encoded-twice": [_ONCE],
    "arguments-malformed": [_AS_JSON, _ONLY_OBJECT],
    "definition-malformed": [_ONCE, _AS_JSON],
    "null-as-none": [_BLANK, _AS_JSON, _NULL],
    "render-fails": [_BLANK, *_NO_SCHEMA, _ABSENT, _HAS_CALLS, _OBJECT],
    "equal-requests-differ": [_NO_CALLS, _HAS_CALLS, (_TOOLS, "(tools or none)")],
    "parts-as-repr": [_PARTS],
    "message-dropped": [_PARTS],
    "minijinja-fails": [_ITERABLE],
}


class _Rewrite(NamedTuple):
    start: int
    end: int
    text: str
    tag: int
    """Where the Jinja tag starts that it is in."""


def with_edits(chat_format: Format, findings: Iterable[Finding]) -> Iterator[Finding]:
    """The search takes seconds, so only `fix` pays for it."""
    for finding in findings:
        if finding.kind in _RULES and finding.severity is not Severity.NOTE and chat_format.audit.mends:
            edits, kinds = chat_format.shared(_mended)
            if finding.kind in kinds:
                finding = replace(finding, edits=edits)
        yield finding


def _mended(chat_format: Format) -> tuple[tuple[Edit, ...], set[str]]:
    """The edits that mend all that can be, and the kinds that they mend."""
    audit, original, kinds = chat_format.audit, chat_format.template, set[str]()
    version = _Version(chat_format)
    for name in _RULES if original else ():
        is_wanted = audit.mends and any(audit.mends(f"{check}/{name}") for check in ("chat-template", "tool-calling"))
        for kind in [each for each in version.kinds if each.name == name and is_wanted]:
            if better := version.without(kind):
                version = better
                kinds.add(name)
    edits = []
    for copy in (each for each in audit.declared.templates if original and each.source == original.source):
        at = copy.location
        line_end = "\r\n" if not at.keys and "\r\n" in audit.files.text(at.file) else "\n"
        edits.append(Edit(at.file, at.keys, version.source.replace("\n", line_end)))
    return tuple(edits), kinds - {each.name for each in version.kinds}


class _Version:
    """One text of the template, and how it fares."""

    def __init__(self, chat_format: Format) -> None:
        self._format = chat_format
        self.source = chat_format.template.source if chat_format.template else ""
        self._faults: list[tuple[Kind | None, Severity, Chat]] = [
            (each.kind, each.severity, each.request.chat) for each in all_faults(chat_format)
        ]
        self._sent = [sent.chat for sent, _ in chat_format.requests.rendered]
        self._in_rust = self._minijinja(self.source, self._sent)
        failing = (chat for chat, got in zip(self._sent, self._in_rust, strict=True) if got is None)
        self._faults += [(MINIJINJA_FAILS, Severity.WARNING, chat) for chat in failing]
        self.kinds = list(dict.fromkeys(kind for kind, level, _ in self._faults if kind and level.rank))

    @cached_property
    def _media_faults(self) -> set[tuple[str, Severity, tuple[str, ...]]]:
        return {(each.kind, each.severity, each.subjects) for each in placeholder_findings(self._format)}

    def without(self, kind: Kind) -> "_Version | None":
        """A version that has no warning of this kind, and no new one."""
        at_fault = [chat for own, level, chat in self._faults if own is kind and level.rank]
        simplest = [each.request.chat for each in faults(self._format) if each.kind is kind]
        unsound = [chat for own, _, chat in self._faults if own is not MINIJINJA_FAILS]
        sound = [chat for chat in self._sent if chat not in unsound]
        before = self._outcomes(self.source, sound)

        def is_unnoticed(rewrites: Sequence[_Rewrite]) -> bool:
            after = self._outcomes(self._rewritten(rewrites), sound)
            return all(old in (None, new) for old, new in zip(before, after, strict=True))

        rewrites = _most(list(self._rewrites(_RULES[kind.name])), is_unnoticed)
        shown, allowed = simplest or at_fault, {*self.kinds} - {kind}
        for _ in range(_MOST_TRIES):
            if (needed := self._needed(rewrites, shown)) and is_unnoticed(needed):
                better = _Version(self._formatted(self._rewritten(needed)))
                if {*better.kinds} <= allowed and better._media_faults <= self._media_faults:
                    return better
                # A template that has learnt to take something is held to more, which may need more of the rewrites.
                at_fault += [chat for own, level, chat in better._faults if own and own not in allowed and level.rank]
            if all(chat in shown for chat in at_fault):
                break
            shown = [*at_fault]
        return None

    def _needed(self, rewrites: Sequence[_Rewrite], chats: Sequence[Chat]) -> list[_Rewrite]:
        """The few that do to these conversations what all of them do."""
        goal = self._outcomes(self._rewritten(rewrites), chats)

        def is_idle(undone: Sequence[_Rewrite]) -> bool:
            return self._outcomes(self._rewritten([*{*rewrites} - {*undone}]), chats) == goal

        # A tag that reads one value twice must read it alike, though no request reaches the second time.
        needed = {(each.tag, each.text) for each in {*rewrites} - {*_most(rewrites, is_idle)}}
        return [each for each in rewrites if (each.tag, each.text) in needed]

    def _rewrites(self, rules: Sequence[_Rule]) -> Iterator[_Rewrite]:
        for tag in (each for each in _TAG.finditer(self.source) if each[1]):
            quoted = [each.span() for each in re.compile(_STRING, re.DOTALL).finditer(self.source, *tag.span())]
            for pattern, replacement in rules:
                for found in pattern.finditer(self.source, *tag.span()):
                    if not any(start < found.start() < end for start, end in quoted):
                        yield _Rewrite(*found.span(), found.expand(replacement), tag.start())

    def _rewritten(self, rewrites: Sequence[_Rewrite]) -> str:
        """Of two that start together, the longer has the shorter inside it."""
        source, limit, tail = self.source, len(self.source), ""
        for start, end, text, _ in sorted(rewrites, reverse=True):
            if end <= limit:
                tail = source[end:]
                source = source[:start] + text + tail
            elif start == limit and not source.startswith(text, start):
                source = source[:start] + source[start:].removesuffix(tail).replace(self.source[start:end], text) + tail
            limit = start
        return source

    def _formatted(self, source: str) -> Format:
        assert self._format.template
        return self._format.audit.chat.format_of(replace(self._format.template, source=source))

    def _outcomes(self, source: str, chats: Sequence[Chat]) -> list[str | None]:
        """Under each Jinja engine. A refusal is its words, and any other failure is None."""
        candidate = self._formatted(source)
        if candidate.template and isinstance(parse(candidate.template), Broken):
            return [None for _ in (*chats, *chats)]
        rendered = candidate.render(chats)
        texts = [None if isinstance(each, Failure) and not candidate.refuses(each) else str(each) for each in rendered]
        return [*chain(texts, self._minijinja(source, chats))]

    def _minijinja(self, source: str, chats: Sequence[Chat]) -> list[str | None]:
        results = self._format.tokenizer.render_minijinja([chat.conversation for chat in chats], source)
        return [each if isinstance(each, str) else None for each in results]


def _most(
    items: Sequence[_Rewrite], holds: Callable[[Sequence[_Rewrite]], bool], kept: Sequence[_Rewrite] = ()
) -> list[_Rewrite]:
    """As many as can be taken together with those `kept` while it holds, found by halving."""
    if not items or holds([*kept, *items]):
        return [*kept, *items]
    if len(items) == 1:
        return list(kept)
    half = len(items) // 2
    return _most(items[half:], holds, _most(items[:half], holds, kept))
