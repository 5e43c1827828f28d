"""What a file's name says about its part in a tokenizer."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

TOKENIZER_FILE = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
MODEL_CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
ENCODING_SETTINGS = "encoding.json"
"""Holds the name, split pattern and special tokens of a `tiktoken:NAME` target."""
DEFAULT_TEMPLATE = "chat_template.jinja"
GGUF_TEMPLATE = "given_chat_template.jinja"
"""What a snapshot calls the template that takes the place of a GGUF file's own."""
# Any one of these makes a folder a tokenizer's, however broken it is.
_TOKENIZER = (
    "tokenizer.json",
    "tokenizer.*.json",
    "tokenizer_config.json",
    "tokenizer.model.v*",
    "*.model.v[0-9]*",
    "*tekken*.json",
    "vocab*",
    "merges.txt",
    "bpe.codes",
    "*.model",
    "*.spm",
    "*.tiktoken",
    "*.tokenizer",
    "byte_maps.json",
)
_COMPANIONS = (
    "config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "normalizer.json",
    "artists.json",
    "dict.txt",
    "emoji.json",
    "entity_vocab.json",
    "genres.json",
    "lyrics.json",
    "target_vocab.json",
    "word_pronunciation.json",
    "word_shape.json",
)
SENTENCE_CONFIG, EMBEDDER_CONFIG = "sentence_bert_config.json", "config_sentence_transformers.json"
POOLING_CONFIG = "1_Pooling/config.json"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
# Loading a tokenizer reads none of these, so a cache that transformers filled may lack them.
OTHER_CONFIGS = (
    "generation_config.json",
    "processor_config.json",
    "preprocessor_config.json",
    "video_preprocessor_config.json",
    ADAPTER_CONFIG,
    SENTENCE_CONFIG,
    EMBEDDER_CONFIG,
    POOLING_CONFIG,
)
_WEIGHTS = (
    *(".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".h5", ".keras", ".msgpack", ".gguf", ".ggml"),
    *(".onnx", ".onnx_data", ".ot", ".tflite", ".mlmodel", ".nemo", ".pb", ".pdparams", ".npz"),
)
_MISTRAL = re.compile(r"[^/]*tekken[^/]*\.json|[^/]*\.model\.v\d+(?:m\d+)?")


def is_mistral(name: str) -> bool:
    """mistral-common tells its files, and their versions, by name."""
    return _MISTRAL.fullmatch(name) is not None


def is_embedder_config(name: str) -> bool:
    """Whether sentence-transformers wrote it."""
    return name in (SENTENCE_CONFIG, EMBEDDER_CONFIG) or is_pooling_config(name)


def is_pooling_config(name: str) -> bool:
    return re.fullmatch(r"\d+_Pooling/config\.json", name) is not None


def is_template(name: str) -> bool:
    return name.lower().endswith((".jinja", ".jinja2", ".j2"))


def lone_template(names: Collection[str]) -> str | None:
    """The file of a target that is a chat template and nothing else."""
    return next(filter(is_template, names), None) if len(names) == 1 else None


def is_weights(name: str) -> bool:
    # Transformer-XL keeps its vocabulary in vocab.bin.
    return name.lower().endswith(_WEIGHTS) and name != "vocab.bin"


def marks_a_tokenizer(name: str) -> bool:
    if "/" in name or name.startswith(".") or name.endswith((".py", ".pyc")) or is_weights(name):
        return False
    return any(fnmatchcase(name, pattern) for pattern in _TOKENIZER)


def is_wanted(name: str) -> bool:
    """Whether a snapshot holds this file whatever the repository's code says."""
    folder, _, base = name.rpartition("/")
    if folder == "additional_chat_templates":
        return base.endswith(".jinja")
    return name in _COMPANIONS or name in OTHER_CONFIGS or is_pooling_config(name) or marks_a_tokenizer(name)
