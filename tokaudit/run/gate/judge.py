"""Applies severities, ignores and a baseline to finished audits, and then folds their repeats."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tokaudit.catalog.registry import available_checks, find_kind
from tokaudit.core.errors import UsageError
from tokaudit.core.finding import Finding
from tokaudit.core.options import Options
from tokaudit.core.userfiles import expanded
from tokaudit.core.wording import counted, listed
from tokaudit.report.model import AuditResult, Report
from tokaudit.run.folding import folded
from tokaudit.run.gate.baseline import Baseline, Entry, Key, Section, baseline_to_replace, read_baseline, write_baseline
from tokaudit.run.gate.config import Config
from tokaudit.run.gate.ignores import ignore_notices, reason_to_ignore
from tokaudit.run.gate.sections import section_keys, stand_ins

IN_BASELINE = "It is in the baseline."
IN_BASE = "The base model has it too."


class Gate:
    """Made before the audits run, so that a wrong file costs no wait."""

    def __init__(self, options: Options, config: Config) -> None:
        self._options, self._config = options, config
        self._ignores = () if options.no_ignores else config.ignores
        self._output = None if options.write_baseline is None else expanded(options.write_baseline)
        self._replaced = baseline_to_replace(self._output) if self._output else {}
        self._baseline: Baseline | None = None
        if options.baseline is not None and not options.no_ignores:
            path = expanded(options.baseline)
            if not self._output or os.path.realpath(path) != os.path.realpath(self._output):
                self._baseline = read_baseline(path)

    def judge(self, audits: Sequence[AuditResult]) -> Report:
        notices = [*self._config_notices(audits), *self._ignore_notices(audits)]
        audits = [self._revised(audit, self._by_config) for audit in audits]
        baseline = self._baseline
        if self._output and (missing := [audit.target for audit in audits if audit.reason is not None]):
            notices.append(f"The baseline was not written, since {listed(missing)} could not be audited.")
            baseline = baseline or self._replaced or None
        elif self._output:
            written = self._recorded(audits)
            write_baseline(self._output, written)
            notices += self._written_notices(audits, written)
            baseline = written if baseline is None else baseline
        if baseline is not None and not self._options.no_ignores:
            keys = iter(section_keys([audit for audit in audits if audit.reason is None], baseline))
            audits = [
                audit if audit.reason is not None else self._against(baseline, next(keys), audit, notices)
                for audit in audits
            ]
        audits = [replace(audit, checks=folded(audit.checks, self._options.fail_on)) for audit in audits]
        return Report(tuple(audits), tuple(dict.fromkeys(notices)))

    def _revised(self, audit: AuditResult, revise: Callable[[str, Finding], Finding]) -> AuditResult:
        checks = (
            check.judged([revise(check.id, finding) for finding in check.findings], self._options.fail_on)
            for check in audit.checks
        )
        return replace(audit, checks=tuple(checks))

    def _by_config(self, check: str, finding: Finding) -> Finding:
        levels = self._config.severities
        level = levels.get(f"{check}/{finding.kind}") or levels.get(check)
        if level and not (self._options.no_ignores and level.rank < finding.severity.rank):
            finding = replace(finding, severity=level, own_severity=finding.severity)
        ignored = reason_to_ignore(self._ignores, check, finding)
        if ignored is None and finding.inherited and self._options.ignore_inherited and not self._options.no_ignores:
            ignored = IN_BASE
        return replace(finding, ignored=ignored)

    def _config_notices(self, audits: Sequence[AuditResult]) -> Iterator[str]:
        """A pass that a config made must not look like any other."""
        config = self._config
        yield from config.notices
        found = [(check.id, each) for audit in audits for check in audit.checks for each in check.findings]
        lowered = [id for id, each in found if self._by_config(id, each).severity.rank < each.severity.rank]
        effects = [f"sets {listed(config.narrowing)}"] if config.narrowing else []
        effects += [f"lowers the severity of {listed(dict.fromkeys(lowered))}"] if lowered else []
        if effects:
            yield f"{config.name} {', and '.join(effects)}. --no-ignores audits without that."
        for key in config.severities:
            if why := self._why_unknown(key, audits):
                yield f"{config.name} sets a severity for {key}, but {why}"

    def _ignore_notices(self, audits: Sequence[AuditResult]) -> Iterator[str]:
        known = []
        for ignore in self._ignores:
            if why := self._why_unknown(str(ignore), audits):
                yield f"The ignore for {ignore} is stale: {why}"
            else:
                known.append(ignore)
        yield from ignore_notices(known, audits, self._options)

    def _why_unknown(self, name: str, audits: Sequence[AuditResult]) -> str | None:
        """For `CHECK/KIND`, where the check declares its kinds, and neither declares nor reported this one."""
        id, _, kind = name.partition("/")
        check = available_checks(self._options.plugin).get(id)
        results = (result for audit in audits for result in audit.checks if result.id == id)
        if kind and check and check.kinds and all(each.kind != kind for result in results for each in result.findings):
            try:
                find_kind(check, kind)
            except UsageError as why:
                return str(why)
        return None

    def _against(self, baseline: Baseline, key: Key, audit: AuditResult, notices: list[str]) -> AuditResult:
        name = "/".join(filter(None, [audit.target, audit.subfolder]))
        name += f" under transformers {audit.requested}" if audit.requested else ""
        section = next((baseline[each] for each in (key, *stand_ins(key, audit)) if each in baseline), None)
        if section is None:
            notices.append(f"The baseline has no section for {name}, so all of its findings are new.")
            return audit

        def revise(check: str, finding: Finding) -> Finding:
            if finding.ignored is not None or (new := section.new_subjects(finding)) is None:
                return finding
            if new:
                notices.append(f"{check}/{finding.kind} has grown since the baseline, by {listed(new)}.")
            return finding if new else replace(finding, ignored=IN_BASELINE)

        found = {(each.fingerprint, subject) for each in audit.findings for subject in (None, *each.subjects)}
        gone = {
            f"{entry.check}/{entry.kind}"
            for entry in self._settled(audit, section)
            if not found.issuperset((entry.fingerprint, subject) for subject in (None, *entry.subjects))
        }
        if gone and key in baseline:
            notices.append(
                f"The baseline is stale for {name}: {listed(sorted(gone))} shrank or went. "
                "Write it again, so that a relapse fails."
            )
        return self._revised(audit, revise)

    def _settled(self, audit: AuditResult, section: Section) -> set[Entry]:
        """The entries of the section that this audit would have found again."""
        if self._options.static and not section.static:
            return set()
        ran = {check.id for check in audit.checks if check.ran}
        selected = (entry for entry in section.entries if self._options.selects(f"{entry.check}/{entry.kind}"))
        return {entry for entry in selected if entry.check in ran}

    def _recorded(self, audits: Sequence[AuditResult]) -> Baseline:
        """What this run did not look at stays as it was."""
        sections: dict[Key, Section] = {}
        for audit, key in zip(audits, section_keys(audits, self._replaced, writing=True), strict=True):
            old = self._replaced.get(key, Section(static=True))
            kept = old.entries - self._settled(audit, old)
            found = {Entry.of(check.id, each) for check in audit.checks for each in check.findings if not each.ignored}
            entries = sections.get(key, Section()).entries | kept | found
            sections[key] = Section(entries, self._options.static and old.static)
        return {**self._replaced, **sections}

    def _written_notices(self, audits: Sequence[AuditResult], written: Baseline) -> Iterator[str]:
        count = sum(len(section.entries) for section in written.values())
        yield f"Wrote {counted(count, 'finding')} to the baseline {self._options.write_baseline}."
        if unfinished := [check.id for audit in audits for check in audit.checks if check.unfinished]:
            yield f"The baseline may lack findings of {listed(dict.fromkeys(unfinished))}, which did not finish."
