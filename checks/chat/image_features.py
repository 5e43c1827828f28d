"""How many features each architecture makes of a square image. A config gives the sizes, but not the formula."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

Config = Mapping[str, Any]
Shape = tuple[int, ...]

_CLASS_TOKENS = {"clip_vision_model": 1, "siglip_vision_model": 0}
_STRATEGY = "vision_feature_select_strategy"


@dataclass(frozen=True)
class Features:
    count: int | None
    """None where the shape of the pixels does not tell."""
    settings: Mapping[str, int | str] = field(default_factory=dict)
    """What the processor must be set to in order to count the same."""


def image_features(config: Config, pixels: Shape) -> Features | None:
    """`pixels` is the shape of `pixel_values`, or empty. None for an architecture whose formula is not known."""
    for pattern, formula in _FORMULAS.items():
        if re.fullmatch(pattern, str(config.get("model_type"))):
            with suppress(LookupError, TypeError, ArithmeticError):  # Another vision tower than the usual one.
                return formula(config, config["vision_config"], pixels)
    return None


def _side(vision: Config) -> int:
    return int(vision["image_size"] // vision["patch_size"])


def _tiles(pixels: Shape) -> int:
    return math.prod(pixels[:-3])


def _llava(config: Config, vision: Config, _: Shape) -> Features:
    extra, strategy = _CLASS_TOKENS[vision["model_type"]], config[_STRATEGY]
    settings = {"patch_size": vision["patch_size"], _STRATEGY: strategy, "num_additional_image_tokens": extra}
    return Features(_side(vision) ** 2 + extra - (strategy == "default"), settings)


def _llava_next(config: Config, vision: Config, pixels: Shape) -> Features:
    """The whole image, then a grid of tiles with a line break after each row of patches."""
    whole, across = _llava(config, vision, pixels), math.isqrt(max(_tiles(pixels) - 1, 0))
    rows = across * _side(vision)
    is_square = across and across**2 == _tiles(pixels) - 1
    return Features(whole.count + rows * (rows + 1) if whole.count and is_square else None, whole.settings)


def _merged_patches(_: Config, vision: Config, pixels: Shape) -> Features:
    """The tower cuts the pixels into patches of its own size, whatever the processor meant."""
    side, frames, merge = vision["patch_size"], vision["temporal_patch_size"], vision["spatial_merge_size"]
    settings = {"patch_size": side, "temporal_patch_size": frames, "merge_size": merge}
    return Features(math.prod(pixels) // (3 * frames * (side * merge) ** 2), settings)


def _gemma3(config: Config, _: Config, pixels: Shape) -> Features:
    each = config["mm_tokens_per_image"]
    return Features(each * _tiles(pixels), {"image_seq_length": each})


def _paligemma(_: Config, vision: Config, __: Shape) -> Features:
    return Features(_side(vision) ** 2, {"image_seq_length": _side(vision) ** 2})


def _idefics3(config: Config, vision: Config, pixels: Shape) -> Features:
    each = _side(vision) ** 2 // config["scale_factor"] ** 2
    return Features(each * _tiles(pixels), {"image_seq_len": each})


def _internvl(config: Config, vision: Config, pixels: Shape) -> Features:
    each = int(vision["image_size"][0] // vision["patch_size"][0] * config["downsample_ratio"]) ** 2
    return Features(each * _tiles(pixels), {"image_seq_length": each})


_FORMULAS: dict[str, Callable[[Config, Config, Shape], Features]] = {
    "llava": _llava,
    "llava_next": _llava_next,
    r"(?:qwen2_vl|qwen2_5_vl|qwen3_vl|qwen3_5|glm4v)(?:_moe)?": _merged_patches,
    "gemma3": _gemma3,
    "paligemma": _paligemma,
    "idefics3|smolvlm": _idefics3,
    "internvl": _internvl,
}
