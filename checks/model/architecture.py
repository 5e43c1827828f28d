"""How a model reads its inputs, as far as its configs tell."""

import re
from typing import Any, Literal

from tokaudit import Audit, Use
from tokaudit.source.files.names import MODEL_CONFIG

POOLING, EMBEDDER = "1_Pooling/config.json", "sentence_bert_config.json"

_ENCODER = re.compile(r"bert|electra|^ernie$|mpnet|longformer|big_bird|roformer|^esm$|^luke|^xmod|^canine|^fnet")
_COUNTS_FROM_PADDING = re.compile(r"roberta|camembert|mpnet|longformer|^esm$|^luke|^xmod|^ibert|data2vec")
"""These number their positions from the first token that is not padding, and were trained without segments."""
_ABSOLUTE = ("bert", "distilbert", "albert", "electra", "ernie", "mobilebert", "convbert", "big_bird", "megatron-bert")
_ABSOLUTE_DECODERS = ("gpt2", "gpt_neo", "gpt_bigcode", "openai-gpt", "ctrl")
_ADDS_TYPE_IDS = (*_ABSOLUTE_DECODERS, "gptj", "codegen")
_TAKES_TYPE_IDS = re.compile(r"^(?:xlnet|xlm$|flaubert|funnel|cpm|gemma[34]|paligemma|ernie4_5_vl)")
"""They have a use for `token_type_ids` that no `type_vocab_size` shows."""
_DECODER = re.compile(r"llama|mistral|mixtral|qwen|gemma|^phi|gpt|falcon|bloom|^opt$|olmo|granite|deepseek|smollm|^glm")
_UNMASKED = re.compile(r"siglip|fnet|mamba|rwkv|hyena|videoprism", re.IGNORECASE)
_PAIR_LABEL = re.compile(r"entail|contradict|duplicate|paraphrase|equivalent|relevant", re.IGNORECASE)


class Architecture:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self.config = audit.files.json(MODEL_CONFIG)
        self.type = str(self.config.get("model_type") or "")
        names = self.config.get("architectures")
        self.classes = [str(name) for name in names] if isinstance(names, list) else []
        self.name = next(iter(self.classes), self.type or "The model")
        self.embeds = Use.EMBED in audit.uses
        self.generates = Use.GENERATE in audit.uses
        self.is_encoder = bool(_ENCODER.search(self.type)) and not self.generates
        self.is_decoder = bool(_DECODER.search(self.type)) or self.has_head("CausalLM")
        self.classifies = self.has_head("SequenceClassification", "MultipleChoice") and not self.embeds
        self.has_own_code = "auto_map" in self.config
        self.adds_type_ids = self.type in _ADDS_TYPE_IDS
        """Whether it adds to each position the embedding of the token whose id is the type id."""

    def has_head(self, *endings: str) -> bool:
        return any(name.endswith(endings) for name in self.classes)

    def setting(self, key: str) -> Any:
        """A value of config.json, or of its text model."""
        inner = self._audit.files.get(MODEL_CONFIG, "text_config", key)
        return self.config.get(key) if inner is None else inner

    def override(self, key: str) -> Any:
        """What sentence-transformers passes to the tokenizer in place of a setting."""
        values = (self._audit.files.get(EMBEDDER, table, key) for table in ("tokenizer_args", "processor_kwargs"))
        return next((value for value in values if value is not None), None)

    @property
    def pooled(self) -> Literal["first", "last"] | None:
        """The one token that stands for the whole text, where the position alone picks it."""
        if self.embeds:
            config = self._audit.files.json(POOLING)
            named = config.get("pooling_mode")
            modes = [key.removeprefix("pooling_mode_") for key, value in config.items() if value is True]
            modes += named if isinstance(named, list) else [str(named)]
            return "first" if "cls" in modes or "cls_token" in modes else "last" if "lasttoken" in modes else None
        if self.classifies and self.type == "xlnet":
            return "last"
        return "first" if self.classifies and self.is_encoder and self.setting("classifier_pooling") != "mean" else None

    @property
    def pooler(self) -> str:
        return f"The pooling in {POOLING}" if self.embeds else f"The head of {self.name}"

    @property
    def segments(self) -> int:
        """The rows of its table of token types."""
        rows = self.setting("type_vocab_size")
        return rows if type(rows) is int else 0

    @property
    def learned_segments(self) -> bool:
        return self.segments > 1 and self.is_encoder and not _COUNTS_FROM_PADDING.search(self.type)

    @property
    def refuses_type_ids(self) -> bool:
        if self.setting("type_vocab_size") is not None or _TAKES_TYPE_IDS.search(self.type):
            return False
        if self.type in ("distilbert", "modernbert"):
            return True
        writes = self.has_head("LMHeadModel", "ConditionalGeneration")
        return (self.is_decoder or writes) and not _ENCODER.search(self.type) and Use.TRANSCRIBE not in self._audit.uses

    @property
    def labels(self) -> list[str]:
        labels = self.config.get("id2label")
        return [str(name) for name in labels.values()] if isinstance(labels, dict) else []

    @property
    def reads_pairs(self) -> bool:
        """Whether its head compares two texts, as a reranker with one score or an entailment model does."""
        if self.has_head("QuestionAnswering", "MultipleChoice", "NextSentencePrediction"):
            return True
        scores = len(self.labels) == 1 or self.config.get("num_labels") == 1
        return self.has_head("SequenceClassification") and (scores or any(map(_PAIR_LABEL.search, self.labels)))

    @property
    def reads_single_texts(self) -> bool:
        """Whether its labels name a property of one text."""
        return self.classifies and not self.reads_pairs and not all(name.startswith("LABEL_") for name in self.labels)

    @property
    def labels_tokens(self) -> bool:
        """Whether its answers are places in the text."""
        return self.has_head("QuestionAnswering", "TokenClassification")

    @property
    def has_absolute_positions(self) -> bool:
        """Whether padding on the left moves a text to other position embeddings. `generate` makes up for that."""
        is_absolute = self.config.get("position_embedding_type", "absolute") == "absolute" and not self.has_own_code
        return is_absolute and self.type in (*_ABSOLUTE, *_ABSOLUTE_DECODERS) and not self.generates

    @property
    def needs_mask(self) -> bool:
        audit = self._audit
        if _UNMASKED.search(f"{self.type} {audit.tokenizer.class_name}") or audit.uses & {Use.TRANSCRIBE, Use.SPEAK}:
            return False
        return self.is_encoder or self.is_decoder or self.embeds or (bool(self.classes) and self.generates)
