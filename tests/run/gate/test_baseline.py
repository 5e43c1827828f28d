import json
import shutil
from pathlib import Path

import pytest

from support import tiny
from support.command import tokaudit as command
from support.repo import Repo
from tokaudit import UsageError, audit
from tokaudit.core.finding import is_among

KNOWN = Path("known.json")


def static(*targets, **options):
    return audit(*targets, static=True, **options)


def verdicts(report):
    return [each.verdict for each in report.audits]


def test_kimi_k3_passes_anywhere_until_an_eighth_token_strays(shared, tmp_path, monkeypatch):
    k3, known = shared / "tokenizers" / "kimi-k3", tmp_path / KNOWN
    select = ("load", "id-range", "path-agreement")
    written = audit(k3, select=select, write_baseline=known)
    assert written.exit_code == 0 and [each for each in written.findings if each.severity == "error"]
    copy = Repo(shutil.copytree(k3, tmp_path / "clone", copy_function=shutil.copyfile))
    done = command("check", ".", "--select", ",".join(select), "--seed", 7, "--baseline", known, cwd=copy.path)
    assert done.returncode == 0, done.stdout
    copy.replace("tokenization_kimi.py", '"<|im_middle|>",', '"<|im_middle|>", "<|eighth|>",')
    grown = static(copy, select="id-range", baseline=known)
    assert grown.exit_code == 1 and "has grown since the baseline, by <|eighth|>" in grown.notices[0]


def test_the_file_holds_no_path_and_changes_only_with_a_defect(stray, tmp_path):
    static(stray, write_baseline=KNOWN)
    before = KNOWN.read_text()
    moved = Repo(stray.path.rename(tmp_path / "renamed"))
    moved.write("tokenizer_config.json", "\n\n" + moved.read("tokenizer_config.json"))
    static(moved, write_baseline=KNOWN, seed=3)
    assert KNOWN.read_text() == before and tmp_path.name not in before
    assert '"<|one|>"' in map(str.strip, before.splitlines())


@pytest.mark.parametrize("names", [("a", "b"), ("a/tokenizer", "b/tokenizer"), (".", "inner")])
def test_targets_stay_apart_in_another_checkout(stray, tmp_path, names):
    shutil.copytree(stray, tmp_path / "old" / names[0])
    tiny.byte_level(tmp_path / "old" / names[1])
    static(*(tmp_path / "old" / name for name in names), write_baseline=KNOWN)
    first, second = ((tmp_path / "old").rename(tmp_path / "new") / names[0], tmp_path / "new" / names[1])
    Repo(second).add_token("<|one|>", grow=False)
    assert verdicts(static(second, first, baseline=KNOWN)) == ["fail", "pass"]
    assert verdicts(static(second, baseline=KNOWN)) == ["fail"]


def test_subfolders_stay_apart_and_writing_one_keeps_the_other(stray, tmp_path):
    for name in ("a", "b"):
        shutil.copytree(stray, tmp_path / "repo" / name)
    static("repo", subfolder="a", write_baseline=KNOWN)
    assert static("repo/a", baseline=KNOWN).exit_code == 0
    other = static("repo", subfolder="b", baseline=KNOWN)
    assert other.exit_code == 1 and "no section for repo/b" in other.notices[0]
    static("repo", subfolder="b", write_baseline=KNOWN)
    assert [static("repo", subfolder=name, baseline=KNOWN).exit_code for name in "ab"] == [0, 0]


def test_an_entry_goes_only_when_its_check_ran(stray):
    static(stray, write_baseline=KNOWN)
    stray.set("config.json", vocab_size=stray.id_of("<|one|>") + 1)
    static(stray, select="load", write_baseline=KNOWN)
    assert "id-range/past-table shrank or went" in static(stray, baseline=KNOWN).notices[0]
    static(stray, baseline=KNOWN, write_baseline=KNOWN)
    assert "past-table" not in KNOWN.read_text()


def test_writing_spares_a_file_that_is_no_baseline(stray):
    before = stray.read("config.json")
    with pytest.raises(UsageError, match="no baseline"):
        static(stray, write_baseline=stray.path / "config.json")
    assert stray.read("config.json") == before


def test_a_report_spares_the_baseline(stray):
    done = command("check", stray, "--static", "--write-baseline", KNOWN, "--report", KNOWN)
    assert done.returncode == 2 and "that is the baseline" in done.stderr


def test_a_failed_write_leaves_the_old_baseline(stray, tmp_path, monkeypatch):
    static(stray, write_baseline=KNOWN)
    before = KNOWN.read_text()
    stray.add_token("<|two|>", grow=False)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    with pytest.raises(UsageError, match="No space left"):
        static(stray, write_baseline=KNOWN)
    assert KNOWN.read_text() == before and not list(tmp_path.glob(".tokaudit-*"))


def test_an_unavailable_target_writes_nothing(stray):
    done = command("check", "./absent", "--static", "--write-baseline", KNOWN)
    assert done.returncode == 2 and "baseline was not written" in done.stderr
    assert static(stray, "./absent", write_baseline=KNOWN).exit_code and not KNOWN.exists()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "--write-baseline"),
        ([], "not a tokaudit baseline"),
        ({"tokaudit_baseline": 2}, "version 2"),
        (
            {"tokaudit_baseline": 1, "audits": [{"target": 1}]},
            r"Expected `str`, got `int` - at `\$.audits\[0\].target`",
        ),
    ],
)
def test_a_wrong_baseline_names_the_cause(stray, content, said):
    if content is not None:
        KNOWN.write_text(json.dumps(content))
    with pytest.raises(UsageError, match=said):
        static(stray, baseline=KNOWN)


def test_a_baseline_saved_elsewhere_reads_the_same(stray, resave):
    static(stray, write_baseline=KNOWN)
    resave(KNOWN)
    assert static(stray, baseline=KNOWN).exit_code == 0


@pytest.mark.parametrize(
    ("subject", "is_accepted"),
    [("default", True), ("default: a tool", True), ("default (with tools)", True), ("default2", False)],
)
def test_an_accepted_subject_covers_its_narrower_cases(subject, is_accepted):
    assert is_among(subject, {"default"}) == is_accepted
    assert not is_among("default", {subject} - {"default"})
