"""The findings that were accepted when a baseline was written, and its file."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tokaudit.core.errors import UsageError
from tokaudit.core.finding import Finding, Severity, is_among
from tokaudit.core.output_files import checking_output, refusal, write_output
from tokaudit.core.userfiles import read_text
from tokaudit.core.validation import converted

MARK, VERSION = "tokaudit_baseline", 1


class Key(NamedTuple):
    target: str
    subfolder: str
    transformers: str = ""
    """One of `--transformers`, or nothing for an audit without that option."""


@dataclass(frozen=True, order=True)
class Entry:
    """It holds no line, message or witness, so the file changes only when a defect does."""

    check: str
    kind: str
    file: str
    fingerprint: str
    severity: Severity
    subjects: tuple[str, ...]

    @classmethod
    def of(cls, check: str, finding: Finding) -> "Entry":
        file = finding.location.file if finding.location else ""
        return cls(check, finding.kind, file, finding.fingerprint, finding.severity, tuple(sorted(finding.subjects)))


@dataclass(frozen=True)
class Section:
    """What is accepted of one tokenizer."""

    entries: frozenset[Entry] = frozenset()
    static: bool = False
    """Whether `--static` found all of them, and so can tell that one is gone."""

    def new_subjects(self, finding: Finding) -> list[str] | None:
        """None where the finding itself is new, or its severity rose."""
        same = (entry for entry in self.entries if entry.fingerprint == finding.fingerprint)
        if not (covering := [entry for entry in same if entry.severity.rank >= finding.severity.rank]):
            return None
        known = {subject for entry in covering for subject in entry.subjects}
        return [subject for subject in finding.subjects if not is_among(subject, known)]


Baseline = Mapping[Key, Section]


@dataclass
class _StoredAudit:
    target: str
    subfolder: str
    findings: list[Entry]
    transformers: str = ""
    static: bool = False


@dataclass
class _StoredBaseline:
    audits: list[_StoredAudit]


def read_baseline(path: Path) -> Baseline:
    text = read_text(path, "baseline", "Write it with --write-baseline.")
    try:
        document = json.loads(text)
        if not isinstance(document, dict) or MARK not in document:
            raise ValueError(f"it has no key {MARK}")
        if document[MARK] != VERSION:
            raise UsageError(
                f"The baseline {path} has version {document[MARK]!r}, and this tokaudit reads {VERSION}. "
                "Use the tokaudit that wrote it, or delete it and write it again."
            )
        sections: dict[Key, Section] = {}
        for audit in converted(document, _StoredBaseline).audits:
            key = Key(audit.target, audit.subfolder, audit.transformers)
            entries = (replace(entry, subjects=tuple(sorted(entry.subjects))) for entry in audit.findings)
            sections[key] = Section(sections.get(key, Section()).entries.union(entries), audit.static)
        return sections
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a tokaudit baseline ({error}). Write one with --write-baseline.") from None


def baseline_to_replace(path: Path) -> Baseline:
    """What the file holds now. Raises UsageError unless a baseline may be written there."""
    with checking_output("baseline", path):
        if not os.path.lexists(path):
            return {}
        if not path.is_file():
            raise refusal("baseline", path, "it is not a regular file. Choose another name")
        if not path.stat().st_size:
            return {}
    try:
        return read_baseline(path)
    except UsageError:
        why = "that would overwrite a file that is no baseline of this version. Choose another name, or delete it"
        raise refusal("baseline", path, why) from None


def write_baseline(path: Path, baseline: Baseline) -> None:
    audits = [
        {name: value for name, value in key._asdict().items() if value or name != "transformers"}
        | {"static": baseline[key].static, "findings": list(map(asdict, sorted(baseline[key].entries)))}
        for key in sorted(baseline)
    ]
    baseline_to_replace(path)  # An audit takes long enough for another file to appear.
    write_output("baseline", path, json.dumps({MARK: VERSION, "audits": audits}, indent=2) + "\n")
