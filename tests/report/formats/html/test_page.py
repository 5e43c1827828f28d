import html
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import reports
from tokaudit.core.finding import Witness
from tokaudit.report.formats import View, render
from tokaudit.report.formats.html.chips import chips
from tokaudit.report.formats.html.excerpts import excerpt
from tokaudit.report.formats.html.id_map import id_map
from tokaudit.report.formats.html.minting import minting
from tokaudit.report.formats.visible import command_marks
from tokaudit.report.model import Report, Status


def markup(page):
    """Every element with the names of its attributes."""
    found, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.add((tag, *(name for name, _ in attributes)))
    parser.feed(page)
    return found


def with_token(text):
    space = {"rows": 2, "rows_from": text, "id_space": {"base": [[0, 1]], "past_table": [[2, 2]]}}
    minted = {"control_ids": 1, "mintable": {"chat": 1}, "mintable_ids": {"chat": [[1, 1]]}, "chat_fields": [text]}
    witness = Witness(text=text, results={"a": [1], "b": [2]}, pieces={"a": [text], "b": [text]})
    figures = reports.audit(
        reports.check("id-range", reports.finding(witness=witness), measures=space | {"past_table_names": {2: text}}),
        reports.check("special-minting", measures=minted | {"control_names": {1: text}}),
    )
    audits = (figures, *reports.hostile(text).audits, *reports.template().audits)
    return render(Report(audits, notices=(text,)), "html")


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([*reports.HOSTILE, '"', "'", "</style>", "<!--", "{{ 1 }}"]) | st.text(), max_size=4))
def test_no_token_makes_markup_or_a_command(parts):
    page = with_token("".join(parts))
    assert markup(page) <= markup(with_token("a"))
    assert page.isascii() and page.replace("\n", "").isprintable() and not command_marks(page)


def test_it_names_its_generator_and_forbids_requests_at_the_top():
    start = render(reports.failing(), "html")[:400]
    assert '<meta name="generator" content="tokaudit">' in start and "default-src 'none'" in start


def test_notices_ignored_findings_and_a_plugins_summary_are_shown():
    audit = reports.audit(reports.check("house-rule", reports.finding(ignored="known since May")))
    view = View(checks={"house-rule": SimpleNamespace(summary="No token is `rude`.")})
    page = render(Report((audit,), notices=("An ignore is stale.",)), "html", view)
    for words in ("An ignore is stale.", "ignored error", "known since May", "No token is <code>rude</code>."):
        assert words in page


def test_a_fix_keeps_the_backticks_of_a_token():
    page = render(reports.report_of(reports.finding(subjects=("`a`",), fix="Remove `a`.")), "html")
    assert "Remove `a`." in page


def test_an_unfinished_check_does_not_clear_the_table():
    measures = {"rows": 2, "id_space": {"base": [[0, 1]]}}
    blocked = reports.check("id-range", measures=measures, status=Status.BLOCKED, reason="no load")
    assert "beyond pass" not in render(Report((reports.audit(blocked),)), "html")
    assert "beyond pass" in render(Report((reports.audit(reports.check("id-range", measures=measures)),)), "html")


@pytest.mark.parametrize("odd", [None, "x", 5, [[3, 1], [1], "ab"], {"base": 1, "call": None, "x": [[None, 1]]}])
def test_measures_of_another_shape_draw_no_map(odd):
    keys = ("id_space", "past_table_names", "mintable", "mintable_ids", "control_names", "chat_fields")
    measures = dict.fromkeys(keys, odd) | {"rows": 5, "control_ids": 1}
    audit = reports.audit(*(reports.check(id, measures=measures) for id in ("id-range", "special-minting")))
    assert "Id space" not in render(Report((audit,)), "html")


def test_one_id_has_a_visible_share_of_a_huge_table():
    space = {"base": [[0, 99]], "added": [[100, 100]], "padding": [[101, 10**30 - 1]]}
    drawn = id_map(reports.audit(reports.check("id-range", measures={"rows": 10**30, "id_space": space})))
    assert [segment.kind for segment in drawn.segments] == ["base", "added", "padding"]
    assert min(segment.width for segment in drawn.segments) >= 0.8
    assert sum(segment.width for segment in drawn.segments) == pytest.approx(100, abs=0.1)


def test_each_path_lists_its_own_tokens():
    measures = {"control_ids": 2, "mintable": {"call": 2, "chat": 0}, "mintable_when_split": 1}
    measures |= {"mintable_ids": {"call": [[7, 8]], "split": [[8, 8]]}, "control_names": {"7": "<a>", "8": "<b>"}}
    ways = minting(reports.audit(reports.check("special-minting", measures=measures))).ways
    assert {way.name: way.examples for way in ways} == {"call": ["<a>", "<b>"], "chat": [], "split": ["<b>"]}


def test_long_results_are_cut_around_their_difference():
    same = [5] * 10_000
    one, other = chips(Witness(text="a", results={"a": [*same, 1, 2, *same], "b": [*same, 3, *same]}), 100).rows
    assert [[chip.id for chip in row.chips if chip.differs] for row in (one, other)] == [[1, 2], [3]]
    assert one.before + len(one.chips) + one.after == 20_002
    assert sum(chip.span for chip in one.chips) == sum(chip.span for chip in other.chips)


def test_a_long_text_keeps_what_was_lost():
    parts = excerpt("a" * 10**5 + "\x04" + "b" * 10**5, ["a" * 10**5 + "b" * 10**5])
    assert [part.text for part in parts if part.kind == "differs"] == [r"\x04"]
    assert sum(len(part.text) for part in parts) < 500


@pytest.mark.parametrize("name", ["gpt2", "SmolLM2-135M-Instruct", "bart-large-cnn"])
@pytest.mark.parametrize("extension", [".html", ".json"])
def test_a_sample_names_no_machine(name, extension):
    text = html.unescape((Path(__file__).parents[4] / "reports" / (name + extension)).read_text(encoding="ascii"))
    assert name in text
    text = text.replace("https://huggingface.co", "")
    assert not [mark for mark in ("://", "/tmp/", "/home/", "/root/", "/work/", "site-packages") if mark in text]


def test_the_figures_are_drawn_from_any_checks_measures():
    measures = {"rows": 2, "id_space": {"base": [[0, 1]]}, "control_ids": 1, "mintable": {"call": 1}}
    checks = reports.check("other", measures={"rows": 9}), reports.check("own", measures=measures)
    page = render(Report((reports.audit(*checks),)), "html")
    assert "<b>2 rows</b>" in page and "What user text can mint" in page
