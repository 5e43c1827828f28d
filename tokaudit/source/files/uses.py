"""What a model is for, as far as its configs tell. Where they don't, it is taken to generate text."""

import re
from typing import Any

from tokaudit.core.finding import Use
from tokaudit.source.files.declared import Declared
from tokaudit.source.files.folder import Files
from tokaudit.source.files.names import ADAPTER_CONFIG, MODEL_CONFIG, is_embedder_config

_WRITING_HEAD = re.compile(r"CausalLM|LMHead|Seq2SeqLM|ImageTextToText")
_READING_HEAD = re.compile(
    r"(?:MaskedLM|Classification|Answering|MultipleChoice|PreTraining|Retrieval|Ranking|Detection|Segmentation"
    r"|EncoderModel|WithProjection|Embeddings?(?:Model)?|Reward(?:Model)?)$"
)
_READING_TASKS = ("SEQ_CLS", "TOKEN_CLS", "QUESTION_ANS", "FEATURE_EXTRACTION")
_SPEAKS = re.compile(r"text_?to_?(?:speech|waveform|audio)|tts|^vits|fastspeech|^bark|^musicgen", re.IGNORECASE)
_TRANSCRIBES = re.compile(r"CTC|ASR|RNNT|TDT|SpeechToText|Speech2Text|(?:Speech|Vision)EncoderDecoder")
_TOWER_TOKENIZER = re.compile(r"(?:CLIP|Siglip2?|Vits)Tokenizer")
"""Classes of transformers that serve no model which writes text."""


def model_uses(files: Files, declared: Declared, frames_chats: bool, has_cls_token: bool) -> frozenset[Use]:
    """`frames_chats` and `has_cls_token` come from the loaded tokenizer if there is one: a class has defaults."""
    config = files.json(MODEL_CONFIG)
    classes = [str(name) for name in names] if isinstance(names := config.get("architectures"), list) else []
    tokenizer_class = declared.tokenizer_class[0] if declared.tokenizer_class else ""
    uses = _senses(files)
    if any(map(is_embedder_config, files.names)) or _is_embedding_gguf(files, declared):
        return frozenset({*uses, Use.EMBED})
    if (task := files.get(ADAPTER_CONFIG, "task_type")) in _READING_TASKS:  # It replaces the base's head.
        return frozenset({*uses, *[Use.EMBED] * (task == "FEATURE_EXTRACTION"), *[Use.CHAT] * frames_chats})
    if "model_index.json" in files:  # A pipeline's language models only encode the prompt.
        return frozenset(uses)
    names = [*classes, str(config.get("model_type"))]
    if any(map(_SPEAKS.search, names)) and not any(map(_WRITING_HEAD.search, classes)):
        return frozenset({*uses, Use.SPEAK})
    if any("CTC" in name for name in (*classes, tokenizer_class)):
        return frozenset({*uses, Use.HEAR, Use.TRANSCRIBE, Use.DECODE})
    if _generates(files, classes, bool(_TOWER_TOKENIZER.match(tokenizer_class)), has_cls_token and not frames_chats):
        uses |= {Use.GENERATE, Use.DECODE}
        if any(map(_TRANSCRIBES.search, classes)) or (Use.HEAR in uses and config.get("is_encoder_decoder") is True):
            return frozenset({*uses, Use.TRANSCRIBE})
    return frozenset({*uses, Use.CHAT} if frames_chats else uses)


def _generates(files: Files, classes: list[str], is_tower: bool, looks_like_bert: bool) -> bool:
    if classes and all(map(_READING_HEAD.search, classes)):
        return False
    if "generation_config.json" in files or files.get(MODEL_CONFIG, "is_encoder_decoder") is True:
        return True
    if not classes:
        return not (is_tower or looks_like_bert)
    heads = [*classes, *map(str, _table(files.get(MODEL_CONFIG, "auto_map")))]
    return any(map(_WRITING_HEAD.search, heads)) or not all(re.search(r"(?<!Chat)Model$", name) for name in classes)


def _senses(files: Files) -> set[Use]:
    processor = files.json("preprocessor_config.json") | files.json("processor_config.json")
    keys = " ".join([*files.json(MODEL_CONFIG), *_table(files.get(MODEL_CONFIG, "thinker_config")), *processor])
    signs = {
        Use.SEE: r"vision_(?:config|tower|encoder)|visual|image_processor",
        Use.HEAR: r"audio_(?:config|tower|encoder)|num_mel_bins|sampling_rate",
    }
    return {use for use, sign in signs.items() if re.search(sign, keys)}


def _is_embedding_gguf(files: Files, declared: Declared) -> bool:
    metadata = files.gguf(declared.gguf_file) if declared.gguf_file and declared.is_gguf else {}
    architecture = metadata.get("general.architecture")
    return bool(metadata.get(f"{architecture}.pooling_type")) or metadata.get("tokenizer.ggml.model") == "bert"


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
