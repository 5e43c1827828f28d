"""A check's manual in Markdown, from its docstring and the kinds that it declares."""

import re
from collections.abc import Iterable
from textwrap import indent

from tokaudit.catalog.kinds import Kind
from tokaudit.catalog.registry import Check
from tokaudit.core.wording import listed

# A span of code, or else a character that Markdown would read. An underscore inside a word is safe.
_MARKUP = re.compile(r"(`[^`]+`)|[\\*<\[&~`]|(?<![^\W_])_|_(?![^\W_])")


def manual(check: Check) -> str:
    return "\n\n".join(filter(None, [check.doc.strip(), kinds_list(check.kinds), failures_line(check)]))


def kinds_list(kinds: Iterable[Kind]) -> str:
    return "\n".join(map(_item, kinds))


def failures_line(check: Check) -> str:
    """The kinds that all checks share, which each manual only names."""
    return f"Any check can also report {listed(f'`{kind.name}`' for kind in check.all_kinds[len(check.kinds) :])}."


def escaped(text: str) -> str:
    """A summary or a remedy as Markdown. Only its backticks are markup, so `<unk>` must not become a tag."""
    return _MARKUP.sub(lambda match: match[1] or f"\\{match[0]}", " ".join(text.split()))


def _item(kind: Kind) -> str:
    parts = [kind.detail.strip(), kind.remedy and f"**Fix:** {escaped(kind.remedy)}"]
    body = "".join(f"\n{indent(part, '  ')}" for part in parts if part)
    return f"- `{kind.name}` ({kind.severity}): {escaped(kind.summary)}{body}"
