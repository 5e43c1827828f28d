"""Writes docs/api.md from the signatures and docstrings of the public names: `python docs/generate_api.py`."""

from pathlib import Path
from typing import Any

import griffe

import tokaudit
import tokaudit.testing

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
<!-- Generated from the docstrings in tokaudit/ by `python docs/generate_api.py`. -->
# API reference

All that is public: `tokaudit.__all__` and `tokaudit.testing`. What is listed here keeps working in later releases.
[Plugins](contribute.md#plugins) show it in use, and the fields of `Options` are the
[flags of `check`](reference/commands.md#options).

Most programs need only `audit`, `diff` and `Report`. Most plugins need only `check`, `Kind`, `Severity`, `Need`,
`Audit`, `Edit` and `show`.
"""
INTERNAL = {
    "Audit": {"chat", "ledger", "model", "row_quotes", "snapshot", "vocab"},
    "Check": {"is_plugin"},
    "Code": {"chat_framing", "guesses_split_pattern"},
    "CorpusRow": {"reader", "record"},
    "Finding": {"own_severity"},
    "Loader": {"engine"},
    "Program": {"memory", "record", "run"},
    "RunningRuntime": {"load_failure", "run"},
    "Table": {"not_finite", "seen"},
    "Tokenizer": {"engine", "record", "run"},
    "Traits": {"finds_added", "is_slow", "own_template", "runs_apart", "spells_pieces"},
    "Weights": {"is_tied", "no_table"},
}
"""The members of public classes that only tokaudit and its built-in checks may use."""


def page() -> str:
    package = griffe.load("tokaudit", search_paths=[Path(__file__).parents[1]], allow_inspection=False)
    public = [package[name] for name in dir(tokaudit)]
    testing = [package["testing"][name] for name in tokaudit.testing.__all__]
    sections = {
        "Functions and types": [each for each in public if not each.is_class],
        "Classes": [each for each in public if each.is_class],
        "tokaudit.testing": testing,
    }
    parts = (f"\n## {title}\n" + "".join(map(_entry, entries)) for title, entries in sections.items())
    return INTRODUCTION + "".join(parts)


def _entry(item: Any) -> str:
    lines = [f"### {item.name}"]
    if not item.is_class:
        lines.append(f"```python\n{_signature(item)}\n```")
    if item.docstring:
        lines.append(item.docstring.value)
    members = [each for name, each in item.members.items() if _is_public(item.name, name)] if item.is_class else []
    if plain := [f"`{_signature(each)}`" for each in members if not each.docstring]:
        lines.append(f"It has {', '.join(plain)}.")
    if rows := [_row(each) for each in members if each.docstring]:
        lines.append("\n".join(["| Member | Is |", "|---|---|", *rows]))
    return "\n" + "\n\n".join(lines) + "\n"


def _is_public(owner: str, name: str) -> bool:
    return name == "__call__" or not (name.startswith("_") or name in INTERNAL.get(owner, ()))


def _row(member: Any) -> str:
    cells = f"`{_signature(member)}`", " ".join(member.docstring.value.split())
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _signature(item: Any) -> str:
    if not item.is_function:
        if item.annotation:
            return f"{item.name}: {item.annotation}"
        if str(item.value).startswith("partial("):
            return f"{item.name}(kind: str, message: str, *, fix: str, ...) -> Finding  # other keywords as for a Kind"
        return f"{item.name} = {item.value}" if item.parent.is_module else str(item.name)
    spelled = str(getattr(item, "final_target", item).signature())
    return spelled.replace("(self, ", "(").replace("(self)", "()")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
