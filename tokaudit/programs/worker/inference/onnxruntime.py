"""The tokenizer and the template engine of ONNX Runtime GenAI."""

import json
import sys
from pathlib import Path
from typing import Any

from ..runtime import Repository, served
from .declaration import InferenceRuntime, Reading, Wheel, has_template, require_tokenizer_file


class OnnxRuntime:
    def __init__(self, folder: Path) -> None:
        sys.modules["onnxruntime"] = None  # type: ignore[assignment]  # It has telemetry, and is not needed.
        from onnxruntime_extensions.pp_api import Tokenizer

        self.tokenizer = Tokenizer(str(folder), {"skip_special_tokens": False})

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        self.tokenizer.update_options({"add_special_tokens": add_special_tokens})
        return list(self.tokenizer.tokenize(text))

    def decode(self, ids: list[int]) -> str:
        return str(self.tokenizer.detokenize(ids)[0])

    def render(self, messages: list[Any], tools: Any = None, add_generation_prompt: bool = True) -> str:
        chat, offered = (json.dumps(each, ensure_ascii=False) if each else "" for each in (messages, tools))
        return str(self.tokenizer.apply_chat_template(chat, "", offered, add_generation_prompt))


def _plan(repository: Repository) -> Reading:
    return Reading(file=require_tokenizer_file(repository), renders=has_template(repository))


ONNXRUNTIME = InferenceRuntime(
    name="onnxruntime",
    source=Wheel("onnxruntime-extensions", "0.15.2", 3),
    tracker="github.com/microsoft/onnxruntime-extensions",
    plan=_plan,
    driver=OnnxRuntime,
    traits=served(adds_framing=True, joins_pieces=True, always_hides_special=True, takes_keywords=False),
)
