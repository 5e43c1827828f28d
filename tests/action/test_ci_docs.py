"""The examples of docs/gate.md that neither the Action's nor the hook's tests run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import tiny
from support.runner import ACTION, ROOT, commit, documented, examples, git

PAGE = (ROOT / "docs/gate.md").read_text("utf-8")
(RELEASE,) = (script for script in examples("sh") if script.startswith("#!"))
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def test_the_page_and_the_action_agree():
    steps = [step for workflow in documented("jobs") for job in workflow["jobs"].values() for step in job["steps"]]
    used = {name for step in steps if "tokaudit" in step["uses"] for name in step.get("with", ())}
    assert used and used <= ACTION["inputs"].keys()
    assert set(re.findall(r"steps\.audit\.outputs\.([\w-]+)", PAGE)) <= ACTION["outputs"].keys()
    assert [name for name in (*ACTION["inputs"], *ACTION["outputs"]) if f"`{name}`" not in PAGE] == []
    assert set(re.findall(r"\b5\.\d+\.\d+", PAGE)) == {ACTION["inputs"]["transformers"]["default"]}


def test_a_private_repository_may_upload_sarif():
    (workflow,) = (each for each in documented("jobs") if "upload-sarif" in str(each))
    assert workflow["permissions"] == {"actions": "read", "contents": "read", "security-events": "write"}


def test_the_gitlab_job(tmp_path):
    origin = tiny.byte_level(tmp_path / "origin").write("model.safetensors", "weights")
    origin.write("tokaudit.toml", 'select = ["id-range"]\n')
    for step in ("init", "lfs install --local", "lfs track tokenizer.json *.safetensors"):
        git(origin, *step.split())
    commit(origin)
    clone = tmp_path / "clone"
    git(tmp_path, "clone", origin.path.as_uri(), clone)
    job = documented("tokenizer")[0]["tokenizer"]
    env = os.environ | job["variables"] | {"PATH": PATH}
    done = subprocess.run(["sh", "-ec", "\n".join(job["script"])], cwd=clone, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (clone / job["artifacts"]["reports"]["junit"]).is_file()
    assert (clone / "tokenizer.json").read_text() == origin.read("tokenizer.json")
    assert (clone / "model.safetensors").read_text().startswith("version https://git-lfs")


@pytest.mark.parametrize("sound", [True, False])
def test_the_release_script_uploads_only_a_sound_folder(tmp_path, sound):
    model = tiny.byte_level(tmp_path / "model")
    model.add_token("<|new|>", grow=sound)
    # A deep audit takes most of a minute, and the files alone show this defect.
    script = 'hf() { echo "$1 $2"; }\n' + RELEASE.replace("--deep", "--static")
    command = ["sh", "-c", script, "release.sh", model, "org/model"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": PATH}, capture_output=True, text=True)
    assert (done.returncode == 0, "upload org/model" in done.stdout) == (sound, sound), done.stdout + done.stderr
    assert (tmp_path / "tokenizer-audit.html").is_file()


def test_the_release_script_passes_a_chat_model_once_it_is_fixed(tmp_path):
    model = tiny.byte_level(tmp_path / "model").set("tokenizer_config.json", clean_up_tokenization_spaces=True)
    script = 'hf() { echo "$1 $2"; }\n' + RELEASE.replace("--deep", "")

    def run(*command):
        command = [*command, "--select", "special-minting,settings"]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": PATH}, capture_output=True, text=True)

    release = ("sh", "-c", script, "release.sh", model, "org/model")
    before = run(*release)
    assert (before.returncode, "space-clean-up" in before.stdout) == (1, True), before.stdout + before.stderr
    run("tokaudit", "fix", model, "--write")
    after = run(*release)
    assert "upload org/model" in after.stdout, after.stdout + after.stderr
