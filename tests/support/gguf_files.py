"""Small, real GGUF files, written with the `gguf` package. A test starts from healthy metadata and breaks it.

write(tmp_path / "m.gguf", byte_level() | {"tokenizer.ggml.pre": None}, rows=400)
"""

import json
from pathlib import Path

import gguf
import numpy

from support import tiny

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)


def byte_level():
    """The metadata of a sound conversion of `tiny.byte_level`."""
    model = json.loads(tiny._byte_level_json())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": [*tokens, "<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        "tokenizer.ggml.token_type": [NORMAL] * len(tokens) + [CONTROL] * 3,
        "tokenizer.ggml.merges": [" ".join(pair) for pair in model["merges"]],
        "tokenizer.ggml.bos_token_id": len(tokens),
        "tokenizer.ggml.eos_token_id": len(tokens) + 2,
        "tokenizer.ggml.padding_token_id": len(tokens),
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": tiny.CHATML,
    }


def sentencepiece():
    """The metadata of a sound conversion of `tiny.sentencepiece`."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    pieces = ModelProto.FromString(tiny._sentencepiece_files()[0]).pieces
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.pre": "default",
        "tokenizer.ggml.tokens": [piece.piece for piece in pieces],
        "tokenizer.ggml.scores": [piece.score for piece in pieces],
        "tokenizer.ggml.token_type": [piece.type for piece in pieces],
        "tokenizer.ggml.unknown_token_id": 0,
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
        "tokenizer.ggml.add_bos_token": True,
        "tokenizer.ggml.add_eos_token": False,
        "tokenizer.ggml.add_space_prefix": False,
    }


def write(path, metadata=None, *, rows=None, width=8, architecture="llama", **writer_options):
    """Write a file, by default `byte_level()`, and return its path. `rows` adds a token table of that size.

    A value of None is left out. An int is a uint32, or an int32 in a list or if negative. For any other type, give
    `(value, gguf.GGUFValueType.X)`.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture, **writer_options)
    for key, value in (byte_level() if metadata is None else metadata).items():
        if isinstance(value, tuple):
            writer.add_key_value(key, *value)
        elif type(value) is int and value >= 0:
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    if rows:
        writer.add_tensor("token_embd.weight", numpy.zeros((rows, width), numpy.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
