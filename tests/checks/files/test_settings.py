from itertools import product

import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended

CONFIG = "tokenizer_config.json"


def test_healthy_tokenizers_pass(tmp_path):
    assert not run_check("settings", tiny.byte_level(tmp_path / "a")).findings
    found = kinds(run_check("settings", tiny.wordpiece(tmp_path / "b")))
    assert found["uncased"] == "note" and set(found.values()) == {"note"}


@pytest.mark.parametrize("static", [False, True])
def test_casing_that_does_not_fit_the_vocabulary(tmp_path, static):
    cased = tiny.byte_level(tmp_path / "a").set("tokenizer.json", normalizer={"type": "Lowercase"})
    assert kinds(run_check("settings", cased, static=static)) == {"cased-lowercased": "error"}
    uncased = tiny.wordpiece(tmp_path / "b").set(CONFIG, do_lower_case=False)
    assert kinds(run_check("settings", uncased, static=static))["uncased-not-lowercased"] == "error"


def test_accents_that_the_vocabulary_has(tmp_path):
    repo = tiny.wordpiece(tmp_path).remove("tokenizer.json").append("vocab.txt", "café\nété\nüber\nniño\n")
    assert kinds(run_check("settings", repo))["accents-stripped"] == "error"
    assert "accents-stripped" not in kinds(run_check("settings", repo.set(CONFIG, strip_accents=False)))


@pytest.mark.parametrize(("build", "severity"), [(tiny.byte_level, "warning"), (tiny.wordpiece, "note")])
def test_clean_up_by_family(tmp_path, build, severity):
    repo = build(tmp_path).set(CONFIG, clean_up_tokenization_spaces=True)
    assert kinds(run_check("settings", repo))["space-clean-up"] == severity


@pytest.mark.parametrize(
    ("family", "limit", "expected"),
    [
        ("roberta", 514, {"length-past-positions": "warning"}),
        ("roberta", 512, {}),
        ("gpt2", 514, {}),
        ("gpt2", 1e30, {"length-unset": "warning"}),
        ("llama", 1e30, {}),
        ("llama", 1024, {"length-past-positions": "note"}),
        ("llama", 256, {"length-short": "note"}),
        ("llama", 32, {"length-short": "warning"}),
        ("llama", "512", {"length-invalid": "warning"}),
    ],
)
def test_length_limit(tmp_path, family, limit, expected):
    repo = tiny.byte_level(tmp_path).set(CONFIG, model_max_length=limit)
    repo.set("config.json", model_type=family, max_position_embeddings=514, pad_token_id=1)
    assert kinds(run_check("settings", repo, static=True)) == expected


@pytest.mark.parametrize(("build", "harms"), [(tiny.byte_level, True), (tiny.wordpiece, False)])
def test_fix_turns_clean_up_off_only_where_it_harms(tmp_path, build, harms):
    repo = build(tmp_path).set(CONFIG, clean_up_tokenization_spaces=True)
    assert mended(mend(repo, "settings")) == ({"space-clean-up"} if harms else set())
    assert repo.json(CONFIG)["clean_up_tokenization_spaces"] is not harms


@pytest.mark.parametrize(
    ("family", "limit", "kind", "usable"),
    [
        ("roberta", 514, "length-past-positions", 512),
        ("gpt2", 1e30, "length-unset", 514),
        ("llama", 32, "length-short", 514),
    ],
)
def test_fix_sets_the_limit_to_the_usable_positions(tmp_path, family, limit, kind, usable):
    repo = tiny.byte_level(tmp_path).set(CONFIG, model_max_length=limit)
    repo.set("config.json", model_type=family, max_position_embeddings=514, pad_token_id=1)
    assert mended(mend(repo, "settings")) == {kind}
    assert repo.json(CONFIG)["model_max_length"] == usable


@pytest.mark.parametrize("static", [False, True])
def test_an_image_models_text_tower_lower_cases_by_design(tmp_path, static):
    repo = tiny.byte_level(tmp_path).set("tokenizer.json", normalizer={"type": "Lowercase"})
    repo.set("config.json", vision_config={})
    assert kinds(run_check("settings", repo, static=static)) == {"cased-lowercased": "error"}
    repo.remove("generation_config.json").set("config.json", architectures=["TwoTowerModel"])
    assert kinds(run_check("settings", repo, static=static)) == {"uncased": "note"}


@pytest.mark.parametrize("static", [False, True])
def test_a_vocabulary_of_capitals_is_judged_only_where_the_class_is_known(tmp_path, static):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map("".join, product("ACGT", repeat=3))]
    repo = tiny.Repo(tmp_path).write("vocab.txt", "\n".join(words)).set(CONFIG, do_lower_case=True)
    assert not run_check("settings", repo, static=static).findings
    repo.set(CONFIG, tokenizer_class="BertTokenizer")
    assert kinds(run_check("settings", repo, static=static))["cased-lowercased"] == "error"
    assert "cased-lowercased" not in kinds(run_check("settings", repo.set(CONFIG, do_lower_case=False), static=static))


def test_clean_up_is_a_note_for_a_model_that_never_decodes(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, clean_up_tokenization_spaces=True)
    repo.set("config.json", architectures=["LlamaForSequenceClassification"])
    assert kinds(run_check("settings", repo)) == {"space-clean-up": "note"}


def test_clean_up_that_a_class_never_applies(tmp_path):
    own_decode = "TinyTokenizer.clean_up_tokenization = staticmethod(lambda text: text)\n"
    repo = tiny.coded(tmp_path).append(tiny.CODE, own_decode).set(CONFIG, clean_up_tokenization_spaces=True)
    assert not run_check("settings", repo).findings


WHISPER = {"model_type": "whisper", "max_target_positions": 448, "num_mel_bins": 80}
OCR = {
    "architectures": ["VisionEncoderDecoderModel"],
    "decoder": {"model_type": "mbart", "max_position_embeddings": 448},
}


@pytest.mark.parametrize(
    ("config", "limit", "expected"),
    [
        (WHISPER, 1024, {"length-past-positions": "warning"}),
        (WHISPER, 1e30, {"length-unset": "warning"}),
        (WHISPER, 448, {}),
        (OCR, 1024, {"length-past-positions": "note"}),
        (OCR, 1e30, {}),
    ],
)
def test_a_limit_matters_where_text_is_read(tmp_path, config, limit, expected):
    repo = tiny.byte_level(tmp_path).set(CONFIG, model_max_length=limit)
    repo.write("config.json", {**config, "is_encoder_decoder": True})
    assert kinds(run_check("settings", repo, static=True)) == expected
