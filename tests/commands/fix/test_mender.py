import subprocess

import pytest

from support import tiny
from support.command import tokaudit
from support.defaults import with_default
from support.fixing import all_but, mend, mended
from tokaudit.commands.fix.account import account

CONFIG, GENERATION = "tokenizer_config.json", "generation_config.json"


def test_the_trigger_goes_and_the_default_list_is_left(tmp_path):
    repo = with_default(tmp_path)
    said = "\n".join(account(mend(repo, "id-range", "path-agreement")))
    assert "extra_special_tokens" not in repo.json(CONFIG)
    assert "Eased to a warning: id-range" in said
    assert f"Left for you: id-range/default-past-table (warning) at {tiny.CODE}" in said


def test_several_defects_are_undone_exactly_and_a_second_run_changes_nothing(tmp_path):
    repo = tiny.byte_level(tmp_path)
    healthy = {name: repo.read(name) for name in ("tokenizer.json", "config.json", CONFIG)}
    with repo.edit("tokenizer.json") as data:
        data["model"]["dropout"] = 0.1
        data["truncation"] = {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
    stops = [repo.id_of("<|endoftext|>"), repo.id_of("<|im_end|>")]
    repo.set(CONFIG, clean_up_tokenization_spaces=True, model_max_length=4).set("config.json", pad_token_id=70)
    repo.set(GENERATION, eos_token_id=stops[0])
    checks = ("saved-state", "settings", "stop-tokens", "token-ids")
    kinds = {"dropout", "saved-limits", "space-clean-up", "length-short", "pad-id", "turn-end-not-a-stop"}
    assert mended(mend(repo, *checks)) == kinds
    assert {name: repo.read(name) for name in healthy} == healthy
    assert repo.json(GENERATION)["eos_token_id"] == stops
    assert not mend(repo, *checks).changes


def test_a_class_that_drops_a_step_is_replaced(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, tokenizer_class="GPT2Tokenizer")
    with repo.edit("tokenizer.json") as data:
        steps = [{"type": "Digits", "individual_digits": True}, data["pre_tokenizer"]]
        data["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    outcome = mend(repo, "loader-parity")
    if not outcome.state.findings and not outcome.mended:
        pytest.skip("This release of transformers keeps the file's pipeline.")
    assert mended(outcome) == {"different-ids"}
    assert repo.json(CONFIG)["tokenizer_class"] == "PreTrainedTokenizerFast"


def test_stale_ids_are_corrected_unless_two_files_share_them(tmp_path):
    repo = tiny.wordpiece(tmp_path).set("config.json", pad_token_id=9).set(GENERATION, pad_token_id=9)
    with repo.edit("tokenizer.json") as data:
        data["post_processor"] = {"type": "BertProcessing", "cls": ["[CLS]", 9], "sep": ["[SEP]", repo.id_of("[SEP]")]}
    outcome = mend(repo, "token-ids")
    assert mended(outcome) == {"post-processor-id"}
    assert repo.json("tokenizer.json")["post_processor"]["cls"] == ["[CLS]", repo.id_of("[CLS]")]
    assert [each.kind for each in outcome.state.findings] == ["pad-id"]


PLUGIN = """
from tokaudit import Edit, check, warning

@check("house-rule")
def house_rule(audit):
    if audit.files.get("tokenizer_config.json", "padding_side") != "left":
        edits = [Edit("tokenizer_config.json", ("padding_side",), "left"), {more}]
        yield warning("right-padding", "It pads on the right.", fix="Pad on the left.", edits=edits)
"""


def test_a_plugins_edits_are_applied(tmp_path):
    (plugin := tmp_path / "rule.py").write_text(PLUGIN.format(more=""))
    repo = tiny.byte_level(tmp_path / "repo")
    assert mended(mend(repo, plugin=plugin)) == {"right-padding"}
    assert repo.json(CONFIG)["padding_side"] == "left"


def test_a_harmful_remedy_is_dropped_and_the_rest_kept(tmp_path):
    (plugin := tmp_path / "rule.py").write_text(PLUGIN.format(more='Edit("config.json", ("vocab_size",), 5)'))
    repo = tiny.byte_level(tmp_path / "repo").set(CONFIG, clean_up_tokenization_spaces=True)
    outcome = mend(repo, "settings", "id-range", plugin=plugin)
    assert (mended(outcome), list(outcome.changes)) == ({"space-clean-up"}, [CONFIG])
    assert "on a patched copy, id-range reports past-table" in "\n".join(account(outcome))


def test_the_command_prints_only_a_patch_and_writes_the_same(tmp_path):
    repos = [tiny.byte_level(tmp_path / name / "tok").set(CONFIG, model_max_length=4) for name in "ab"]
    flags = ("--subfolder", "tok", "--skip", ",".join(all_but("settings")))
    printed = tokaudit("fix", tmp_path / "a", *flags)
    assert (printed.returncode, repos[0].json(CONFIG)["model_max_length"]) == (0, 4)
    assert "Mended: settings/length-short" in printed.stderr
    subprocess.run(["git", "apply"], input=printed.stdout.encode(), cwd=tmp_path / "a", check=True)
    assert tokaudit("fix", tmp_path / "b", "--write", *flags).returncode == 0
    assert repos[0].read(CONFIG) == repos[1].read(CONFIG)
    assert repos[1].json(CONFIG)["model_max_length"] == tiny.CONTEXT


def test_nothing_is_written_when_the_tokenizer_cannot_run(tmp_path):
    repo = with_default(tmp_path)
    done = tokaudit("fix", repo, "--write", "--no-remote-code")
    assert (done.returncode, done.stdout) == (3, "")
    assert "extra_special_tokens" in repo.json(CONFIG)
