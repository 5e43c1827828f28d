import pytest

from support import tiny
from support.auditing import audit, kinds, run_check
from support.fixing import mend, mended
from support.repo import added_token
from tokaudit import Edit

CONFIG, GENERATION, SETTINGS, FILE = "config.json", "generation_config.json", "tokenizer_config.json", "tokenizer.json"


def found(repo, static=True):
    return kinds(run_check("token-ids", repo, static=static))


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path)


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.sentencepiece, tiny.wordpiece, tiny.coded])
def test_healthy(build, tmp_path):
    assert found(build(tmp_path)) == {}


@pytest.mark.parametrize("role", ["bos", "eos", "pad", "decoder_start"])
def test_config_id_of_ordinary_text(repo, role):
    repo.set(CONFIG, text_config={f"{role}_token_id": 70})
    assert found(repo) == {f"{role.replace('_', '-')}-id": "warning"}


def test_more_stops_and_a_codec_with_its_own_ids_pass(repo):
    repo.set(GENERATION, eos_token_id=[repo.id_of("<|endoftext|>"), repo.id_of("<|im_end|>")])
    assert found(repo.set(CONFIG, audio_config={"pad_token_id": 70}, image_token_index=-200)) == {}


def test_a_missed_stop_is_left_to_stop_tokens(repo):
    assert found(repo.set(GENERATION, eos_token_id=repo.id_of("<|endoftext|>")), static=False) == {}


def test_placeholders_and_languages(repo):
    image, video = map(repo.add_token, ["<|image_pad|>", "<|video_pad|>"])
    assert found(repo.set(CONFIG, image_token_id=image, video_token_id=video)) == {}
    repo.set(CONFIG, image_token_id=video).set(GENERATION, lang_to_id={"<|image_pad|>": 1})
    assert found(repo) == {"placeholder-id": "error", "language-id": "error"}


def test_vocabulary_files(repo):
    model = repo.json(FILE)["model"]
    vocabulary, rules = model["vocab"], [" ".join(rule) for rule in model["merges"]]
    assert found(repo.write("vocab.json", vocabulary).write("merges.txt", "\n".join(["#version: 0.2", *rules]))) == {}
    repo.write("vocab.json", vocabulary | {"a": vocabulary["b"], "b": vocabulary["a"]})
    repo.write("merges.txt", "\n".join(rules[1:]))
    assert found(repo) == {"vocabularies-differ": "error", "merges-differ": "error"}
    del vocabulary["a"]
    assert found(repo.remove("merges.txt").write("vocab.json", vocabulary)) == {"tokens-differ": "warning"}


def test_added_tables(repo):
    ids = {text: repo.id_of(text) for text in ("<|endoftext|>", "<|im_start|>", "<|im_end|>")}
    assert found(repo.write("added_tokens.json", ids)) == {}
    assert found(repo.write("added_tokens.json", ids | {"<|im_end|>": 999})) == {"added-ids-differ": "error"}
    assert found(repo.write("added_tokens.json", ids | {"<|new|>": 999})) == {"added-token-missing": "warning"}
    repo.write("added_tokens.json", ids).add_token("<|new|>")
    assert found(repo) == {"added-token-missing": "note"}


def test_a_gap_moves_a_token_on_loading(repo):
    id = repo.id_of("<|im_end|>") + 5
    with repo.edit(SETTINGS) as settings, repo.edit(FILE) as file:
        settings["added_tokens_decoder"][str(id)] = added_token("<|late|>")
        file["added_tokens"].append({"id": id, **added_token("<|late|>")})
    assert found(repo, static=False) == {"added-ids-differ": "error"}


def test_post_processor_id(tmp_path):
    with (repo := tiny.wordpiece(tmp_path)).edit(FILE) as file:
        file["post_processor"]["special_tokens"]["[SEP]"]["ids"] = [9]
    assert found(repo) == {"post-processor-id": "error"}


def test_roles(repo):
    repo.set("special_tokens_map.json", eos_token="<|endoftext|>").set(SETTINGS, bos_token="", unk_token="<nowhere>")
    assert found(repo) == dict.fromkeys(["roles-differ", "empty-special-token", "unknown-special-token"], "warning")


@pytest.mark.parametrize("value", [True, "2", [[]], {"a": None}, 1.5])
def test_values_of_any_type(repo, value):
    repo.set(CONFIG, eos_token_id=value, text_config=value, decoder=value).set(FILE, post_processor=value)
    assert found(repo.set(GENERATION, lang_to_id=value).set(FILE, padding=value)) == {}


def edits(repo, **options):
    return [edit for finding in run_check("token-ids", repo, **options).findings for edit in finding.edits]


@pytest.mark.parametrize("role", ["bos", "eos", "pad", "sep", "cls", "unk", "mask"])
def test_a_roles_id_is_mended(tmp_path, role):
    repo = tiny.wordpiece(tmp_path).set(SETTINGS, bos_token="[CLS]", eos_token="[SEP]")
    repo.set(CONFIG, architectures=["BertLMHeadModel"], eos_token_id=repo.id_of("[SEP]"))
    repo.set(CONFIG, text_config={f"{role}_token_id": 70})
    assert mended(mend(repo, "token-ids")) == {f"{role}-id"}
    assert repo.json(CONFIG)["text_config"] == {f"{role}_token_id": repo.id_of(repo.json(SETTINGS)[f"{role}_token"])}


def test_another_control_token_is_replaced_only_on_a_second_configs_word(tmp_path):
    repo = tiny.wordpiece(tmp_path)
    repo.set(CONFIG, pad_token_id=repo.id_of("[MASK]"))
    assert found(repo) == {"pad-id": "warning"} and edits(repo, static=True) == []
    repo.set(GENERATION, pad_token_id=repo.id_of("[PAD]"))
    assert edits(repo, static=True) == [Edit(CONFIG, ("pad_token_id",), repo.id_of("[PAD]"))]


def test_a_stop_id_is_never_removed(tmp_path):
    repo = tiny.sentencepiece(tmp_path)
    repo.set(GENERATION, eos_token_id=repo.id_of("<s>"))
    assert found(repo) == {"eos-id": "warning"} and edits(repo, static=True) == []


def test_no_edit_writes_an_id_that_the_files_dispute(repo):
    repo.set(CONFIG, pad_token_id=70).write("vocab.json", repo.json(FILE)["model"]["vocab"] | {"<|endoftext|>": 999})
    assert "pad-id" in found(repo) and edits(repo, static=True) == []


def test_a_placeholder_is_mended_only_where_the_config_names_its_token(repo):
    image = repo.add_token("<|image_pad|>")
    repo.set(CONFIG, image_token_index=70)
    assert found(repo) == {"placeholder-id": "error"} and edits(repo) == []
    repo.set(SETTINGS, extra_special_tokens={"image_token": "<|image_pad|>"})
    assert mended(mend(repo, "token-ids")) == {"placeholder-id"}
    assert repo.json(CONFIG)["image_token_index"] == image


def test_a_language_id_is_mended(repo):
    english, french = map(repo.add_token, ["<|en|>", "<|fr|>"])
    repo.set(GENERATION, lang_to_id={"<|en|>": english, "<|fr|>": english})
    assert mended(mend(repo, "token-ids")) == {"language-id"}
    assert repo.json(GENERATION)["lang_to_id"] == {"<|en|>": english, "<|fr|>": french}


def test_a_nested_post_processor_and_the_padding_are_mended(tmp_path):
    with (repo := tiny.wordpiece(tmp_path)).edit(FILE) as file:
        file["post_processor"] = {"type": "Sequence", "processors": [file["post_processor"]]}
        file["padding"] = {
            "strategy": "BatchLongest",
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": repo.id_of("[PAD]"),
            "pad_type_id": 0,
            "pad_token": "[PAD]",
        }
    healthy = repo.json(FILE)
    with repo.edit(FILE) as file:
        file["post_processor"]["processors"][0]["special_tokens"]["[SEP]"]["ids"] = [9]
        file["padding"]["pad_id"] = 9
    assert mended(mend(repo, "token-ids")) == {"post-processor-id"}
    assert repo.json(FILE) == healthy


def test_the_legacy_table_is_mended_where_both_newer_ones_agree(repo):
    ids = {text: repo.id_of(text) for text in ("<|endoftext|>", "<|im_start|>", "<|im_end|>")}
    repo.write("added_tokens.json", ids | {"<|im_end|>": 999})
    assert mended(mend(repo, "token-ids")) == {"added-ids-differ"}
    assert repo.json("added_tokens.json") == ids
    with repo.write("added_tokens.json", ids | {"<|im_end|>": 999}).edit(SETTINGS) as settings:
        del settings["added_tokens_decoder"]
    assert "added-ids-differ" in found(repo) and edits(repo, static=True) == []


@pytest.mark.parametrize("static", [False, True])
def test_a_chat_model_starts_and_stops_with_its_turns(repo, static):
    repo.set(SETTINGS, eos_token="<|endoftext|>", bos_token="<|endoftext|>")
    repo.set(GENERATION, bos_token_id=repo.id_of("<|im_start|>"))
    assert found(repo, static) == {"bos-id": "note", "eos-id": "note"}
    repo.set(CONFIG, eos_token_id=repo.add_token("<|other|>"))
    assert found(repo, static) == {"bos-id": "note", "eos-id": "warning"}


@pytest.mark.parametrize(("stop", "severity"), [("<|title|>", "error"), ("<|eot_id|>", "warning")])
def test_a_base_model_that_stops_at_a_token_which_ends_nothing(tmp_path, stop, severity):
    repo = tiny.sentencepiece(tmp_path)
    repo.set(GENERATION, eos_token_id=repo.add_token(stop))
    result = audit(repo, select=("token-ids", "stop-tokens"))
    assert [each.severity for each in result.findings if each.severity != "note"] == [severity]
    if severity == "error":
        assert mended(mend(repo, "token-ids", "stop-tokens"))
        assert audit(repo, select=("token-ids", "stop-tokens")).verdict == "pass"


def test_an_encoder_has_no_use_for_a_stop_unless_it_pools_there(tmp_path):
    repo = tiny.wordpiece(tmp_path).set(CONFIG, eos_token_id=70)
    assert found(repo) == {"eos-id": "note"}
    assert found(repo.set(CONFIG, vision_config={})) == {"eos-id": "warning"}


def test_generation_may_pad_with_another_control_token(repo):
    assert found(repo.set(GENERATION, pad_token_id=repo.id_of("<|im_end|>"))) == {"pad-id": "note"}
    assert found(repo.set(CONFIG, pad_token_id=repo.id_of("<|im_end|>"))) == {"pad-id": "warning"}


@pytest.mark.parametrize("static", [False, True])
def test_padding_with_ordinary_text(repo, static):
    repo.set(SETTINGS, pad_token="!")
    for file in (CONFIG, GENERATION):
        repo.set(file, pad_token_id=repo.id_of("!"))
    (finding,) = run_check("token-ids", repo, static=static).findings
    assert (finding.kind, finding.severity) == ("pad-is-text", "warning") and "pad_token" in finding.message
    assert static or repo.id_of("!") in finding.witness.results["call"]


def test_the_older_file_of_roles_is_mended(repo):
    repo.set("special_tokens_map.json", eos_token="<|endoftext|>")
    assert mended(mend(repo, "token-ids")) == {"roles-differ"}
    assert repo.json("special_tokens_map.json") == {"eos_token": "<|im_end|>"}


def test_a_mark_that_the_class_cuts_at_needs_no_id(repo):
    assert found(repo.set(SETTINGS, fill_token="<FILL_ME>")) == {"unknown-special-token": "note"}


@pytest.mark.parametrize("role", ["pad", "bos"])
def test_an_id_past_the_table_is_never_advised(repo, role):
    id = repo.add_token("<|new|>", grow=False)
    repo.remove(GENERATION).set(SETTINGS, chat_template=None, **{f"{role}_token": "<|new|>"})
    findings = run_check("token-ids", repo.set(CONFIG, **{f"{role}_token_id": 70}), static=True).findings
    (finding,) = (each for each in findings if each.kind == f"{role}-id")
    assert not finding.edits and str(id) not in finding.fix and "no embedding row" in finding.fix


@pytest.mark.parametrize(("grow", "severity"), [(False, "note"), (True, "error")])
def test_ids_that_differ_past_the_table_are_one_error(repo, grow, severity):
    id = repo.add_token("<|new|>", grow=grow)
    repo.write("added_tokens.json", {"<|new|>": id + 5})
    result = audit(repo, select=("token-ids", "id-range"), static=True)
    assert kinds(result)["added-ids-differ"] == severity
    assert result.check("id-range").findings[0].subjects == ("<|new|>",)


def test_an_image_id_that_a_text_model_never_reads_is_a_note(repo):
    assert found(repo.set(CONFIG, image_token_id=9)) == {"placeholder-id": "note"}
    assert found(repo.set(CONFIG, vision_config={})) == {"placeholder-id": "error"}


def test_a_class_that_frames_chats_is_a_chat_model_though_its_code_does_not_run(tmp_path):
    repo = tiny.coded(tmp_path).append(tiny.CODE, "\n    def apply_chat_template(self, conversation, **_): ...\n")
    repo.set(SETTINGS, chat_template=None, eos_token="<|endoftext|>")
    for options in ({"static": True}, {"no_remote_code": True}):
        result = audit(repo, select=("token-ids",), **options)
        assert kinds(result) == {"eos-id": "note"} and "chat" in result.environment["uses"]
        assert "assumed to write <|im_end|>" in result.check("token-ids").caveats[0]
    assert found(repo.replace(tiny.CODE, "def apply_chat_template", "def other")) == {"eos-id": "warning"}


def test_an_eos_token_that_neither_the_files_nor_the_class_define(tmp_path):
    repo = tiny.coded(tmp_path).remove(CONFIG).remove(GENERATION)
    assert found(repo.set(SETTINGS, eos_token="<|done|>"), static=False) == {"unknown-special-token": "error"}
    assert found(repo.set(SETTINGS, eos_token=list(repo.vocabulary())[-1]), static=False) == {}


@pytest.mark.parametrize("key", ["video_start_token_id", "video_start_token"])
def test_a_start_id_names_no_end(repo, key):
    end, start = map(repo.add_token, ["</image>", "<video>"])
    repo.set(CONFIG, vision_config={}, image_end_token=4)  # A count, for all that one can tell.
    assert found(repo.set(CONFIG, **{key: start})) == {}
    assert found(repo.set(CONFIG, **{key: end})) == {"placeholder-id": "error"}


@pytest.mark.parametrize(("build", "level"), [(tiny.sentencepiece, "note"), (tiny.wordpiece, "warning")])
def test_the_unknown_id_matters_where_a_text_can_be_unknown(tmp_path, build, level):
    assert found(build(tmp_path).set(CONFIG, unk_token_id=2)) == {"unk-id": level}
