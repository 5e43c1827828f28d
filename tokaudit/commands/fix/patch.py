"""A unified diff that `git apply` and `patch -p1` accept."""

import re
from collections.abc import Iterator

from tokaudit.report.formats.difference import changed_stretches

_CONTEXT = 3
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
"""Not splitlines(), which also cuts at characters that a token may hold."""


def unified(path: str, before: str, after: str) -> str:
    # A tab tells where a name with spaces ends.
    name = f"{path}\t" if " " in path else path
    return f"--- a/{name}\n+++ b/{name}\n" + "".join(_hunks(_LINE.findall(before), _LINE.findall(after)))


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    changes = [[gone.start, gone.stop, come.start, come.stop] for gone, come in changed_stretches(old, new)]
    while changes:
        count = 1
        while count < len(changes) and changes[count][0] - changes[count - 1][1] <= 2 * _CONTEXT:
            count += 1
        group, changes = changes[:count], changes[count:]
        start = at = max(group[0][0] - _CONTEXT, 0)
        lines = []
        for old_start, old_end, new_start, new_end in group:
            lines += [f" {line}" for line in old[at:old_start]] + [f"-{line}" for line in old[old_start:old_end]]
            lines += [f"+{line}" for line in new[new_start:new_end]]
            at = old_end
        lines += [f" {line}" for line in old[at : at + _CONTEXT]]
        first, shift = start + 1, group[0][2] - group[0][0]
        old_count, new_count = (sum(line[0] != other for line in lines) for other in "+-")
        yield f"@@ -{first},{old_count} +{first + shift},{new_count} @@\n"
        yield from (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
