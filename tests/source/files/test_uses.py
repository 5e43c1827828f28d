import pytest

from tokaudit import Declared
from tokaudit.source.files.uses import model_uses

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
def test_uses_follow_the_configs(files_of, files, chat, uses):
    found = files_of(files)
    assert model_uses(found, Declared(found), chat, has_cls_token=False) == uses
