import json
import os
import signal
import subprocess
from pathlib import Path

import jsonschema
import pytest

from support import hosts, tiny
from support.command import check_json, command, tokaudit
from support.processes import descendants, eventually, survivors

SCHEMA = json.loads((Path(__file__).parents[2] / "reports/report.schema.json").read_text())


def contents(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def test_a_healthy_tokenizer_passes_on_one_screen_and_nothing_is_written(tmp_path):
    repo = tiny.coded(tmp_path / "model").append(tiny.CODE, "\nprint('noise from the repository')\n")
    (scratch := tmp_path / "tmp").mkdir()
    before = contents(tmp_path)
    done = tokaudit("check", ".", cwd=repo.path, env={"TMPDIR": str(scratch), "PYTHONDONTWRITEBYTECODE": ""})
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("PASS") and len(done.stdout.splitlines()) <= 24
    assert "noise" not in done.stdout
    assert contents(tmp_path) == before


def test_a_defect_fails_and_two_runs_give_one_valid_report(tmp_path):
    repo = tiny.byte_level(tmp_path)
    repo.add_token("<|tool|>", grow=False)
    reports = []
    for _ in range(2):
        done = tokaudit("check", repo, "--format", "json", "--seed", "7", "--no-cache")
        assert done.returncode == 1
        jsonschema.validate(report := json.loads(done.stdout), SCHEMA)
        for check in report["audits"][0]["checks"]:
            del check["seconds"]
        reports.append(report)
    assert reports[0] == reports[1]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["."], "no tokenizer"), (["./absent"], "absent"), ([".", "--select", "id-rang"], "Did you mean id-range?")],
)
def test_what_cannot_be_had_exits_2_with_one_message(tmp_path, arguments, said):
    done = tokaudit("check", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in " ".join(done.stderr.split())


def test_one_bad_target_does_not_stop_the_next(tmp_path):
    done = tokaudit("check", tmp_path / "absent", tiny.byte_level(tmp_path / "a"), "--static", "--format", "json")
    assert done.returncode == 2
    assert [audit["verdict"] for audit in json.loads(done.stdout)["audits"]] == ["unavailable", "pass"]


def test_a_missing_package_exits_3_with_the_install_command(tmp_path):
    repo = tiny.coded(tmp_path).append(tiny.CODE, "\nimport absent_package\n")
    code, audit = check_json(repo)
    assert code == 3
    assert "pip install absent_package" in audit["checks"]["load"]["reason"]


@hosts.linux_only
@pytest.mark.parametrize("layer", hosts.LAYERS)
def test_code_does_not_run_where_a_layer_is_missing(tmp_path, layer):
    repo = tiny.coded(tmp_path / "model").append(tiny.CODE, f"\nopen({str(tmp_path / 'ran')!r}, 'w')\n")
    with hosts.without(layer):
        code, audit = check_json(repo)
    assert (code, audit["environment"]["remote_code"]) == (3, "refused")
    assert "--trust-remote-code" in audit["checks"]["path-agreement"]["reason"]
    assert not (tmp_path / "ran").exists()


@hosts.linux_only
def test_trust_runs_code_only_where_it_cannot_be_confined(tmp_path):
    repo = tiny.coded(tmp_path)
    assert check_json(repo, "--trust-remote-code", "--select", "load")[1]["environment"]["remote_code"] == "confined"
    with hosts.without(*hosts.LAYERS):
        code, audit = check_json(repo, "--trust-remote-code", "--select", "load")
    assert (code, audit["environment"]["remote_code"]) == (0, "trusted")


@hosts.linux_only
@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"\n", 3)])
def test_a_terminal_is_asked(tmp_path, answer, code):
    ours, theirs = os.openpty()
    os.write(ours, answer)
    with hosts.without("landlock"):
        arguments = command("check", tiny.coded(tmp_path), "--select", "load")
        done = subprocess.run(
            arguments, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, env=os.environ | {"TERM": "dumb"}
        )
    assert b"[y/N]" in os.read(ours, 65536)
    assert done.returncode == code
    os.close(ours)
    os.close(theirs)


@hosts.linux_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_no_file(tmp_path, number):
    repo = tiny.coded(tmp_path / "model").append(tiny.CODE, "\nopen('hanging', 'w')\nwhile True: pass\n")
    (scratch := tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        command("check", repo),
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert eventually(lambda: list(scratch.glob("*/*/scratch/hanging")))
        workers = descendants(process.pid)
        process.send_signal(number)
        assert b"Interrupted" in process.stderr.read()
    assert process.returncode == 128 + number
    assert workers and not survivors(workers)
    assert not list(scratch.iterdir())


def test_kimi_k3_from_the_hub_cache(shared, tmp_path):
    cached = tmp_path / "models--moonshotai--Kimi-K3"
    (snapshot := cached / "snapshots" / ("c" * 40)).mkdir(parents=True)
    for file in (shared / "tokenizers/kimi-k3").iterdir():
        (snapshot / file.name).write_bytes(file.read_bytes())
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(snapshot.name)
    arguments = ("check", "moonshotai/Kimi-K3", "--offline", "--format", "json")
    done = tokaudit(*arguments, env={"HF_HUB_CACHE": str(tmp_path)})
    (audit,) = json.loads(done.stdout)["audits"]
    checks = {check["id"]: check for check in audit["checks"]}
    assert (done.returncode, audit["revision"]) == (1, snapshot.name)
    assert len(checks["id-range"]["findings"][0]["subjects"]) == 7
    assert checks["special-minting"]["measures"]["control_ids"] == 256
    assert checks["special-minting"]["measures"]["mintable"] == {
        "encode": 256,
        "call": 256,
        "chat": 0,
        "chat-text": 256,
    }


@pytest.mark.hub
def test_a_hub_model_fails_with_snippets_that_fetch_it():
    code, audit = check_json("HuggingFaceTB/SmolLM2-135M-Instruct", "--select", "id-range,loader-parity")
    assert (code, len(audit["revision"])) == (1, 40)
    assert "safetensors" in audit["checks"]["id-range"]["measures"]["rows_from"]


def test_one_target_is_audited_again_only_when_it_changes(tmp_path):
    repo = tiny.byte_level(tmp_path)

    def audited():
        (audit,) = json.loads(tokaudit("check", repo, "--select", "id-range", "--format", "json").stdout)["audits"]
        return audit["verdict"], audit.get("cached", False)

    assert [audited(), audited()] == [("pass", False), ("pass", True)]
    repo.add_token("<|tool|>", grow=False)
    assert audited() == ("fail", False)
