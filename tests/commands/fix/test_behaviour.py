"""A patch changes nothing but what its finding is about."""

import json

import pytest
from transformers import AutoTokenizer

from support import tiny
from support.auditing import audit, kinds, run_check
from support.command import tokaudit
from support.fixing import mend, mended
from support.releases import needs_v5
from tokaudit.commands.fix.account import account

FILE, CONFIG, MODEL, GENERATION = "tokenizer.json", "tokenizer_config.json", "config.json", "generation_config.json"
MINTING = "special-minting/chat-minting"
RULE = """
from tokaudit import Edit, check, warning

@check("house-rule")
def house_rule(audit):
    if not audit.files.get("config.json", "approved"):
        edits = [Edit("config.json", ("approved",), True), *{edits}]
        yield warning("unapproved", "It is not approved.", fix="Approve it.", edits=edits)
"""


def tried(repo, edits):
    """What `fix` says of a remedy that also makes these edits. No other check runs, so only behaviour can stop it."""
    (plugin := repo.path.parent / "rule.py").write_text(RULE.format(edits=edits))
    outcome = mend(repo, plugin=plugin)
    return bool(outcome.changes), "\n".join(account(outcome))


def with_tool_marker(path):
    repo = tiny.byte_level(path).set(CONFIG, chat_template=tiny.CHATML + "{% if tools %}<tool_call>{% endif %}")
    return repo, repo.add_token("<tool_call>", special=False)


def chat_ids(repo, question, answer="Yes."):
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    return AutoTokenizer.from_pretrained(repo.path).apply_chat_template(messages, return_dict=False)


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (f'Edit("{FILE}", ("normalizer",), {{"type": "Lowercase"}})', "get other ids"),
        (f'Edit("{FILE}", ("decoder",), None)', "decode differently"),
        (f'Edit("{FILE}", ("model", "vocab", "Ġthe"), 999)', "lose their ids"),
        (f'Edit("{CONFIG}", ("padding_side",), "left", preserves=True)', "padding_side goes from"),
        (f'Edit("{CONFIG}", ("model_input_names",), ["input_ids"], preserves=True)', "keys goes from"),
        (f'Edit("{CONFIG}", ("eos_token",), "<|endoftext|>", preserves=True)', "eos_token goes from"),
    ],
)
def test_a_change_that_the_finding_is_not_about_is_refused(tmp_path, edit, why):
    is_kept, said = tried(tiny.byte_level(tmp_path / "repo"), f"[{edit}]")
    assert not is_kept and why in said


def test_a_setting_that_an_edit_names_may_change_and_is_announced(tmp_path):
    is_kept, said = tried(tiny.byte_level(tmp_path / "repo"), f'[Edit("{CONFIG}", ("padding_side",), "left")]')
    assert is_kept and "padding_side goes from 'right' to 'left'" in said


@pytest.mark.parametrize("reframes", [False, True])
def test_the_frame_changes_only_where_an_edit_says_so(tmp_path, reframes):
    repo = tiny.wordpiece(tmp_path / "repo").set(CONFIG, tokenizer_class="PreTrainedTokenizerFast")
    is_kept, said = tried(repo, f'[Edit("{FILE}", ("post_processor",), None, reframes={reframes})]')
    assert is_kept == reframes and "other ids are put around a text" in said


@needs_v5
def test_an_edit_that_splits_an_inline_call_is_refused(tmp_path):
    repo, _ = with_tool_marker(tmp_path / "repo")
    is_kept, said = tried(repo, f'[Edit("{CONFIG}", ("sanitize_control_tokens",), True)]')
    assert not is_kept and "another prompt" in said


@needs_v5
def test_a_change_of_class_is_verified_under_transformers_4(tmp_path):
    repo = tiny.sentencepiece(tmp_path / "repo").remove("tokenizer.model").set(FILE, post_processor=None)
    with repo.edit(CONFIG) as config:
        del config["add_prefix_space"]  # With it, transformers 4 converts tokenizer.model again.
    repo.set(CONFIG, padding_side="left", model_input_names=["input_ids", "attention_mask"])
    is_kept, said = tried(repo, f'[Edit("{CONFIG}", ("tokenizer_class",), "PreTrainedTokenizerFast")]')
    assert not is_kept and "transformers 4.57.6, other ids are put around a text" in said


@needs_v5
def test_sanitizing_waits_to_be_named_and_is_announced(tmp_path):
    repo, marker = with_tool_marker(tmp_path)
    assert kinds(run_check("special-minting", repo))["chat-minting"] == "note"
    assert not mend(repo, "special-minting").changes
    assert not mend(repo, "special-minting", select=("special-minting",)).changes
    assert marker in chat_ids(repo, "Hi", "<tool_call>")
    outcome = mend(repo, "special-minting", select=(MINTING,))
    assert not outcome.rejected
    assert marker not in chat_ids(repo, "Hi", "<tool_call>") and "another prompt" in outcome.behaviour[0]


@needs_v5
def test_sanitizing_lists_no_plain_text(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, chat_template=tiny.CHATML + "{{ '0' if tools }}")
    repo.add_token("0", special=False)
    before = chat_ids(repo, "I have 100 cats")
    assert mended(mend(repo, "special-minting", select=(MINTING,))) == {"chat-minting"}
    assert chat_ids(repo, "I have 100 cats") == before


def test_a_stop_that_two_configs_have_wrong_is_mended_in_both(tmp_path):
    repo = tiny.byte_level(tmp_path)
    stale, end = repo.id_of("<|endoftext|>"), repo.id_of("<|im_end|>")
    repo.set(MODEL, eos_token_id=stale).set(GENERATION, eos_token_id=stale)
    (finding,) = [each for each in run_check("stop-tokens", repo).findings if each.edits]
    assert MODEL in finding.fix.replace(GENERATION, "")
    assert not mend(repo, "stop-tokens", "token-ids").rejected
    assert repo.json(MODEL)["eos_token_id"] == repo.json(GENERATION)["eos_token_id"] == [stale, end]


FOLLOW_UP = """
from tokaudit import Edit, check, warning

@check("house-rule")
def house_rule(audit):
    first, second = (audit.files.get(name, "edition") for name in ("config.json", "generation_config.json"))
    if first != 2:
        yield warning("old", "It is old.", fix="Renew it.", edits=[Edit("config.json", ("edition",), 2)])
    elif second != 2:
        yield warning("apart", "They differ.", fix="Copy it.", edits=[Edit("generation_config.json", ("edition",), 2)])
"""


def test_an_edit_that_calls_for_another_is_made_with_it(tmp_path):
    (plugin := tmp_path / "rule.py").write_text(FOLLOW_UP)
    outcome = mend(tiny.byte_level(tmp_path / "repo"), plugin=plugin, select=("house-rule/old",))
    assert (mended(outcome), list(outcome.changes)) == ({"old", "apart"}, [MODEL, GENERATION])


@needs_v5
def test_no_class_is_advised_that_would_spoil_decoding(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, tokenizer_class="GPT2Tokenizer")
    repo.set(FILE, normalizer={"type": "Replace", "pattern": {"String": "e"}, "content": "3"})
    (finding,) = [each for each in run_check("loader-parity", repo).findings if each.kind == "different-ids"]
    assert not finding.edits and "first mend tokenizer.json" in finding.fix


def test_eos_is_never_advised_as_the_embeddings_padding(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, pad_token="<|im_end|>").set(GENERATION, pad_token_id=None)
    assert kinds(run_check("token-ids", repo)) == {"pad-id": "note"}
    (finding,) = audit(repo.set(MODEL, pad_token_id=70), select=("token-ids",)).findings
    assert finding.severity == "warning" and not finding.edits and "Never give it the id of EOS" in finding.fix


def test_check_marks_what_fix_mends_and_ends_with_the_command(tmp_path):
    repo = tiny.byte_level(tmp_path)
    assert "fix" not in tokaudit("check", repo, "--select", "settings").stdout.splitlines()[-1]
    said = " ".join(tokaudit("check", repo.set(CONFIG, model_max_length=4), "--select", "settings").stdout.split())
    assert "settings/length-short [fixable]" in said and said.endswith("for the 1 finding marked [fixable].")


def test_the_corpus_keeps_its_ids_and_is_not_quoted(tmp_path):
    repo = tiny.byte_level(tmp_path / "repo")
    row = {"messages": [{"role": "user", "content": "The patient, CANARY, was admitted with a fever. Ꙭ" * 2}]}
    (corpus := tmp_path / "rows.jsonl").write_text(json.dumps(row))
    step = '{"type": "Replace", "pattern": {"Regex": "(?<=fever.{2}).(?=The patient)"}, "content": "x"}'
    (plugin := tmp_path / "rule.py").write_text(RULE.format(edits=f'[Edit("{FILE}", ("normalizer",), {step})]'))
    outcome = mend(repo, "corpus-fit", plugin=plugin, corpus=str(corpus))
    assert not outcome.changes and "CANARY" not in "".join(account(outcome))


def test_saved_truncation_that_goes_is_announced(tmp_path):
    saved = {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
    (said,) = mend(tiny.byte_level(tmp_path).set(FILE, truncation=saved), "saved-state").behaviour
    assert said.startswith("truncation goes from") and "to None (under tokenizers on tokenizer.json)" in said


@needs_v5
def test_clean_up_that_only_transformers_4_applies_is_announced(tmp_path):
    said = mend(tiny.byte_level(tmp_path).set(CONFIG, clean_up_tokenization_spaces=True), "settings").behaviour
    assert any("decode differently" in each and "4.57.6" in each for each in said)


def test_dropout_hides_no_change(tmp_path):
    repo = tiny.byte_level(tmp_path / "repo")
    with repo.edit(FILE) as data:
        data["model"]["dropout"] = 0.1
    edits = f'[Edit("{FILE}", ("model", "dropout"), None), Edit("{FILE}", ("normalizer",), {{"type": "Lowercase"}})]'
    is_kept, said = tried(repo, edits)
    assert not is_kept and "get other ids" in said


@needs_v5
def test_the_plain_class_is_not_offered_where_the_file_frames_pairs_in_another_way(tmp_path):
    repo = tiny.wordpiece(tmp_path)
    with repo.edit(FILE) as data:
        data["normalizer"] = {"type": "Sequence", "normalizers": [{"type": "NFKC"}, data["normalizer"]]}
        del data["post_processor"]["pair"][2]
    (finding,) = run_check("loader-parity", repo).findings
    assert not finding.edits and "post_processor" in finding.fix
