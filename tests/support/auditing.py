"""Audits for tests: on one warm launcher, with every finding's snippet run and compared with its witness."""

import atexit
import re
from functools import cache

from support.claims import shows_its_claim
from support.snippets import Snippets
from tokaudit.catalog.registry import installed_checks
from tokaudit.testing import run_audit

DEATH = re.compile(r"did not finish within|the process (?:died|exited)")


@cache
def _snippets():
    atexit.register((snippets := Snippets()).close)
    return snippets


def audit(repo, **options):
    """The AuditResult for a Repo, a folder or a Hub id."""
    result = run_audit(repo, **options)
    assert not [check.reason for check in result.checks if check.status == "error"]
    return _reproduced(result)


def run_own(checks, repo, **options):
    """The CheckResults of checks that are not installed."""
    return _reproduced(run_audit(repo, checks, **options)).checks


def _reproduced(result):
    for finding in result.findings:
        assert finding.message and finding.fix
        kind = _declared(finding)
        assert not kind or shows_its_claim(finding), f"The witness does not show it: {finding}"
        witness = vars(finding.witness) if finding.witness else None
        reproduce(finding.reproduce, finding.message, witness, repeats=not kind or kind.repeats)
    return result


def _declared(finding):
    """The Kind of a built-in check's finding, which must be declared, and at that level or higher."""
    if not (check := installed_checks().get(finding.check)):
        return None
    kind = check.kind(finding.kind)
    assert kind and kind.severity.rank >= finding.severity.rank, f"{finding.check}/{finding.kind} is not declared"
    return kind


def run_check(id, repo, **options):
    """The CheckResult of one check."""
    return audit(repo, select=(id,), **options).check(id)


def kinds(result):
    """Kind -> severity, for a check's or an audit's findings."""
    return {finding.kind: finding.severity for finding in result.findings}


def reproduce(script, message, witness, repeats=True):
    """Run a finding's snippet. It prints what the witness holds, or it dies as the finding says."""
    assert script, f"no snippet for: {message}"
    witness = witness or {}
    said = " ".join([message, *(witness.get("errors") or {}).values()])
    if DEATH.search(said):
        code, output = _snippets().run(script, 3)
        assert code != 0 or "SystemExit" in output, f"{script}\nran to its end:\n{output}"
        return
    code, output = _snippets().run(script)
    assert code == 0 and output.strip(), f"{script}\n{output}"
    if not repeats:
        return
    expected = [str(list(ids)) for ids in (witness.get("results") or {}).values()]
    expected += map(repr, (witness.get("decoded") or {}).values())
    expected += [error.partition(":")[0] for error in (witness.get("errors") or {}).values()]
    assert not [each for each in expected if each not in output], f"{script}\n{output[:2000]}"
