"""The real vLLM and SGLang. Each takes many seconds to import, so one run audits several targets."""

import json

import pytest

from support import servers, tiny
from support.auditing import kinds, run_check
from support.command import tokaudit
from support.runtimes import CHECK, installed, reproduce
from tokaudit import UsageError
from tokaudit.testing import run_audit

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
BOTH = "--runtime", "vllm,sglang"
pytestmark = pytest.mark.runtime


@pytest.mark.hub
def test_vllm_prints_gemmas_system_message_as_a_list(shared):
    result = run_audit(SMOLLM2, select=(CHECK,), runtime="vllm", template=shared / "templates/gemma4_v7.jinja")
    finding = result.findings[0]
    assert (finding.kind, finding.severity) == ("different-prompt", "error") and "[{'type': 'text'" in finding.message
    reproduce(finding)


@pytest.mark.hub
def test_the_two_encode_smollm2_differently():
    shown = json.loads(tokaudit("encode", SMOLLM2, "a  1", *BOTH, "--format", "json", timeout=900).stdout)["results"]
    assert (shown["vllm"], shown["sglang"]) == ([81, 216, 216, 33], [81, 256, 33])


def test_parsers_are_named_and_a_class_of_the_repositorys_runs_confined(shared, tmp_path):
    hermes = json.loads((shared / "tokenizers/qwen2.5/tokenizer_config.json").read_bytes())["chat_template"]
    (unknown := tmp_path / "unknown.jinja").write_text(hermes.replace('"arguments": ', "~~ "))
    targets = shared / "tokenizers/qwen2.5", unknown, shared / "templates/qwen3.jinja", tiny.coded(tmp_path / "coded")
    done = tokaudit("check", *targets, "--select", CHECK, *BOTH, "--jobs", "1", "--format", "json", timeout=900)
    audits = json.loads(done.stdout)["audits"]
    qwen, odd, thinking, coded = ({each["id"]: each for each in audit["checks"]}[CHECK] for audit in audits)
    assert not qwen["findings"] and all("hermes" in each["parsers"]["tool"] for each in qwen["measures"]["runtimes"])
    assert [each["subjects"] for each in odd["findings"] if each["kind"] == "no-parser"] == [
        ["vllm tool"],
        ["sglang tool"],
    ]
    assert all("qwen3" in each["parsers"]["reasoning"] for each in thinking["measures"]["runtimes"])
    assert audits[3]["environment"]["remote_code"] == "confined"
    for each in coded["measures"]["runtimes"]:
        assert each["ids"]["outcome"] == "pass" and each["confinement"] == dict.fromkeys(
            ["limits", "landlock", "seccomp"]
        )


def test_the_server_option_speaks_to_vllm_and_asks_for_its_prompts(tmp_path):
    repo = tiny.byte_level(tmp_path / "repo").set("config.json", model_type="llama", architectures=["LlamaForCausalLM"])
    other = tiny.byte_level(tmp_path / "other").set("tokenizer_config.json", chat_template=f"Hm. {tiny.CHATML}")
    with servers.vllm(installed("vllm").python.executable, repo.path) as url:
        same, different = (run_check("server-parity", each, server=url) for each in (repo, other))
    assert kinds(same) == {"not-tested": "note"} and same.measures["not_tested"] == ["streaming"]
    assert kinds(different) == {"different-prompt": "error", "not-tested": "note"}


def test_all_downloads_no_gigabytes(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKAUDIT_CACHE_DIR", str(tmp_path / "cache"))
    result = run_audit(tiny.byte_level(tmp_path / "repo"), select=(CHECK,), runtime="all", offline=True).check(CHECK)
    rows = {each["name"]: each for each in result.measures["runtimes"]}
    assert all(
        " GB. Name it" in rows[name]["reason"] and rows[name]["ids"]["outcome"] == "skip" for name in ("vllm", "sglang")
    )


def test_a_named_environment_must_have_the_runtime(tmp_path):
    repo, other = tiny.byte_level(tmp_path / "repo"), installed("sglang").python.executable
    assert "has no vllm" in run_audit(repo, select=(CHECK,), runtime=f"vllm={other}").check(CHECK).reason
    with pytest.raises(UsageError, match="does not exist"):
        run_audit(repo, select=(CHECK,), runtime="vllm=/absent")
