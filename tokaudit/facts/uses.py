"""What a model is for, as far as its configs tell. Where they don't, it is taken to generate text."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING

from tokaudit.core.errors import Blocked, Skip
from tokaudit.core.finding import Use
from tokaudit.facts.architectures import Head, head_of
from tokaudit.source.files.folder import Files
from tokaudit.source.files.names import ADAPTER_CONFIG, GENERATION_CONFIG, MODEL_CONFIG, is_embedder_config

if TYPE_CHECKING:
    from tokaudit.facts.audit import Audit

_WRITING = {Head.CAUSAL_LM, Head.CONDITIONAL_GENERATION}
_READING = {*Head} - _WRITING - {Head.TEXT_TO_SPEECH, Head.CTC, Head.BARE, Head.UNKNOWN}
_READING_TASKS = ("SEQ_CLS", "TOKEN_CLS", "QUESTION_ANS", "FEATURE_EXTRACTION")
_TRANSCRIBES = re.compile(r"ASR|RNNT|TDT|SpeechToText|Speech2Text|(?:Speech|Vision)EncoderDecoder")
"""The auto mappings do not tell these from models that answer what they hear or see."""
_TOWER_TOKENIZER = re.compile(r"(?:CLIP|Siglip2?|Vits)Tokenizer")
"""Classes of transformers that serve no model which writes text."""


def model_uses(audit: Audit) -> frozenset[Use]:
    files, model = audit.files, audit.model
    frames_chats, has_cls_token = _tokenizer_signs(audit)
    tokenizer_class = named[0] if (named := audit.declared.tokenizer_class) else ""
    uses = _senses(files)
    if any(map(is_embedder_config, files.names)) or _is_embedding_gguf(audit):
        return frozenset({*uses, Use.EMBED})
    if (task := files.get(ADAPTER_CONFIG, "task_type")) in _READING_TASKS:  # It replaces the base's head.
        return frozenset({*uses, *[Use.EMBED] * (task == "FEATURE_EXTRACTION"), *[Use.CHAT] * frames_chats})
    if "model_index.json" in files:  # A pipeline's language models only encode the prompt.
        return frozenset(uses)
    if _speaks(audit):
        return frozenset({*uses, Use.SPEAK})
    if model.has_head(Head.CTC) or "CTC" in tokenizer_class:
        return frozenset({*uses, Use.HEAR, Use.TRANSCRIBE, Use.DECODE})
    if _generates(audit, bool(_TOWER_TOKENIZER.match(tokenizer_class)) or (has_cls_token and not frames_chats)):
        uses |= {Use.GENERATE, Use.DECODE}
        if any(map(_TRANSCRIBES.search, model.classes)) or (Use.HEAR in uses and model.is_encoder_decoder):
            return frozenset({*uses, Use.TRANSCRIBE})
    return frozenset({*uses, Use.CHAT} if frames_chats else uses)


def _tokenizer_signs(audit: Audit) -> tuple[bool, bool]:
    """Whether it frames chats, and has a CLS token. The loaded one is asked if there is one: a class has defaults."""
    has_template = bool(audit.declared.templates)
    with suppress(Blocked, Skip):
        return has_template or audit.tokenizer.has_chat, "cls_token" in audit.tokenizer.roles
    has_cls_token = any("cls_token" in roles for roles in audit.declared.special.values())
    return has_template or bool(audit.code.chat_framing), has_cls_token


def _speaks(audit: Audit) -> bool:
    model = audit.model
    is_speaker = model.has_head(Head.TEXT_TO_SPEECH) or model.architecture.only_speaks
    return (is_speaker or head_of(model.type) is Head.TEXT_TO_SPEECH) and not model.has_head(Head.CAUSAL_LM)


def _generates(audit: Audit, has_encoders_tokenizer: bool) -> bool:
    model = audit.model
    if model.heads and {*model.heads} <= _READING:
        return False
    if GENERATION_CONFIG in audit.files or model.is_encoder_decoder:
        return True
    if not model.heads:
        return not has_encoders_tokenizer
    return {*model.heads} != {Head.BARE} or not _WRITING.isdisjoint(map(head_of, model.auto_classes))


def _senses(files: Files) -> set[Use]:
    processor = files.json("preprocessor_config.json") | files.json("processor_config.json")
    thinker = files.get(MODEL_CONFIG, "thinker_config")
    keys = " ".join([*files.json(MODEL_CONFIG), *(thinker if isinstance(thinker, dict) else ()), *processor])
    signs = {
        Use.SEE: r"vision_(?:config|tower|encoder)|visual|image_processor",
        Use.HEAR: r"audio_(?:config|tower|encoder)|num_mel_bins|sampling_rate",
    }
    return {use for use, sign in signs.items() if re.search(sign, keys)}


def _is_embedding_gguf(audit: Audit) -> bool:
    declared = audit.declared
    metadata = audit.files.gguf(declared.gguf_file) if declared.gguf_file and declared.is_gguf else {}
    architecture = metadata.get("general.architecture")
    return bool(metadata.get(f"{architecture}.pooling_type")) or metadata.get("tokenizer.ggml.model") == "bert"
