import pytest

from support import reports
from tokaudit.core.finding import Location
from tokaudit.report.formats.places import Place, Places


@pytest.mark.parametrize(
    ("git", "cwd", "target", "expected"),
    [
        ("repo", "repo", "models/a b/", "models/a b/"),
        ("repo", "repo/models", "a b/vocab.json", "models/a b/"),
        ("repo", "repo/models/a b", ".", "models/a b/"),
        ("repo", ".", "~/repo/models/a b", "models/a b/"),
        ("other", "repo/models", "a b", "a b/"),
        ("other", "other", "../repo/models/a b", ""),
        ("repo", "repo", "example/model", ""),
    ],
)
def test_paths_start_at_the_repository(tmp_path, monkeypatch, git, cwd, target, expected):
    (tmp_path / "repo/models/a b").mkdir(parents=True)
    (tmp_path / "repo/models/a b/vocab.json").touch()
    (tmp_path / git / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / cwd)
    monkeypatch.setenv("HOME", str(tmp_path))
    places = Places(reports.audit(target=target, subfolder="tokenizer_2"))
    assert places.of(Location("vocab.json", 7)) == Place(f"{expected}tokenizer_2/vocab.json", 7)


def test_a_finding_without_a_place_gets_a_file_that_was_read():
    places = Places(reports.audit(files={"vocab.txt": ""}))
    assert places.of(None) == places.of(Location("vocab.txt")) == Place("vocab.txt", 1)
