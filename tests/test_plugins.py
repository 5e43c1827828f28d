"""Takes the example in docs/contribute.md as a reader does: as a file, with its test, and as an installed wheel."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest

from support import tiny
from support.command import tokaudit
from tokaudit.programs.installs.installer import uv

PAGE = (Path(__file__).parents[1] / "docs/contribute.md").read_text("utf-8").partition("## Architecture")[0]
RULE, ITS_TEST = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
(PROJECT,) = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
ID, MESSAGE = "own-pad-token", "pads and ends text"


@pytest.fixture(autouse=True)
def _example(tmp_path, monkeypatch):
    tiny.byte_level(tmp_path / "my-model").set("tokenizer_config.json", pad_token="<|im_end|>", eos_token="<|im_end|>")
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/house_rules.py").write_text(RULE)
    monkeypatch.chdir(tmp_path)


def test_the_example_as_a_file():
    assert len([line for line in RULE.splitlines() if line]) <= 10
    Path("rules/noisy.py").write_text(
        'from tokaudit import check\nprint("loading")\nnoisy = check("noisy")(lambda audit: print("running") or 1 / 0)'
    )
    plugins = ("--plugin", "rules/house_rules.py", "--plugin", "rules/noisy.py")
    assert ID in tokaudit("checks", *plugins).stdout
    assert "our trainer" in tokaudit("explain", ID, *plugins).stdout
    done = tokaudit("check", "my-model", "--static", "--format", "json", *plugins)
    checks = {each["id"]: each for each in json.loads(done.stdout)["audits"][0]["checks"]}
    assert [done.returncode, *(checks[id]["status"] for id in ("load", ID, "noisy"))] == [1, "pass", "fail", "error"]
    line = checks[ID]["findings"][0]["location"]["line"]
    assert '"pad_token"' in Path("my-model/tokenizer_config.json").read_text().splitlines()[line - 1]
    assert done.stderr == "loading\nrunning\n"
    assert tokaudit("check", "my-model", "--static", "--skip", ID, *plugins).returncode == 3
    assert not Path("rules/__pycache__").exists()


def test_a_missing_file_is_a_usage_error():
    done = tokaudit("check", "my-model", "--plugin", "absent.py")
    assert (done.returncode, done.stdout) == (2, "") and "absent.py" in done.stderr


def test_the_test_of_the_example(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "rules")
    Path("test_house_rules.py").write_text(ITS_TEST)
    runpy.run_path("test_house_rules.py")["test_own_pad_token"]()


def test_the_example_as_a_wheel_shows_up_everywhere(tmp_path):
    Path("rules/pyproject.toml").write_text(PROJECT)
    uv(
        "build",
        "--python",
        sys.executable,
        "--wheel",
        "--out-dir",
        str(tmp_path / "dist"),
        str(tmp_path / "rules"),
        offline=False,
    )
    (wheel,) = Path("dist").glob("*.whl")
    install = (
        "pip",
        "install",
        "--python",
        sys.executable,
        "--no-deps",
        "--no-index",
        "--target",
        str(tmp_path / "site"),
    )
    uv(*install, str(wheel.resolve()), offline=False)
    env = {"PYTHONPATH": str(tmp_path / "site")}
    assert ID in tokaudit("checks", env=env).stdout
    assert "our trainer" in tokaudit("explain", ID, env=env).stdout
    files = [Path(f"report.{extension}") for extension in ("txt", "json", "sarif", "xml", "md", "html")]
    flags = [f"--report={file}" for file in files]
    done = tokaudit("check", "my-model", "--static", "--format", "github", *flags, env=env)
    assert done.returncode == 1, done.stderr
    reports = {file.suffix: file.read_text("utf-8") for file in files} | {"github": done.stdout}
    assert [name for name, text in reports.items() if ID not in text or MESSAGE not in text] == []
    assert "our trainer" in reports[".sarif"]
