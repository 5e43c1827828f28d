"""Checks know a file by its usual name. Where a loader took another in its place, findings must name that one."""

import re
from collections.abc import Mapping
from dataclasses import replace

from tokaudit.core.finding import Finding
from tokaudit.source.files.redirects import SETTINGS


def renamed(finding: Finding, redirects: Mapping[str, str]) -> Finding:
    for usual, loaded in redirects.items():
        # One that names the substitute or its setting tells the two files apart by itself.
        if not any(word in finding.message + finding.fix for word in (loaded, SETTINGS[usual])):
            finding = _renamed(finding, usual, loaded)
    return finding


def _renamed(finding: Finding, usual: str, loaded: str) -> Finding:
    def in_words(text: str) -> str:
        return re.sub(rf"(?<![\w./-]){re.escape(usual)}(?!\w)", lambda _: loaded, text)

    at = finding.location
    return replace(
        finding,
        message=in_words(finding.message),
        fix=in_words(finding.fix),
        location=replace(at, file=loaded) if at and at.file == usual else at,
        edits=tuple(replace(edit, file=loaded) if edit.file == usual else edit for edit in finding.edits),
        reproduce=finding.reproduce.replace(f"folder / {usual!r}", f"folder / {loaded!r}"),
    )
