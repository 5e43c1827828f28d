"""All the chat formats of a target, which checks know as `audit.chat`."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from tokaudit.facts.chat import turns
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.switches import Switch, switches
from tokaudit.facts.chat.syntax import Broken, parse
from tokaudit.facts.chat.words import words_of
from tokaudit.programs.paths import Conversation
from tokaudit.source.files.declared import Template
from tokaudit.source.files.vocabulary import Token
from tokaudit_corpora.chats import Chat

if TYPE_CHECKING:
    from tokaudit.facts.audit import Audit


class ChatFormats:
    """`formats`, `default` and `prompts` end the check as blocked where the tokenizer did not load."""

    def __init__(self, audit: "Audit") -> None:
        self._audit = audit

    @cached_property
    def formats(self) -> list[Format]:
        """The templates in use that compile, the default first, or else the class's own framing."""
        tokenizer, templates = self._audit.tokenizer, self._audit.declared.templates
        if not templates:
            return [self.default] if tokenizer.has_chat else []
        several = len({each.name for each in templates if each.used_by}) > 1
        found: dict[tuple[str, str], Format] = {}
        for each in sorted(templates, key=lambda each: each.name != "default"):
            renders = each.used_by and (tokenizer.has_chat or not tokenizer.is_native)
            if renders and (each.name, each.source) not in found and not isinstance(parse(each), Broken):
                is_chosen = not several and each is self.default.template
                found[each.name, each.source] = self.default if is_chosen else self.format_of(each)
        return list(found.values())

    @cached_property
    def default(self) -> Format:
        """What the tokenizer does when it is passed no template. If it has none, every rendering fails."""
        held = (each for each in self._audit.declared.templates if "tokenizer" in each.used_by)
        template = next((each for each in held if each.name == "default"), None)
        return Format(self._audit, self._audit.tokenizer, template, explicit=False)

    @property
    def for_media(self) -> Format:
        """The one of `formats` that is given media: the processor's, where it has its own."""
        held = (each for each in self.formats if each.template and "processor" in each.template.used_by)
        return next((each for each in held if each.label == "default"), self.formats[0])

    def format_of(self, template: Template) -> Format:
        """A new one that renders with this copy, in use or not."""
        return Format(self._audit, self._audit.tokenizer, template, explicit=True)

    def prompts(self, conversations: Iterable[Conversation]) -> tuple[str, ...]:
        """What `default` makes of those that it accepts."""
        chats = [Chat.of("", each) for each in conversations] if self._audit.tokenizer.has_chat else []
        return tuple(text for text in self.default.render(chats) if isinstance(text, str))

    @cached_property
    def switches(self) -> list[Switch]:
        """Those of every copy of every template. Nothing is loaded for them."""
        return [each for template in self._audit.declared.templates for each in switches(words_of(template))]

    @property
    def endings(self) -> list[turns.Ending]:
        """How `default` ends an answer, then a tool call. Empty where no tokenizer renders chats."""
        return self._endings if self._renders else []

    @property
    def inside_answers(self) -> set[Token]:
        """The markers that the model writes in its turn with more text to come."""
        return turns.inside_answers(self.default) if self._renders else set()

    @property
    def _renders(self) -> bool:
        """Not cached, since `loaded` has to block each check that asks."""
        return bool((tokenizer := self._audit.loaded) and tokenizer.has_chat)

    @cached_property
    def _endings(self) -> list[turns.Ending]:
        return turns.endings(self.default)
