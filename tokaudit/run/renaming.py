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


def with_file_renamed(sentence: str, old: str, new: str) -> str:
    """Only whole names: `config.json` is no part of `tokenizer_config.json`."""
    return re.sub(rf"(?<![\w./-]){re.escape(old)}(?!\w)", lambda _: new, sentence)


def _renamed(finding: Finding, usual: str, loaded: str) -> Finding:
    at = finding.location
    return replace(
        finding,
        message=with_file_renamed(finding.message, usual, loaded),
        fix=with_file_renamed(finding.fix, usual, loaded),
        location=replace(at, file=loaded) if at and at.file == usual else at,
        edits=tuple(replace(edit, file=loaded) if edit.file == usual else edit for edit in finding.edits),
        reproduce=finding.reproduce.replace(f"folder / {usual!r}", f"folder / {loaded!r}"),
    )
