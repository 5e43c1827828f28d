import pytest

from support import reports
from tokaudit.report.formats import render
from tokaudit.report.formats.html.example import example


def example_of(measure):
    return example(reports.audit(reports.check("own", measures={"example": measure})))


def test_a_mask_may_overlap_or_leave_the_text():
    found = example_of({"text": "ab\ncdef", "mask": [[5, 99], [3, 4], [3, 6], [-1, 1], "x"]})
    assert [(part.text, part.kind, part.ends_line) for part in found.parts] == [
        ("ab\\n", "same", True),
        ("cdef", "masked", False),
    ]


@pytest.mark.parametrize("measure", ["text", {"text": 1}, {"text": ""}, None], ids=repr)
def test_another_measure_of_that_name_is_passed_over(measure):
    assert example_of(measure) is None


def test_a_huge_example_is_cut():
    found = example_of({"text": "a" * 100_000, "mask": [[at, at + 1] for at in range(5000, 100_000, 2)]})
    assert sum(len(part.text) for part in found.parts) < 1000 and found.parts[-1].kind == "cut"


def test_the_page_says_where_a_mask_or_text_is_missing():
    found = reports.finding(witness=reports.chat_witness(marks={"rendered": (3, 3)}))
    own = reports.check("own", found, measures={"example": {"text": "Hi", "mask": []}})
    page = render(reports.Report((reports.audit(own),)), "html")
    assert "There is no assistant mask" in page and "missing here" in page and "<mark" not in page
