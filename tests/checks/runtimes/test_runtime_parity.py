"""What is the same for every runtime: naming, installing, confining, ending and reporting it."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import tiny
from support.command import command, tokaudit
from support.processes import descendants, eventually, survivors
from support.runtimes import CHECK, compared, installed, row
from tokaudit import UsageError
from tokaudit.programs.runtime_names import named_runtimes
from tokaudit.programs.worker.inference import INFERENCE_RUNTIMES
from tokaudit.testing import run_audit

runtime = pytest.mark.runtime


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "repo")


def blocked(repo, names, **options):
    result = run_audit(repo, select=(CHECK,), runtime=names, **options)
    assert result.verdict == "incomplete" and not result.findings
    return result.check(CHECK).reason


def test_names_are_read_as_people_type_them():
    found = named_runtimes(["Llama-CPP", "mistralrs == 0.9.4", "ALL"])
    assert [each.declaration.name for each in found] == list(INFERENCE_RUNTIMES)
    assert {each.declaration.name: each.pin for each in found if each.is_named} == {
        "llama.cpp": None,
        "mistral.rs": "0.9.4",
    }


@pytest.mark.parametrize(
    "names", ["tgi", "ollama=/opt", "vllm==", "vllm==--index-url=x", "vllm>=1", "vllm==1,vllm==2", "all==1"]
)
def test_a_wrong_name_or_pin_is_refused(repo, names):
    with pytest.raises(UsageError, match=r"runtime|version"):
        run_audit(repo, runtime=names)


def test_the_help_names_every_runtime():
    said = tokaudit("check", "--help", env={"COLUMNS": "300"}).stdout
    assert all(name in said for name in INFERENCE_RUNTIMES)


def test_it_runs_only_when_asked_and_needs_its_check(repo):
    assert run_audit(repo, select=(CHECK,)).check(CHECK).status == "skip"
    for options in ({"select": ("load",)}, {"static": True}):
        with pytest.raises(UsageError, match="--runtime"):
            run_audit(repo, runtime="all", **options)


def test_a_config_can_name_runtimes_and_gives_way_to_the_command_line(repo, tmp_path):
    (config := tmp_path / "tokaudit.toml").write_text('runtime = ["ollama"]')
    assert tokaudit("check", repo, "--config", config, "--select", CHECK).returncode == 3
    assert tokaudit("check", repo, "--config", config, "--select", "load").returncode == 0
    assert tokaudit("check", repo, "--config", config, "--static").returncode == 0


def test_a_named_runtime_that_reads_none_of_the_files_is_no_pass(repo):
    assert "Name one with --gguf" in blocked(repo, "mistral.rs")


def test_under_all_those_that_do_not_apply_are_skipped_with_the_reason(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKAUDIT_CACHE_DIR", str(tmp_path / "empty"))
    result = compared(tiny.wordpiece(tmp_path).remove("tokenizer.json"), "all")
    assert result.status == "skip" and all(each["reason"] for each in result.measures["runtimes"])


def test_a_missing_program_or_download_gives_the_command_that_mends_it(repo, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKAUDIT_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "conda install -c conda-forge nodejs" in blocked(repo, "tokenizers.js")
    assert "Run once without --offline" in blocked(repo, "executorch==0.0.1", offline=True)
    assert not [each for each in (tmp_path / "empty/environments").iterdir() if each.is_dir()]


@pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's ls.")
def test_a_runtime_that_starts_on_no_files_is_blocked_and_the_repository_is_not_blamed(tmp_path, monkeypatch):
    from support import gguf_files

    (program := tmp_path / "bin/ollama").parent.mkdir()
    shutil.copy(shutil.which("ls"), program)  # `ls serve` fails, and says why.
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    reason = blocked(gguf_files.write(tmp_path / "model.gguf"), "ollama")
    assert "does not start on this machine" in reason and "No such file" in reason


@runtime
def test_a_refusal_is_a_warning_under_all_and_an_error_by_name(tmp_path):
    installed("tokenizers.js")
    repo = tiny.wordpiece(tmp_path)
    assert row(compared(repo, "all"), "executorch") == ("warning",) * 3
    (finding,) = compared(repo, "executorch").findings
    assert finding.severity == "error" and "BertNormalizer" in finding.message


@runtime
def test_a_pin_installs_that_version(repo):
    result = run_audit(repo, select=(CHECK,), runtime="onnxruntime==0.15.0").check(CHECK)
    assert result.measures["runtimes"][0]["version"] == "0.15.0"


@runtime
def test_every_format_has_the_table_and_says_how_each_was_confined(repo, tmp_path):
    reports = [tmp_path / f"report.{suffix}" for suffix in ("md", "html", "json")]
    flags = [f"--report={each}" for each in reports]
    text = tokaudit("check", repo, "--select", CHECK, "--runtime", "vllm-rs,executorch", *flags).stdout
    markdown, page, document = (each.read_text("utf-8") for each in reports)
    assert "| Runtime | Ids | Decoding | Template |" in markdown
    for shown in (text, markdown, page):
        assert "vllm-rs 0.36.0" in shown and "chats" in shown and "seccomp" in shown
    (check,) = (each for each in json.loads(document)["audits"][0]["checks"] if each["id"] == CHECK)
    vllm, executorch = (each["confinement"] for each in check["measures"]["runtimes"])
    assert executorch == dict.fromkeys(["limits", "landlock", "seccomp"]) and vllm.keys() > {"network", "signals"}


@runtime
def test_encode_shows_each_runtimes_ids_beside_the_others(repo):
    installed("tokenizers.js")
    done = tokaudit("encode", repo, "the dog", "--runtime", "tokenizers.js,executorch,ollama", "--format", "json")
    shown = json.loads(done.stdout)
    assert shown["results"]["tokenizers.js"] == shown["results"]["executorch"] == shown["results"]["call"]
    assert (done.returncode, shown["agree"], list(shown["missing"])) == (3, True, ["ollama"])
    with repo.edit("tokenizer.json") as data:
        data["normalizer"] = {"type": "NFC"}
    assert tokaudit("encode", repo, "é", "--runtime", "executorch").stdout.startswith("DIFFER")


@runtime
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_server_has_a_network_of_its_own_and_ends_with_the_command(repo, ending):
    def server():
        names = {pid: Path(f"/proc/{pid}/comm") for pid in descendants(process.pid)}
        return [pid for pid, name in names.items() if name.exists() and name.read_text().strip() == "vllm-rs"]

    installed("vllm-rs")
    arguments = command("check", repo, "--runtime", "vllm-rs", "--select", CHECK, "--deep")
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        (pid, *_) = eventually(server, 120)
        apart = Path(f"/proc/{pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()
        started = descendants(process.pid)
        process.send_signal(ending)
    assert not survivors(started)
    assert apart or subprocess.run(["unshare", "-Urn", "true"]).returncode
