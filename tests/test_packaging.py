"""Installs the project as users do, and audits a Hub model from outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {"tokaudit": "tokaudit", "checks": "tokaudit_checks", "corpora": "tokaudit_corpora"}

pytestmark = pytest.mark.hub


def run(*arguments, **keywords):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def install_and_audit(requirement, tmp_path):
    """The new environment borrows this one's libraries, but not its .pth files, so not its editable tokaudit."""
    home = tmp_path / "environment"
    run(sys.executable, "-m", "venv", home)
    scripts = Path(sysconfig.get_path("scripts", "venv", {"base": home}))
    run(scripts / "pip", "install", "--no-deps", requirement)
    Path(sysconfig.get_path("purelib", "venv", {"base": home}), "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    where = run(scripts / "python", "-c", "import tokaudit_checks; print(tokaudit_checks.__file__)", cwd=home)
    assert Path(where).is_relative_to(home)
    assert run(scripts / "tokaudit", "check", "openai-community/gpt2", cwd=home).startswith("PASS")


def test_from_a_wheel(source, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    expected = {
        Path(package, file.relative_to(source / folder)).as_posix()
        for folder, package in PACKAGES.items()
        for file in (source / folder).rglob("*.*")
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected
    install_and_audit(wheel, tmp_path)


def test_from_a_git_url(source, tmp_path):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org")
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *step, env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull})
    install_and_audit(f"git+{source.as_uri()}", tmp_path)
