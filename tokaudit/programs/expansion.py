"""What a model's processor makes of one image or sound."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokaudit.core.errors import Blocked
from tokaudit.programs.engine import Engine
from tokaudit.programs.failure import Failure, LoadFailure
from tokaudit.programs.worker.processor import IMAGE_SIDE, SOUND_SAMPLES
from tokaudit.programs.worker.transformers_internals import WITHOUT_VIDEO

_INPUTS = {
    "image": ("from PIL import Image", f"images=[Image.new('RGB', ({IMAGE_SIDE}, {IMAGE_SIDE}))]"),
    "audio": ("import numpy", f"audio=[numpy.zeros({SOUND_SAMPLES}, 'float32')]"),
}


@dataclass(frozen=True)
class Expansion:
    setup: str
    """Python that defines `expand()`, which builds the processor and gives the same ids."""
    counts: Mapping[int, int] = field(default_factory=dict)
    """Id -> how often the processor wrote it for one placeholder."""
    pixels: tuple[int, ...] = ()
    """The shape of `pixel_values`."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """The model's config, with its class's defaults."""
    settings: Mapping[str, int | str] = field(default_factory=dict)
    """Those of the processor and its image processor, as loaded."""
    untried: str = ""
    """Why the processor cannot be run here, where that is no fault of the files."""
    error: str = ""
    """What it raised otherwise."""


def expansion(engine: Engine, medium: str, attribute: str) -> Expansion:
    """Raises Blocked where the worker gave no answer. It runs none of the repository's code, so it is believed."""
    if isinstance(outcome := engine.outcome, LoadFailure):
        raise Blocked(f"The processor could not be tried: {outcome.message}")
    (reply,) = engine.run("expand", [medium], lambda value: type(value) is dict, attribute=attribute)
    if isinstance(reply, Failure):
        raise Blocked(f"The processor could not be tried: {reply.cause}")
    return Expansion(
        _setup(medium, attribute, reply["without_video"]),
        dict(reply.get("counts", ())),
        tuple(reply.get("pixels", ())),
        reply["config"],
        reply.get("settings", {}),
        reply.get("untried", ""),
        reply.get("error", ""),
    )


def _setup(medium: str, attribute: str, without_video: bool) -> str:
    imports, given = _INPUTS[medium]
    return f"""\
from transformers import AutoProcessor
{imports}
{WITHOUT_VIDEO * without_video}def expand():
    processor = AutoProcessor.from_pretrained(repo{", video_processor={}" * without_video}, **pin)
    return list(processor(text=[str(processor.{attribute})], {given})["input_ids"][0])"""
