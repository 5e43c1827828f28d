import pytest

import tokaudit
from support import tiny
from support.auditing import audit
from support.repo import Repo
from support.runner import accept, commit, git, swap_two_ids
from tokaudit.report.formats import render

TEMPLATE = "chat_template.jinja"


@pytest.fixture
def model(tmp_path, monkeypatch):
    git(tmp_path, "init")
    monkeypatch.chdir(tmp_path)
    return tiny.byte_level(tmp_path / "my model")


def since(target, select="base-parity", **options):
    return tokaudit.audit(target, since="HEAD", select=select, **options)


def kinds(report):
    return {each.kind for each in report.findings}


def test_what_has_no_earlier_version_passes_and_says_so(model, tmp_path):
    first = since(model)
    git(tmp_path, "commit", "--allow-empty", "-m", "Start")
    new = since(model)
    assert (first.verdict, new.verdict) == ("pass", "pass")
    assert "first commit" in str(first) and "new since HEAD" in str(new)


def test_an_accepted_change_accepts_no_other(model, tmp_path):
    commit(tmp_path)
    (moved, *_) = audit(swap_two_ids(model), since="HEAD", select="base-parity").findings
    accept(moved.fix, tmp_path)
    assert since(model).verdict == "pass"
    assert since(model, no_ignores=True).verdict == "fail"
    commit(tmp_path)
    assert since(swap_two_ids(model)).verdict == "fail"
    commit(tmp_path)
    assert since(swap_two_ids(model)).verdict == "fail"  # This state was accepted once, for another change.


def test_the_earlier_version_supplies_and_excuses_nothing(model, tmp_path):
    model.add_token("<|stray|>", grow=False)
    commit(tmp_path)
    report = since(model.remove("generation_config.json"), select="id-range,base-parity")
    assert report.verdict == "fail" and not any(each.inherited for each in report.findings)
    assert not any("generation_config" in name for name in report.audits[0].files)


def test_unchanged_files_are_not_loaded_again(model, tmp_path):
    commit(tmp_path)
    (check,) = (each for each in since(model).audits[0].checks if each.id == "base-parity")
    assert (check.status, check.measures, check.caveats) == ("pass", {}, ())


def test_the_repair_of_a_broken_tokenizer_can_be_accepted(model, tmp_path):
    sound = model.read("tokenizer.json")
    commit(model.write("tokenizer.json", "{"))
    report = since(model.write("tokenizer.json", sound))
    assert report.verdict == "incomplete"
    accept(str(report), tmp_path)
    assert since(model).verdict == "pass"


def test_a_base_wins_and_needs_no_config(model, tmp_path):
    commit(tmp_path)
    base = swap_two_ids(tiny.byte_level(tmp_path / "base")).remove("config.json")
    assert "token-moved" in kinds(since(model.remove("config.json"), base=base))
    assert since(swap_two_ids(model), base=base).verdict == "pass"


@pytest.mark.parametrize("alone", [False, True])
def test_a_changed_template_is_shown(model, tmp_path, monkeypatch, alone):
    monkeypatch.setattr("tokaudit.report.formats.text.SCREEN_LINES", 1)
    repo = (Repo(tmp_path / "alone") if alone else model).write(TEMPLATE, tiny.CHATML)
    commit(tmp_path)
    report = since(repo.write(TEMPLATE, "Reworded. " + tiny.CHATML))
    assert (report.verdict, kinds(report)) == ("pass", {"prompt-changed"})
    for format in ("text", "github", "markdown"):
        assert "Reworded." in render(report, format)


def test_a_lost_bos_fails_the_gate(model, tmp_path):
    encoder = tiny.wordpiece(tmp_path / "encoder").set(
        "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast"
    )
    commit(tmp_path)
    report = since(encoder.set("tokenizer.json", post_processor=None))
    assert (report.verdict, kinds(report)) == ("fail", {"framing-changed"})
