import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import tokaudit
from support import tiny
from support.hosts import linux_only
from tokaudit.programs.installs.installer import InstallFailed, uv
from tokaudit.programs.installs.interpreters import existing_python


def _python_310():
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return next(pyenv.glob("versions/3.10*/bin/python"), None) or shutil.which("python3.10")


@linux_only
def test_python_310_runs_repository_code_confined_and_says_what_it_lacks(tmp_path, lacking):
    if not (base := _python_310()):
        lacking("There is no Python 3.10.")
    folder = tmp_path / "serving env"
    try:
        uv("venv", "--no-project", "--python", str(base), str(folder), offline=False)
        uv("pip", "install", "--python", str(folder), "transformers==4.57.6", "tiktoken", offline=False)
    except InstallFailed as why:
        lacking(f"{why}.")
    repos = tiny.coded(tmp_path / "coded"), tiny.sentencepiece(tmp_path / "pieces")
    report = tokaudit.audit(*repos, python=folder, select="load,chat-template")
    coded, pieces = report.audits
    assert coded.environment["python"].startswith("3.10.") and coded.environment["transformers"] == "4.57.6"
    assert coded.environment["remote_code"] == "confined" and coded.check("load").status == "pass"
    install = f"uv pip install --python '{folder}/bin/python' sentencepiece jinja2 minijinja protobuf"
    assert coded.check("chat-template").reason == f"This Python lacks jinja2. Run: {install}"
    assert pieces.check("load").reason.endswith(install)
    assert report.verdict == "incomplete"


def test_an_environment_without_a_working_transformers_is_incomplete(tmp_path, monkeypatch):
    venv.create(folder := tmp_path / "env", symlinks=True)
    repo = tiny.byte_level(tmp_path / "model")
    monkeypatch.setenv(
        "PYTHONPATH", str(Path(pytest.__file__).parents[2])
    )  # It has a transformers, which is not meant.
    (audit,) = tokaudit.audit(repo, python=folder, select="load").audits
    assert audit.verdict == "incomplete" and "/python transformers " in audit.check("load").reason
    script = "import sysconfig; print(sysconfig.get_path('purelib'))"
    packages = subprocess.check_output([existing_python(str(folder)).executable, "-c", script], text=True).strip()
    Path(packages, "transformers.py").write_text("raise OSError('half installed')")
    (audit,) = tokaudit.audit(repo, python=folder, select="framing").audits
    assert audit.verdict == "incomplete" and "half installed" in audit.check("framing").reason


def test_an_interpreter_is_found_by_path_and_by_name(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    assert existing_python(sys.executable) == existing_python(Path(sys.executable).name)


@linux_only
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("absent", "does not exist"),
        (".", "holds no interpreter"),
        ("text", "is not a program"),
        ("other", "does not run as Python 3"),
        ("old", r"is Python 3\.9"),
    ],
)
def test_what_is_no_usable_python_is_refused(tmp_path, name, said):
    (tmp_path / "text").touch()
    for program, output in {"other": "hello", "old": '["python", [3, 9], true]'}.items():
        (tmp_path / program).write_text(f"#!/bin/sh\necho '{output}'\n")
        (tmp_path / program).chmod(0o755)
    with pytest.raises(tokaudit.UsageError, match=said):
        existing_python(str(tmp_path / name))
