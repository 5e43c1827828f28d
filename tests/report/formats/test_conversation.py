from dataclasses import replace

import pytest
from rich.cells import cell_len

from support import reports
from tokaudit.core.finding import Severity, Witness
from tokaudit.report.formats import View, render
from tokaudit.report.formats.conversation import said, switches


def call(arguments, **fields):
    return {"id": "call1", "type": "function", "function": {"name": "f", "arguments": arguments}, **fields}


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ({"content": None, "tool_calls": [call({"a": 1}), call("{}")]}, 'null calls f({"a": 1}), f("{}")'),
        ({"content": [{"type": "text", "text": "Hi"}, {"type": "image"}, "x"]}, '[text "Hi", image, "x"]'),
        ({"content": "", "reasoning_content": "So"}, '"" reasoning_content="So"'),
        ({"content": "4", "tool_call_id": "call1"}, '"4"'),
        ({"content": "4", "tool_call_id": "<|end|>"}, '"4" tool_call_id="<|end|>"'),
        ({"tool_calls": [call({}, id="<|end|>")]}, 'calls f({}) id="<|end|>"'),
        ({"tool_calls": [{"name": "f"}, 7]}, 'calls {"name": "f"}, 7'),
        ({"tool_calls": []}, "tool_calls=[]"),
    ],
)
def test_a_message_keeps_whatever_a_template_could_tell_apart(message, shown):
    assert said({"role": "assistant", **message}) == shown


def test_an_empty_list_of_tools_is_a_switch():
    assert switches(Witness(keywords={"tools": []})) == ["tools=[]"]


def test_verbose_adds_definitions_and_ids():
    brief, full = (render(reports.template(), "text", View(verbose=each, width=200)) for each in (False, True))
    assert all(word in full and word not in brief for word in ("Finds a city", "call00001"))


def test_a_templates_warnings_keep_their_witnesses_within_80_columns():
    output = render(reports.template(warnings=3), "text", View(width=80))
    assert output.count("»TWICE«") == output.count("line 36") == 3
    assert max(map(cell_len, output.splitlines())) <= 80


def test_a_second_conversation_that_renders_alike_says_so():
    witness = replace(reports.chat_witness(), decoded={"rendered": "a", "switched off": "a"}, marks={})
    assert "switched off  the same\n" in render(
        reports.report_of(reports.finding(Severity.WARNING, witness=witness)), "text"
    )
    assert ">the same<" in render(reports.report_of(reports.finding(witness=witness)), "html")


def test_a_rendering_with_no_mark_shows_its_end():
    assert "TWICE<|end|>" in render(reports.report_of(reports.finding(witness=reports.chat_witness(marks={}))), "text")
