import pytest

from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.masking import masked
from tokaudit.core.options import Options
from tokaudit.source.target.spec import Target, parse_target


@pytest.fixture(autouse=True)
def in_an_empty_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.mark.parametrize(
    ("text", "repo_id", "revision", "subfolder"),
    [
        ("gpt2", "gpt2", None, None),
        ("org/name-1.5", "org/name-1.5", None, None),
        ("org/name@v1", "org/name", "v1", None),
        ("org/name@refs/pr/3", "org/name", "refs/pr/3", None),
        ("huggingface.co/org/name/?library=x", "org/name", None, None),
        ("https://huggingface.co/org/name.git", "org/name", None, None),
        ("https://huggingface.co/gpt2/tree/main", "gpt2", "main", None),
        ("https://huggingface.co/org/name/tree/refs%2Fpr%2F3/a/b", "org/name", "refs/pr/3", "a/b"),
        ("https://huggingface.co/org/name/blob/refs/pr/3/tokenizer.json", "org/name", "refs/pr/3", None),
        ("https://hf.co/org/name/resolve/v1/a%20b/vocab.txt?download=true", "org/name", "v1", "a b"),
        ("hf://org/name/a/b", "org/name", None, "a/b"),
        ("hf://org/name@refs/pr/3/a/tokenizer.json", "org/name", "refs/pr/3", "a"),
    ],
)
def test_hub_forms(text, repo_id, revision, subfolder):
    assert parse_target(text, Options()) == Target(masked(text), None, repo_id, revision, subfolder)


@pytest.mark.parametrize("text", ["org/name", "~/org/name/", "./org/name/my vocab.txt"])
def test_an_existing_path_means_its_folder(text, tmp_path):
    folder = tmp_path / "org/name"
    folder.mkdir(parents=True)
    (tmp_path / "blob").touch()
    (folder / "my vocab.txt").symlink_to(tmp_path / "blob")
    assert parse_target(text, Options(subfolder="./a/")) == Target(text, folder.resolve(), None, None, "a")


@pytest.mark.parametrize("text", ["./x", "../x/y", "~/x", "~no-one/x", "x/", "a/b/c", "a b", "a/vocab.json", "x" * 300])
def test_a_missing_path_is_not_a_hub_id(text):
    with pytest.raises(Unavailable, match="no such folder"):
        parse_target(text, Options())


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "not a target"),
        (".", {"revision": "main"}, "for Hub targets"),
        (".", {"subfolder": "a/../.."}, "outside"),
        ("org/name", {"subfolder": "/a"}, "outside"),
        ("hf://org/name/%2E%2E/x", {}, "outside"),
        ("org/name@", {}, "not a revision"),
        ("org/name@../../x", {}, "not a revision"),
        ("org/name@a", {"revision": "b"}, "Give one of them"),
        ("https://example.com/org/name", {}, "not an address on huggingface.co"),
        ("https://huggingface.co/datasets/org/name", {}, "not a model"),
        ("https://huggingface.co/", {}, "does not name a model"),
    ],
)
def test_bad_usage(text, options, message):
    with pytest.raises(UsageError, match=message):
        parse_target(text, Options(**options))
