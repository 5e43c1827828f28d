"""Which of a model's tensors are its text tables: by name, and else by shape."""

import re
from collections.abc import Collection, Mapping

from tokaudit.source.snapshot.model import Role, Tensor

TOKEN_TABLE = "token_embd.weight"
"""What a GGUF file calls it."""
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
# PEFT saves a table inside the layers that wrap it. A LoRA's A matrix has one column for each of the table's rows.
_WRAPPER = re.compile(r"\.(?:base_layer|token_adapter|modules_to_save(?:\.\w+)?)(?=\.)")
_LORA_A = re.compile(r"\.lora_embedding_A(?:\.\w+)?$")
_IN_A_LAYER = re.compile(r"\.\d+\.")
# A table and its head have one shape, so only a word of the name tells them apart.
_HEAD_WORD = re.compile(r"head|unemb|output|logit|(?:out|decoder)\.weight")
_LOOK_ALIKE = re.compile(r"pos|type|patch|proj|classifier|ctc|lora_|norm|bias")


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


def with_role(tensors: Mapping[str, Tensor], role: Role) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in tensors.items() if (tensor.role or role_of(name)) == role}


def possible_role(name: str) -> Role | None:
    """What a tensor whose name is not known would be, if it had a token table's shape."""
    if _IN_A_LAYER.search(name) or OTHER_MODALITY.search(name) or _LOOK_ALIKE.search(name) or role_of(name):
        return None
    return "head" if _HEAD_WORD.search(name) else "tokens"


def nearest_in_shape(tensors: Mapping[str, Tensor], role: Role, rows: int, widths: Collection[int]) -> str | None:
    """The tensor that has the model's width, and the row count nearest to the vocabulary's."""

    def fits(name: str, count: int, width: int) -> bool:
        # Any layer's matrix has that width too, so one that is not called an embedding must come closer.
        slack = 2 if "emb" in name else 1.1
        return width in widths and count != width and rows / slack <= count <= rows * slack

    names = [name for name, tensor in tensors.items() if possible_role(name) == role and fits(name, *tensor.shape)]
    return min(names, key=lambda name: (abs(tensors[name].shape[0] - rows), "emb" not in name, name), default=None)
