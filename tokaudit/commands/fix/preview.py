"""The edits by key, for a terminal. A patch would print a file of one line twice over."""

import json
from collections.abc import Mapping, Sequence

from rich.text import Text

from tokaudit.commands.fix.editing import Keys
from tokaudit.core.edit import Edit
from tokaudit.report.formats.changed_lines import changed_lines, write_lines
from tokaudit.report.formats.page import INDENT, Page
from tokaudit.report.formats.view import View
from tokaudit.source.files.jsonspan import Spans

_LONGEST_VALUE = 200


def preview(changes: Mapping[str, tuple[bytes, bytes]], edits: Sequence[Edit], prefix: str, view: View) -> str:
    page = Page(view)
    for name, contents in changes.items():
        old, new = (content.decode() for content in contents)
        page.gap()
        page.paragraph(page.text(prefix + name, "bold"))
        places = dict.fromkeys(edit.keys for edit in edits if edit.file == name)
        if () in places or not places:
            write_lines(page, changed_lines(old, new, context=1), INDENT)
            continue
        sides = [(text, Spans(text)) for text in (old, new)]
        for keys in places:
            before, after = (text[at.start : at.end] if (at := spans.at(keys)) else None for text, spans in sides)
            if before != after:
                _write_key(page, keys, before, after)
    page.gap()
    return str(page)


def _write_key(page: Page, keys: Keys, old: str | None, new: str | None) -> None:
    """The values are JSON, or None where the key is absent."""
    page.hang(Text("  "), page.text(".".join(map(str, keys))))
    values = [None if each is None else json.dumps(json.loads(each), ensure_ascii=False) for each in (old, new)]
    if any(len(value or "") > _LONGEST_VALUE for value in values):
        write_lines(page, changed_lines(_in_lines(old), _in_lines(new), context=1), INDENT)
        return
    for label, value, absent, style in (("old", values[0], "not set", "red"), ("new", values[1], "deleted", "green")):
        shown = Text(f"({absent})", "dim") if value is None else page.text(value, style)
        page.hang(Text.assemble((f"{' ' * INDENT}{label}  ", "dim")), shown)


def _in_lines(spelled: str | None) -> str | None:
    if spelled is None:
        return None
    value = json.loads(spelled)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
