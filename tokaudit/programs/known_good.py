"""A tiny tokenizer that every inference runtime loads. One that fails on it too is not the repository's fault."""

import json

from tokaudit.programs.worker.inference.stand_in import around_template
from tokaudit.source.files.vocabulary import byte_spelling

_TEMPLATE = "{% for message in messages %}{{ message['content'] }}{% endfor %}"
_END = "<|endoftext|>"


def known_good(gguf: bool) -> dict[str, bytes]:
    if gguf:
        return {"model.gguf": around_template(_TEMPLATE, "<s>", "</s>")}
    vocabulary = {piece: id for id, piece in enumerate([*(byte_spelling(bytes([n])) for n in range(256)), "Hi", _END])}
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    files = {
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [{"id": vocabulary[_END], "content": _END, "special": True, **flags}],
            "normalizer": None,
            **dict.fromkeys(("pre_tokenizer", "post_processor", "decoder"), step),
            "model": {"type": "BPE", "vocab": vocabulary, "merges": ["H i"]},
        },
        "tokenizer_config.json": {
            "tokenizer_class": "GPT2Tokenizer",
            "chat_template": _TEMPLATE,
            **dict.fromkeys(("bos_token", "eos_token", "unk_token"), _END),
        },
        "config.json": {"model_type": "llama", "vocab_size": len(vocabulary), "max_position_embeddings": 512},
    }
    return {name: json.dumps(content).encode() for name, content in files.items()}
