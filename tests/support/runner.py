"""Runs the shell steps of action.yml as GitHub's runner does, on Git repositories in temporary folders."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}
_PLAIN_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *arguments, **env):
    command = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | _PLAIN_GIT | env)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder):
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "-m", "Change")
    return git(folder, "rev-parse", "HEAD")


def swap_two_ids(repo):
    with repo.edit("tokenizer.json") as file:
        vocab = file["model"]["vocab"]
        first, second = [token for token in vocab if token.startswith("Ġ") and token[1:].isalpha()][:2]
        vocab[first], vocab[second] = vocab[second], vocab[first]
    return repo


def accept(output, folder):
    """Run the command that a report offers for a change that is meant."""
    (step,) = set(re.findall(r"`(echo \w+ >> [^`]+)`", " ".join(output.replace("%0A", " ").split())))
    subprocess.run(step, shell=True, check=True, cwd=folder, env=os.environ | _PLAIN_GIT)


def copy_of_project(folder):
    for name in ("tokaudit", "checks", "corpora", "action"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, folder)
    return folder


def examples(language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs/gate.md").read_text("utf-8"), re.M | re.S)


def documented(key):
    """The YAML examples of docs/gate.md that have this key at their top."""
    return [data for data in map(yaml.safe_load, examples("yaml")) if key in data]


@dataclass
class Run:
    code: int
    log: str
    summary: str
    outputs: dict


def run_action(workspace, temp, inputs=None, *, base="", before="", install_from=None, env=None):
    """Without `install_from`, the install step is left out and this environment's tokaudit does the audit."""
    inputs = inputs or {}
    assert inputs.keys() <= ACTION["inputs"].keys()
    temp = Path(tempfile.mkdtemp(dir=temp))
    context = {f"inputs.{name}": inputs.get(name, spec["default"]) for name, spec in ACTION["inputs"].items()}
    context |= {"runner.temp": str(temp), "github.event.pull_request.base.sha": base, "github.event.before": before}
    context |= {"steps.python.outputs.python-path": sys.executable, "steps.install.outputs.python": sys.executable}

    def expand(text):
        def first_value(match):
            return next(filter(None, (context.get(name.strip()) for name in match[1].split("||"))), "")

        return re.sub(r"\$\{\{(.*?)\}\}", first_value, text)

    log, summary = "", temp / "summary"
    summary.touch()
    for step in (STEPS["install"], STEPS["audit"]) if install_from else (STEPS["audit"],):
        output = temp / f"{step['id']}.output"
        output.touch()
        runner = {"RUNNER_TEMP": temp, "GITHUB_OUTPUT": output, "GITHUB_STEP_SUMMARY": summary}
        runner |= {"GITHUB_ACTION_PATH": install_from or ROOT, "GITHUB_WORKSPACE": workspace}
        own = {name: expand(value) for name, value in step["env"].items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=Path(workspace, expand(step["working-directory"])),
            env=os.environ | _PLAIN_GIT | runner | (env or {}) | own,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        log += done.stdout
        for name, _, value in (line.partition("=") for line in output.read_text().splitlines()):
            context[f"steps.{step['id']}.outputs.{name}"] = value
        if done.returncode:
            break
    outputs = {name: expand(spec["value"]) for name, spec in ACTION["outputs"].items()}
    return Run(done.returncode, log, summary.read_text("utf-8"), outputs)
