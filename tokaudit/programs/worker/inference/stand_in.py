"""The smallest model that a runtime starts with, for those that read no vocabulary without one."""

import struct
import tempfile
from pathlib import Path
from typing import Any

from ..runtime import Repository
from .declaration import DoesNotApply, Reading


def gguf_value(value: Any) -> tuple[int, bytes]:
    """Its GGUF type and its bytes."""
    if isinstance(value, list):
        kinds, items = zip(*map(gguf_value, value), strict=True)
        return 9, struct.pack("<IQ", kinds[0], len(items)) + b"".join(items)
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    kind, code = {int: (4, "<I"), float: (6, "<f"), bool: (7, "?")}[type(value)]
    return kind, struct.pack(code, value)


def stand_in(rows: int, eos: int, entries: list[bytes]) -> bytes:
    """A GGUF file with these metadata entries, and a Llama of one layer that answers only EOS."""
    sizes = {"block_count": 1, "context_length": 8192, "embedding_length": 32, "feed_forward_length": 32}
    sizes |= {"attention.head_count": 1, "attention.head_count_kv": 1, "rope.dimension_count": 32, "vocab_size": rows}
    keys = {"general.architecture": "llama", "llama.attention.layer_norm_rms_epsilon": 1e-5}
    entries = gguf_entries(keys | {f"llama.{key}": size for key, size in sizes.items()}) + entries
    one, zero = struct.pack("<f", 1) * 32, bytes(128)
    tensors = {"token_embd": one * rows, "output": zero * eos + one + zero * (rows - eos - 1)}
    tensors |= dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], one)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}"] = zero * 32
    head, offset = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(entries)) + b"".join(entries), 0
    for name, weights in tensors.items():
        shape = [32] if "norm" in name else [32, len(weights) // 128]
        head += gguf_value(f"{name}.weight")[1] + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, offset)
        offset += len(weights)
    return b"".join([head, bytes(-len(head) % 32), *tensors.values()])


def saved(model: bytes) -> Path:
    (file := Path(tempfile.mkdtemp(), "stand-in.gguf")).write_bytes(model)
    return file


def gguf_entries(keys: dict[str, Any]) -> list[bytes]:
    typed = {key: gguf_value(value) for key, value in keys.items()}
    return [gguf_value(key)[1] + struct.pack("<I", kind) + raw for key, (kind, raw) in typed.items()]


def around_vocabulary(file: Path, rows: int, eos: int, spans: list[tuple[int, int]]) -> bytes:
    """`spans` are where the GGUF file has its `tokenizer.*` entries."""
    with file.open("rb") as original:
        metadata = original.read(max(end for _, end in spans))
    return stand_in(rows, eos, [metadata[start:end] for start, end in spans])


def around_template(template: str, bos: str, eos: str) -> bytes:
    """With a vocabulary of single bytes."""
    tokens = ["<unknown>", bos or "<bos>", *[eos] * (eos not in ("", bos)), *(f"<0x{n:02X}>" for n in range(256))]
    controls = len(tokens) - 257
    keys = {"model": "llama", "tokens": tokens, "scores": [0.0] * len(tokens), "add_bos_token": False}
    keys |= {"unknown_token_id": 0, "bos_token_id": 1, "eos_token_id": controls}
    entries = gguf_entries({f"tokenizer.ggml.{key}": value for key, value in keys.items()})
    kinds = struct.pack(f"<IIQ{len(tokens)}i", 9, 5, len(tokens), 2, *[3] * controls, *[6] * 256)
    entries += [gguf_value("tokenizer.ggml.token_type")[1] + kinds]
    return stand_in(len(tokens), controls, entries + gguf_entries({"tokenizer.chat_template": template}))


def gguf_reading(repository: Repository, *, renders: bool) -> Reading:
    """With the arguments of `around_vocabulary`."""
    if not (file := repository.declared.gguf_file):
        raise DoesNotApply("reads a GGUF file, which the target lacks. Name one with --gguf")
    metadata, entries = repository.files.gguf(file), repository.files.gguf_entries(file)
    tokens, eos = metadata.get("tokenizer.ggml.tokens"), metadata.get("tokenizer.ggml.eos_token_id")
    if not isinstance(tokens, list) or not tokens:
        raise DoesNotApply(f"needs the vocabulary that {file} lacks. Convert the model again")
    arguments = {
        "file": file,
        "rows": len(tokens),
        "eos": eos if type(eos) is int and 0 <= eos < len(tokens) else min(2, len(tokens) - 1),
        "spans": [span for key, span in entries.items() if key.startswith("tokenizer.")],
    }
    return Reading(file=file, arguments=arguments, renders=renders)
