"""An audit's result knows nothing of where the files came from. This adds that."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tokaudit.core.edit import Edit
from tokaudit.core.finding import Finding, Location
from tokaudit.core.options import Options
from tokaudit.programs.probing.snippets import standalone
from tokaudit.report.model import AuditResult, each_finding
from tokaudit.run.renaming import renamed, with_file_renamed
from tokaudit.run.unexamined import unexamined
from tokaudit.source.files.code import Code
from tokaudit.source.files.folder import Files
from tokaudit.source.files.names import ADAPTER_CONFIG
from tokaudit.source.snapshot import adapter
from tokaudit.source.snapshot.model import ForeignCode, GivenTemplate, Snapshot
from tokaudit.source.target.spec import Target


def placed(result: AuditResult, target: Target, snapshot: Snapshot, files: Files, options: Options) -> AuditResult:
    return replace(
        result,
        target=target.name,
        subfolder=target.subfolder,
        revision=snapshot.revision,
        files=_hashes(target, snapshot),
        checks=each_finding(result.checks, lambda each: _finding(each, target, snapshot, files)),
        not_examined=unexamined(snapshot) if options.profile == "security" else None,
    )


def own_edits(finding: Finding, snapshot: Snapshot) -> tuple[Edit, ...]:
    """A base model's file, or another component's, is not this folder's to change, and nor is a given template."""
    edits = renamed(finding, snapshot.redirects).edits
    foreign = {*snapshot.origins, *([snapshot.template.name] if snapshot.template else [])}
    return () if any(edit.file in foreign for edit in edits) else edits


def _hashes(target: Target, snapshot: Snapshot) -> dict[str, str]:
    """Those of the files as the user has them."""
    hashes, given = dict(snapshot.hashes), {}
    if template := snapshot.template:
        given = {_template_path(template, target): hashes.pop(template.name)}
        hashes |= template.originals
    return {_name(name, snapshot): digest for name, digest in sorted(hashes.items())} | given


def _template_path(template: GivenTemplate, target: Target) -> str:
    """From a local target's folder, as every location is."""
    if target.path and (path := template.file.path):
        folder, name = os.path.split(path)
        with suppress(ValueError):  # It is on another drive.
            way = os.path.relpath(os.path.realpath(folder), target.path / (target.subfolder or ""))
            return Path(way, name).as_posix()
    return template.file.name


def _naming_template(finding: Finding, template: GivenTemplate, target: Target) -> Finding:
    message = with_file_renamed(finding.message, template.name, template.file.name)
    if not (at := finding.location) or at.file != template.name:
        return replace(finding, message=message)
    return replace(
        finding,
        message=message,
        fix=with_file_renamed(finding.fix, template.name, template.file.name),
        subjects=tuple(template.file.name if each == template.name else each for each in finding.subjects),
        location=replace(at, file=_template_path(template, target)),
    )


def _name(name: str, snapshot: Snapshot) -> str:
    if snapshot.gguf and name == snapshot.gguf.name:
        return snapshot.gguf.original.file or name
    return origin.relative or origin.shown if (origin := snapshot.origins.get(name)) else name


def _entry_naming(code: ForeignCode, snapshot: Snapshot, files: Files) -> Location | None:
    if code == snapshot.foreign:
        return Code(files).location
    entries = (each for each in Code(files).references if each.repo_id == code.repo_id)
    return next((files.locate(each.file, *each.keys) for each in entries), None)


def _finding(finding: Finding, target: Target, snapshot: Snapshot, files: Files) -> Finding:
    finding = replace(
        finding, reproduce=standalone(finding.reproduce, target, snapshot), edits=own_edits(finding, snapshot)
    )
    if snapshot.template:
        finding = _naming_template(finding, snapshot.template, target)
    if finding.location and snapshot.gguf and finding.location.file == snapshot.gguf.name:
        return replace(finding, location=replace(finding.location, file=_name(snapshot.gguf.name, snapshot)))
    for code in snapshot.all_foreign:
        if (at := finding.location) and at.file.startswith(f"{code.folder}/"):
            message = finding.message if at.file in finding.message else f"{finding.message} See {at}."
            return replace(finding, message=message, location=_entry_naming(code, snapshot, files))
    if not (at := finding.location) or not (origin := snapshot.origins.get(at.file)):
        return finding
    if origin.relative:
        return replace(finding, location=replace(at, file=origin.relative))
    # A location must lie in the audited repository, where the nearest is the line that names the base.
    named = files.locate(ADAPTER_CONFIG, adapter.BASE_KEY) if ADAPTER_CONFIG in files else None
    message = f"{finding.message} See the base model's file {replace(at, file=origin.shown)}."
    return replace(finding, message=message, location=named)
