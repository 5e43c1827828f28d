import pytest

from tokaudit.report.formats.marks import marked, span_in
from tokaudit.report.formats.page import Page
from tokaudit.report.formats.view import View


@pytest.mark.parametrize(
    ("text", "span", "encoding", "shown"),
    [
        ("a\nb", (1, 2), "utf-8", r'"a»\n«b"'),
        ("ab", (2, 2), "utf-8", '"ab»«" (missing at »«)'),
        ("»a«b", (3, 4), "utf-8", r'"\xbba\xab»b«"'),
        ("[>a<]b", (5, 6), "ascii", r'"\x5b>a\x3c][>b<]"'),
    ],
)
def test_the_mark_needs_no_colour_and_cannot_be_forged(text, span, encoding, shown):
    assert marked(Page(View(encoding=encoding)), text, span, 80).plain == shown


@pytest.mark.parametrize("filler", ["a", "汉", "\x00"])
@pytest.mark.parametrize("span", [(0, 0), (5000, 5001), (10, 9000), (10_000, 10_000)])
def test_a_long_text_is_cut_around_both_ends_of_the_mark(filler, span):
    shown = marked(Page(View()), filler * 10_000, span, 100)
    assert 50 < shown.cell_len <= 100 and shown.plain.index("»") < shown.plain.index("«") and "…" in shown.plain


def test_a_mark_ends_with_the_text():
    assert span_in("abc", [1, 99]) == (1, 3)
