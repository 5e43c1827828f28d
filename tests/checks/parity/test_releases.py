"""Each "release" here is an edited copy under the installed transformers. test_matrix.py has real ones."""

import shutil
from contextlib import ExitStack
from dataclasses import replace

import pytest

from support import tiny
from support.repo import Repo
from tokaudit.core.options import Options
from tokaudit.run.runner import run_checks
from tokaudit.run.session import Session
from tokaudit.source.target.spec import parse_target
from tokaudit_checks.parity.loader_parity import loader_parity


@pytest.fixture(scope="module")
def session():
    with Session() as session:
        yield session


@pytest.fixture
def compare(session, tmp_path):
    """The findings against each release, for a repository and an edit for each release."""

    def findings(repo, status=None, **edits):
        options, tokenizers = Options(select=(loader_parity.id,)), {}
        with ExitStack() as stack:

            def view(folder, release):
                fetched = stack.enter_context(session.fetch(parse_target(str(folder), options), options))
                python = replace(session.pythons(fetched)[0], release=release)
                return stack.enter_context(session.view(fetched, python, lambda: tokenizers)).audit

            for release, edit in edits.items():
                edit(copy := Repo(shutil.copytree(repo.path, tmp_path / release)))
                tokenizers[release] = view(copy, release).tokenizer
            found = {}
            for release in edits:
                (result,) = run_checks(view(repo, release), [loader_parity], lambda _: None)
                assert result.status == status or (result.ran and not status), result.reason
                assert all(loader_parity.kind(each.kind) for each in result.findings)
                found[release] = result.findings
            return found

    return findings


def untouched(repo):
    pass


def swap_ids(repo):
    with repo.edit("tokenizer.json") as file:
        table = file["model"]["vocab"]
        table["a"], table["b"] = table["b"], table["a"]


def lower_case(repo):
    repo.set("tokenizer.json", normalizer={"type": "Lowercase"})


def summary(found):
    return {release: [(each.kind, each.severity) for each in findings] for release, findings in found.items()}


def test_the_files_outvote_a_majority(compare, tmp_path):
    found = compare(tiny.byte_level(tmp_path / "model"), one=swap_ids, two=untouched, three=swap_ids)
    moved = [("version-moved-ids", "error")]
    assert summary(found) == {"one": moved, "two": [], "three": moved}
    (finding,) = found["one"]
    assert set(finding.subjects) == {"a", "b"} and list(finding.witness.results) == ["call@one", "call@two"]
    assert finding.witness.results["call@one"] != finding.witness.results["call@two"]


def test_ordinary_text_is_an_error_with_a_shrunk_witness(compare, tmp_path):
    found = compare(tiny.byte_level(tmp_path / "model"), old=untouched, new=lower_case)
    assert summary(found) == {"old": [], "new": [("version-different-ids", "error")]}
    assert len(found["new"][0].witness.text) == 1 and "tokenizer.json" in found["new"][0].message


def test_a_token_that_one_release_invents_is_a_warning_that_names_it(compare, tmp_path):
    found = compare(tiny.byte_level(tmp_path / "model"), old=untouched, new=lambda repo: repo.add_token("<|new|>"))
    assert summary(found) == {"old": [], "new": [("version-different-ids", "warning")]}
    assert found["new"][0].subjects == ("<|new|>",)


def test_a_chat_prompt_is_never_edge_text(compare, tmp_path):
    def eat_line_breaks(repo):
        with repo.edit("tokenizer.json") as file, repo.edit("tokenizer_config.json") as config:
            for token in (*file["added_tokens"], *config.get("added_tokens_decoder", {}).values()):
                token["rstrip"] = True

    found = compare(tiny.byte_level(tmp_path / "model"), old=untouched, new=eat_line_breaks)
    assert summary(found) == {"old": [], "new": [("version-different-ids", "error")]}
    assert found["new"][0].witness.text.startswith("<|im_start|>user")


def test_a_lost_bos_belongs_to_the_release_that_loses_it(compare, tmp_path):
    def lose_bos(repo):
        repo.set("tokenizer.json", post_processor=None).set("tokenizer_config.json", add_bos_token=False)

    found = compare(tiny.sentencepiece(tmp_path / "model"), old=untouched, new=lose_bos)
    assert summary(found) == {"old": [], "new": [("version-framing", "error")]}


def test_where_the_files_side_with_neither_both_are_warned(compare, tmp_path):
    def replacing(by):
        step = {"type": "Replace", "pattern": {"String": "q"}, "content": by}
        return lambda repo: repo.set("tokenizer.json", normalizer=step)

    found = compare(tiny.byte_level(tmp_path / "model"), old=replacing("x"), new=replacing("z"))
    assert summary(found) == {release: [("version-different-ids", "warning")] for release in found}
    assert "do not say which is right" in found["old"][0].message


def test_releases_are_compared_where_there_is_no_second_loader(compare, tmp_path):
    repo = tiny.wordpiece(tmp_path / "model").remove("tokenizer.json")
    found = compare(repo, old=untouched, new=lambda repo: repo.set("tokenizer_config.json", do_lower_case=False))
    assert summary(found) == {release: [("version-different-ids", "warning")] for release in ("old", "new")}


def test_one_cause_within_and_across_releases_is_one_finding(compare, tmp_path):
    def lower_casing(wanted):
        return lambda repo: repo.set("tokenizer_config.json", do_lower_case=wanted)

    lower_casing(False)(repo := tiny.wordpiece(tmp_path / "model"))
    (finding,) = compare(repo, old=lower_casing(True), new=untouched)["new"]
    assert finding.kind == "different-ids" and "Under transformers old" in finding.message
    assert finding.witness.results["call@old"] == finding.witness.results["tokenizers"]


def test_random_ids_are_no_difference_between_releases(compare, tmp_path):
    with (repo := tiny.byte_level(tmp_path / "model")).edit("tokenizer.json") as file:
        file["model"]["dropout"] = 0.5
    assert summary(compare(repo, "blocked", old=untouched, new=untouched)) == {"old": [], "new": []}
