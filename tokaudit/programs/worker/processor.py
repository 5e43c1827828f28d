"""The processor that transformers builds for a model, without torch and without the repository's code."""

import contextlib
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from .backend import as_ids
from .pretrained import _reachable_as
from .transformers_internals import accept_any_processor_part

IMAGE_SIDE, SOUND_SAMPLES = 400, 16_000
# Frameworks are hidden from transformers even where they are installed, so the error's words have to tell.
_LIBRARY = re.compile(r"torchvision|torchaudio|torchcodec|\b(?:py)?torch\b|\bPIL\b|Pillow|librosa", re.IGNORECASE)


class _Untried(Exception):
    """The processor is beyond this worker, which is no fault of the files."""


class Processor:
    def __init__(self, root: str, name: str) -> None:
        self._source, self._without_video = _reachable_as(name, Path(root)), False
        self._fault: dict[str, str] = {}
        self._config: dict[str, Any] = {}
        try:
            self._config = self._model_config()
            self._processor = self._build()
        except Exception as error:
            self._fault = self._blamed(error)

    def expand(self, medium: str, attribute: str) -> dict[str, Any]:
        """What becomes of one image or sound and its placeholder, which is the processor's `attribute`."""
        known = {"config": self._config, "without_video": self._without_video}
        if self._fault:
            return known | self._fault
        known["settings"] = _plain(getattr(self._processor, "image_processor", None)) | _plain(self._processor)
        try:
            return known | self._expand(medium, attribute)
        except Exception as error:
            return known | self._blamed(error)

    def _blamed(self, error: Exception) -> dict[str, str]:
        fault = _fault(error)
        if self._without_video and "error" in fault:  # The gap may be the cause.
            return {"untried": f"it needs torch, and without its video processor it raises {fault['error']}"}
        return fault

    def _expand(self, medium: str, attribute: str) -> dict[str, Any]:
        import numpy
        from PIL import Image

        if not (placeholder := getattr(self._processor, attribute, None)):
            raise _Untried(f"{type(self._processor).__name__} has no {attribute}")
        if medium == "image":
            given: dict[str, Any] = {"images": [Image.new("RGB", (IMAGE_SIDE, IMAGE_SIDE))]}
        else:
            given = {"audio": [numpy.zeros(SOUND_SAMPLES, "float32")]}
        result = self._processor(text=[str(placeholder)], **given)
        counts = Counter(as_ids(result["input_ids"][0]))
        return {"counts": list(counts.items()), "pixels": numpy.shape(result.get("pixel_values", 0))}

    def _model_config(self) -> dict[str, Any]:
        """With its class's defaults, which config.json leaves out."""
        import transformers

        with contextlib.suppress(Exception):
            config = transformers.AutoConfig.from_pretrained(self._source, trust_remote_code=False)
            return dict(json.loads(json.dumps(config.to_dict(), default=str)))
        raise _Untried(f"transformers {transformers.__version__} cannot read this model's config")

    def _build(self) -> Any:
        import transformers

        try:
            processor = transformers.AutoProcessor.from_pretrained(self._source, trust_remote_code=False)
        except Exception as error:
            if "untried" not in _fault(error):
                raise
            # Every video processor needs torchvision, and an image never reaches one.
            self._without_video = True
            with contextlib.suppress(NotImplementedError):  # Then the next error says what it needs.
                accept_any_processor_part()
            processor = transformers.AutoProcessor.from_pretrained(
                self._source, trust_remote_code=False, video_processor={}
            )
        if not isinstance(processor, transformers.ProcessorMixin):
            raise _Untried(f"transformers {transformers.__version__} has no processor for this model")
        return processor


def _fault(error: Exception) -> dict[str, str]:
    said = " ".join(str(error).split())
    if isinstance(error, _Untried):
        return {"untried": said}
    if library := _LIBRARY.search(said):
        return {"untried": f"it needs {library[0]}"}
    if isinstance(error, ImportError):
        return {"untried": f"it needs {error.name}" if error.name else said[:200]}
    if isinstance(error, AttributeError) and "numpy." in said:  # It took an array for a tensor.
        return {"untried": "it needs torch"}
    return {"error": f"{type(error).__name__}: {said}"[:300]}


def _plain(holder: Any) -> dict[str, Any]:
    """Its numbers and words. A class may keep the defaults as attributes of its own."""
    values = {**vars(type(holder)), **getattr(holder, "__dict__", {})}
    return {name: value for name, value in values.items() if type(value) in (int, str) and name[0] != "_"}
