"""The model that the tokenizer serves, as its configs describe it. Checks read those configs only through this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tokaudit.core.finding import Location, Use
from tokaudit.facts.architectures import Architecture, Family, Head, architecture, head_of
from tokaudit.facts.config_ids import Setting, id_settings
from tokaudit.facts.embedder import Embedder
from tokaudit.facts.positions import Positions, model_positions
from tokaudit.facts.uses import model_uses
from tokaudit.source.files.folder import Files
from tokaudit.source.files.names import GENERATION_CONFIG, MODEL_CONFIG, TOKENIZER_CONFIG
from tokaudit.source.files.references import PROCESSOR_CONFIGS
from tokaudit.source.files.sections import text_sections

if TYPE_CHECKING:
    from tokaudit.facts.audit import Audit


@dataclass(frozen=True)
class ConfigValue:
    value: Any
    file: str
    keys: tuple[str, ...]
    """Where it is written, or would be."""
    is_written: bool
    _files: Files = field(repr=False, compare=False)

    @property
    def at(self) -> Location:
        return self._files.locate(self.file, *self.keys)


class Model:
    def __init__(self, audit: Audit) -> None:
        self._audit, self._files = audit, audit.files
        self.config = config = audit.files.json(MODEL_CONFIG)
        self.embedder = Embedder(audit.files)
        self.has_config = MODEL_CONFIG in audit.files
        self.type = named if isinstance(named := config.get("model_type"), str) else ""
        """The config's `model_type`, or empty."""
        self.classes = [str(name) for name in names] if isinstance(names := config.get("architectures"), list) else []
        self.name = next(iter(self.classes), self.type or "The model")
        self.has_own_code = "auto_map" in config
        self.auto_classes: Mapping[str, Any] = _table(config.get("auto_map"))
        """Auto class -> the repository's class that it loads."""
        self.is_encoder_decoder = said if isinstance(said := config.get("is_encoder_decoder"), bool) else None
        """None where the config does not say."""
        self.labels = [str(name) for name in _table(config.get("id2label")).values()]
        self.gives_one_score = len(self.labels) == 1 or config.get("num_labels") == 1
        self.generation_file = GENERATION_CONFIG if GENERATION_CONFIG in audit.files else MODEL_CONFIG
        """The file from which generate() takes its settings."""

    def get(self, key: str) -> ConfigValue:
        """A value of config.json, at any nesting. The text model's own wins, since a copy above it is often stale."""
        found = [
            ConfigValue(section.get(key), MODEL_CONFIG, (*keys, key), key in section, self._files)
            for keys, section in text_sections(self.config)
        ]
        return min(found, key=lambda each: (each.value is None, not each.is_written))

    def generation(self, key: str, file: str = GENERATION_CONFIG) -> ConfigValue:
        """A setting of generate(). Older models keep them at the top of config.json."""
        config = self._files.json(file)
        return ConfigValue(config.get(key), file, (key,), key in config, self._files)

    @property
    def has_generation_settings(self) -> bool:
        """Whether generation_config.json can be read, and is not empty."""
        return bool(self._files.json(GENERATION_CONFIG))

    @property
    def has_own_processor(self) -> bool:
        """Whether the repository's Python stands between a caller and the tokenizer."""
        configs = (*PROCESSOR_CONFIGS, TOKENIZER_CONFIG, MODEL_CONFIG)
        return any(self._files.get(file, "auto_map", "AutoProcessor") for file in configs)

    @cached_property
    def is_known(self) -> bool:
        """Whether transformers knows `type`."""
        return architecture(self.type) is not None

    @cached_property
    def architecture(self) -> Architecture:
        """What transformers knows of `type`. For an unknown one, nothing is set."""
        return architecture(self.type) or Architecture()

    @cached_property
    def heads(self) -> tuple[Head, ...]:
        """That of each of `classes`."""
        return tuple(map(head_of, self.classes))

    def has_head(self, *heads: Head) -> bool:
        return any(head in self.heads for head in heads)

    @cached_property
    def family(self) -> Family | None:
        """None where neither the type nor the head tells, or the model is of another sort, as CLIP is."""
        if self.is_encoder_decoder:
            return Family.SEQ2SEQ
        if self.has_head(Head.CAUSAL_LM):
            return Family.DECODER
        return self.architecture.family or (Family.ENCODER if self.has_head(Head.MASKED_LM) else None)

    @cached_property
    def uses(self) -> frozenset[Use]:
        """What the model is for, which decides how grave a defect is."""
        return model_uses(self._audit)

    @cached_property
    def positions(self) -> Positions | None:
        return model_positions(self._files)

    @cached_property
    def ids(self) -> list[Setting]:
        """The token ids that the configs give, outermost first."""
        return id_settings(self._audit)

    @property
    def segments(self) -> int:
        """The rows of its table of token types."""
        return rows if type(rows := self.get("type_vocab_size").value) is int else 0


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
