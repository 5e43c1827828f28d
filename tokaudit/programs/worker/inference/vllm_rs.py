"""vLLM's Rust front end, which is off by default. It renders requests to ids with no GPU and no weights."""

from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from ..runtime import Repository, served
from .declaration import InferenceRuntime, Reading, Wheel, require_tokenizer_file
from .servers import ask, chat_request, free_port, started


class VllmRs:
    def __init__(self, folder: Path) -> None:
        self.port, program = free_port(), str(distribution("vllm").locate_file("vllm/vllm-rs"))
        command = [program, "render", str(folder), "--host", "127.0.0.1", "--port", str(self.port)]
        command += ["--language-model-only", "--tool-call-parser", "hermes"]  # It takes no tools without some parser.
        if not (folder / "config.json").exists():
            command += ["--hf-overrides", '{"vocab_size": 16777216}']
        self.process = started(command, self.port, "/v1/models", VLLM_NO_USAGE_STATS="1")

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        request = {"prompt": text, "add_special_tokens": add_special_tokens}
        return list(ask(self.port, "/v1/completions/render", request)[0]["token_ids"])

    def render(self, messages: list[Any], **keywords: Any) -> list[int]:
        return list(ask(self.port, "/v1/chat/completions/render", chat_request(messages, **keywords))["token_ids"])


def _plan(repository: Repository) -> Reading:
    declared = repository.declared
    other = None if "tokenizer.json" in repository.files else declared.ranks_file
    return Reading(file=declared.tekken_file or other or require_tokenizer_file(repository), renders=True)


VLLM_RS = InferenceRuntime(
    name="vllm-rs",
    source=Wheel("vllm", "0.36.0", 210, keep="vllm/vllm-rs"),
    tracker="github.com/vllm-project/vllm",
    plan=_plan,
    driver=VllmRs,
    grants=("programs", "loopback"),
    environment={"TOKIO_WORKER_THREADS": "2", "NO_COLOR": "1"},
    traits=served(adds_framing=True),
)
