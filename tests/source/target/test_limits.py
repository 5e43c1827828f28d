import json
import os
import struct
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import gguf_files, tiny
from support.command import tokaudit
from support.mock_hub import safetensors_header
from tokaudit.core.errors import Unavailable
from tokaudit.core.options import Options
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.target import limits
from tokaudit.source.target.source import Refused
from tokaudit.source.target.spec import parse_target

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on address space.")


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "model")


def sparse(repo, name, size, start=b""):
    os.truncate(repo.write(name, start).path / name, size)


def fifo(repo, name):
    (repo.path / name).unlink(missing_ok=True)
    os.mkfifo(repo.path / name)


def copied(target):
    with take_snapshot(parse_target(str(target), Options()), Options()) as snapshot:
        return set(snapshot.hashes)


def check_in_4_gb(*arguments):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))

    done = tokaudit("check", *arguments, "--format", "json", preexec_fn=cap)
    return done.returncode, json.loads(done.stdout)["audits"][0]


@on_linux
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda repo: sparse(repo, "tokenizer.json", 5 * 10**9), "tokenizer.json has 5,000,000,000 bytes, and the"),
        (lambda repo: repo.write("tokenizer.json", "[" * 100_000 + "]" * 100_000), "is nested 100,000 levels deep"),
        (lambda repo: repo.set("config.json", vocab_size=10**12), "vocab_size declares 1,000,000,000,000 embedding"),
        (lambda repo: fifo(repo, "tokenizer.json"), "tokenizer.json is a pipe"),
    ],
)
def test_the_command_refuses(repo, spoil, message):
    spoil(repo)
    code, audit = check_in_4_gb(repo)
    assert (code, audit["verdict"]) == (2, "unavailable")
    assert message in audit["reason"]


@on_linux
def test_code_that_allocates_without_end(tmp_path):
    repo = tiny.coded(tmp_path)
    # Untouched pages count against the cap, and cost the machine nothing.
    repo.append("tokenization_tiny.py", "\nheld = []\nwhile True:\n    held.append(bytes(2**26))\n")
    code, audit = check_in_4_gb(repo, "--select", "load", "--trust-remote-code")
    (finding,) = next(check for check in audit["checks"] if check["id"] == "load")["findings"]
    assert (code, finding["kind"]) == (1, "load-failed")
    assert "ran out of memory" in finding["message"]


def python_files(repo, size):
    repo.set("tokenizer_config.json", auto_map={"AutoTokenizer": ["a.T", "b.T"]})
    for name in ("a.py", "b.py"):
        sparse(repo, name, size)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda repo: [sparse(repo, f"vocab{n}", 2**29) for n in range(2)], "files have .* bytes in all"),
        (lambda repo: [repo.write(f"vocab{n}", "") for n in range(1000)], "files, and the limit is 1,000"),
        (lambda repo: python_files(repo, 3_000_000), "Python files have 6,000,000 bytes"),
        (lambda repo: repo.write("merges.txt", b"\n" * (limits.LINES + 1)), "8,388,609 lines"),
        (lambda repo: repo.write("vocab.json", b"[]," * 2**23), "25,165,824 brackets"),
        (lambda repo: repo.set("config.json", text_config={"vocab_size": 10**400}), r"over 10\^30 embedding rows"),
        (lambda repo: repo.write("model.safetensors", safetensors_header({"wte.weight": (10**12, 1)})), "token table"),
        (lambda repo: sparse(repo, "model.safetensors", 2**31, struct.pack("<Q", 2**30) + b"{"), "header of model"),
        (lambda repo: sparse(repo.write("a.safetensors", ""), "b.safetensors.index.json", 2**30), "index.json has"),
        (lambda repo: fifo(repo, "model.safetensors"), "is a pipe"),
    ],
)
def test_each_limit(repo, spoil, message):
    spoil(repo)
    with pytest.raises(Refused, match=message):
        copied(repo)


def test_no_folder_goes_unseen(repo, monkeypatch):
    for number in range(2_100):
        (repo.path / f"a{number}").mkdir()
    assert "additional_chat_templates/b.jinja" in copied(repo.write("additional_chat_templates/b.jinja", "b"))
    monkeypatch.setattr("tokaudit.source.target.limits.FOLDERS", 2_000)
    with pytest.raises(Refused, match="folders, and the limit is 2,000"):
        copied(repo)


def test_a_folder_that_cannot_be_listed_is_refused_only_if_it_is_needed(repo, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith(("private", "additional_chat_templates")):
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert "tokenizer.json" in copied(repo.write("private/notes.txt", ""))
    with pytest.raises(Unavailable, match="could not be listed"):
        copied(repo.write("additional_chat_templates/b.jinja", "b"))


def test_files_that_are_not_read_have_no_limit(repo):
    before = copied(repo)
    sparse(repo, "model.safetensors", 5 * 10**9, safetensors_header({"wte.weight": (9, 4)}))
    sparse(repo, "modeling.py", 10**9)
    repo.write("trainer_state.json", "[" * 1000)
    assert copied(repo) == before


def test_a_gguf_length_is_refused_only_if_the_file_could_hold_it(repo):
    start = b"GGUF" + struct.pack("<IQQ", 3, 0, 2**20)
    assert copied(repo.write("model.gguf", start).path / "model.gguf") == {"model.gguf"}
    sparse(repo, "model.gguf", 2**30, start)
    with pytest.raises(Refused, match="1,048,576 metadata keys, and the limit is 65,536"):
        copied(repo.path / "model.gguf")


def test_vectors_names_the_cause_of_a_truncated_gguf(tmp_path):
    pytest.importorskip("xllamacpp")
    gguf_files.write(path := tmp_path / "model.gguf")
    os.truncate(path, 500)
    done = tokaudit("vectors", path)
    assert done.returncode == 3
    assert "model.gguf cannot be read (it is truncated" in " ".join(done.stderr.split())


@settings(max_examples=50, derandomize=True, database=None, deadline=None)
@given(st.lists(st.text('[]{}",\\a'), max_size=4))
def test_nesting_is_exact_whatever_the_strings_hold(strings):
    value = strings
    for _ in range(limits.JSON_DEPTH - 1):
        value = {"".join(strings): value}
    limits.require_json("a.json", json.dumps(value).encode())
    with pytest.raises(Refused, match="129 levels"):
        limits.require_json("a.json", json.dumps([value]).encode())
