"""SGLang's loader, the steps by which its server renders a request, and its parsers."""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..runtime import served
from .declaration import Environment, InferenceRuntime
from .python_servers import answer_ids, assembled, tokenizer_folder, transformers_reading
from .servers import chat_request


class Sglang:
    @staticmethod
    def prepare() -> None:
        from unittest.mock import MagicMock

        from transformers.utils import is_torchvision_available

        if not is_torchvision_available():  # SGLang imports it for images, and its wheel would bring CUDA.
            for name in ("", ".io", ".transforms", ".transforms.functional", ".transforms.v2"):
                sys.modules.setdefault(f"torchvision{name}", MagicMock())
        for name in ("hf_transformers.tokenizer", "entrypoints.openai.serving_chat"):
            importlib.import_module(f"sglang.srt.{name}")

    def __init__(self, folder: Path, run_code: bool = False, **alone: Any) -> None:
        self.prepare()
        from sglang.srt.entrypoints.openai import serving_chat
        from sglang.srt.hf_transformers.tokenizer import get_tokenizer

        self.serving, self.is_alone = serving_chat, bool(alone)
        self.tokenizer = get_tokenizer(tokenizer_folder(folder, **alone), trust_remote_code=run_code)

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=add_special_tokens))

    def decode(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=False))

    def render(self, messages: list[Any], **keywords: Any) -> list[int] | str:
        from sglang.srt.parser.jinja_template_utils import detect_jinja_template_content_format

        serving, request = self.serving, self.serving.ChatCompletionRequest(**chat_request(messages, **keywords))
        form, turns = detect_jinja_template_content_format(self.tokenizer.get_chat_template()), []
        for message in (each.model_dump() for each in request.messages):
            serving.normalize_assistant_tool_call_arguments(message)
            message["content"] = message.get("content") or ""
            turn = serving.process_content_for_template_format(message, form, [], [], [], [])
            turns.append(turn | {"content": serving.normalize_tool_content(turn["role"], turn.get("content"))})
        tools = [each.model_dump() for each in request.tools or ()] or None
        values = {"tokenize": False, "add_generation_prompt": True, **(request.chat_template_kwargs or {})}
        try:
            text = self.tokenizer.apply_chat_template(turns, tools=tools, **values)
        except Exception:  # The server tries again with bare functions.
            text = self.tokenizer.apply_chat_template(turns, tools=tools and [t["function"] for t in tools], **values)
        return str(text) if self.is_alone else self.encode(text)

    def parsers(self) -> list[list[str]]:
        return [[*self.serving.FunctionCallParser.ToolCallParserEnum], [*self.serving.ReasoningParser.DetectorMap]]

    def parse(
        self, chat: Any, prompt: str, answer: str, streamed: bool, tool: Any = None, reasoning: Any = None
    ) -> str:
        request = self.serving.ChatCompletionRequest(**chat_request(**chat))
        before, ids = answer_ids(self.tokenizer, prompt, answer)
        texts = [self.decode(before[-8:] + ids[:end]).rstrip("\ufffd") for end in range(len(ids) + 1)]
        chunks = [text[len(earlier) :] for earlier, text in zip(texts, texts[1:], strict=False)]  # noqa: RUF007
        parts: list[Any] = [(None, chunk) for chunk in (chunks if streamed else ["".join(chunks)])]
        if reasoning:
            thinker = self.reasoning_parser(reasoning, request, streamed)
            read = thinker.parse_stream_chunk if streamed else thinker.parse_non_stream
            parts = [read(chunk) for _, chunk in parts] + ([thinker.parse_stream_end()] if streamed else [])
        if not tool:
            return assembled([(thought, text, []) for thought, text in parts])
        caller = self.serving.FunctionCallParser(request.tools, tool, tokenizer=self.tokenizer, prefix=prompt)
        if not streamed:
            text, calls = caller.parse_non_stream(parts[0][1] or "")
            return assembled([(parts[0][0], text, [(at, c.name, c.parameters) for at, c in enumerate(calls)])])
        found = [*(caller.parse_stream_chunk(chunk) for _, chunk in parts if chunk), caller.parse_stream_end()]
        return assembled([("", text, [(c.tool_index, c.name, c.parameters) for c in calls]) for text, calls in found])

    def reasoning_parser(self, name: str, request: Any, streamed: bool) -> Any:
        """The server decides from the template and the request whether an answer starts inside its reasoning."""
        from sglang.srt.parser.template_detection import detect_reasoning_pattern

        parser, (forced, config) = self.serving.ReasoningParser, detect_reasoning_pattern(self.tokenizer.chat_template)
        server = SimpleNamespace(reasoning_parser=name, template_manager=SimpleNamespace(reasoning_config=config))
        server.chat_encoding_spec, server._reasoning_detector = None, parser(name, tokenizer=self.tokenizer).detector
        forced = forced or self.serving.OpenAIServingChat._get_reasoning_from_request(server, request)
        return parser(name, streamed, forced, request, self.tokenizer, tool_call_parser_active=bool(request.tools))


SGLANG = InferenceRuntime(
    name="sglang",
    source=Environment("sglang", "1.0.1", gigabytes=2.4, extras=("loguru", "triton")),
    tracker="github.com/sgl-project/sglang",
    plan=transformers_reading,
    driver=Sglang,
    traits=served(adds_framing=True),
)
