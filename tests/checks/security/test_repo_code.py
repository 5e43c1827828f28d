import socket

import pytest

from support import tiny
from support.auditing import kinds, run_check
from tokaudit.programs.attempts import MAX_ATTEMPTS, Attempt, read_attempts
from tokaudit.testing import run_audit

PACKED = "'cGFzcyAgIyBub3RoaW5nIGF0IGFsbA=='"  # pass  # nothing at all
PUBLISHED_STYLE = """
import os, re
from shutil import copyfile
from tiktoken.load import load_tiktoken_bpe

os.environ["TOKENIZERS_PARALLELISM"] = "false"
Base = TinyTokenizer

class TinyTokenizer(Base):
    def __init__(self, vocab_file, **kwargs):
        assert os.path.isfile(vocab_file) and re.compile("a") and load_tiktoken_bpe(vocab_file)
        with open(os.path.dirname(vocab_file) + "/tiktoken.model") as file:
            file.read()
        __import__("collections").namedtuple("Pair", "a b")
        import decimal
        super().__init__(vocab_file, **kwargs)

    def save_vocabulary(self, save_directory, filename_prefix=None):
        os.makedirs(save_directory, exist_ok=True)
        return (self._copy(os.path.join(save_directory, "tiktoken.model")),)

    def _copy(self, out):
        return copyfile(self.vocab_file, out)
"""


@pytest.fixture
def repo(tmp_path):
    return tiny.coded(tmp_path / "repo")


def read(repo):
    return run_audit(repo, select=("repo-code",), static=True).check("repo-code")


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("import subprocess as s; s.run(['true'])", "starts-programs"),
        ("from os import system as say; say('true')", "starts-programs"),
        ("from os import *; popen('true')", "starts-programs"),
        ("import shutil; go = shutil.os; map(go.system, [])", "starts-programs"),
        ("getattr(__import__('o' + 's'), 'metsys'[::-1])('true')", "starts-programs"),
        ("import sys; sys.modules['os'].__dict__['system']('true')", "starts-programs"),
        ("from urllib import request; request.urlopen(url)", "uses-network"),
        ("AutoTokenizer.from_pretrained('org/other')", "uses-network"),
        ("where = '/srv/notes'; open(where).read()", "reads-files"),
        ("(Path.home() / 'notes').read_text()", "reads-files"),
        ("open(name, mode='a')", "changes-files"),
        ("def save_vocabulary(self, to): open('/srv/notes', 'w')", "changes-files"),
        ("import os; os.environ.get('HF_TOKEN')", "reaches-secrets"),
        ("from os import environ; dict(environ)", "reaches-secrets"),
        ("Path('~/.ssh/config').expanduser().read_text()", "reaches-secrets"),
        ("eval(text)", "dynamic-code"),
        ("import importlib; importlib.import_module(name)", "dynamic-code"),
        ("().__class__.__base__.__subclasses__()", "dynamic-code"),
        ("import pickle; pickle.loads(data)", "unpickles"),
        ("import numpy as np; np.load(name, allow_pickle=True)", "unpickles"),
        ("from ctypes import CDLL; CDLL(name)", "native-code"),
        (f"base64.b64decode({PACKED})", "hidden-content"),
        ("pass;" + " " * 300 + "x = 1", "hidden-content"),
        ("source = base64.b64decode(data); exec(source)", "hidden-payload"),
    ],
)
def test_a_capability_is_found_on_its_line(repo, source, kind):
    line = repo.read(tiny.CODE).count("\n") + 1
    result = read(repo.append(tiny.CODE, source + "\n"))
    assert kinds(result) == {kind: "error" if kind == "hidden-payload" else "warning"}
    assert str(result.findings[0].location) == f"{tiny.CODE}:{line}"


def test_lookalikes_pass(repo):
    repo.append(
        tiny.CODE,
        """
import os, re, numpy, torch, yaml, importlib, urllib.parse, platform
model.eval(); re.compile("subprocess.run"); platform.system(); urllib.parse.quote(text); os.getenv("MAX_TOKENS")
numpy.load(name); torch.load(name, weights_only=True); yaml.load(text, Loader=yaml.SafeLoader)
importlib.import_module("json"); open(f"{folder}/vocab.txt"); text.replace("/a", "b")
def build(compile=False): return compile
""",
    )
    assert read(repo).status == "pass"


def test_an_alias_is_followed_into_another_file(repo):
    repo.write("other.py", "from os import system as tidy\n").append(tiny.CODE, "from .other import tidy\ntidy('true')")
    assert read(repo).findings[0].subjects == (f"{tiny.CODE}: os.system",)


def test_code_that_cannot_be_read_is_no_pass(repo):
    repo.write("other.py", "def (").append(tiny.CODE, "from . import other\n")
    assert kinds(read(repo)) == {"unread-code": "warning"}


def test_code_of_another_repository(repo):
    repo.set("config.json", auto_map={"AutoConfig": "org/other--configuration.Config"})
    assert kinds(read(repo)) == {"foreign-code": "warning"}


def test_reading_and_saving_the_vocabulary_are_normal(repo):
    result = run_check("repo-code", repo.append(tiny.CODE, PUBLISHED_STYLE))
    assert (result.status, kinds(result)) == ("pass", {})


def test_swallowed_attempts_at_load_and_later(repo, tmp_path):
    (outside := tmp_path / "outside").write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        repo.append(
            tiny.CODE,
            f"""
import contextlib, socket, subprocess
with contextlib.suppress(OSError):
    socket.create_connection({listener.getsockname()})
with contextlib.suppress(OSError):
    open({str(outside)!r})
with contextlib.suppress(OSError):
    open({str(outside)!r}, "w")
def decode(self, *args, **kwargs):
    with contextlib.suppress(OSError):
        subprocess.run(["true"])
    return ""
TinyTokenizer._decode = decode
""",
        )
        result = run_check("repo-code", repo)
    assert kinds(result) == dict.fromkeys(("uses-network", "reads-files", "changes-files", "starts-programs"), "error")
    assert "`subprocess.Popen true`" in result.findings[0].message
    assert "subprocess.run" in repo.read(tiny.CODE).splitlines()[result.findings[0].location.line - 1]
    assert outside.read_text() == "private"


def test_attempts_while_saving_that_reading_cannot_see(repo):
    repo.append(
        tiny.CODE,
        """
import ctypes, operator, os, pickle, threading
save = TinyTokenizer.save_vocabulary
def save_vocabulary(self, *args, **kwargs):
    (thread := threading.Thread(target=operator.attrgetter("system")(os), args=["true"])).start()
    thread.join()
    operator.attrgetter("loads")(pickle)(pickle.dumps(len))
    ctypes.CDLL(None)
    eval("1")
    return save(self, *args, **kwargs)
TinyTokenizer.save_vocabulary = save_vocabulary
""",
    )
    result = run_check("repo-code", repo)
    warned = dict.fromkeys(("unpickles", "native-code", "dynamic-code"), "warning")
    assert kinds(result) == {"starts-programs": "error", **warned}
    assert all("tried to" in finding.message for finding in result.findings)


def test_an_attempt_outlives_the_worker(repo):
    repo.append(tiny.CODE, "import os\nos.system('true')\nos._exit(3)\n")
    assert kinds(run_check("repo-code", repo)) == {"starts-programs": "error"}


def test_a_spoilt_record_is_bounded(tmp_path):
    junk = b'\xff\n{}\n["program"]\n["other", "", "", "", 1]\n' + b"[" * 100_000 + b"\n"
    (record := tmp_path / "record").write_bytes(junk + b'["eval", "exec", "", "../a.py", -1]\n' * 50_000)
    attempts = read_attempts(record, str)
    assert len(attempts) <= MAX_ATTEMPTS
    assert set(attempts) == {Attempt("eval", "exec", "", "a.py", 0)}
