"""Which inputs a model needs, and which of their tokens it pools."""

import re
from typing import Literal

from tokaudit import Audit, Use
from tokaudit.facts.architectures import Family, Head
from tokaudit.facts.positions import AFTER_PADDING

# The auto mappings say nothing of these.
_ABSOLUTE = (
    *("bert", "distilbert", "albert", "electra", "ernie", "mobilebert", "convbert", "big_bird", "megatron-bert"),
    *("gpt2", "gpt_neo", "gpt_bigcode", "openai-gpt", "ctrl"),
)
_TAKES_TYPE_IDS = re.compile(r"^(?:xlnet|xlm$|flaubert|funnel|cpm|gemma[34]|paligemma|ernie4_5_vl)")
"""They have a use for `token_type_ids` that no `type_vocab_size` shows."""
_UNMASKED = re.compile(r"siglip|fnet|mamba|rwkv|hyena|videoprism", re.IGNORECASE)
_PAIR_LABEL = re.compile(r"entail|contradict|duplicate|paraphrase|equivalent|relevant", re.IGNORECASE)


class InputNeeds:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._model = model = audit.model
        self.embeds = Use.EMBED in audit.uses
        self.generates = Use.GENERATE in audit.uses
        self.is_encoder = model.family is Family.ENCODER and not self.generates
        self.classifies = model.has_head(Head.SEQUENCE_CLASSIFICATION, Head.MULTIPLE_CHOICE) and not self.embeds

    @property
    def pooled(self) -> Literal["first", "last"] | None:
        """The one token that stands for the whole text, where the position alone picks it."""
        if self.embeds:
            config = self._audit.files.json(self._model.embedder.pooling_file)
            named = config.get("pooling_mode")
            modes = [key.removeprefix("pooling_mode_") for key, value in config.items() if value is True]
            modes += named if isinstance(named, list) else [str(named)]
            return "first" if "cls" in modes or "cls_token" in modes else "last" if "lasttoken" in modes else None
        if self.classifies and self._model.type == "xlnet":
            return "last"
        takes_mean = self._model.get("classifier_pooling").value == "mean"
        return "first" if self.classifies and self.is_encoder and not takes_mean else None

    @property
    def pooler(self) -> str:
        return (
            f"The pooling in {self._model.embedder.pooling_file}" if self.embeds else f"The head of {self._model.name}"
        )

    @property
    def learned_segments(self) -> bool:
        """RoBERTa and its kin were trained without segments."""
        return self._model.segments > 1 and self.is_encoder and self._model.type not in AFTER_PADDING

    @property
    def refuses_type_ids(self) -> bool:
        model = self._model
        if model.get("type_vocab_size").value is not None or _TAKES_TYPE_IDS.search(model.type):
            return False
        if model.architecture.family is Family.ENCODER:
            return model.type in ("distilbert", "modernbert")
        writes = model.family is Family.DECODER or model.has_head(Head.CAUSAL_LM, Head.CONDITIONAL_GENERATION)
        return writes and Use.TRANSCRIBE not in model.uses

    @property
    def reads_pairs(self) -> bool:
        """Whether its head compares two texts, as a reranker with one score or an entailment model does."""
        model = self._model
        if model.has_head(Head.QUESTION_ANSWERING, Head.MULTIPLE_CHOICE, Head.NEXT_SENTENCE):
            return True
        compares = model.gives_one_score or any(map(_PAIR_LABEL.search, model.labels))
        return model.has_head(Head.SEQUENCE_CLASSIFICATION) and compares

    @property
    def reads_single_texts(self) -> bool:
        """Whether its labels name a property of one text."""
        has_named_labels = not all(name.startswith("LABEL_") for name in self._model.labels)
        return self.classifies and not self.reads_pairs and has_named_labels

    @property
    def has_absolute_positions(self) -> bool:
        """Whether padding on the left moves a text to other position embeddings. `generate` makes up for that."""
        model = self._model
        is_absolute = model.get("position_embedding_type").value in (None, "absolute") and not model.has_own_code
        return is_absolute and model.type in _ABSOLUTE and not self.generates

    @property
    def needs_mask(self) -> bool:
        model, tokenizer = self._model, self._audit.tokenizer
        if _UNMASKED.search(f"{model.type} {tokenizer.class_name}") or model.uses & {Use.TRANSCRIBE, Use.SPEAK}:
            return False
        return bool(model.family) or self.embeds or (bool(model.classes) and self.generates)
