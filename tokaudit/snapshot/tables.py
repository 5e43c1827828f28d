"""The shapes of a model's embedding tables, from as few safetensors headers as possible."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

from tokaudit.errors import Unavailable
from tokaudit.room import private_root
from tokaudit.snapshot.model import Snapshot, Stored, Tensor
from tokaudit.target import limits
from tokaudit.target.source import NotCached, Refused, Source

Role = Literal["tokens", "head", "positions"]

_ENDINGS: dict[Role, tuple[str, ...]] = {
    "tokens": (
        *("embed_tokens.weight", "word_embeddings.weight", "word_embedding.weight", "wte.weight", "wte.embedding"),
        *("shared.weight", "tok_embeddings.weight", "token_embedding.weight", "tokens_embed.weight", "embed_in.weight"),
        *("backbone.embeddings.weight", "backbone.embedding.weight", "rwkv.embeddings.weight", "transformer.w.weight"),
        "embed_text_tokens.weight",
    ),
    "head": (
        *("lm_head.weight", "lm_head.decoder.weight", "cls.predictions.decoder.weight", "vocab_projector.weight"),
        *("embed_out.weight", "output_layer.weight", "output_projection.weight", "proj_out.weight", "output.weight"),
    ),
    "positions": (
        *("wpe.weight", "position_embeddings.weight", "position_embedding.weight"),
        *("embed_positions.weight", "positions_embed.weight"),
    ),
}
# Parts of a model that have tables of the same names, for something other than text.
OTHER_MODALITY = re.compile(
    r"vision|visual|image|video|audio|speech_|talker|codec|code_predictor|code2wav|depth_decoder|token2wav|tts|vqmodel"
)
ADAPTER_WEIGHTS = "adapter_model.safetensors"
# PEFT saves a table inside the layers that wrap it. A LoRA's A matrix has one column for each of the table's rows.
_WRAPPER = re.compile(r"\.(?:base_layer|token_adapter|modules_to_save(?:\.\w+)?)(?=\.)")
_LORA_A = re.compile(r"\.lora_embedding_A(?:\.\w+)?$")
_IN_A_LAYER = re.compile(r"\.\d+\.")
_INDEX = re.compile(r"[^/]*\.safetensors\.index(\.\w+)?\.json")
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+")
# On the Hub each header is a request.
_MAX_HEADERS = 16


def role_of(name: str) -> Role | None:
    """Which text table a tensor is, by whole components of its name."""
    name = _LORA_A.sub(".weight", _WRAPPER.sub("", name))
    for role, endings in _ENDINGS.items():
        if any(name == ending or name.endswith(f".{ending}") for ending in endings):
            return None if OTHER_MODALITY.search(name) or _IN_A_LAYER.search(name) else role
    return None


def is_lora(name: str) -> bool:
    """Whether a tensor is a LoRA's factor, which has a table's size but not its rows."""
    return bool(_LORA_A.search(name))


def with_tables(snapshot: Snapshot, source: Source, folder: str = "") -> Snapshot:
    """The snapshot with the source's tables, or with why they are unknown. Reports place their files in `folder`."""
    try:
        tables = read_tables(source)
    except Refused:
        raise
    except Unavailable as error:
        return with_unread_weights(snapshot, error)
    placed = {name: replace(table, file=posixpath.join(folder, table.file)) for name, table in tables.items()}
    return replace(snapshot, tensors=placed)


def with_unread_weights(snapshot: Snapshot, error: Unavailable) -> Snapshot:
    """The config's size may not stand in for weights that exist: that the two differ is one of the defects sought."""
    why = f"The number of embedding rows could not be read from the weights. {error} Or give it with --vocab-size."
    return replace(snapshot, rows_unknown=why)


def read_tables(source: Source) -> dict[str, Tensor]:
    """The tables of the first checkpoint that has any. Raises Unavailable for weights that cannot be read."""
    headers_left = _MAX_HEADERS
    for shards in _checkpoints(source):
        tables = {
            name: Tensor(shape[::-1] if _LORA_A.search(name) else shape, file, Stored(source, file, entry))
            for file in shards[:headers_left]
            for name, entry in source.tensor_entries(file).items()
            for shape in [entry.shape]
            if len(shape) == 2 and all(type(size) is int and size > 0 for size in shape) and role_of(name)
        }
        for name, table in tables.items():
            if role_of(name) != "positions":
                limits.require_rows(f"The token table in {table.file}", table.shape[0])
        headers_left -= len(shards)
        if tables or headers_left <= 0:
            return dict(sorted(tables.items()))
    return {}


def _checkpoints(source: Source) -> Iterator[list[str]]:
    """The files worth reading of each set of weights, in the order that transformers prefers them."""
    weights = sorted(name for name in source.files if name.endswith(".safetensors") and "/" not in name)
    if "model.safetensors" in weights:
        yield ["model.safetensors"]
    tried = {"model.safetensors"}
    for index in _plainest_first(filter(_INDEX.fullmatch, source.files)) if weights else ():
        weight_map = _weight_map(source, index)
        tried.update(weight_map.values())
        yield sorted({file for name, file in weight_map.items() if role_of(name)})
    unindexed: dict[str, list[str]] = {}
    for name in weights:
        if name not in tried and not OTHER_MODALITY.search(name):
            unindexed.setdefault(_SHARD_NUMBER.sub("", name), []).append(name)
    for checkpoint in _plainest_first(unindexed):
        # The embeddings are nearly always in the first shard, and the head in the last.
        first, *others = unindexed[checkpoint]
        yield [first, *others[-1:], *others[:-1]]


def _plainest_first(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (not name.startswith("model."), len(name), name))


def _weight_map(source: Source, index: str) -> dict[str, str]:
    limits.require(f"{index} has", source.files[index], "bytes", limits.INDEX_BYTES)
    try:
        with private_root() as scratch:
            source.copy(index, scratch / "index")
            raw = (scratch / "index").read_bytes()
        limits.require_json(index, raw)
        entries = json.loads(raw)["weight_map"].items()
    except (NotCached, ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return {}
    return {name: file for name, file in entries if isinstance(file, str) and file in source.files}
