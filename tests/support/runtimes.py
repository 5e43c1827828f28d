"""Audits under `--runtime`, with each finding's snippet run against the installed runtime and no tokaudit."""

import os
import shutil
import subprocess
import sys

from support.auditing import DEATH
from support.servers import require
from tokaudit.programs.installs.runtimes import install
from tokaudit.programs.runtime_names import Named
from tokaudit.programs.worker.inference import INFERENCE_RUNTIMES
from tokaudit.programs.worker.inference.declaration import NodePackages, Program
from tokaudit.testing import run_audit

CHECK = "runtime-parity"


def installed(name):
    runtime = INFERENCE_RUNTIMES[name]
    if isinstance(runtime.source, NodePackages | Program):
        program = getattr(runtime.source, "name", "npm")
        require(shutil.which(program), f"{program} is not on PATH: it is in conda-forge.")
    return install(Named(runtime, None, True), offline=False, progress=lambda _: None)


def compared(target, runtime, **options):
    """The CheckResult, for one runtime or several."""
    for name in runtime.split(",") if runtime != "all" else ():
        installed(name)
    result = run_audit(target, select=(CHECK,), runtime=runtime, **options).check(CHECK)
    assert result.status != "error", result.reason
    for finding in result.findings:
        reproduce(finding)
    return result


def row(result, name):
    """The outcomes of ids, decoding and template."""
    (found,) = (each for each in result.measures["runtimes"] if each["name"] == name)
    return tuple(found[column]["outcome"] for column in ("ids", "decoding", "template"))


def reproduce(finding):
    runtime = installed(finding.subjects[0].split()[0])
    paths = {name: path for name, path in runtime.paths.items() if name != "PATH"}
    python = runtime.python.executable if runtime.python else sys.executable
    script = f"import sys; sys.modules['tokaudit'] = None\n{finding.reproduce}"
    done = subprocess.run(
        [python, "-c", script], env=os.environ | paths, capture_output=True, text=True, errors="replace"
    )
    if DEATH.search(finding.message):
        assert done.returncode or "ChildProcessError" in done.stdout, done.stdout
        return
    assert done.returncode == 0, done.stderr[-2000:]
    if not (witness := finding.witness):
        assert done.stdout.splitlines()[-1].startswith(f"{finding.subjects[0]} ") and "Error(" in done.stdout
        return
    expected = [f"{path} {value!r}" for path, value in {**witness.results, **witness.decoded}.items()]
    expected += [f"{path} {error.partition(':')[0]}" for path, error in witness.errors.items()]
    assert not [each for each in expected if each not in done.stdout], done.stdout[-2000:]
