"""No credential in an address reaches a message or a report."""

import json
import traceback

import pytest

import tokaudit
from support import tiny
from support.command import tokaudit as command
from support.mock_hub import mock_hub
from tokaudit.core.masking import masked
from tokaudit.report.formats import FORMATS

SECRET = "CANARY"


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path / "home") as hub:
        yield hub


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at http://me:pw@mirror:80/hub, as me@work", "at http://***@mirror:80/hub, as me@work"),
        ("https://token@mirror/org/name@v2", "https://***@mirror/org/name@v2"),
        ("socks5://me:p/s #?@proxy", "socks5://***@proxy"),
        ("socks5://me:p@ss@proxy", "socks5://***@proxy"),
        ("tcp://me:123@[::1]:8786", "tcp://***@[::1]:8786"),
        ("at me:pw@scheduler:8786 ('me:p/w@proxy.test')", "at ***@scheduler:8786 ('***@proxy.test')"),
        ("(https://cdn.test/a?Signature=s&Expires=1).", "(https://cdn.test/a?***)."),
    ],
)
def test_credentials_are_masked(text, shown):
    assert masked(text) == masked(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "hf://gpt2@v2",
        "https://huggingface.co/org/name@v2",
        "org/name:Q4_K_M@v1.beta",
        "http://127.0.0.1:8000 serves org/name@v2",
        "http://[::1]:8000/@scope/name",
        r"C:\models\name@2.old",
        "run:3@main",
        "Is it https://huggingface.co/org? Ask me@work.test",
    ],
)
def test_other_text_is_kept(text):
    assert masked(text) == text


@pytest.mark.parametrize("password", [SECRET, f"{SECRET}/{SECRET}#", f"{SECRET}@{SECRET} {SECRET}"])
def test_a_mirrors_password_reaches_no_format(hub, tmp_path, password):
    hub.stop()
    files = [tmp_path / f"report{each.extension}" for each in FORMATS.values() if each.extension]
    endpoint = {"HF_ENDPOINT": hub.url.replace("//", f"//me:{password}@")}
    done = command("check", "org/name", "--format=github", *(f"--report={file}" for file in files), env=endpoint)
    assert done.returncode == 2 and "org/name" in done.stderr
    assert SECRET not in "".join([done.stdout, done.stderr, *(file.read_text("utf-8") for file in files)])


def test_a_target_typed_with_credentials_is_named_without_them(hub, tmp_path):
    repo = tiny.byte_level(tmp_path / "model")
    hub.publish("org/name", {file.name: file.read_bytes() for file in repo.path.iterdir()})
    target = f"https://me:{SECRET}@huggingface.co/org/name?token={SECRET}"
    report = tokaudit.audit(target, target.replace("huggingface.co", "127.0.0.1"), static=True, jobs=1)
    assert [audit.verdict for audit in report.audits] == ["pass", "unavailable"]
    shown = [repr(report), str(report), repr(tokaudit.diff(target, repo.path)), command("vectors", target).stdout]
    assert [("***@huggingface.co" in each, SECRET in each) for each in shown] == [(True, False)] * 4


def test_an_error_and_its_traceback_hold_no_password(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub.url.replace("//", f"//me:{SECRET}@"))
    with pytest.raises(tokaudit.TokauditError, match="not found") as raised:
        tokaudit.diff("org/old", "org/new")
    assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_a_schedulers_password_is_masked(hub, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("tokaudit.run.fleet.cluster._CONNECT_SECONDS", 0.2)
    # Dask refuses the scheme before it looks up any host.
    with pytest.raises(tokaudit.UsageError, match="No Dask scheduler") as raised:
        tokaudit.audit("org/name", dask=f"unknown://me:{SECRET}@127.0.0.1:{hub.server_port}")
    assert SECRET not in str(raised.value)


def test_a_token_that_looks_like_an_address_is_reported_as_it_is(tmp_path):
    token = "http://me:pw@a.test/?q=1"
    repo = tiny.byte_level(tmp_path)
    repo.add_token(token, grow=False)
    report = tokaudit.audit(repo.path, select=["id-range"])
    (finding,) = report.findings
    assert token in finding.message and (finding.subjects, finding.witness.text) == ((token,), token)
    assert token in json.dumps(report.to_dict()) and token in str(report)
