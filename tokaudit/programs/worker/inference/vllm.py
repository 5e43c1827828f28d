"""vLLM's default front end: its own web application, called in the worker with no socket, GPU or weights."""

import importlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from ..runtime import Repository, served
from .declaration import Environment, InferenceRuntime, Reading
from .python_servers import answer_ids, assembled, tokenizer_folder, transformers_reading
from .servers import chat_request


class Vllm:
    @staticmethod
    def prepare() -> None:
        os.environ.update(VLLM_TARGET_DEVICE="cpu", VLLM_NO_USAGE_STATS="1", VLLM_LOGGING_LEVEL="ERROR")
        for name in ("entrypoints.launchers.render.entry", "model_executor.models.llama"):
            importlib.import_module(f"vllm.{name}")
        from vllm.model_executor.models import registry
        from vllm.platforms import current_platform

        # Only inference needs these: one insists on Triton, and one starts a Python to look at the model's class.
        type(current_platform).check_and_update_config = staticmethod(lambda config: None)
        registry._run_in_subprocess = lambda inspect: inspect()

    def __init__(self, folder: Path, run_code: bool = False, **alone: Any) -> None:
        self.prepare()
        import asyncio

        import httpx
        from vllm import AsyncEngineArgs
        from vllm.config import VllmConfig
        from vllm.entrypoints.common.cli_args import make_arg_parser
        from vllm.entrypoints.launchers.render.entry import build_app, init_render_app_state
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        model = tempfile.mkdtemp()
        sizes = {"vocab_size": 2**24, "max_position_embeddings": 2**20}
        llama = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], **sizes}
        Path(model, "config.json").write_text(json.dumps(llama))
        flags = [
            "--model",
            model,
            "--tokenizer",
            tokenizer_folder(folder, **alone),
            *["--trust-remote-code"] * run_code,
        ]
        flags += ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]  # It takes no tools without some parser.
        arguments = make_arg_parser(FlexibleArgumentParser()).parse_args(flags)
        self.model = AsyncEngineArgs.from_cli_args(arguments).create_model_config()
        application, self.loop = build_app(arguments, ("render",)), asyncio.new_event_loop()
        config = VllmConfig(model_config=self.model)
        self.loop.run_until_complete(init_render_app_state(config, application.state, arguments))
        self.client = httpx.AsyncClient(transport=httpx.ASGITransport(application), base_url="http://127.0.0.1")
        self.renderer, self.is_alone = application.state.online_renderer.renderer, bool(alone)

    def post(self, route: str, body: dict[str, Any]) -> Any:
        reply = self.loop.run_until_complete(self.client.post(route, json=body))
        if reply.status_code >= 300:
            raise RuntimeError(f"HTTP {reply.status_code}: {reply.text}")
        return reply.json()

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return list(self.post("/tokenize", {"prompt": text, "add_special_tokens": add_special_tokens})["tokens"])

    def decode(self, ids: list[int]) -> str:
        return str(self.post("/detokenize", {"tokens": ids})["prompt"])

    def render(self, messages: list[Any], **keywords: Any) -> list[int] | str:
        ids = list(self.post("/v1/chat/completions/render", chat_request(messages, **keywords))["token_ids"])
        return self.decode(ids) if self.is_alone else ids

    def parsers(self) -> list[list[str]]:
        from vllm.reasoning import ReasoningParserManager
        from vllm.tool_parsers import ToolParserManager

        return [manager.list_registered() for manager in (ToolParserManager, ReasoningParserManager)]

    def parse(
        self, chat: Any, prompt: str, answer: str, streamed: bool, tool: Any = None, reasoning: Any = None
    ) -> str:
        from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
        from vllm.parser import ParserManager
        from vllm.tokenizers.detokenizer_utils import detokenize_incrementally

        tokenizer, request = self.renderer.get_tokenizer(), ChatCompletionRequest(**chat_request(**chat))
        before, ids = answer_ids(tokenizer, prompt, answer)
        kind = ParserManager.get_parser(tool, reasoning, enable_auto_tools=True, tokenizer=tokenizer)
        keywords = self.renderer.resolve_chat_params(request.build_chat_params()).chat_template_kwargs
        parser = kind(tokenizer, request.tools, chat_template_kwargs=keywords, model_config=self.model)
        parser.set_prompt_token_ids(before)
        request = parser.adjust_request(request)  # This is where a parser asks to see special tokens.
        texts: list[str] = []
        tokens, offsets = None, [0, 0]
        for end in range(1, len(ids) + 1):
            given = before[-8:] + ids[:end]
            new, text, *offsets = detokenize_incrementally(
                tokenizer, given, tokens, *offsets, request.skip_special_tokens, spaces_between_special_tokens=False
            )
            tokens, texts = (tokens or []) + new, [*texts, text]
        if not streamed:
            thought, content, calls = parser.parse("".join(texts), request, True, model_output_token_ids=ids)
            return assembled([(thought, content, [(at, c.name, c.arguments) for at, c in enumerate(calls or ())])])
        steps = [*zip(texts, ([id] for id in ids), strict=True), ("", [])]
        deltas = [
            parser.parse_delta(text, new, request, prompt_token_ids=before, finished=not new) for text, new in steps
        ]
        return assembled(
            [
                (
                    each.reasoning,
                    each.content,
                    [(c.index, c.function.name, c.function.arguments) for c in each.tool_calls],
                )
                for each in filter(None, deltas)
            ]
        )


def _plan(repository: Repository) -> Reading:
    # For this type vLLM writes prompts with the Harmony library, and never runs the template.
    return transformers_reading(repository, renders=repository.files.get("config.json", "model_type") != "gpt_oss")


VLLM = InferenceRuntime(
    name="vllm",
    source=Environment("vllm", "0.36.0", gigabytes=1.9, extras=("loguru",)),
    tracker="github.com/vllm-project/vllm",
    plan=_plan,
    driver=Vllm,
    grants=("pairs",),
    traits=served(adds_framing=True),
)
