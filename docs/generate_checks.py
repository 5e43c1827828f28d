"""Writes docs/checks.md from the docstrings of the built-in checks: `python docs/generate_checks.py`."""

from pathlib import Path

from tokaudit_checks import CHECKS

PAGE = Path(__file__).with_name("checks.md")
INTRODUCTION = """\
<!-- Generated from the docstrings in checks/ by `python docs/generate_checks.py`. -->
# Checks

`tokaudit explain ID` prints the same text. *Ordinary* and *edge* text are defined under
[Severity](architecture.md#severity). With `--static`, the marked checks report what the files alone show.

| Check | Group | `--static` | Holds when |
|---|---|---|---|
"""


def page() -> str:
    rows = [f"| [`{c.id}`](#{c.id}) | {c.group} | {'yes' if c.static else ''} | {c.summary} |\n" for c in CHECKS]
    return INTRODUCTION + "".join(rows) + "".join(f"\n## {check.id}\n\n{check.doc}\n" for check in CHECKS)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
