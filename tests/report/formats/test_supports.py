import pytest

from support import reports
from tokaudit.report.formats import render
from tokaudit.report.formats.supports import supports_line
from tokaudit.report.model import Status

ALL = dict.fromkeys(
    ["system", "tools", "parallel_calls", "reasoning", "parts", "image", "audio", "video", "mask"], True
)


def line(*measures, **changes):
    checks = [reports.check(f"own-{at}", measures={"supports": each}, **changes) for at, each in enumerate(measures)]
    return supports_line(reports.audit(*checks))


def test_measures_are_merged_and_a_no_wins():
    media = dict.fromkeys(["image", "audio", "video"], False)
    assert (
        line(media, ALL, {"documents": True})
        == "The chat template takes system messages, tools, parallel calls, reasoning, text in parts and documents, "
        "but not media. It marks answers for training."
    )


def test_what_was_not_measured_is_not_a_no():
    assert line({"system": False, "image": False, "mask": None}) == (
        "The chat template takes no system messages or images. "
        "Not measured: tools, parallel calls, reasoning, text in parts, audio and video."
    )


def test_an_unfinished_check_or_a_malformed_measure_says_nothing():
    assert line(ALL, status=Status.ERROR) == line(["system"], {"tools": "no"}) == ""


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_the_line_is_shown_where_something_was_measured(format):
    assert "takes system messages, tools and images, but not text in parts or audio." in render(
        reports.template(), format
    )
    assert "template takes" not in render(reports.healthy(), format).lower()
