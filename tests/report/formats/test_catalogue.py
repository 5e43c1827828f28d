import json
from dataclasses import replace

from markdown_it import MarkdownIt

from tokaudit import Kind, Need, Severity, check
from tokaudit.report.formats.catalogue import render_explanation, render_json, render_kind, render_list
from tokaudit.report.formats.manual import manual
from tokaudit.report.formats.view import View

ODD = Kind(
    "odd", Severity.WARNING, "Text becomes <unk> in __call__.", "Delete `a*b*` and *x*.", detail="A **note** too."
)
BARE = Kind("bare", Severity.NOTE, "It is bare.")


def described(id, group="core", static=False, doc="It holds.", kinds=()):
    made = check(id, group=group, needs=[] if static else [Need.TOKENIZER], kinds=kinds)(lambda audit: None)
    return replace(made, doc=doc)


def test_the_list_is_grouped_and_marks_static_checks():
    output = render_list([described("load", static=True), described("own", "plugin"), described("ids")], View())
    assert output.startswith("Core\n  load * It holds.\n  ids    It holds.\n\nPlugin\n  own    It holds.\n")


def test_the_json_list_has_every_kind_that_a_check_can_report():
    own, plain = json.loads(render_json([described("own", kinds=[ODD]), described("plain")]))
    assert list(own) == ["id", "summary", "kinds"] and (own["id"], own["summary"]) == ("own", "It holds.")
    assert own["kinds"] == [{"name": "odd", "severity": "warning", "summary": ODD.summary}, *plain["kinds"]]
    assert [kind["name"] for kind in plain["kinds"]] == ["crash", "hang", "regex-backtracking"]


def test_an_explanation_reflows_in_a_narrow_ascii_terminal():
    doc = "It holds.\n\nA token such as `<s>` " + "is fine and " * 10 + "\n\n- delete it"
    output = render_explanation(described("load", doc=doc, kinds=[ODD]), View(width=40, encoding="ascii"))
    assert output.isascii() and max(map(len, output.splitlines())) <= 40
    assert "<s>" in output and "* delete it" in output


def test_an_explanation_lists_the_kinds():
    assert render_explanation(described("own", kinds=[ODD, BARE]), View()).endswith(
        "It holds.\n\n"
        "own/odd  warning\n"
        "    Text becomes <unk> in __call__.\n"
        "    A note too.\n"
        "    fix  Delete a*b* and *x*.\n\n"
        "own/bare  note\n"
        "    It is bare.\n\n"
        "Any check can also report crash, hang and regex-backtracking.\n"
    )


def test_a_kinds_page_has_that_kind_alone():
    output = render_kind(described("own", kinds=[ODD, BARE]), ODD, View())
    assert output.startswith("own/odd  warning\n    Text becomes <unk>") and "fix  Delete" in output
    assert "tokaudit explain own" in output and "bare" not in output


def test_in_a_manual_only_the_detail_and_backticks_are_markup():
    assert (
        "<li><code>odd</code> (warning): Text becomes &lt;unk&gt; in __call__.\n"
        "A <strong>note</strong> too.\n"
        "<strong>Fix:</strong> Delete <code>a*b*</code> and *x*.</li>\n"
        "<li><code>bare</code> (note): It is bare.</li>"
    ) in MarkdownIt().render(manual(described("own", kinds=[ODD, BARE])))
