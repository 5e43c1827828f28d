"""The hook, installed and run by pre-commit itself."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from support import tiny
from support.runner import ROOT, accept, commit, copy_of_project, documented, git, swap_two_ids
from tokaudit.source.files import names

(HOOK,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text("utf-8"))


def test_the_hook_wakes_for_every_file_that_an_audit_reads():
    patterns = (*names._TOKENIZER, *names._COMPANIONS, *names.OTHER_CONFIGS)
    read = [pattern.replace("*", "x").replace("[0-9]", "3") for pattern in patterns]
    read += ["additional_chat_templates/tools.jinja", "tokenization_x.py", "model_index.json", "tokaudit.toml"]
    read += ["encoding_k3.py", "m-Q4_K_M.gguf", "model.safetensors", "data/any.table", "notice_words.txt"]
    assert [name for name in read for path in (name, f"model/{name}") if not re.search(HOOK["files"], path)] == []


@pytest.mark.parametrize("name", ["README.md", "LICENSE", "a/logo.PNG", ".gitignore", ".github/workflows/ci.yml"])
def test_the_hook_sleeps_for_other_files(name):
    assert not re.search(HOOK["files"], name)


def test_pre_commit_stops_a_defect(tmp_path):
    hooks = copy_of_project(tmp_path / "hooks")
    git(hooks, "init")
    (config,) = documented("repos")
    config["repos"][0].update(repo=str(hooks), rev=commit(hooks))
    repo = tiny.byte_level(tmp_path / "model").write(".pre-commit-config.yaml", yaml.safe_dump(config))
    repo.write("tokaudit.toml", 'select = ["id-range", "base-parity"]\n')
    for step in ("init", "lfs install --local", "lfs track tokenizer.json"):
        git(repo, *step.split())
    git(repo, "add", ".")

    def pre_commit(*arguments):
        env = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "home"), "PIP_NO_DEPS": "1"}
        command = [sys.executable, "-m", "pre_commit", *arguments]
        return subprocess.run(command, cwd=repo, env=env, capture_output=True, text=True)

    installed = pre_commit("install-hooks")
    assert installed.returncode == 0, installed.stdout
    # The hook's environment has tokaudit, and borrows this one's libraries to save a minute of pip.
    (packages,) = (tmp_path / "home").glob("repo*/py_env-*/lib/python*/site-packages")
    assert (packages / "tokaudit").is_dir()
    Path(packages, "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    sound = pre_commit("run")
    assert (sound.returncode, "first commit" in sound.stdout) == (0, True), sound.stdout
    commit(repo)

    git(repo.write("README.md", "A model.\n"), "add", ".")
    assert "Skipped" in pre_commit("run").stdout

    git(swap_two_ids(repo), "add", ".")
    swapped = pre_commit("run")
    assert (swapped.returncode, "base-parity/token-moved" in swapped.stdout) == (1, True), swapped.stdout
    accept(swapped.stdout, repo)
    assert pre_commit("run").returncode == 0
    commit(repo)

    git(repo.set("tokenizer_config.json", chat_template="Reworded. " + tiny.CHATML), "add", ".")
    reworded = pre_commit("run")
    assert (reworded.returncode, "Reworded." in reworded.stdout) == (0, True), reworded.stdout

    repo.add_token("<|stray|>", grow=False)
    git(repo, "add", ".")
    broken = pre_commit("run")
    assert (broken.returncode, "<|stray|>" in broken.stdout) == (1, True), broken.stdout
