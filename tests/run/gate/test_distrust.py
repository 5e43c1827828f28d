import pytest

import tokaudit
from support import tiny
from tokaudit.run.gate.config import configured

SKIP = 'skip = ["repo-code"]\n'


@pytest.fixture
def target(tmp_path, monkeypatch):
    (tmp_path / "target" / "inner").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "target"


def read(target, **given):
    return configured({"profile": "security", **given}, discover=True, targets=[str(target)])


@pytest.mark.parametrize("folder", [".", "inner"])
@pytest.mark.parametrize(("name", "head"), [("tokaudit.toml", ""), ("pyproject.toml", "[tool.tokaudit]\n")])
def test_the_working_directory_may_be_the_targets(target, monkeypatch, folder, name, head):
    (target / folder / name).write_text(head + SKIP)
    monkeypatch.chdir(target / folder)
    options, config = read(target)
    assert not options.skip and name in config.notices[0]
    assert read(target, profile=None)[0].skip == ("repo-code",)


def test_links_in_either_direction_belong_to_the_target(target, tmp_path):
    (target / "own.toml").write_text("broken [")
    (tmp_path / "mine.toml").write_text(SKIP)
    (tmp_path / "in.toml").symlink_to(target / "own.toml")
    (target / "out.toml").symlink_to(tmp_path / "mine.toml")
    for name in ("in.toml", "target/out.toml", "target/inner/../own.toml"):
        options, config = read(target, config=name)
        assert not options.skip and config.notices
    assert read(target, config="target/../mine.toml")[0].skip == ("repo-code",)


def test_an_outside_config_counts_but_not_its_baseline_inside(target, tmp_path):
    (tmp_path / "tokaudit.toml").write_text(SKIP + 'baseline = "target/accepted.json"')
    options, config = read(target)
    assert (options.skip, options.baseline) == (("repo-code",), None)
    assert "baseline" in config.notices[0]


def test_the_hub_cache_belongs_to_a_hub_target(tmp_path):
    assert read("org/name", config=tmp_path / "models--org--name/snapshots/a/tokaudit.toml")[1].notices


def test_a_targets_baseline_hides_nothing(target):
    options = {"static": True, "vocab_size": 5, "select": "id-range"}
    tokaudit.audit(tiny.byte_level(target), write_baseline=target / "accepted.json", **options)
    assert tokaudit.audit(target, baseline=target / "accepted.json", **options).verdict == "pass"
    report = tokaudit.audit(target, baseline=target / "accepted.json", profile="security", **options)
    assert report.verdict == "fail" and "ignored the baseline" in report.notices[0]
