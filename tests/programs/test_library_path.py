"""A Python that was moved, as in a container job, finds its libraries through LD_LIBRARY_PATH."""

import shutil
import sys
from contextlib import closing

import pytest
import tiktoken._tiktoken

from support import hosts
from support.workers import Workers, call
from tokaudit.programs.environment import OWN_PYTHON, Python, worker_environment
from tokaudit.programs.failure import Failure
from tokaudit.programs.launcher import Launcher


@hosts.linux_only
@pytest.mark.parametrize("python", [OWN_PYTHON, Python(sys.executable, "uv pip install")], ids=["own", "other"])
def test_a_confined_worker_loads_its_libraries_and_nothing_beside_them(tmp_path, monkeypatch, python):
    (libraries := tmp_path / "lib").mkdir()
    shutil.copyfile(tiktoken._tiktoken.__file__, libraries / "libmoved.so.1")
    (libraries / "private.txt").write_text("x")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries), prepend=":")
    assert str(libraries) in worker_environment(tmp_path, python)["LD_LIBRARY_PATH"]
    with closing(Launcher(["transformers"], tmp_path, python)) as launcher:
        engine = Workers(launcher, tmp_path).obedient()
        loaded, read = call(engine, "!import ctypes; ctypes.CDLL('libmoved.so.1')", f"!open('{libraries}/private.txt')")
    assert not isinstance(loaded, Failure)
    assert read.cause == "PermissionError"
