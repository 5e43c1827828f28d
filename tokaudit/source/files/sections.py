"""The parts of a config that describe the text model."""

from collections.abc import Iterator, Mapping
from typing import Any

# In order of precedence. A music model's `decoder` counts audio codes, so `text_encoder` comes before it.
_TEXT_SECTIONS = (
    *("thinker_config", "text_config", "llm_config", "llm_cfg", "language_config", "language_model_config"),
    *("lm_config", "text_model_config", "text_encoder", "decoder", "decoder_config", "generator"),
)
_MAX_DEPTH = 4


def text_sections(config: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Mapping[str, Any]]]:
    """Each with the keys that lead to it, innermost first. The last is the whole config."""
    if isinstance(config, Mapping) and len(keys) < _MAX_DEPTH:
        for key in _TEXT_SECTIONS:
            yield from text_sections(config.get(key), (*keys, key))
        yield keys, config
