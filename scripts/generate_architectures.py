"""Writes what the installed transformers knows of its models and tokenizer classes to tokaudit/facts.

Run it with each new release of transformers: `python scripts/generate_architectures.py`. It needs no torch, since the
models' source is read and never imported.
"""

import json
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import transformers
from transformers.models.auto import configuration_auto

from tokaudit.facts.architectures import TABLE, Family, Head

# Without torch, the package gives a placeholder under this name.
modeling_auto = import_module("transformers.models.auto.modeling_auto")

HEADS = {
    "CAUSAL_LM": Head.CAUSAL_LM,
    "SEQ_TO_SEQ_CAUSAL_LM": Head.CONDITIONAL_GENERATION,
    "IMAGE_TEXT_TO_TEXT": Head.CONDITIONAL_GENERATION,
    "MULTIMODAL_LM": Head.CONDITIONAL_GENERATION,
    "TEXT_TO_WAVEFORM": Head.TEXT_TO_SPEECH,
    "TEXT_TO_SPECTROGRAM": Head.TEXT_TO_SPEECH,
    "SPEECH_SEQ_2_SEQ": Head.CONDITIONAL_GENERATION,
    "CTC": Head.CTC,
    "MASKED_LM": Head.MASKED_LM,
    "SEQUENCE_CLASSIFICATION": Head.SEQUENCE_CLASSIFICATION,
    "TOKEN_CLASSIFICATION": Head.TOKEN_CLASSIFICATION,
    "QUESTION_ANSWERING": Head.QUESTION_ANSWERING,
    "MULTIPLE_CHOICE": Head.MULTIPLE_CHOICE,
    "NEXT_SENTENCE_PREDICTION": Head.NEXT_SENTENCE,
}
"""Auto mapping -> the head of its classes. For a class that is in several, the first counts."""


def table() -> dict[str, dict[str, Any]]:
    types = sorted(configuration_auto.CONFIG_MAPPING_NAMES)
    heads = {name: head for task, head in reversed(HEADS.items()) for each in types for name in _classes(task, each)}
    # A mapping may lend a text model to another task, and leave it out of its own.
    heads |= {name: Head.CAUSAL_LM for name in heads if name.endswith("ForCausalLM")}
    return {
        "models": {name: _model(name) for name in types},
        "heads": dict(sorted(heads.items())),
        "padding_sides": {name: side for name in sorted(dir(transformers)) if (side := _padding_side(name))},
    }


def _model(model_type: str) -> dict[str, Any]:
    heads = {head for task, head in HEADS.items() if _classes(task, model_type)}
    module = configuration_auto.model_type_to_module_name(model_type)
    files = Path(transformers.__file__).parent.glob(f"models/{module}/modeling_*.py")
    source = "\n".join(file.read_text("utf-8") for file in sorted(files))
    by_pad_id = any(_finds_end_by_pad_id(source, name) for name in _classes("SEQUENCE_CLASSIFICATION", model_type))
    entry = {
        "family": _family(model_type),
        "only_speaks": heads == {Head.TEXT_TO_SPEECH},
        "adds_type_ids": bool(re.search(r"self\.(?:wte|w|tokens_embed)\(token_type_ids\)", source)),
        "finds_end_by_pad_id": by_pad_id,
        "pad_id": _default_pad_id(model_type) if by_pad_id else None,
    }
    return {key: value for key, value in entry.items() if value or type(value) is int}


def _classes(task: str, model_type: str) -> tuple[str, ...]:
    names = getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES").get(model_type, ())
    return (names,) if isinstance(names, str) else tuple(names)


def _family(model_type: str) -> Family | None:
    def has(*tasks: str) -> bool:
        return any(_classes(task, model_type) for task in tasks)

    # The mappings of sequence-to-sequence tasks also hold decoders that are given sound, so the config is asked.
    writes = has("SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "IMAGE_TEXT_TO_TEXT", "MULTIMODAL_LM")
    if writes and getattr(configuration_auto.CONFIG_MAPPING[model_type], "is_encoder_decoder", False) is True:
        return Family.SEQ2SEQ
    if has("MASKED_LM"):
        return Family.ENCODER
    if writes or has("CAUSAL_LM"):
        return Family.DECODER
    return Family.ENCODER if has("SEQUENCE_CLASSIFICATION", "TOKEN_CLASSIFICATION", "QUESTION_ANSWERING") else None


def _finds_end_by_pad_id(source: str, name: str) -> bool:
    body = re.search(rf"(?ms)^class {name}\(.*?(?=^class |\Z)", source)
    return bool(body and re.search(r"GenericForSequenceClassification|pad_token_id is None", body[0]))


def _default_pad_id(model_type: str) -> int | None:
    return getattr(configuration_auto.CONFIG_MAPPING[model_type]().get_text_config(), "pad_token_id", None)


def _padding_side(name: str) -> str | None:
    with suppress(ImportError):  # It needs a library that is not installed.
        return getattr(getattr(transformers, name), "padding_side", None) if name.endswith("Tokenizer") else None
    return None


def main() -> None:
    """One line for each entry, so that a new release gives a short diff."""
    parts = [f'"release": "{transformers.__version__}"']
    for part, entries in table().items():
        lines = ",\n".join(f'"{name}": {json.dumps(entry)}' for name, entry in entries.items())
        parts.append(f'"{part}": {{\n{lines}\n}}')
    TABLE.write_text("{" + ",\n".join(parts) + "}\n", "utf-8")


if __name__ == "__main__":
    main()
