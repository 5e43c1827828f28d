"""What sentence-transformers' files say of a model: its pooling, its limits and what it is sent."""

from functools import cached_property
from typing import Any

from tokaudit.source.files.folder import Files
from tokaudit.source.files.names import EMBEDDER_CONFIG, POOLING_CONFIG, SENTENCE_CONFIG, is_pooling_config


class Embedder:
    def __init__(self, files: Files) -> None:
        self._files = files

    @cached_property
    def pooling_file(self) -> str:
        """A module's folder is numbered by its place in modules.json."""
        return next(filter(is_pooling_config, self._files.names), POOLING_CONFIG)

    @property
    def takes_messages(self) -> bool:
        """Whether its texts go through the chat template."""
        return bool(self._files.get(SENTENCE_CONFIG, "modality_config", "message"))

    @property
    def sends_pairs(self) -> bool:
        """Whether it is a reranker whose template gets a query and a document."""
        return self.takes_messages and self._files.get(EMBEDDER_CONFIG, "model_type") == "CrossEncoder"

    def override(self, key: str) -> Any:
        """What it passes to the tokenizer in place of a setting."""
        values = (self._files.get(SENTENCE_CONFIG, table, key) for table in ("tokenizer_args", "processor_kwargs"))
        return next((value for value in values if value is not None), None)
