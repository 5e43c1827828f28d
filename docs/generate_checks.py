"""Writes docs/checks.md from the built-in checks' docstrings and kinds: `python docs/generate_checks.py`."""

from pathlib import Path

from tokaudit.catalog.failure_kinds import FAILURE_KINDS
from tokaudit.catalog.registry import Check
from tokaudit.report.formats.manual import kinds_list
from tokaudit_checks import CHECKS

PAGE = Path(__file__).with_name("checks.md")
INTRODUCTION = """\
<!-- Generated from the docstrings and kinds in checks/ by `python docs/generate_checks.py`. -->
# Checks

`tokaudit explain CHECK` and `tokaudit explain CHECK/KIND` print the same text. Each kind is listed with the highest
level that it has. *Ordinary* and *edge* text are defined under [Severity](glossary.md#severity). With `--static`,
the marked checks report what the files alone show.

| Check | Group | `--static` | Holds when |
|---|---|---|---|
"""
FAILURES = """
## Kinds of every check

Any check reports these when the tokenizer fails on one of its inputs.

"""


def page() -> str:
    rows = [f"| [`{c.id}`](#{c.id}) | {c.group} | {'yes' if c.static else ''} | {c.summary} |\n" for c in CHECKS]
    return "".join([INTRODUCTION, *rows, FAILURES, kinds_list(FAILURE_KINDS), "\n", *map(_section, CHECKS)])


def _section(check: Check) -> str:
    return "".join(f"\n{part}\n" for part in (f"## {check.id}", check.doc, kinds_list(check.kinds)) if part)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
