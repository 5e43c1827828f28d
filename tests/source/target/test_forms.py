"""Every way to write a target, from the words to the report."""

import pytest

import tokaudit
from support import tiny
from support.mock_hub import mock_hub


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    repo = tiny.byte_level(tmp_path / "my model")
    repo.add_token("<|stray|>", grow=False)
    return repo


def strays(target):
    (result,) = tokaudit.audit(target, static=True).audits
    assert result.target == target and result.reason is None
    return result.check("id-range").findings[0].subjects


@pytest.mark.parametrize("target", ["my model", "my model/", "~/my model/", "./my model/tokenizer.json"])
def test_local(repo, target):
    assert strays(target) == ("<|stray|>",)


@pytest.mark.parametrize(
    "target",
    [
        *("org/name", "org/name/", "org/name@refs/pr/3", "org/name@refs/pr/3/", "hf://org/name/"),
        *("hf://org/name@v2/a b/", "https://huggingface.co/org/name/"),
        "https://huggingface.co/org/name/tree/v2/a%20b",
        "https://huggingface.co/org/name/blob/refs%2Fpr%2F3/tokenizer.json",
    ],
)
def test_hub(repo, target, tmp_path):
    files = {path.name: path.read_bytes() for path in repo.path.iterdir()}
    with mock_hub(tmp_path / "home") as hub:
        if "v2" in target:
            hub.publish("org/name", {f"a b/{name}": data for name, data in files.items()}, "v2")
        else:
            hub.publish("org/name", files, "refs/pr/3" if "refs" in target else "main")
        assert strays(target) == ("<|stray|>",)


@pytest.mark.parametrize("file", ["tokenizer.json", "tokenizer_config.json", "config.json"])
def test_json_with_a_byte_order_mark(repo, file):
    (result,) = tokaudit.audit(repo.write(file, "\ufeff" + repo.read(file)), static=True).audits
    (found,) = result.check("load").findings
    assert (found.severity, found.location.file) == ("error", file) and "byte order mark" in found.message
