import re
from dataclasses import replace

import pytest

from support import reports
from tokaudit.core.finding import Severity
from tokaudit.report.formats import render, summary
from tokaudit.report.formats.view import View
from tokaudit.report.model import Report, Status

FOR_PEOPLE = ["text", "markdown", "html", "github"]


@pytest.mark.parametrize("format", FOR_PEOPLE)
def test_a_check_that_warned_is_not_counted_as_passed(format):
    output = render(reports.healthy(), format)
    assert re.search(r"\b20 (checks )?passed", output) and "2 warned" in output


def test_a_check_that_warned_is_not_named_as_passed():
    report = Report(
        (reports.audit(reports.check("load"), reports.check("framing", reports.finding(Severity.WARNING))),)
    )
    assert "✓ 1 passed  load\n! 1 warned  framing\n" in render(report)
    assert re.search(r"^pass +load .*\nwarning +framing ", render(report, "text", View(verbose=True)), re.MULTILINE)


@pytest.mark.parametrize("verbose", [False, True])
@pytest.mark.parametrize("format", FOR_PEOPLE)
def test_a_check_that_did_not_finish_claims_nothing(format, verbose):
    def claims(**ending):
        check = reports.check("han-roundtrip", headline="all survive", measures={"survive": 9}, **ending)
        return "survive" in render(Report((reports.audit(check),)), format, View(verbose=verbose))

    assert claims()
    assert not claims(status=Status.BLOCKED, reason="every call failed")
    assert not claims(status=Status.FAIL, reason="every call failed")


@pytest.mark.parametrize("format", FOR_PEOPLE)
def test_a_static_verdict_says_that_nothing_was_loaded(format):
    loaded = reports.audit(reports.check("load"))
    static = replace(loaded, target="example/read", environment={"static": True})
    assert "nothing was loaded" not in render(Report((loaded,)), format)
    assert "nothing was loaded" in render(Report((static,)), format)
    # Once in the tally, and once for the target that it is true of.
    assert render(Report((loaded, static)), format).count("nothing was loaded") >= 2


@pytest.mark.parametrize(
    ("uses", "model"),
    [
        ([], "an encoder"),
        (["embed"], "an embedder"),
        (["chat"], "an encoder that takes chats"),
        (["generate", "decode"], "a text generator"),
        (["generate", "decode", "chat", "see"], "a chat model that takes images"),
        (["decode", "transcribe", "hear"], "a transcriber that takes sound"),
    ],
)
def test_the_context_says_what_the_model_was_taken_for(uses, model):
    assert summary.context(reports.audit(environment={"uses": uses})) == [f"audited as {model}"]


def test_a_report_without_uses_is_not_called_an_encoder():
    assert summary.context(reports.audit(environment={})) == []


@pytest.mark.parametrize(
    "sentence",
    ["It fails on 5.1.0.", "'a. b' is lost.", "The file's \"a. b\" and its class's differ.", "It is cut (as in a. b)."],
)
def test_the_first_sentence_ends_at_no_cited_full_stop(sentence):
    assert summary.first_sentence(f"{sentence} More follows. And more.") == summary.first_sentence(sentence) == sentence


def test_ids_and_ranges_in_a_measure_have_no_commas_of_their_own():
    measure = {"rows": 2000, "ids": [[0, 1999], [2001, 2001]], "stops": [1500, 1501], "spare": []}
    assert summary.measure(measure) == "(rows 2,000, ids (0-1999, 2001), stops (1500, 1501), spare none)"
