"""Ollama on a model that it imports from a GGUF file, with no Modelfile."""

import hashlib
import re
from functools import partial
from pathlib import Path
from typing import Any

from ..runtime import served
from .declaration import InferenceRuntime, Program
from .servers import ask, free_port, started
from .stand_in import around_vocabulary, gguf_reading, saved


class Ollama:
    def __init__(self, folder: Path, file: str, **vocabulary: Any) -> None:
        self.stop: list[str] = []
        self.port, model = free_port(), saved(around_vocabulary(folder / file, **vocabulary))
        variables = {"OLLAMA_HOST": f"127.0.0.1:{self.port}", "OLLAMA_NO_CLOUD": "1", "HOME": str(model.parent)}
        variables["OLLAMA_MODELS"] = str(model.parent / "models")
        self.process = started(["ollama", "serve"], self.port, "/api/version", **variables)
        self.version = ask(self.port, "/api/version")["version"]
        digest = f"sha256:{hashlib.sha256(content := model.read_bytes()).hexdigest()}"
        ask(self.port, f"/api/blobs/{digest}", content)
        self.post("create", files={model.name: digest})
        self.stop = list(filter(None, [self.post("generate", prompt="Hi")["response"]]))  # Where there is no EOS.

    def post(self, route: str, **fields: Any) -> Any:
        options = {"temperature": 0, "num_predict": 1, "num_ctx": 8192, "num_thread": 1, "stop": self.stop}
        return ask(self.port, f"/api/{route}", {"model": "stand-in", "stream": False, "options": options, **fields})

    def encode(self, text: str) -> list[int]:
        """The context is the prompt and the answer, which is empty."""
        return list(self.post("generate", prompt=text, template="{{ .Prompt }}").get("context", ()))

    def decode(self, ids: list[int]) -> str:
        reply = self.post("generate", context=ids, prompt=".", template="{{ .Prompt }}", _debug_render_only=True)
        return str(reply["_debug_info"]["rendered_template"][:-1])

    def render(self, messages: list[Any], tools: Any = None, **_: Any) -> str:
        reply = self.post("chat", messages=messages, tools=tools, _debug_render_only=True)
        return str(reply["_debug_info"]["rendered_template"])


def _traits_at(version: str) -> dict[str, str]:
    """It runs a GGUF file's Jinja template from 0.30."""
    remedy = "Publish a Go template beside the GGUF file, as `template` on the Hub or TEMPLATE in a Modelfile."
    return {"own_template": remedy} if [*map(int, re.findall(r"\d+", version))] < [0, 30] else {}


OLLAMA = InferenceRuntime(
    name="ollama",
    source=Program("ollama", "conda install -c conda-forge ollama"),
    tracker="github.com/ollama/ollama",
    plan=partial(gguf_reading, renders=True),
    driver=Ollama,
    grants=("programs", "loopback"),
    environment={"GOMAXPROCS": "2"},
    traits=served(joins_pieces=True, strips_bos=True, takes_keywords=False, is_slow=True),
    traits_at=_traits_at,
)
