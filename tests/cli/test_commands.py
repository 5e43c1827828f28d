import json

from support import tiny
from support.command import tokaudit
from tokaudit.catalog.registry import installed_checks
from tokaudit.core.version import VERSION


def test_version():
    assert VERSION in tokaudit("--version").stdout


def test_checks_lists_every_check():
    listing = tokaudit("checks").stdout
    assert [id for id in installed_checks() if id not in listing] == []


def test_explain_prints_the_docstring_or_suggests_an_id():
    assert "embedding" in tokaudit("explain", "id-range").stdout
    done = tokaudit("explain", "idrange")
    assert done.returncode == 2 and "id-range" in done.stderr


def test_encode_shows_every_path(tmp_path):
    done = tokaudit("encode", tiny.byte_level(tmp_path), "Hi there", "--format", "json")
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["agree"]) == (0, True)
    assert list(shown["results"]) == ["encode", "call", "batch", "chat", "chat-text", "tokenizers"]
    assert "".join(shown["pieces"]["call"]) == "Hi there"


def test_encode_exits_3_where_a_path_may_not_run(tmp_path):
    done = tokaudit("encode", tiny.coded(tmp_path), "Hi", "--no-remote-code", "--format", "json")
    shown = json.loads(done.stdout)
    assert (done.returncode, list(shown["results"]), list(shown["missing"])) == (3, ["tiktoken"], ["transformers"])
