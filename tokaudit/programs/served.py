"""What an inference runtime, a running server and the user's command have in common."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from tokaudit.programs.failure import UNTRIED, Failure
from tokaudit.programs.program import Program
from tokaudit.programs.replies import Shape

MOST_DEATHS = 2
"""In one batch. Each costs a start of the program."""


class Served(Program):
    """A program that serves the model with a tokenizer of its own. Its failures are the check's to report."""

    version = ""
    refusal: str | None = None
    """Why it did not load the files."""
    confinement: Mapping[str, str | None] = {}
    """For each layer, None where it holds and else why not."""

    @property
    @abstractmethod
    def title(self) -> str:
        """Words that start a sentence, such as its name and version."""

    @abstractmethod
    def ask(self, operation: str, inputs: Sequence[Any], shape: Shape, **keywords: Any) -> list[Any]:
        """As `run`, but every input is sent, since the program's own caches are part of what is tested."""

    def redact(self, text: str) -> str:
        """A text that it gave, without a secret that it may echo."""
        return text

    def run(self, operation: str, inputs: Sequence[Any], shape: Shape, **keywords: Any) -> list[Any]:
        """Each input is sent once. Past MOST_DEATHS, the rest are left untried."""
        sent = {"skip_special_tokens": True} if keywords.get("skip_special_tokens") else {}
        if operation == "call" and self.traits.adds_framing and keywords.get("add_special_tokens", True):
            sent = {"add_special_tokens": True}
        keys = [item if isinstance(item, str) else json.dumps(item) for item in inputs]
        known, deaths = self.memory(f"sent {operation}", sent), 0
        while deaths < MOST_DEATHS:
            new = {key: item for key, item in zip(keys, inputs, strict=True) if key not in known}
            results = self.ask(operation, list(new.values()), shape, **sent) if new else []
            if not (answered := {key: got for key, got in zip(new, results, strict=True) if got is not UNTRIED}):
                break
            known.update(answered)
            deaths += any(isinstance(got, Failure) and got.kind in ("crash", "hang") for got in results)
        return [known.get(key, UNTRIED) for key in keys]
