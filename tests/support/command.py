"""Runs the real command, as a user does."""

import json
import os
import subprocess
import sys

from support.auditing import reproduce


def command(*arguments):
    return [sys.executable, "-m", "tokaudit", *(str(getattr(each, "path", each)) for each in arguments)]


def tokaudit(*arguments, env=None, **keywords):
    keywords.setdefault("stdin", None if "input" in keywords else subprocess.DEVNULL)
    environment = os.environ | (env or {})
    done = subprocess.run(command(*arguments), capture_output=True, encoding="utf-8", env=environment, **keywords)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def check_json(*arguments, **keywords):
    """The exit code and the first audit, with its checks by id. Every snippet has been run."""
    done = tokaudit("check", *arguments, "--format", "json", **keywords)
    audit = json.loads(done.stdout)["audits"][0]
    audit["checks"] = {check["id"]: check for check in audit["checks"]}
    for check in audit["checks"].values():
        for finding in check["findings"]:
            reproduce(finding["reproduce"], finding["message"], finding["witness"])
    return done.returncode, audit
