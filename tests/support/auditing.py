"""Audits for tests: on one warm launcher, with every finding's snippet run and compared with its witness."""

import atexit
import re
from functools import cache

from support.snippets import Snippets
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
        reproduce(finding.reproduce, finding.message, vars(finding.witness) if finding.witness else None)
    return result


def run_check(id, repo, **options):
    """The CheckResult of one check."""
    return audit(repo, select=(id,), **options).check(id)


def kinds(result):
    """Kind -> severity, for a check's or an audit's findings."""
    return {finding.kind: finding.severity for finding in result.findings}


def reproduce(script, message, witness):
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
    if "random" in message:  # such results differ from run to run
        return
    expected = [str(list(ids)) for ids in (witness.get("results") or {}).values()]
    expected += map(repr, (witness.get("decoded") or {}).values())
    expected += [error.partition(":")[0] for error in (witness.get("errors") or {}).values()]
    assert not [each for each in expected if each not in output], f"{script}\n{output[:2000]}"
