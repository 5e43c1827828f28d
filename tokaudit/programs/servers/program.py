"""A running server as a program, so that it is compared like any other."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tokaudit.programs.failure import Failure
from tokaudit.programs.program import Program
from tokaudit.programs.recipes import Recipe
from tokaudit.programs.replies import Description, Shape
from tokaudit.programs.served import Served
from tokaudit.programs.servers.server import Server
from tokaudit.programs.worker.runtime import served

_INPUT = "INPUT"


class ServerProgram(Served):
    def __init__(self, server: Server, model: Program, has_mistral_file: bool) -> None:
        """`model` is the repository's tokenizer."""
        self.server = server
        expressions = {"bare": server.encoding(_INPUT)}
        expressions["call"] = server.encoding(_INPUT, add_special_tokens=server.adds_special_tokens)
        expressions |= {"decode": server.decoding(_INPUT)} if server.decodes else {}
        expressions |= {"render": server.rendering("messages")} if server.renders else {}
        formats = {operation: _as_format(each) for operation, each in expressions.items()}
        traits = served(
            adds_framing=server.adds_special_tokens, decodes=server.decodes, joins_pieces=server.joins_pieces
        )
        recipe = Recipe("server", "server", {}, "server", server.setup, formats)
        super().__init__(recipe, traits, Description(server.name, has_chat=server.renders))
        if has_mistral_file and server.name == "vLLM":
            self._learn_mistral_traits(model)

    @property
    def title(self) -> str:
        return f"{self.server.name} at {self.server.url}"

    def ask(self, operation: str, inputs: Sequence[Any], shape: Shape, **keywords: Any) -> list[Any]:
        return [self._request(operation, item, bool(keywords.get("add_special_tokens"))) for item in inputs]

    def redact(self, text: str) -> str:
        return self.server.redact(text)

    def refused_to_decode(self, ids: Sequence[int]) -> bool:
        """Whether it has answered these ids with an error. Nothing is sent."""
        return isinstance(self.memory("sent decode", {}).get(json.dumps(ids)), Failure)

    def _request(self, operation: str, item: Any, is_framed: bool) -> Any:
        if operation == "call":
            return self.server.encode(item, add_special_tokens=is_framed)
        return self.server.decode(item) if operation == "decode" else self.server.render(item["messages"])

    def _learn_mistral_traits(self, model: Program) -> None:
        """On Mistral's own file vLLM reads no control token in text, and its older releases decode none."""
        ends = [token for role, token in model.roles.items() if role in ("bos_token", "eos_token")]
        got = self.encode(["".join(token.text for token in ends)])[0] if ends else None
        if isinstance(got, list) and not any(token.id in got for token in ends):
            hides = self.traits.decodes and self.decode([[token.id for token in ends]]) == [""]
            self.traits = replace(
                self.traits, reads_controls=False, always_hides_special=hides, spells_pieces=not hides
            )


def _as_format(expression: str) -> str:
    """The input is the first field of a request."""
    return expression.replace("{", "{{").replace("}", "}}").replace(f": {_INPUT}", ": {input}", 1)
