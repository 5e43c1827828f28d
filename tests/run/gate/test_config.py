import json
import re
from pathlib import Path

import pytest

from support.command import tokaudit as command
from tokaudit import UsageError, audit
from tokaudit.run.gate.config import configured

IGNORE = '[[ignore]]\ncheck = "id-range"\nreason = "Never typed."\n'


def read(text, name="tokaudit.toml", **given):
    Path(name).write_text(text)
    return configured(given, discover=True)


def gated(repo, text, **options):
    Path("gate.toml").write_text(text)
    return audit(repo, config=Path("gate.toml"), static=True, **options)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_command_finds_the_config_and_what_is_typed_wins(stray):
    Path("tokaudit.toml").write_text('static = true\nfail-on = "note"\n[severity]\nid-range = "warning"\n')
    done = command("check", stray, "--format", "json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["audits"][0]["environment"]["transformers"]) == (1, None)
    assert "sets static, and lowers the severity of id-range" in report["notices"][0]
    assert command("check", stray, "--fail-on", "error").returncode == 0


def test_the_api_reads_only_a_config_that_it_is_given(stray):
    Path("tokaudit.toml").write_text(IGNORE)
    assert audit(stray, static=True).exit_code == 1
    report = audit(stray, static=True, config="tokaudit.toml")
    assert (report.exit_code, report.audits[0].check("id-range").findings[0].ignored) == (0, "Never typed.")


def test_pyproject_serves_unless_there_is_a_file_of_our_own():
    assert read("not toml", "pyproject.toml")[0].seed == 0
    assert read("[project]\ndependencies = ['tokaudit']", "pyproject.toml")[0].seed == 0
    with pytest.raises(UsageError, match=r"has no \[tool.tokaudit\]"):
        configured({"config": "pyproject.toml"})
    assert read("[tool.tokaudit]\nseed = 4", "pyproject.toml")[0].seed == 4
    assert read("seed = 5")[0].seed == 5


def test_given_options_win_even_where_they_are_defaults():
    text = 'seed = 3\nstatic = true\nskip = ["load", "framing"]\nfail_on = "note"'
    options, _ = read(text, seed=0, deep=True, select="load")
    assert (options.seed, options.static, options.skip, options.fail_on) == (0, False, ("framing",), "note")


@pytest.mark.parametrize(
    ("skip", "select", "stays"),
    [
        ("load", "load/empty", False),
        ("load/empty", "load/empty", False),
        ("load/empty", "load", True),
        ("load/empty", "load/encoding", True),
    ],
)
def test_a_typed_select_overrides_only_a_skip_that_would_hide_it(skip, select, stays):
    assert read(f'skip = ["{skip}"]', select=select)[0].skip == (skip,) * stays


def test_paths_are_relative_to_the_config():
    Path("ci").mkdir()
    options, _ = read('corpus = "../a.txt"\nbaseline = "b.json"', "ci/gate.toml", config="ci/gate.toml")
    assert (Path(*options.corpus), Path(options.baseline)) == (Path("ci/../a.txt"), Path("ci/b.json"))


def test_a_config_that_was_only_found_reads_nothing_outside_its_folder(tmp_path):
    Path("link.txt").symlink_to(tmp_path.parent / "private.txt")
    for name in ("../private.txt", "link.txt"):
        with pytest.raises(UsageError, match="outside this folder"):
            read(f'corpus = ["{name}"]')


@pytest.mark.parametrize("key", ["corpus", "baseline"])
@pytest.mark.parametrize("name", [".git/config", "data/../.git/config", "sub/.git/config", ".GIT/config", "link.txt"])
def test_a_config_that_was_only_found_reads_nothing_in_git(key, name):
    Path("link.txt").symlink_to(".git/config")
    with pytest.raises(UsageError, match=r"into \.git.* --config"):
        read(f'{key} = "{name}"')
    assert name in str(getattr(read(f'{key} = "{name}"', config="tokaudit.toml")[0], key))


def test_a_config_that_was_only_found_reads_an_annexed_file():
    Path("rows.txt").symlink_to(".git/annex/objects/ab/rows.txt")
    assert read('corpus = ["rows.txt", ".github/rows.txt"]')[0].corpus == ("rows.txt", ".github/rows.txt")


def test_static_and_corpus_each_override_the_others_key():
    options, config = read('corpus = "a.txt"', static=True)
    assert options.corpus == () and config.notices == ("--static left the corpus of tokaudit.toml unread.",)
    assert not read("static = true", corpus=["a.txt"])[0].static


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("selct = []", "Did you mean select?"),
        ('skip = ["id-rang"]', "Did you mean id-range?"),
        ('select = ["id-range/past-tabel"]', "Did you mean id-range/past-table?"),
        (IGNORE.replace("id-range", "id-range/past-table") + 'kind = "past-table"', "names a kind twice"),
        ('[severity]\nid-rang = "note"', "Did you mean id-range?"),
        ('[severity]\nload = "off"', '"error", "warning" or "note"'),
        (IGNORE.replace("id-range", "id-rang"), "Did you mean id-range?"),
        (IGNORE + 'subject = ["a"]', "Did you mean subjects?"),
        (IGNORE + "subjects = []", "one or more strings"),
        (IGNORE.replace("Never typed.", " "), "reason in ignore 1 takes"),
        ('[[ignore]]\ncheck = "load"', "needs a reason"),
        ('ignore = ["load"]', "[[ignore]]"),
        ('plugin = ["rule.py"]', "neither load code nor grant trust"),
        ("trust_remote_code = true", "neither load code nor grant trust"),
        ('static = "false"', "true or false"),
        ("seed = true", "a whole number"),
        ("seed = nan", "a whole number"),
        ("vocab-size = 0", "a positive whole number"),
        ("[tool.tokaudit]\n" + IGNORE, "outside [tool.tokaudit]"),
        ("seed = \n", "line 1"),
    ],
)
def test_a_wrong_config_names_the_cause(text, said):
    with pytest.raises(UsageError, match=r"tokaudit\.toml.*" + re.escape(said)):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        IGNORE,
        IGNORE.replace("id-range", "id-range/past-table"),
        'skip = ["id-range"]',
        'skip = ["id-range/past-table"]',
        'select = ["load"]',
        "vocab-size = 100000",
        '[severity]\n"id-range/past-table" = "note"',
        'baseline = "known.json"',
    ],
)
def test_no_ignores_drops_each_suppression(stray, text):
    audit(stray, static=True, write_baseline="known.json")
    assert gated(stray, text).exit_code == 0
    assert gated(stray, text, no_ignores=True).exit_code == 1


def test_subjects_must_cover_the_finding(stray):
    text = IGNORE + 'kind = "past-table"\nsubjects = ["<|one|>"]\n'
    assert gated(stray, text).exit_code == 0
    stray.add_token("<|two|>", grow=False)
    report = gated(stray, text)
    assert report.exit_code == 1 and "does not name <|two|>" in report.notices[0]
    assert gated(stray, text + text.replace("one", "two")).exit_code == 0


def test_a_config_saved_elsewhere_reads_the_same(resave):
    clean = read("seed = 2\n" + IGNORE + 'subjects = [\n"a",\n]\n')
    resave(Path("tokaudit.toml"))
    assert configured({}, discover=True) == clean


def test_the_manuals_example_is_valid():
    manual = (Path(__file__).parents[3] / "docs/gate.md").read_text("utf-8")
    options, config = read(re.search(r"```toml\n(.*?)```", manual, re.S)[1])
    assert options.baseline and config.ignores and config.severities


def test_a_config_that_cannot_be_used_is_not_passed_over():
    with pytest.raises(UsageError, match="must be one table"):
        read('[[tool.tokaudit]]\nfail-on = "note"', "pyproject.toml")
    Path("tokaudit.toml").symlink_to("gone.toml")
    with pytest.raises(UsageError, match="not a regular file"):
        configured({}, discover=True)
