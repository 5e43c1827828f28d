import pytest

from support import reports
from tokaudit.report.formats.changed_lines import changed_lines, write_lines
from tokaudit.report.formats.page import Page
from tokaudit.report.formats.view import View


def shown(old, new, context=0):
    write_lines(page := Page(View(width=80)), changed_lines(old, new, context), 0)
    return str(page)


def test_changes_have_their_numbers_and_share_their_context():
    assert (
        shown("a\nb\nc\nd\ne\nf", "a\nB\nc\nD \ne\nf", 1) == "  1  a\n- 2  b\n+ 2  B\n  3  c\n- 4  d\n+ 4  D␣\n  5  e\n"
    )


def test_a_template_of_one_line_shows_only_the_tags_that_changed():
    tags = "".join(f"{{% set a = {number} %}}" for number in range(100))
    assert shown(tags, tags.replace("= 50 ", "= 0.5 ")) == "- 1  {% set a = 50 %}\n+ 1  {% set a = 0.5 %}\n"


def test_a_line_with_no_joint_is_cut_around_the_change():
    output = shown(f"{'a ' * 5000}old{' b' * 5000}", f"{'a ' * 5000}new{' b' * 5000}")
    assert "old" in output and "new" in output and len(output) < 700


def test_a_long_addition_is_counted():
    assert shown(None, "\n".join(map(str, range(100)))).endswith("+ 40  39\nand 60 more lines\n")


@pytest.mark.parametrize("text", reports.HOSTILE, ids=lambda text: ascii(text[:16]))
def test_hostile_text_stays_text(text):
    output = shown("", text)
    assert output.replace("\n", "").isprintable() and "##[" not in output
