"""How many tokens the model can take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokaudit.core.finding import Location
from tokaudit.source.files.folder import Files
from tokaudit.source.files.names import MODEL_CONFIG
from tokaudit.source.files.sections import text_sections

NO_LIMIT = 10**9
"""transformers writes 1e30 for no limit, and publishers use other huge numbers."""
POSITION_KEYS = ("max_position_embeddings", "n_positions", "max_target_positions", "max_seq_len", "seq_length")
# Neither a config nor the auto mappings say how an architecture counts positions. These start after the padding id.
AFTER_PADDING = (
    *("roberta", "xlm-roberta", "xlm-roberta-xl", "roberta-prelayernorm", "camembert", "mpnet", "longformer"),
    *("data2vec-text", "ibert", "luke", "xmod", "esm", "markuplm", "layoutlmv3", "lilt"),
)
LEARNED = (
    *AFTER_PADDING,
    *("bert", "distilbert", "albert", "electra", "mobilebert", "megatron-bert", "big_bird", "ernie", "layoutlm"),
    *("gpt2", "openai-gpt", "gpt_neo", "gpt_bigcode", "opt", "biogpt", "bart", "mbart", "blenderbot", "marian"),
    *("pegasus", "xlm", "clip_text_model", "siglip_text_model", "whisper"),
)


@dataclass(frozen=True)
class Positions:
    declared: int
    usable: int
    learned: bool
    rope_factor: float
    """The factor by which rotary positions are scaled."""
    at: Location

    def __str__(self) -> str:
        reserved = self.declared - self.usable
        less = f" of {self.declared:,}, less {reserved} reserved" if reserved else ""
        return f"the model's {self.usable:,} positions ({'.'.join(map(str, self.at.keys))}{less})"


def model_positions(files: Files) -> Positions | None:
    for path, section in text_sections(files.json(MODEL_CONFIG)):
        for key in POSITION_KEYS:
            if type(count := section.get(key)) is int and 0 < count < NO_LIMIT:
                learned = _is_learned(section)
                pad = section.get("pad_token_id")
                offset = learned and section.get("model_type") in AFTER_PADDING
                reserved = (pad if type(pad) is int and 0 <= pad < count else 1) + 1 if offset else 0
                at = files.locate(MODEL_CONFIG, *path, key)
                return Positions(count, count - reserved, learned, _rope_factor(section), at)
    return None


def _is_learned(section: Mapping[str, Any]) -> bool:
    if kind := section.get("position_embedding_type"):
        return bool(kind == "absolute")
    return section.get("model_type") in LEARNED or section.get("use_learned_position_embeddings") is True


def _rope_factor(section: Mapping[str, Any]) -> float:
    scaling = section.get("rope_scaling") or section.get("rope_parameters")
    factor = scaling.get("factor") if isinstance(scaling, dict) else None
    return factor if isinstance(factor, int | float) and 1 < factor < NO_LIMIT else 1
