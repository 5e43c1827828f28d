"""What holds for every format."""

import json
import random
import re
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import jsonschema
import pytest
import xmlschema
from markdown_it import MarkdownIt

from support import reports
from tokaudit.core.finding import Severity
from tokaudit.report.formats import FORMATS, render
from tokaudit.report.formats.view import View
from tokaudit.report.formats.visible import visible
from tokaudit.report.model import CheckResult, Report, Status

FRAGMENTS = [
    *(text for text in reports.HOSTILE if len(text) < 70),
    *("::error::x", "##[error]x", "##", "[", "::", "`", "```", "~~~", "|", "\\", " ", "  ", "\n\n", "\t", '"', "'"),
    *("<!--", "-->", "&amp;", "</details>", "**", "_", "$x$", "# ", "1. ", "www.example.com", "%", ",", "é", "word"),
]
ANNOTATION = re.compile(r"::(error|warning|notice) ((?:\w+=[^:,]*,?)+)::(.*)")


def strings(value):
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in strings(item)]
    return [str(value)]


def read_text(output):
    return None, output


def read_json(output):
    values = strings(json.loads(output))
    return len(values), visible(" ".join(values))


def read_sarif(output):
    results = json.loads(output)["runs"][0]["results"]
    text = " ".join(result["message"]["text"] for result in results)
    assert "](" not in text and not {"{", "}"} & set(re.sub(r"\{\{|\}\}", "", text))
    assert text.replace("\n", "").isprintable()
    return len(results), re.sub(r"([{}])\1", r"\1", text).replace("]\\x28", "](")


def read_junit(output):
    root = ElementTree.fromstring(output)
    return [element.tag for element in root.iter()], " ".join(root.itertext())


def read_markdown(output):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(output)
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not re.search(r"[@#<>$`|]|://|www\.\w|:\w+:|GH-\d", " ".join(s.content for s in spans if s.type == "text"))
    shape = [(block.type, block.content if block.type == "html_block" else "") for block in blocks]
    return shape, "".join(span.content for span in spans)


def read_github(output):
    annotations = [ANNOTATION.fullmatch(line) for line in output.splitlines() if line.lstrip().startswith("::")]
    shape = [(each[1], [pair.split("=")[0] for pair in each[2].split(",")]) for each in annotations]
    return shape, " ".join(unquote(each[3]) for each in annotations)


def read_html(output):
    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("img", "script") and not any(name.startswith("on") for name, _ in attributes)

        def handle_data(self, data):
            texts.append(data)

    texts = []
    Reader().feed(output)
    return None, "".join(texts)


def read(format, output):
    """The structure that a parser finds, and the text that a reader sees."""
    return globals()[f"read_{format}"](output)


@cache
def harmless_shape(format):
    return read(format, render(reports.hostile("harmless"), format))[0]


def comparable(text):
    return "".join(text.replace("\\x5b", "[").replace("\\x3a", ":").split())


@pytest.mark.parametrize("format", FORMATS)
def test_hostile_text_stays_text(format):
    generator = random.Random(0)
    mixed = ["".join(generator.choices(FRAGMENTS, k=generator.randint(2, 5))) for _ in range(25)]
    for text in [*FRAGMENTS[: FRAGMENTS.index("##")], *mixed]:
        text = text if text.strip() else text + "x"
        output = render(reports.hostile(text), format)
        assert output.replace("\n", "").isprintable(), ascii(text)
        assert "##[" not in output, ascii(text)
        assert format == "github" or not re.search(r"^\s*::", output, re.MULTILINE), ascii(text)
        shape, seen = read(format, output)
        assert shape == harmless_shape(format), ascii(text)
        assert comparable(visible(text)) in comparable(seen), ascii(text)


@pytest.mark.parametrize("format", FORMATS)
def test_output_fits_an_ascii_stream(format):
    assert render(reports.hostile("é汉 \ud800"), format, View(encoding="ascii", width=1)).isascii()


@pytest.mark.parametrize("format", FORMATS)
def test_notices_and_reasons_for_ignoring_are_shown(format):
    report = replace(reports.report_of(reports.finding(ignored="resized later")), notices=("a stale ignore",))
    output = render(report, format)
    assert "a stale ignore" in output and "resized later" in output


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "json"])
def test_a_chat_finding_shows_its_conversation_its_place_and_its_line(format):
    output = render(reports.template(), format)
    seen = comparable(output if format == "markdown" else read(format, output)[1])
    marked = "lookup TWICE<|end|>" if format == "html" else "lookup »TWICE«<|end|>"
    rows = [r'calls lookup("{\"city\": \"Oslo\"}")', "tools lookup", "with enable_thinking=false", marked]
    for row in [*rows, "line 36 {{- call.arguments | tojson }}"]:
        assert comparable(row) in seen


@pytest.mark.parametrize("format", FORMATS)
def test_marks_out_of_range_mark_nothing(format):
    def shown(**marks):
        return render(reports.report_of(reports.finding(witness=reports.chat_witness(marks=marks))), format)

    for span in [(-5, 2), (9, 3), (10**6, 10**6), (1,), ("a", None)]:
        assert (shown(rendered=span, absent=(0, 1)) == shown()) == (format != "json"), span


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
@pytest.mark.parametrize("verbose", [False, True])
def test_a_template_alone_names_no_class_and_no_skipped_check(format, verbose):
    output = render(reports.template(), format, View(verbose=verbose))
    assert "chat template, no tokenizer" in output and "han-roundtrip" not in output
    assert "a template alone" not in output.partition("environment")[0]
    assert ("It needs a tokenizer." in output) == (format == "html" or (verbose and format == "text"))


def only(status):
    return Report((reports.audit(CheckResult(id="framing", status=status, reason="the cause")),))


@pytest.mark.parametrize("report", [*map(only, [Status.BLOCKED, Status.ERROR, Status.SKIP]), reports.unavailable()])
def test_what_was_not_audited_never_looks_like_a_pass(report):
    cause = "the cause" if report.audits[0].checks else "was not found"
    (run,) = json.loads(render(report, "sarif"))["runs"]
    assert not run["invocations"][0]["executionSuccessful"]
    assert [(result["level"], cause in result["message"]["text"]) for result in run["results"]] == [("error", True)]
    suites = ElementTree.fromstring(render(report, "junit"))
    error = suites.find(".//error")
    assert suites.get("errors") == "1" and cause in error.get("message") and cause in error.text
    assert re.search(rf"^::error .*{cause}", render(report, "github"), re.MULTILINE)
    for format in ("markdown", "text"):
        output = render(report, format)
        assert output.lstrip("# ").startswith(report.verdict.upper()) and cause in output and "PASS" not in output


def test_reports_follow_their_schemas(shared):
    ours = json.loads((Path(__file__).parents[3] / "reports/report.schema.json").read_text())
    sarif = jsonschema.Draft4Validator(json.loads((shared / "schemas/sarif-schema-2.1.0.json").read_bytes()))
    junit = xmlschema.XMLSchema(shared / "schemas/junit-10.xsd")
    for report in reports.samples():
        jsonschema.validate(json.loads(render(report, "json")), ours)
        sarif.validate(json.loads(render(report, "sarif")))
        junit.validate(render(report, "junit"))


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "json"])
@pytest.mark.parametrize("change", [{}, {"severity": Severity.NOTE}, {"ignored": "known"}], ids=str)
@pytest.mark.parametrize("targets", ["a", "ab"])
def test_a_finding_is_named_by_its_check_and_its_kind(format, change, targets):
    audits = (reports.audit(reports.check("own", reports.finding(**change)), target=name) for name in targets)
    assert "own/past-table" in render(Report(tuple(audits)), format)


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_headlines_and_rows_come_from_whichever_check_has_them(format):
    other = reports.check("other", measures={"rows": 7}, headline="all seven lines fit")
    table = reports.check("own", measures={"rows": 512, "rows_from": "the header"})
    output = render(Report((reports.audit(other, table),)), format)
    assert "all seven lines fit" in output and "512 rows (the header)" in output
