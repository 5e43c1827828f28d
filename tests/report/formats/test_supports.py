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
        == "system, tools, parallel calls, reasoning, parts, mask, documents; not media"
    )


def test_what_was_not_measured_is_not_a_no():
    assert line({"system": False, "image": False, "mask": None}) == (
        "none; not system, image; not measured: tools, parallel calls, reasoning, parts, audio, video, mask"
    )


def test_an_unfinished_check_or_a_malformed_measure_says_nothing():
    assert line(ALL, status=Status.ERROR) == line(["system"], {"tools": "no"}) == ""


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_the_line_is_shown_where_something_was_measured(format):
    assert "system, tools, image, mask; not parts, audio; not measured:" in render(reports.template(), format)
    assert "supports" not in render(reports.healthy(), format).lower()
