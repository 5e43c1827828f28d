"""One change of each aspect is planted, and everything that compares two programs must see that aspect alone."""

from contextlib import ExitStack
from itertools import permutations

import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend
from tokaudit.commands.diff.compare import compare
from tokaudit.core.options import Options
from tokaudit.run.session import Session
from tokaudit.source.target.spec import parse_target
from tokaudit_checks.parity.loader_parity import loader_parity
from tokaudit_checks.parity.referee import Referee
from tokaudit_checks.parity.releases import against_releases
from tokaudit_checks.parity.save_reload import save_reload

FILE, CONFIG = "tokenizer.json", "tokenizer_config.json"


def swapped_ids(repo):
    vocabulary = repo.json(FILE)["model"]["vocab"]
    return [(FILE, ("model", "vocab", one), vocabulary[other]) for one, other in permutations(("Ġthe", "Ġdog"))]


def lost_merge(repo):
    return [(FILE, ("model", "merges"), [each for each in repo.json(FILE)["model"]["merges"] if each != ["Ġt", "he"]])]


def new_frame(repo):
    name = "<|endoftext|>"
    single = [{"SpecialToken": {"id": name, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    tokens = {name: {"id": name, "ids": [repo.id_of(name)], "tokens": [name]}}
    step = {"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": tokens}
    return [(FILE, ("post_processor",), step)]


def lost_decoder(repo):
    return [(FILE, ("decoder",), None)]


def other_prompt(repo):
    return [(CONFIG, ("chat_template",), tiny.CHATML.replace("assistant", "model"))]


def other_eos(repo):
    return [(CONFIG, ("eos_token",), "<|endoftext|>")]


# The change, and what diff, --base, fix, save-reload, loader-parity and the check of releases call it.
# None where that comparer cannot be given such a change: a file of tokenizers has no roles or template.
CHANGES = [
    (swapped_ids, "text", "token-moved", "lose their ids", "moved-ids", "moved-ids", "version-moved-ids"),
    (lost_merge, "text", "ids-changed", "get other ids", "different-ids", "different-ids", "version-different-ids"),
    (new_frame, "framing", "framing-changed", "put around a text", "different-ids", None, "version-framing"),
    (
        lost_decoder,
        "decoding",
        "text-changed",
        "decode differently",
        "different-text",
        "different-text",
        "version-different-text",
    ),
    (other_prompt, "prompt", "prompt-changed", "another prompt", "different-prompt", None, "version-different-ids"),
    (other_eos, "role", "settings-changed", "eos_token goes from", "different-settings", None, None),
]
RULE = """
from tokaudit import Edit, check, warning

@check("house-rule")
def house_rule(audit):
    if not audit.files.get("config.json", "approved"):
        edits = [Edit("config.json", ("approved",), True), *(Edit(*each, preserves=True) for each in {edits!r})]
        yield warning("unapproved", "It is not approved.", fix="Approve it.", edits=edits)
"""


@pytest.fixture(scope="module")
def session():
    with Session() as session:
        yield session


@pytest.fixture(params=CHANGES, ids=lambda row: row[0].__name__)
def planted(request, tmp_path):
    plant, *answers = request.param
    old, new = tiny.byte_level(tmp_path / "old"), tiny.byte_level(tmp_path / "new")
    for file, (*way, key), value in (edits := plant(old)):
        with new.edit(file) as holder:
            for step in way:
                holder = holder[step]
            holder[key] = value
    return old, new, edits, dict(zip(("diff", "base", "fix", "save", "loader", "release"), answers, strict=True))


def test_diff_base_and_fix(planted, session, tmp_path):
    old, new, edits, answers = planted
    diff = compare(str(old), str(new), Options(), session)
    assert {each.kind for each in (*diff.breaks, *diff.notes)} - {"ordinary-text"} == {answers["diff"]}
    assert kinds(run_check("base-parity", new, base=str(old))).keys() == {answers["base"]}
    (plugin := tmp_path / "rule.py").write_text(RULE.format(edits=edits))
    (why,) = mend(old, plugin=plugin).rejected.values()
    assert answers["fix"] in why


def test_the_checks_that_load_one_target_twice(planted, session, monkeypatch):
    """The changed copy stands in for the saved one, for another library and for another release."""
    old, new, _, answers = planted
    with ExitStack() as stack:
        audit, changed = (
            stack.enter_context(session.opened(parse_target(str(each), Options()), Options())).audit
            for each in (old, new)
        )
        view = type(audit)
        monkeypatch.setattr(view, "reloaded", changed.tokenizer)
        assert {each.kind for each in save_reload.function(audit)} == {answers["save"]}
        releases = {"old": audit.tokenizer, "new": changed.tokenizer}
        ruled = against_releases(audit, Referee(audit, "new", releases))
        assert {each.kind for each, _ in ruled} == {answers["release"]} - {None}
        monkeypatch.setattr(view, "others", changed.others)
        assert {each.kind for each in loader_parity.function(audit)} == {answers["loader"]} - {None}
