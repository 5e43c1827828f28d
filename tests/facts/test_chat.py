from contextlib import ExitStack

import pytest

from support import tiny
from tokaudit.core.finding import Location
from tokaudit.core.options import Options
from tokaudit.facts.chat.switches import switches
from tokaudit.facts.chat.words import words_of
from tokaudit.run.session import Session
from tokaudit.source.files.declared import Template
from tokaudit.source.target.spec import parse_target

FEATURES = ("system", "parts", "tools", "parallel_calls", "reasoning")
RICH = (
    "{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }} {{ m.reasoning_content }}"
    "{{ m.content if m.content is string else (m.content or []) | map(attribute='text') | join }}"
    "{{ m.tool_calls | tojson if m.tool_calls }}<|im_end|>{% endfor %}"
)


@pytest.fixture
def chat_of(tmp_path):
    def opened(source):
        repo = tiny.byte_level(tmp_path / "model").set("tokenizer_config.json", chat_template=source)
        return stack.enter_context(session.opened(parse_target(str(repo), Options()), Options())).audit.chat

    with Session() as session, ExitStack() as stack:
        yield opened


@pytest.mark.parametrize(
    ("source", "supported"), [(tiny.CHATML, {"system"}), (RICH, {*FEATURES})], ids=["plain", "rich"]
)
def test_what_a_format_supports_and_how_it_ends_a_turn(chat_of, source, supported):
    chat = chat_of(source)
    assert chat.formats == [chat.default]
    assert {feature for feature, works in chat.default.supports(*FEATURES).items() if works} == supported
    assert [token.text for ending in chat.endings for token in ending.tokens] == ["<|im_end|>"]


def test_only_what_a_caller_can_set_is_a_switch():
    source = (
        "{% set quiet = quiet | default(false) %}{% set own = 1 %}{% for item in messages %}{{ loop.index }}"
        "{{ item.role | trim }}{{ own if pace == 'slow' else raise_exception('x') }}{{ eos_token }}{% endfor %}"
    )
    found = switches(words_of(Template("default", source, Location("chat_template.jinja"))))
    assert {each.name: each.values for each in found} == {"quiet": (False, True), "pace": (False, True, "slow")}
