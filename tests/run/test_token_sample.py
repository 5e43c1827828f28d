from dataclasses import replace

import pytest

from support import tiny
from support.auditing import audit
from tokaudit import Token
from tokaudit.programs.probing import token_sample

SERIES = [Token(number, f"<|s_{number}|>", added=True, special=True) for number in range(3000)]
ODD = 1501


def tried(tokens, *tables, needed=()):
    return {token.text for token in tokens} - token_sample.untried(tokens, tables, needed)


def test_a_series_is_sampled_and_other_tokens_are_kept():
    texts = tried([*SERIES, Token(3000, "<|end|>", added=True, special=True)])
    assert token_sample.OF_A_SERIES + 10 < len(texts) < token_sample.OF_A_SERIES + 60
    assert {"<|s_0|>", "<|end|>"} <= texts
    assert SERIES[ODD].text not in texts


def test_mending_or_removing_a_token_brings_no_other_into_the_sample():
    flawed = [replace(token, lstrip=token.id in (5, ODD)) for token in SERIES]
    assert tried(SERIES[:-1]) <= tried(SERIES) <= tried(flawed)


@pytest.mark.parametrize("change", [{"lstrip": True}, {"special": False}, {"id": 9}])
def test_one_token_that_a_file_lists_differently_is_tried(change):
    table = [replace(token, **change) if token.id == ODD else token for token in SERIES]
    assert SERIES[ODD].text in tried(SERIES, table)


def test_one_that_a_file_lacks_or_a_template_needs_is_tried():
    assert SERIES[ODD].text in tried(SERIES, SERIES[:ODD] + SERIES[ODD + 1 :])
    assert SERIES[ODD].text in tried(SERIES, needed=[SERIES[ODD].text])


@pytest.mark.parametrize("deep", [False, True])
def test_an_audit_finds_one_odd_token_in_a_series_and_says_where_it_sampled(tmp_path, monkeypatch, deep):
    monkeypatch.setattr(token_sample, "ALL_UP_TO", 20)
    monkeypatch.setattr(token_sample, "OF_A_SERIES", 5)
    repo = tiny.byte_level(tmp_path)
    for number in range(40):
        repo.add_token(f"<|s_{number}|>", single_word=number == 17)
    result = audit(repo, select=("special-atomicity",), deep=deep).check("special-atomicity")
    assert [[*finding.subjects] for finding in result.findings] == [["<|s_17|>"]]
    assert ("sampled_tokens" in result.measures) is not deep


@pytest.mark.parametrize("flag", ["single_word", "lstrip"])
def test_a_flag_in_the_files_is_reported_for_every_token(tmp_path, monkeypatch, flag):
    monkeypatch.setattr(token_sample, "ALL_UP_TO", 20)
    monkeypatch.setattr(token_sample, "OF_A_SERIES", 5)
    repo = tiny.byte_level(tmp_path)
    for number in range(40):
        repo.add_token(f"<|s_{number}|>", **{flag: True})
    (finding,) = audit(repo, select=("special-atomicity",)).findings
    assert len(finding.subjects) == 40
