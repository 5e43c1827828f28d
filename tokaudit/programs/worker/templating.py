"""Renders a chat template with the clock stopped: as transformers does, and as Rust servers do with minijinja."""

import contextlib
import json
import re
import signal
import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from types import FrameType
from typing import Any

from .tracing import traced
from .transformers_internals import NOW, part, stopped_clock

GENERATION_TAG = r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})"
"""minijinja lacks this tag, so servers rewrite it. It only marks text for training."""
CPU_SECONDS, SECONDS_AGAIN, CHARACTERS_PER_SECOND = 1, 0.05, 20_000

_NO_INPUTS = {"tools": None, "documents": None}

_finished: set[str] = set()
_overran: set[str] = set()
_rendering: list[Any] = []
"""The template that is being rendered, and its conversation until that has had its extra time."""


class Chatting(ABC):
    """The operations of a backend that follow from its `render`."""

    template: Any = None
    """The chat template that it renders by default, or several."""

    @abstractmethod
    def call(self, text: str, **keywords: Any) -> list[int]: ...

    @abstractmethod
    def render(self, conversation: dict[str, Any]) -> str: ...

    @abstractmethod
    def template_tokens(self) -> Mapping[str, Any]:
        """The variables that a template gets from its tokenizer, such as `eos_token`."""

    def render_undated(self, conversation: dict[str, Any], **keywords: Any) -> str:
        """The key `as_sent` has a template that is to get the messages as they are, null keys included."""
        request = conversation | keywords
        source = request.pop("as_sent", None)
        with stopped_clock([source, request.get("chat_template"), self.template]):
            with contextlib.suppress(NotImplementedError):  # A release that is too old for this drops no key.
                if source and (template := part("_compile_jinja_template")(source)):
                    with time_limit(source, conversation):
                        return str(template.render(**{**_NO_INPUTS, **self.template_tokens(), **request}))
            return self.render(request)

    def render_plain(self, messages: list[dict[str, str]], source: str) -> str:
        """Messages of only a role and a text need none of transformers' preparing, which costs twice the rendering."""
        return self.render_undated({"messages": messages, "add_generation_prompt": False, "as_sent": source})

    def render_minijinja(self, conversation: dict[str, Any], source: str) -> str:
        # As literals they become minijinja's own values. Python objects would lend it methods that no server has.
        preamble = "".join(f"{{% set {name} = {value!r} %}}" for name, value in (_NO_INPUTS | conversation).items())
        strings = {name: text for name, text in self.template_tokens().items() if isinstance(text, str)}
        return str(_environment(source).render_str(preamble + "{% include 'chat' %}", **strings))

    def trace(self, conversation: dict[str, Any], **keywords: Any) -> dict[str, Any]:
        return traced(lambda: self.render_undated(conversation, **keywords))

    def chat_text(self, conversation: dict[str, Any], **keywords: Any) -> list[int]:
        return self.call(self.render(conversation), **keywords)


@contextlib.contextmanager
def time_limit(template: object, conversation: Mapping[str, Any]) -> Iterator[None]:
    """Stops an endless template here, which spares the parent a wait and a reload for each way of rendering it.

    Where there is no timer, or Python cannot be interrupted, the parent's own limit still holds.
    """
    if not template or not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return
    source = str(template)
    if source in _overran and source not in _finished:
        raise _overrun()
    _rendering[:] = source, conversation
    _handle_the_timer()
    signal.setitimer(signal.ITIMER_PROF, SECONDS_AGAIN if source in _overran else CPU_SECONDS, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    _finished.add(source)


def _overrun() -> TimeoutError:
    return TimeoutError(f"the template did not finish within {CPU_SECONDS} s of processor time")


@cache
def _handle_the_timer() -> None:
    def stop(_: int, frame: FrameType | None) -> None:
        if _rendering[1:]:  # A long conversation gets more time. Measuring each one would cost as much as rendering it.
            signal.setitimer(signal.ITIMER_PROF, len(str(_rendering.pop())) / CHARACTERS_PER_SECOND, CPU_SECONDS)
        # Slow imports and slow encoding are not the template's fault.
        elif any("__jinja_template__" in each.f_globals for each, _line in traceback.walk_stack(frame)):
            _overran.add(_rendering[0])
            raise _overrun()

    signal.signal(signal.SIGPROF, stop)


@lru_cache(maxsize=4)
def _environment(source: str) -> Any:
    import minijinja

    return minijinja.Environment(
        templates={"chat": re.sub(GENERATION_TAG, r"\1with\2", source)},
        filters={"tojson": _tojson},
        globals={"raise_exception": _raise_exception, "strftime_now": lambda format: NOW.strftime(format)},
        trim_blocks=True,
        lstrip_blocks=True,
        pycompat=True,
        debug=False,
    )


def _tojson(value: Any, ensure_ascii: bool = False, **keywords: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **keywords)


def _raise_exception(message: str) -> None:
    raise ValueError(message)
