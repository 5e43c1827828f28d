"""The JSON report."""

import json
import re
from typing import Any

from tokaudit.report.document import to_document
from tokaudit.report.formats.view import View
from tokaudit.report.model import Report

# A raw newline never occurs inside a JSON string, so this matches only real lists.
_ID_LIST = re.compile(r"\[\n[-\d,\s]+\]")


def render(report: Report, view: View) -> str:
    return dumps(to_document(report))


def dumps(document: dict[str, Any] | list[Any]) -> str:
    """ASCII only, which keeps it valid with lone surrogates, in any locale, and harmless on a terminal."""
    text = json.dumps(document, indent=2, allow_nan=False)
    text = _ID_LIST.sub(lambda match: f"[{' '.join(match[0][1:-1].split())}]", text)
    # A CI runner would obey `##[`. It can only be inside a string, where this escape is the same character.
    return text.replace("##[", "##\\u005b") + "\n"
