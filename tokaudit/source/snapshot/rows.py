"""How many rows the model's token-embedding table has, and who says so."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeGuard

from tokaudit.source.files.names import ADAPTER_WEIGHTS
from tokaudit.source.files.sections import text_sections
from tokaudit.source.snapshot.model import Snapshot, Tensor
from tokaudit.source.snapshot.roles import OTHER_MODALITY, TOKEN_TABLE, with_role

# In order of precedence.
_SIZE_KEYS = ("padded_vocab_size", "text_vocab_size", "vocab_size", "n_vocab", "n_words")
_WIDTH_KEYS = ("hidden_size", "embedding_size", "hidden_dim", "d_model", "model_dim", "dim", "n_embd", "n_embed")
_PADDING_KEYS = ("pad_vocab_size_multiple", "make_vocab_size_divisible_by", "pad_vocab_size_to_multiple_of")


@dataclass(frozen=True)
class EmbeddingRows:
    """A row count. Its `str()` says where it comes from."""

    count: int
    source: Literal["option", "weights", "config"]
    file: str | None
    keys: tuple[str, ...]
    """The path in the config, or the tensor's name."""
    shown: str | None = None
    """What to call the file, where it is a base model's or a text encoder's."""

    def __str__(self) -> str:
        if self.source == "option":
            return "--vocab-size"
        path = ".".join(self.keys)
        return f"{path} in {self.file}" if self.source == "weights" else f"{self.shown or self.file}'s {path}"


def embedding_rows(snapshot: Snapshot, config: Mapping[str, Any], vocab_size: int | None) -> EmbeddingRows | None:
    """The option, else the weights, else the config."""
    if vocab_size is not None:
        return EmbeddingRows(vocab_size, "option", None, ())
    if snapshot.rows_unknown:
        return None
    if snapshot.is_gguf and (table := snapshot.tensors.get(TOKEN_TABLE)):
        return EmbeddingRows(table.shape[0], "weights", table.file, (TOKEN_TABLE,))
    rows = weight_rows(snapshot.tensors, config) or config_rows(config)
    if rows and rows.source == "config" and (origin := snapshot.origins.get("config.json")):
        return replace(rows, shown=origin.shown)
    return rows


def config_rows(config: Mapping[str, Any]) -> EmbeddingRows | None:
    """The text model's size. A nested one wins: the model is built from it, and a top-level copy is often stale."""
    for path, section in text_sections(config):
        for key in _SIZE_KEYS:
            if _is_count(size := section.get(key)):
                # Mllama's table has eight rows, for its image token, that no key declares.
                undeclared = 8 if section.get("model_type") == "mllama_text_model" else 0
                return EmbeddingRows(size + undeclared + _second_table(config), "config", "config.json", (*path, key))
    return None


def config_widths(config: Mapping[str, Any]) -> set[int]:
    """How many columns the text model's tables may have."""
    return {size for _, section in text_sections(config) for size in map(section.get, _WIDTH_KEYS) if _is_count(size)}


def weight_rows(tensors: Mapping[str, Tensor], config: Mapping[str, Any]) -> EmbeddingRows | None:
    """The token table's size, or the output head's in a model that reads no text, such as a CTC model."""
    names = list(with_role(tensors, "tokens"))
    names = names or [name for name in with_role(tensors, "head") if name.endswith("lm_head.weight")]
    extra = _second_table(config)
    tables = [EmbeddingRows(tensors[name].shape[0] + extra, "weights", tensors[name].file, (name,)) for name in names]
    declared = config_rows(config)

    def distance(table: EmbeddingRows) -> tuple[bool, int, str]:
        """Of several text tables, the tokenizer's is the one that the config describes, or else the largest."""
        return declared is None or table.count != declared.count, -table.count, table.keys[0]

    return min(tables, key=distance, default=None)


def rows_conflict(
    tensors: Mapping[str, Tensor], config: Mapping[str, Any]
) -> tuple[EmbeddingRows, EmbeddingRows] | None:
    """(weights, config) if they disagree and nothing in the architecture explains that."""
    stored, declared = weight_rows(tensors, config), config_rows(config)
    if stored is None or declared is None or stored.count == declared.count:
        return None
    if stored.file == ADAPTER_WEIGHTS:  # The config is the base model's, from before the resizing.
        return None
    for _, section in text_sections(config):
        for key, value in section.items():
            if not _is_count(value):
                continue
            if key in _PADDING_KEYS and stored.count == declared.count + -declared.count % value:
                return None
            if value == stored.count and _names_a_text_size(key):
                return None
    # Extra rows for tokens that a model reads but never writes. Too few rows have no such excuse.
    heads = {tensor.shape[0] for tensor in with_role(tensors, "head").values()}
    return None if stored.count > declared.count and declared.count in heads else (stored, declared)


def ties_head(config: Mapping[str, Any]) -> bool | None:
    """Whether the output head is the token table, where the config says."""
    said = (section.get("tie_word_embeddings") for _, section in text_sections(config))
    return next((value for value in said if isinstance(value, bool)), None)


def _second_table(config: Mapping[str, Any]) -> int:
    """Idefics and its kin keep added tokens in a second table, whose ids follow the first's."""
    sizes = (section.get("additional_vocab_size") for _, section in text_sections(config))
    return next(filter(_is_count, sizes), 0)


def _names_a_text_size(key: str) -> bool:
    if key == "type_vocab_size" or OTHER_MODALITY.search(key):
        return False
    return "vocab_size" in key or key in _SIZE_KEYS or key == "embedding_size"


def _is_count(value: object) -> TypeGuard[int]:
    return type(value) is int and value > 0
