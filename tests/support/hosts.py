"""Machines that lack a confinement layer, simulated by a sitecustomize module that every new Python process runs."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

LACKS = {
    # The system calls themselves fail, as on a kernel before 5.13 or under gVisor.
    "landlock": """
import errno, pyseccomp, sys
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
for number in (444, 445, 446):
    rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), number)
rules.load()
del sys.modules["pyseccomp"]
""",
    "seccomp": """
import ctypes.util
ctypes.util.find_library = lambda name, find=ctypes.util.find_library: None if name == "seccomp" else find(name)
""",
    # macOS refuses the cap on memory and takes the others.
    "limits": """
import resource
def setrlimit(which, limits, real=resource.setrlimit):
    if which == resource.RLIMIT_AS:
        raise ValueError("current limit exceeds maximum limit")
    real(which, limits)
resource.setrlimit = setrlimit
""",
}
LAYERS = tuple(LACKS)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Confinement needs Linux.")


@contextmanager
def without(*layers):
    """Processes started inside lack these `LAYERS`. Sets os.environ, and yields the variables that it set."""
    with tempfile.TemporaryDirectory(prefix="tokaudit-host-") as folder:
        Path(folder, "sitecustomize.py").write_text("".join(LACKS[name] for name in sorted(layers, key=LAYERS.index)))
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))}
        with mock.patch.dict(os.environ, variables):
            yield variables


def without_fork():
    """Inside, this process starts each worker afresh, as it does off Linux."""
    return mock.patch("tokaudit.programs.launcher.CAN_FORK", False)
