import pytest

from support import tiny
from support.auditing import audit, run_check
from support.repo import Repo
from tokaudit import Report, check
from tokaudit.report.formats import render
from tokaudit.report.reading import from_document
from tokaudit.testing import run_audit


def assuming(id):
    @check(id)
    def assumes(audit):
        """Assumes the same thing twice."""
        audit.caveat("The moon was assumed to be full")
        audit.caveat("The moon was assumed to be full")

    return assumes


@pytest.mark.parametrize(("count", "scope"), [(2, "moon-0, moon-1"), (4, "4 checks")])
def test_every_format_says_a_caveat_once_and_the_audit_passes(tmp_path, count, scope):
    checks = [assuming(f"moon-{number}") for number in range(count)]
    report = Report((run_audit(tiny.byte_level(tmp_path), checks, static=True),))
    assert report.verdict == "pass" and from_document(report.to_dict()) == report
    assert report.to_dict()["audits"][0]["checks"][0]["caveats"] == ["The moon was assumed to be full"]
    for format in ("text", "markdown", "html"):
        shown = render(report, format)
        assert shown.count("The moon was assumed to be full") == 1 and scope in shown


def test_a_fleet_sets_apart_the_targets_that_have_a_caveat(tmp_path):
    with_one = run_audit(tiny.byte_level(tmp_path / "a"), [assuming("moon")], static=True)
    without = run_audit(tiny.byte_level(tmp_path / "b"), static=True, select=("load",))
    assert "caveat: moon: The moon" in render(Report((without, with_one)))


def test_a_guessed_split_pattern_is_said(tmp_path):
    coded = tiny.coded(tmp_path / "coded")
    assert run_check("vocabulary", coded).caveats == ()
    bare = Repo(tmp_path / "bare").write("tokenizer.model", coded.read("tiktoken.model"))
    bare.set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    (caveat,) = run_check("vocabulary", bare).caveats
    assert "tokenizer.model holds no split pattern" in caveat
    bare.write("tokenizer.json", tiny.byte_level(tmp_path / "whole").read("tokenizer.json"))
    assert run_check("vocabulary", bare).caveats == ()


def test_a_split_pattern_that_only_the_family_gives_is_said(tmp_path):
    repo = tiny.coded(tmp_path).set("config.json", model_type="kimi_k2")
    assert run_check("loader-parity", repo).caveats == ()
    repo.replace(tiny.CODE, "pat_str=self.pat_str", "pat_str=getattr(self, 'pat_str')")
    assert "model's family" in run_check("loader-parity", repo).caveats[0]


def test_a_sample_of_the_added_tokens_is_said(tmp_path, monkeypatch):
    repo = tiny.byte_level(tmp_path)
    for number in range(12):
        repo.add_token(f"<|audio_{number}|>")
    assert not any(each.caveats for each in audit(repo, select=("special-atomicity", "media")).checks)
    monkeypatch.setattr("tokaudit.programs.probing.token_sample.ALL_UP_TO", 5)
    monkeypatch.setattr("tokaudit.programs.probing.token_sample.OF_A_SERIES", 2)
    assert run_check("special-atomicity", repo).caveats == ("Tried 5 of 15 added tokens. --deep tries all.",)
