from types import SimpleNamespace

from tokaudit.render.catalogue import render_explanation, render_list
from tokaudit.render.view import View


def described(id, group="core", static=False, doc="It holds."):
    return SimpleNamespace(id=id, group=group, static=static, doc=doc, summary=doc.splitlines()[0])


def test_the_list_is_grouped_and_marks_static_checks():
    output = render_list([described("load", static=True), described("own", "plugin"), described("ids")], View())
    assert output.startswith("Core\n  load * It holds.\n  ids    It holds.\n\nPlugin\n  own    It holds.\n")


def test_an_explanation_reflows_in_a_narrow_ascii_terminal():
    doc = "It holds.\n\nA token such as `<s>` " + "is fine and " * 10 + "\n\n- delete it"
    output = render_explanation(described("load", doc=doc), View(width=40, encoding="ascii"))
    assert output.isascii() and max(map(len, output.splitlines())) <= 40
    assert "<s>" in output and "* delete it" in output
