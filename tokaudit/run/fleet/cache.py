"""Keeps finished audits by their content, before a target's name and paths are filled in and repeats are folded."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, replace
from itertools import starmap
from typing import Any

from filelock import FileLock, Timeout

from tokaudit.catalog.registry import Check, Need
from tokaudit.core.atomic import write_atomically
from tokaudit.core.errors import Blocked, UsageError
from tokaudit.core.finding import Cause, Finding
from tokaudit.core.options import Options
from tokaudit.report.document import to_document
from tokaudit.report.model import AuditResult, Report, Verdict, each_finding
from tokaudit.report.reading import from_document
from tokaudit.run.fleet.cache_files import audits_folder, limit_in_bytes, trim
from tokaudit.run.fleet.configs import CONFIG, GENERATION
from tokaudit.run.fleet.keys import Key, Keys, has_values
from tokaudit.run.pythons import WorkerPython
from tokaudit.run.session import Fetched
from tokaudit.source.files.folder import Files
from tokaudit.source.snapshot.model import Snapshot

_CONFIG_LINE = re.compile(r"(?<!tokenizer_)config\.json:\d")


def cache_for(options: Options) -> "AuditCache | None":
    """A server's answers, a runtime's program and a base's files are no part of any key."""
    uncached = options.no_cache or options.server or options.runtime or options.command or options.base
    return None if uncached else AuditCache(options)


class AuditCache:
    """A cache that cannot be read or written costs time, and never an audit."""

    def __init__(self, options: Options) -> None:
        self._options, self._keys, self._folder = options, Keys(options), audits_folder()
        self._limit = limit_in_bytes()

    def through(
        self,
        fetched: Fetched,
        pythons: Sequence[WorkerPython],
        checks: Sequence[Check],
        audit: Callable[[Sequence[Check]], list[AuditResult]],
    ) -> list[AuditResult]:
        """The stored results for this content, or else those of `audit`. Checks that no key covers always run."""
        snapshot, files = fetched.snapshot, fetched.files
        try:
            key = self._keys.of(snapshot, files, pythons)
        except (OSError, Blocked, RecursionError):
            return audit(checks)
        apart = [check for check in checks if self._reads_more_than_the_key(check, snapshot)]
        if not (found := self._read(key, files)):
            with self._locked(key):
                if not (found := self._read(key, files)):
                    results = audit(checks)
                    shared = [_without(each, apart) for each in results]
                    if all(map(self._is_storable, shared)):
                        self._write(key, shared, snapshot)
                    return results
        if not apart:
            return found
        return [_joined(*pair, checks) for pair in zip(found, audit(apart), strict=True)]

    def _reads_more_than_the_key(self, check: Check, snapshot: Snapshot) -> bool:
        """No key holds the weights' values, nor the files, services and modules that a plugin may consult."""
        runs = self._options.selects(check.id) and (check.static or not self._options.static)
        return runs and (check.is_plugin or (Need.WEIGHTS in check.needs and has_values(snapshot)))

    @contextmanager
    def _locked(self, key: Key) -> Iterator[None]:
        """Waits for any audit of the same content, so that its result can be read.

        After a wait the lock is not kept: copies whose result is never stored would otherwise run one at a time.
        """
        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                lock = FileLock(self._folder / f"{key.shared}.lock")
                try:
                    stack.enter_context(lock.acquire(timeout=0))
                except Timeout:
                    lock.acquire()
                    lock.release()
            yield

    def _is_storable(self, result: AuditResult) -> bool:
        """Whether the same request would give this result again. Trust that was given at a prompt is not in the key."""
        asked = result.environment.get("remote_code") == "trusted" and not self._options.trust_remote_code
        unfinished = result.verdict is Verdict.INCOMPLETE or any(check.unfinished for check in result.checks)
        return result.repeatable and not (asked or unfinished)

    def _write(self, key: Key, results: list[AuditResult], snapshot: Snapshot) -> None:
        report = Report(tuple(results))
        body = json.dumps({"report": to_document(report), "unreported": list(map(_unreported, report.findings))})
        names_the_id = snapshot.name != "model" and snapshot.name in body
        # A result that holds this target's name or a line of its config fits no other fine-tune.
        is_specific = names_the_id or _CONFIG_LINE.search(body) or any(map(_has_line_without_keys, report.findings))
        name = key.exact if is_specific or any(map(_code_read_a_config, results)) else key.shared
        with suppress(OSError):
            write_atomically(self._folder / name, f"{_checksum(name, body)}\n{body}")
            trim(self._limit)

    def _read(self, key: Key, files: Files) -> list[AuditResult] | None:
        for name in dict.fromkeys(key):
            with suppress(OSError, ValueError, UsageError):
                checksum, _, body = (self._folder / name).read_text("utf-8").partition("\n")
                if checksum == _checksum(name, body):
                    with suppress(OSError):
                        os.utime(self._folder / name)
                    entry = json.loads(body)
                    unreported = iter(entry["unreported"])
                    return [_restored(each, unreported, files) for each in from_document(entry["report"]).audits]
        return None


def _without(result: AuditResult, apart: Sequence[Check]) -> AuditResult:
    ids = {check.id for check in apart}
    return replace(result, checks=tuple(each for each in result.checks if each.id not in ids))


def _joined(stored: AuditResult, fresh: AuditResult, checks: Sequence[Check]) -> AuditResult:
    results = {each.id: each for each in (*stored.checks, *fresh.checks)}
    return replace(stored, checks=tuple(results[check.id] for check in checks))


def _checksum(name: str, body: str) -> str:
    return hashlib.sha256(f"{name}{body}".encode()).hexdigest()


def _code_read_a_config(result: AuditResult) -> bool:
    return "read_by_code" in result.environment.get("loader_files", {})


def _has_line_without_keys(finding: Finding) -> bool:
    """Such a line cannot be found again in a config that is laid out differently."""
    at = finding.location
    return bool(at and at.file in (CONFIG, GENERATION) and at.line and not at.keys)


def _unreported(finding: Finding) -> dict[str, Any]:
    """What a report leaves out, and a stored finding needs to be placed and folded."""
    return {
        "keys": finding.location.keys if finding.location else (),
        "stands_at": list(map(astuple, finding.stands_at)),
        "follows": list(map(astuple, finding.follows)),
    }


def _restored(result: AuditResult, unreported: Iterator[dict[str, Any]], files: Files) -> AuditResult:
    checks = each_finding(result.checks, lambda each: _completed(each, next(unreported), files))
    return replace(result, checks=checks, cached=True)


def _completed(finding: Finding, unreported: dict[str, Any], files: Files) -> Finding:
    stands_at, follows = (tuple(starmap(Cause, unreported[name])) for name in ("stands_at", "follows"))
    return _located(replace(finding, stands_at=stands_at, follows=follows), unreported["keys"], files)


def _located(finding: Finding, keys: list[str | int], files: Files) -> Finding:
    if not (at := finding.location) or not keys:
        return finding
    moved = at.file in (CONFIG, GENERATION)
    return replace(finding, location=files.locate(at.file, *keys) if moved else replace(at, keys=tuple(keys)))
