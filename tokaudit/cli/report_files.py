"""The files of `--report`: refused early if they cannot be written, and never left half written."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tokaudit.core.output_files import checking_output, refusal, write_output
from tokaudit.report.formats import FORMATS

EXTENSIONS = {format.extension: name for name, format in FORMATS.items() if format.extension}

_VERDICT = "(?:PASS|FAIL|INCOMPLETE|UNAVAILABLE)"
# How each format begins. The word tokaudit alone is not enough: a model card or a config may hold it.
_BEGINNINGS = {
    "text": rf"{_VERDICT}  ",
    "json": r'\{\s*"schema_version": *\d+,\s*"tool": *\{\s*"name": *"tokaudit"',
    "sarif": r'\{.*"driver": *\{\s*"name": *"tokaudit"',
    "junit": r'<\?xml[^>]*>\s*<testsuites name="tokaudit"',
    "markdown": rf"## {_VERDICT}: tokaudit, ",
    "html": r'<.*<meta name="generator" content="tokaudit">',
}


@dataclass(frozen=True)
class ReportFile:
    path: Path
    format: str

    def write(self, content: str) -> None:
        write_output("report", self.path, content)


def report_file(name: str, targets: Sequence[str]) -> ReportFile:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - unlike Path's, it does not raise on an unknown user
    if path.suffix.lower() not in EXTENSIONS:
        raise refusal("report", path, f"its extension names no format. Use one of {', '.join(EXTENSIONS)}")
    with checking_output("report", path):
        if path.exists() and not path.is_file():
            raise refusal("report", path, "it is not a regular file. Choose another name")
        if path.exists() and any(_holds(target, path) for target in targets) and not _is_report(path):
            raise refusal("report", path, "that would overwrite one of the target's files. Choose another name")
    return ReportFile(path, EXTENSIONS[path.suffix.lower()])


def _holds(target: str, path: Path) -> bool:
    target = os.path.expanduser(target)  # noqa: PTH111
    root = Path(os.path.realpath(target))
    if os.path.isfile(target):  # noqa: PTH113 - unlike Path's, it does not raise on a name that is too long
        root = Path(target).parent.resolve()
    return path.parent.resolve().is_relative_to(root)


def _is_report(path: Path) -> bool:
    """Whether the file is empty or from an earlier run, as in `tokaudit check . --report report.json`."""
    with path.open("rb") as file:
        start = file.read(1024).decode(errors="replace")
    return not start or any(re.match(beginning, start, re.DOTALL) for beginning in _BEGINNINGS.values())
