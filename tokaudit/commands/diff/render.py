"""A comparison as text, Markdown or JSON. Every token, name and message in it is hostile."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from rich.text import Text

from tokaudit.commands.diff.model import Described, Diff, Difference
from tokaudit.compare.tables import Change
from tokaudit.core.version import VERSION
from tokaudit.core.wording import counted
from tokaudit.report.document import witness_document
from tokaudit.report.formats.changed_lines import Line, changed_lines, write_lines
from tokaudit.report.formats.json import dumps
from tokaudit.report.formats.markdown_text import code, fence, prose
from tokaudit.report.formats.page import INDENT, Page
from tokaudit.report.formats.view import View
from tokaudit.report.formats.visible import defused
from tokaudit.report.formats.witness import witness_rows

SCHEMA_VERSION = 1
MOST_ROWS = 10
_LONGEST_VALUE = 100
_PROMPT_CONTEXT = 4
_STYLES = {"compatible": "bold green", "breaking": "bold red", "incomplete": "bold yellow"}
_ANSWERS = {True: "Yes", False: "No", None: "Unknown"}

Row = tuple[str, str]
"""What changed, and how."""


def as_json(diff: Diff, view: View) -> str:
    def listed(items: Sequence[Any]) -> list[dict[str, Any]]:
        return [vars(item) for item in items]

    def shown(items: Sequence[Difference]) -> list[dict[str, Any]]:
        return [_difference_document(each) for each in items]

    templates = [vars(each) | {"lines": _numbered(changed_lines(each.old, each.new))} for each in diff.templates]
    head = {"schema_version": SCHEMA_VERSION, "tool": {"name": "tokaudit", "version": VERSION}, "verdict": diff.verdict}
    return dumps(
        head
        | {"old": asdict(diff.old), "new": asdict(diff.new), "texts": diff.texts, "conversations": diff.conversations}
        | {"breaks": shown(diff.breaks), "notes": shown(diff.notes), "gaps": list(diff.gaps)}
        | {"tokens": {name: listed(getattr(diff, name)) for name in ("added", "removed", "moved")}}
        | {name: listed(getattr(diff, name)) for name in ("merges", "scores", "specials", "pipeline", "draft")}
        | {"templates": templates, "files": list(diff.files)}
    )


def _difference_document(difference: Difference) -> dict[str, Any]:
    witness = difference.witness and witness_document(difference.witness)
    document = {"kind": difference.kind, "message": difference.message, "witness": witness}
    if difference.kind == "prompt":
        return document | {"arguments": difference.arguments, "lines": _numbered(_prompt_lines(difference, 0))}
    return document


def _numbered(lines: Sequence[Line]) -> list[dict[str, Any]]:
    return [{"side": "old" if each.mark == "-" else "new", "line": each.number, "text": each.text} for each in lines]


def as_text(diff: Diff, view: View) -> str:
    page = Page(view)
    page.hang(Text(f"{diff.verdict.upper()}  ", _STYLES[diff.verdict]), page.text(_summary(diff)))
    for name, side in (("old", diff.old), ("new", diff.new)):
        page.hang(Text(f"{' ' * INDENT}{name}  ", "dim"), page.text(f"{side.target}  ({_about(side)})"))
    for glyph, style, differences in (("✗", "red", diff.breaks), ("•", "cyan", diff.notes)):
        for each in differences:
            page.gap()
            page.hang(Text(f"{page.glyph(glyph)} ", style), page.text(each.message))
            _proof(page, each, INDENT)
    for gap in diff.gaps:
        page.gap()
        page.hang(Text("? ", "yellow"), page.text(gap))
    for template in diff.templates[:MOST_ROWS]:
        page.gap()
        page.paragraph(page.text(f"Chat template {template.name}: {_fate(template)}", "bold"))
        write_lines(page, changed_lines(template.old, template.new, context=1), INDENT)
    if rest := _rest(diff.templates):
        page.hang(Text(" " * INDENT), Text(rest, "dim"))
    for title, rows, more in _sections(diff):
        page.gap()
        page.paragraph(Text(title, "bold"))
        for what, how in rows:
            page.hang(Text(" " * INDENT), page.token(what) + Text("  ") + page.text(how, "dim"), lines=3)
        if more:
            page.hang(Text(" " * INDENT), Text(more, "dim"))
    return str(page)


def as_markdown(diff: Diff, view: View) -> str:
    encoding = view.encoding
    sides = (("Old", diff.old), ("New", diff.new))
    blocks = [f"## {diff.verdict.upper()}: tokaudit diff", _summary(diff)]
    blocks.append("\n".join(f"- {n}: {code(s.target, encoding)}, {prose(_about(s), encoding)}" for n, s in sides))
    for label, differences in (("Break", diff.breaks), ("Note", diff.notes)):
        for each in differences:
            blocks.append(f"**{label}:** {prose(each.message, encoding)}")
            if each.witness:
                _proof(page := Page(View(encoding=encoding)), each, 0)
                blocks.append(fence(str(page).splitlines(), "diff" if each.kind == "prompt" else "text"))
    blocks += [f"**Not compared:** {prose(gap, encoding)}" for gap in diff.gaps]
    for template in diff.templates[:MOST_ROWS]:
        write_lines(page := Page(View(encoding=encoding)), changed_lines(template.old, template.new, context=1), 0)
        blocks.append(f"### Chat template {code(template.name, encoding)}: {_fate(template)}")
        blocks.append(fence(str(page).splitlines(), "diff"))
    blocks += filter(None, [_rest(diff.templates)])
    for title, rows, more in _sections(diff):
        items = [f"- {code(what, encoding)} {prose(how, encoding) if how else ''}".rstrip() for what, how in rows]
        blocks += [f"### {title}", "\n".join([*items, *([f"- {more}"] if more else [])])]
    return defused("\n\n".join(blocks) + "\n")


def _summary(diff: Diff) -> str:
    if diff.breaks:
        return "The new tokenizer cannot take the old one's place."
    if diff.gaps:
        return "No break was found, but the comparison could not be finished."
    prompts_differ = any(note.kind == "prompt" for note in diff.notes)
    if diff.templates_only:
        same = f"No prompt differs in the {counted(diff.conversations, 'conversation')} tried."
        return f"{'Chat prompts change.' if prompts_differ else same} A template alone has no ids to compare."
    apart = ", apart from newly added tokens" if diff.added else ""
    chat = " The chat template changed." if diff.templates or prompts_differ else ""
    if diff.templates and diff.conversations and not prompts_differ:
        chat += f" No prompt differs in the {counted(diff.conversations, 'conversation')} tried."
    if not diff.texts:
        return f"Every text keeps its ids.{chat}"
    return f"All {counted(diff.texts, 'text')} tried keep their ids{apart}.{chat}"


def _about(side: Described) -> str:
    commit = [f"commit {side.revision[:12]}"] if side.revision else []
    rows = counted(side.rows, "embedding row") if side.rows else "embedding rows unknown"
    return ", ".join([side.tokenizer_class, *[counted(side.tokens, "token"), rows] * bool(side.tokens), *commit])


def _proof(page: Page, difference: Difference, indent: int) -> None:
    if not (witness := difference.witness):
        return
    width = len("messages" if witness.messages else "text") + 2
    lines, room = _prompt_lines(difference, _PROMPT_CONTEXT), page.room(indent + width)
    rows = witness_rows(page, replace(witness, decoded={}) if lines else witness, room)
    if given := [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in difference.arguments.items()]:
        rows.append(("with", page.cut(page.text(", ".join(sorted(given, key=len))), 2 * room)))
    if lines:
        rows.append(("prompt", Text("- old, + new", "dim")))
    for label, value in rows:
        page.hang(Text(" " * indent + label.ljust(width), "dim"), value)
    write_lines(page, lines, indent)


def _prompt_lines(difference: Difference, context: int) -> list[Line]:
    """None where a side fails, which the witness shows."""
    prompts = difference.witness.decoded if difference.kind == "prompt" and difference.witness else {}
    return changed_lines(prompts["old"], prompts["new"], context) if len(prompts) == 2 else []


def _sections(diff: Diff) -> Iterator[tuple[str, list[Row], str]]:
    """Each title, its first rows, and a line for the rest."""
    sections: list[tuple[str, Sequence[Any], Any]] = [
        ("Tokens added", diff.added, lambda each: (each.token, f"id {each.new}")),
        ("Tokens removed", diff.removed, lambda each: (each.token, f"id {each.old}")),
        ("Tokens moved", diff.moved, lambda each: (each.token, f"from id {each.old} to {each.new}")),
        (
            "Merges",
            diff.merges,
            lambda each: (f"{each.left} {each.right}", f"{_rank(each.old, each.new)} in {each.file}"),
        ),
        ("Scores", diff.scores, _changed),
        ("Special tokens", diff.specials, _changed),
        ("Pipeline", diff.pipeline, _changed),
        ("Files that differ", diff.files, lambda name: (name, "")),
    ]
    for title, items, row in sections:
        if items:
            yield f"{title} ({len(items):,})", [row(each) for each in items[:MOST_ROWS]], _rest(items)
    if diff.draft:
        rows = [(each.runtime, f"{_ANSWERS[each.possible]}. {each.reason}") for each in diff.draft]
        yield "Either as the other's draft model", rows, ""


def _rest(items: Sequence[Any]) -> str:
    return f"and {len(items) - MOST_ROWS:,} more, which the JSON format lists" if len(items) > MOST_ROWS else ""


def _fate(template: Change) -> str:
    return "added" if template.old is None else "removed" if template.new is None else "changed"


def _rank(old: int | None, new: int | None) -> str:
    if old is None:
        return f"added at rank {new}"
    return f"removed from rank {old}" if new is None else f"moved from rank {old} to {new}"


def _changed(change: Change) -> Row:
    """Long values are cut to the place where they part."""
    values = ["none" if each is None else json.dumps(each, ensure_ascii=False) for each in (change.old, change.new)]
    parting = (at for at, (one, other) in enumerate(zip(*values, strict=False)) if one != other)
    start = max(next(parting, 0) - 20, 0) if max(map(len, values)) > _LONGEST_VALUE else 0
    stop = start + _LONGEST_VALUE
    old, new = ("..." * bool(start) + value[start:stop] + "..." * (len(value) > stop) for value in values)
    return change.name, f"from {old} to {new}"
