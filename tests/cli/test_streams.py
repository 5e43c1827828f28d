import json
import os
import subprocess

import pytest

from support import tiny
from support.command import command, tokaudit
from tokaudit.cli.report_files import EXTENSIONS
from tokaudit.cli.streams import stdout_view

QUICK = ("--static", "--select", "id-range")


@pytest.fixture
def broken(tmp_path):
    repo = tiny.byte_level(tmp_path / "model")
    repo.add_token("<|汉|>", grow=False)
    return repo


def test_a_closed_pipe_costs_neither_the_exit_code_nor_the_files(tmp_path, broken):
    reader, writer = os.pipe()
    os.close(reader)
    files = [f"--report=audit{extension}" for extension in EXTENSIONS]
    arguments = command("check", broken, *QUICK, "--format", "github", *files)
    done = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE, cwd=tmp_path)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
    assert all("id-range" in (tmp_path / f"audit{extension}").read_text("utf-8") for extension in EXTENSIONS)
    result = json.loads((tmp_path / "audit.sarif").read_text())["runs"][0]["results"][0]
    assert (tmp_path / result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]).is_file()


def test_a_narrow_terminal_in_an_ascii_locale(broken):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "", "COLUMNS": "30"}
    done = tokaudit("check", broken, *QUICK, env=env | {"NO_COLOR": "1"})
    assert done.returncode == 1 and done.stdout.isascii() and "\\u6c49" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 30


@pytest.mark.parametrize(("no_color", "color"), [("", True), ("1", False)])
def test_no_color_wins_on_a_colour_terminal(monkeypatch, no_color, color):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": no_color}.items():
        monkeypatch.setenv(name, value)
    assert stdout_view().color is color
