"""`--command`: an implementation of the user's own."""

import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import tiny
from support.auditing import kinds
from support.command import command, tokaudit
from support.processes import descendants, eventually, survivors
from support.runtimes import CHECK, row
from tokaudit.testing import run_audit

TESTS = Path(__file__).parents[2]


def port(fault):
    return [sys.executable, str(TESTS / "support/port.py"), fault]


def held(repo, fault, **options):
    return run_audit(repo, select=(CHECK,), command=shlex.join(port(fault)), **options).check(CHECK)


def replies(finding, fault):
    done = subprocess.run([sys.executable, "-c", finding.reproduce, *port(fault)], capture_output=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "repo")


@pytest.mark.parametrize(("fault", "others"), [("none", "pass"), ("only-encodes", "skip")])
def test_a_faithful_one_passes(repo, fault, others):
    result = held(repo, fault, vocab_size=512)
    assert (result.status, kinds(result), row(result, "command")) == ("pass", {}, ("pass", others, others))


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("cuts-characters", "different-text", "when it streams"),
        ("never-skips", "different-text", "when special tokens are skipped"),
        ("drops-system", "different-prompt", "a plain conversation"),
        ("cuts-long-text", "different-ids", "ordinary text"),
    ],
)
def test_a_fault_is_one_finding_whose_lines_show_it(repo, fault, kind, words):
    (finding,) = held(repo, fault).findings
    assert finding.kind == kind and finding.severity != "note" and words in finding.message
    assert replies(finding, fault) != replies(finding, "none")


def test_a_cache_is_shown_by_the_lines_that_fill_it(tmp_path):
    (finding,) = held(
        tiny.sentencepiece(tmp_path).set("tokenizer_config.json", chat_template=None), "forgets-flag"
    ).findings
    first, second = replies(finding, "forgets-flag")
    assert finding.kind == "stale-cache" and first == second


def test_the_input_that_kills_it_is_the_finding(repo):
    finding = held(repo, "dies-on-text").findings[0]
    assert (
        finding.kind == "encode-fails"
        and finding.witness.text in ("7", "a7")
        and "panicked at digit" in finding.message
    )
    rows = len(repo.vocabulary())
    (finding,) = held(repo, "dies-on-spare-row", vocab_size=rows + 60).findings
    assert (finding.kind, finding.witness.ids) == ("decode-fails", [rows]) and "signal 6" in finding.message


def test_so_is_one_on_which_it_hangs(repo):
    finding = held(repo, "hangs-on-text", timeout=2).findings[0]
    assert finding.kind == "encode-fails" and "東" in finding.witness.text and "hangs" in finding.message


@pytest.mark.parametrize(
    ("fault", "words"),
    [("silent", "Flush stdout"), ("floods", "no line break"), ("logs", "logs to stderr"), ("strings", "a list of ids")],
)
def test_one_that_does_not_speak_the_protocol_is_told_why(repo, fault, words):
    result = held(repo, fault, timeout=3)
    assert result.status == "blocked" and words in result.reason and not result.findings


def test_one_that_does_not_exist_blocks_and_no_report_holds_its_words(repo):
    assert "could not start" in run_audit(repo, select=(CHECK,), command="./absent").check(CHECK).reason
    secret = shlex.join(["env", "KEY=CANARY", *port("cuts-characters")])
    done = tokaudit("check", repo, "--select", CHECK, "--command", secret, "--format", "json")
    assert done.returncode == 1 and "CANARY" not in done.stdout


@pytest.mark.parametrize("setting", ['command = "touch ran"', 'runtime = ["vllm=./env"]'])
def test_a_config_starts_no_program(repo, setting):
    (config := repo.path / "tokaudit.toml").write_text(setting)
    assert tokaudit("check", repo, "--config", config).returncode == 2


def test_each_of_several_targets_gets_its_own_folder(repo, tmp_path):
    other = tiny.wordpiece(tmp_path / "other")
    assert tokaudit("check", repo, other, "--select", CHECK, "--command", shlex.join(port("none"))).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_that_it_starts_outlives_the_audit(repo, ending):
    def sleeps():
        names = (Path(f"/proc/{pid}/comm") for pid in descendants(process.pid))
        return any(name.exists() and name.read_text() == "sleep\n" for name in names)

    arguments = command("check", repo, "--select", CHECK, "--command", shlex.join(port("silent")))
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        eventually(sleeps, 60)
        started = descendants(process.pid)
        process.send_signal(ending)
    assert not survivors(started)


def test_the_example_in_the_docs_passes(repo, tmp_path):
    (source,) = re.findall(r"```python\n(.*?)```", (TESTS.parent / "docs/serve.md").read_text("utf-8"), re.DOTALL)
    (script := tmp_path / "port.py").write_text(source)
    result = run_audit(repo, select=(CHECK,), command=shlex.join([sys.executable, str(script)])).check(CHECK)
    assert source.count("\n") < 30 and row(result, "command") == ("pass", "pass", "skip")
