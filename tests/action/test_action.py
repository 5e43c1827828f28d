"""The shell steps of action.yml, on a checkout made as actions/checkout makes it, with real Git LFS."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support import gguf_files, tiny
from support.mock_hub import mock_hub
from support.runner import ACTION, STEPS, accept, commit, copy_of_project, git, run_action, swap_two_ids
from tokaudit import audit

POINTER = "version https://git-lfs"
QUICK = {"args": "--static --select id-range"}
IGNORE = '[[ignore]]\ncheck = "id-range"\nreason = "Known."\n'


def publish(repo):
    """Commit the folder as a repository's base branch, and return the commit."""
    repo.write("model.safetensors", "weights")
    git(repo, "init")
    git(repo, "lfs", "install", "--local")
    git(repo, "lfs", "track", "tokenizer.json", "*.safetensors", "*.model", "*.jsonl", "*.table")
    git(repo, "lfs", "track", "*.gguf", "*.index.json")
    return commit(repo)


@pytest.fixture
def origin(tmp_path):
    return tiny.byte_level(tmp_path / "origin")


@pytest.fixture
def workspace(tmp_path):
    return tmp_path / "the workspace"


@pytest.fixture
def run(origin, workspace, tmp_path):
    def run(inputs=QUICK, **keywords):
        commit(origin)
        shutil.rmtree(workspace, ignore_errors=True)
        git(tmp_path, "clone", "--depth=1", origin.path.as_uri(), workspace)
        return run_action(workspace, tmp_path, inputs, **keywords)

    return run


def findings(done):
    (report,) = json.loads(Path(done.outputs["reports"], "tokaudit.json").read_text())["audits"]
    return [finding for check in report["checks"] for finding in check["findings"]]


def test_a_pull_request_from_install_to_outputs(origin, workspace, run, tmp_path):
    base = publish(origin)
    origin.add_token("<|stray|>", grow=False)
    origin.write("tokaudit.toml", IGNORE).write("uv.toml", "not TOML")
    imported = tmp_path / "imported"
    for module in ("pip", "venv", "sitecustomize", "tokaudit", "typer", "checkout", "transformers", "hypothesis"):
        origin.write(f"{module}.py", f"open({str(imported)!r}, 'a').write(__name__)")

    project = copy_of_project(tmp_path / "action")
    done = run({"args": "--select load,id-range"}, base=base, install_from=project, env={"PYTHONPATH": str(workspace)})

    assert (done.code, done.outputs["verdict"], done.outputs["exit-code"]) == (1, "fail", "1"), done.log
    assert not imported.exists()
    assert re.search(r"^::error .*file=tokenizer\w*\.json,.*<\|stray\|>", done.log, re.M)
    assert "fail" in done.summary.splitlines()[0].lower()
    (result,) = json.loads(Path(done.outputs["sarif"]).read_text())["runs"][0]["results"]
    assert (workspace / result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]).is_file()
    (report,) = json.loads(Path(done.outputs["reports"], "tokaudit.json").read_text())["audits"]
    assert report["environment"]["transformers"] == ACTION["inputs"]["transformers"]["default"]
    assert (workspace / "tokenizer.json").read_text() == origin.read("tokenizer.json")
    assert (workspace / "model.safetensors").read_text().startswith(POINTER)
    assert git(workspace, "status", "--porcelain") == "M tokenizer.json"


@pytest.mark.parametrize("event", ["base", "before"])
def test_a_change_fails_until_it_is_accepted(origin, run, event):
    earlier, inputs = {event: publish(origin)}, {"args": "--select base-parity"}
    swap_two_ids(origin)
    done = run(inputs, **earlier)
    assert (done.code, "base-parity/token-moved" in done.summary) == (1, True), done.log
    accept(done.log, origin)
    done = run(inputs, **earlier)
    assert (done.code, "is accepted" in done.summary) == (0, True), done.log


@pytest.mark.parametrize(("before", "says"), [("0" * 40, "No earlier commit"), ("1" * 40, "could not be fetched")])
def test_a_push_without_an_earlier_commit_says_so(origin, run, before, says):
    publish(origin)
    done = run(before=before)
    assert (done.code, says in done.log) == (0, True), done.log


@pytest.mark.parametrize("base", ["parent", "parent@HEAD"])
def test_the_base_of_the_config_wins(origin, run, base):
    swap_two_ids(tiny.byte_level(origin.path / "parent"))
    before = publish(origin.write("tokaudit.toml", f'base = "{base}"'))
    done = run({"args": "--select base-parity"}, base=before)
    assert (done.code, "base-parity/token-moved" in done.summary) == (1, True), done.log


def test_a_push_follows_its_own_config(origin, run):
    publish(origin)
    origin.write("tokaudit.toml", IGNORE).add_token("<|stray|>", grow=False)
    done = run()
    assert (done.code, done.outputs["verdict"]) == (0, "pass"), done.log
    assert [finding["ignored"] for finding in findings(done)] == ["Known."]


@pytest.mark.parametrize("file", ["tokaudit.toml", "pyproject.toml", "ci/rules.toml"])
def test_a_pull_request_gets_the_config_and_corpus_of_its_base(origin, run, file):
    config = 'corpus = ["data/own.jsonl"]\n' + IGNORE
    if file == "pyproject.toml":
        config = "[tool.tokaudit]\n" + config.replace("[[", "[[tool.tokaudit.")
    corpus = Path(file).parent / "data/own.jsonl"
    base = publish(origin.write(file, config).write(corpus, '{"text": "Ours."}\n'))
    origin.write(file, "not TOML").remove(corpus).add_token("<|stray|>", grow=False)
    done = run(QUICK | ({"config": file} if "/" in file else {}), base=base)
    assert done.code == 0, done.log
    assert [finding["ignored"] for finding in findings(done)] == ["Known."]


def test_a_baseline_counts_once_it_is_on_the_base(origin, run):
    origin.write("pyproject.toml", "[project]\nname = 'model'\n").add_token("<|stray|>", grow=False)
    before = publish(origin)
    audit(origin, static=True, select="id-range", write_baseline=str(origin.path / "accepted.json"))
    inputs = QUICK | {"baseline": "accepted.json", "config": "rules.toml"}
    origin.write("rules.toml", IGNORE)
    done = run(inputs, base=before)
    assert (done.code, "accepted.json is not on the base branch" in done.log) == (1, True), done.log

    after = commit(origin.remove("rules.toml"))
    done = run(QUICK | {"baseline": "accepted.json"}, base=after)
    assert done.code == 0, done.log


def test_lfs_gives_what_the_code_names_and_no_other_folder(origin, workspace, run):
    model = tiny.coded(origin.path / "my model").append(tiny.CODE, '\nEXTRA = "extra.table"\n')
    model.write("extra.table", "named").write("other.table", "not named").write("model.safetensors", "weights")
    model.write("own.table", "named by a setting").set("tokenizer_config.json", table_file="own.table")
    publish(origin)
    done = run({"args": "--static --select id-range --subfolder 'my model'"}, env={"GIT_LFS_SKIP_SMUDGE": "1"})
    assert done.code == 0, done.log
    files = [file for file in workspace.rglob("*.*") if ".git" not in file.parts]
    pointers = {str(file.relative_to(workspace)) for file in files if file.read_text().startswith(POINTER)}
    assert pointers == {"tokenizer.json", "model.safetensors", "my model/other.table", "my model/model.safetensors"}


@pytest.mark.parametrize(
    ("target", "more", "fetched"),
    [
        ("out/m.gguf", "", {"m.gguf"}),
        ("out", "", {"m.gguf"}),
        (".", "--gguf out/m.gguf", {"m.gguf", "model.safetensors.index.json", "tokenizer.json"}),
        (".", "", {"model.safetensors.index.json", "tokenizer.json"}),
    ],
)
def test_lfs_gives_a_gguf_file_only_if_it_is_audited(origin, workspace, run, target, more, fetched):
    gguf_files.write(origin.path / "out" / "m.gguf")
    origin.write("model.safetensors.index.json", '{"weight_map": {}}')
    publish(origin)
    run({"target": target, "args": f"--static --select id-range {more}"}, env={"GIT_LFS_SKIP_SMUDGE": "1"})
    stored = ["out/m.gguf", "model.safetensors.index.json", "model.safetensors", "tokenizer.json"]
    whole = {Path(name).name for name in stored if not (workspace / name).read_bytes().startswith(POINTER.encode())}
    assert whole == fetched


@pytest.mark.parametrize(
    ("inputs", "base", "says"),
    [
        ({"args": "--plugin=rule.py"}, "", "input `packages`"),
        ({"args": "--config x.toml"}, "", "input `config`"),
        ({"args": "'open"}, "", "No closing quotation"),
        ({"fail-on": "never"}, "", "never"),
        ({}, "0" * 40, "fetch-depth: 0"),
    ],
)
def test_what_stops_the_audit_is_no_pass(origin, run, inputs, base, says):
    publish(origin)
    done = run(inputs, base=base)
    assert (done.code, done.outputs["verdict"], done.outputs["sarif"]) == (2, "unavailable", "")
    assert done.log.splitlines()[-1].startswith("::error ") and says in done.log and says in done.summary


def test_a_checkout_below_the_working_directory_cannot_supply_the_config(origin, workspace, tmp_path):
    base = publish(origin)
    origin.write("tokaudit.toml", IGNORE).add_token("<|stray|>", grow=False)
    commit(origin)
    git(tmp_path, "clone", origin.path.as_uri(), workspace / "model")
    done = run_action(workspace, tmp_path, {"target": "model", "config": "model/tokaudit.toml"}, base=base)
    assert (done.code, "`working-directory`" in done.log) == (2, True), done.log
    assert run_action(workspace, tmp_path, QUICK | {"working-directory": "model"}, base=base).code == 1


def test_content_that_lfs_lacks_is_named(origin, workspace, tmp_path):
    publish(origin)
    git(tmp_path, "clone", origin.path.as_uri(), workspace)
    # Last, since git in the origin may clean a recently written file again, which restores its object.
    shutil.rmtree(origin.path / ".git/lfs/objects")
    done = run_action(workspace, tmp_path, QUICK)
    assert (done.code, "tokenizer.json could not be fetched" in done.log) == (2, True), done.log


@pytest.mark.parametrize(("token", "sent"), [("", None), ("hf_example", "Bearer hf_example")])
def test_a_hub_model_needs_no_checkout(origin, workspace, tmp_path, token, sent):
    workspace.mkdir()
    with mock_hub(tmp_path / "hub") as hub:
        hub.publish("org/model", {file.name: file.read_bytes() for file in origin.path.iterdir()})
        done = run_action(workspace, tmp_path, QUICK | {"target": "hf://org/model@main\n", "token": token})
    assert done.outputs["verdict"] == "pass", done.log
    assert {headers["Authorization"] for _, path, headers in hub.requests if "org/model" in path} == {sent}
    assert "hf_example" not in done.log + done.summary


def test_inputs_reach_the_shell_only_as_variables():
    assert [step["id"] for step in STEPS.values() if "${{" in step.get("run", "")] == []


@pytest.mark.parametrize("installing", [True, False])
@pytest.mark.parametrize("before", ["", "/job/lib"])
def test_a_relocated_python_finds_its_library(workspace, tmp_path, monkeypatch, installing, before):
    workspace.mkdir()
    (python := tmp_path / "tool cache/bin/python").parent.mkdir(parents=True)
    python.write_text('#!/bin/sh\nprintf %s "$LD_LIBRARY_PATH"\nexit 1\n')
    python.chmod(0o755)
    monkeypatch.setattr("sys.executable", str(python))
    done = run_action(workspace, tmp_path, install_from=installing and tmp_path, env={"LD_LIBRARY_PATH": before})
    # An empty entry would mean the working directory, which is the audited repository.
    assert done.log.split(":") == [str(tmp_path / "tool cache/lib"), *filter(None, [before])]
