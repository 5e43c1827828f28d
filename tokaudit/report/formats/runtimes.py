"""The table of runtimes against ids, decoding and template, from a check's `runtimes` measure. Not yet safe to show."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tokaudit.report.formats.measures import measures_with
from tokaudit.report.model import AuditResult

HEADS = ("Runtime", "Ids", "Decoding", "Template")
PARSER_FLAGS = {"tool": "--tool-call-parser", "reasoning": "--reasoning-parser"}


@dataclass(frozen=True)
class Row:
    name: str
    """With its version."""
    cells: tuple[tuple[str, str], ...]
    """An outcome, and the words for it."""


@dataclass(frozen=True)
class RuntimeTable:
    rows: tuple[Row, ...]
    skipped: tuple[str, ...]
    """Why each runtime that has no row does not apply."""
    confinement: str
    parsers: tuple[str, ...] = ()
    """For each runtime, the flags with which it reads the model's calls and reasoning."""


def runtime_table(audit: AuditResult) -> RuntimeTable | None:
    with suppress(AttributeError, LookupError, TypeError):  # A plugin may measure something else under this name.
        if entries := measures_with(audit, ("runtimes",)).get("runtimes"):
            skipped = [each for each in entries if "reason" in each and each["ids"]["outcome"] == "skip"]
            rows = tuple(_row(each) for each in entries if each not in skipped)
            parsers = tuple(filter(None, map(_parsers, entries)))
            return RuntimeTable(rows, tuple(each["reason"] for each in skipped), _confinement(entries), parsers)
    return None


def _row(entry: Mapping[str, Any]) -> Row:
    cells = (entry[head.lower()] for head in HEADS[1:])
    return Row(f"{entry['name']} {entry['version']}".strip(), tuple((cell["outcome"], _words(cell)) for cell in cells))


def _parsers(entry: Mapping[str, Any]) -> str:
    found = entry.get("parsers", {})
    flags = [f"{flag} {' or '.join(found[key])}" for key, flag in PARSER_FLAGS.items() if found.get(key)]
    return f"{entry['name']} reads this model's answers with {', and '.join(flags)}." * bool(flags)


def _words(cell: Mapping[str, str]) -> str:
    outcome, detail = cell["outcome"], cell["detail"]
    if not detail[:1].isdigit():
        return detail or "not compared"
    return f"same on {detail}" if outcome == "pass" else f"{detail} differ"


def _confinement(entries: list[Mapping[str, Any]]) -> str:
    """One sentence for all that are confined alike."""
    groups: dict[str, list[str]] = {}
    for entry in entries:
        if layers := entry.get("confinement"):
            held = ", ".join(layer for layer, why in layers.items() if why is None) or "nothing"
            gaps = "; ".join(f"{layer}: {why}" for layer, why in layers.items() if why is not None)
            groups.setdefault(f"{held} (not by {gaps})" if gaps else held, []).append(entry["name"])
    return "; ".join(f"{', '.join(names)} by {layers}" for layers, names in groups.items())
