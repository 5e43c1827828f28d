import ast
import json
import runpy
from pathlib import Path

import pytest
import transformers

from tokaudit.facts.architectures import TABLE, Head, head_of

ROOT = Path(__file__).parents[2]
GENERATES, STOPS = {"generate", "decode"}, {"generation_config.json": {}}


def model(name, **keys):
    return {"config.json": {"architectures": [name], **keys}}


@pytest.mark.parametrize(
    ("files", "chat", "uses"),
    [
        ({}, False, GENERATES),
        (model("LlamaForCausalLM"), True, {*GENERATES, "chat"}),
        (model("HouseModel", auto_map={"AutoModelForCausalLM": "a.B"}), False, GENERATES),
        (model("LlavaForConditionalGeneration", vision_config={}), True, {*GENERATES, "chat", "see"}),
        (model("BertForMaskedLM"), False, set()),
        (model("FlaubertWithLMHeadModel"), False, set()),
        (model("VitsModel"), False, {"speak"}),
        (model("T5EncoderModel", is_encoder_decoder=True), False, set()),
        (model("LlamaForSequenceClassification") | STOPS, True, {"chat"}),
        (model("Qwen3ForCausalLM") | STOPS | {"sentence_bert_config.json": {}}, True, {"embed"}),
        (model("Wav2Vec2ForCTC"), False, {"hear", "transcribe", "decode"}),
        (model("NewForGeneration", num_mel_bins=80, is_encoder_decoder=True), True, {*GENERATES, "hear", "transcribe"}),
        (model("SpeechT5ForTextToSpeech", is_encoder_decoder=True), False, {"speak"}),
        ({"tokenizer_config.json": {"tokenizer_class": "CLIPTokenizer"}}, False, set()),
        ({"config.json": {"architectures": 7, "auto_map": [], "thinker_config": 1}}, False, GENERATES),
    ],
)
def test_uses_follow_the_configs(audit_of, files, chat, uses):
    template = {"tokenizer_config.json": {"chat_template": "{{ messages }}"}} if chat else {}
    assert audit_of(files | template).model.uses == uses


@pytest.mark.parametrize(
    ("name", "model_type", "family", "is_known"),
    [
        ("Starcoder2ForSequenceClassification", "starcoder2", "decoder", True),
        ("ModernBertDecoderForSequenceClassification", "modernbert-decoder", "decoder", True),
        ("NystromformerModel", "nystromformer", "encoder", True),
        ("BertLMHeadModel", "bert", "decoder", True),
        ("BartForSequenceClassification", "bart", "seq2seq", True),
        ("CLIPModel", "clip", None, True),
        ("HouseForCausalLM", "house", "decoder", False),
        ("HouseBertModel", "house-bert", None, False),
        ("HouseModel", ["llama"], None, False),
    ],
)
def test_the_family_follows_the_type_and_the_head(audit_of, name, model_type, family, is_known):
    found = audit_of(model(name, model_type=model_type)).model
    assert (found.family, found.is_known) == (family, is_known)


def test_a_listed_class_goes_by_the_mappings_and_another_by_its_name():
    assert head_of("XLNetForQuestionAnsweringSimple") is Head.QUESTION_ANSWERING
    assert head_of("HouseForQuestionAnswering") is Head.QUESTION_ANSWERING
    assert head_of("HouseForQuestionAnsweringSimple") is Head.UNKNOWN


def test_a_value_is_found_at_any_nesting(audit_of):
    text = {"pad_token_id": 3, "eos_token_id": None, "bos_token_id": None, "max_position_embeddings": 64}
    config = {"pad_token_id": 1, "eos_token_id": 2, "thinker_config": {"text_config": text}, "vision_config": {"a": 1}}
    found, inner = audit_of({"config.json": config}).model, ("thinker_config", "text_config")
    pad, eos, bos, other = map(found.get, ("pad_token_id", "eos_token_id", "bos_token_id", "a"))
    assert (pad.value, pad.at.file, pad.at.keys) == (3, "config.json", (*inner, "pad_token_id"))
    assert (eos.value, eos.keys) == (2, ("eos_token_id",))
    assert (bos.value, bos.is_written) == (None, True)
    assert (other.value, other.is_written, other.keys) == (None, False, (*inner, "a"))
    assert found.positions.usable == 64
    assert [each.ids for each in found.ids] == [(1,), (2,), (3,)]


@pytest.mark.skipif(transformers.__version__.startswith("4."), reason="The table describes transformers 5.")
def test_the_table_agrees_with_the_installed_transformers():
    stored = json.loads(TABLE.read_bytes())
    for part, installed in runpy.run_path(ROOT / "scripts/generate_architectures.py")["table"]().items():
        both = installed.keys() & stored[part].keys()
        assert len(both) > len(installed) / 2
        assert {name: stored[part][name] for name in both} == {name: installed[name] for name in both}


def test_no_check_reads_the_models_configs_raw():
    names = {"MODEL_CONFIG", "GENERATION_CONFIG", "'config.json'", "'generation_config.json'"}
    readers = {
        path.relative_to(ROOT).as_posix()
        for path in ROOT.glob("checks/*/*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("get", "json", "text", "bytes")
        if node.args and ast.unparse(node.args[0]) in names
    }
    assert readers == {"checks/files/config_causes.py"}  # It judges the shape of the file itself.
