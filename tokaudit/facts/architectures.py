"""What transformers knows of its models and tokenizer classes, from a table, so that `--static` knows it too.

scripts/generate_architectures.py writes the table.
"""

import json
import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

TABLE = Path(__file__).with_suffix(".json")


class Family(StrEnum):
    DECODER = "decoder"
    ENCODER = "encoder"
    SEQ2SEQ = "seq2seq"


class Head(StrEnum):
    CAUSAL_LM = "causal-lm"
    CONDITIONAL_GENERATION = "conditional-generation"
    TEXT_TO_SPEECH = "text-to-speech"
    CTC = "ctc"
    MASKED_LM = "masked-lm"
    SEQUENCE_CLASSIFICATION = "sequence-classification"
    TOKEN_CLASSIFICATION = "token-classification"
    QUESTION_ANSWERING = "question-answering"
    MULTIPLE_CHOICE = "multiple-choice"
    NEXT_SENTENCE = "next-sentence"
    OTHER_READER = "other-reader"
    """Any other head that reads text and writes none, such as one for retrieval."""
    BARE = "bare"
    """The model without a head."""
    UNKNOWN = "unknown"


_USUAL_NAMES = {
    Head.CAUSAL_LM: r"CausalLM|LMHead",
    Head.TEXT_TO_SPEECH: r"(?i:text_?to_?(?:speech|waveform|audio)|tts)",
    Head.CTC: r"CTC",
    Head.CONDITIONAL_GENERATION: r"ConditionalGeneration$|Seq2SeqLM|ImageTextToText",
    Head.MASKED_LM: r"MaskedLM$",
    Head.SEQUENCE_CLASSIFICATION: r"SequenceClassification$",
    Head.TOKEN_CLASSIFICATION: r"TokenClassification$",
    Head.QUESTION_ANSWERING: r"QuestionAnswering$",
    Head.MULTIPLE_CHOICE: r"MultipleChoice$",
    Head.OTHER_READER: r"(?:Classification|PreTraining|Retrieval|Ranking|Detection|Segmentation|EncoderModel"
    r"|WithProjection|Embeddings?(?:Model)?|Reward(?:Model)?)$",
    Head.BARE: r"(?<!Chat)Model$",
}


@dataclass(frozen=True)
class Architecture:
    """One `model_type`."""

    family: Family | None = None
    only_speaks: bool = False
    """Whether it turns text into sound, and never into text."""
    adds_type_ids: bool = False
    """Whether it adds to each position the embedding of the token whose id is the type id."""
    finds_end_by_pad_id: bool = False
    """Whether its classifier reads the last token that is not `pad_token_id`, and never looks at the mask."""
    pad_id: int | None = None
    """What such a classifier takes for `pad_token_id` where the config leaves the key out."""


def table_release() -> str:
    """The release of transformers that the table was made from."""
    return str(_table()["release"])


def architecture(model_type: str) -> Architecture | None:
    """None for a type that transformers does not know."""
    if (entry := _table()["models"].get(model_type)) is None:
        return None
    return Architecture(**entry | {"family": Family(entry["family"]) if "family" in entry else None})


def pads_left(tokenizer_class: str) -> bool:
    """Whether a class of transformers pads on the left unless it is told otherwise."""
    return bool(_table()["padding_sides"].get(tokenizer_class.removesuffix("Fast")) == "left")


def head_of(class_name: str) -> Head:
    """By the auto mappings. A class that none of them lists, such as a repository's own, goes by its name."""
    if listed := _table()["heads"].get(class_name):
        return Head(listed)
    return next((head for head, pattern in _USUAL_NAMES.items() if re.search(pattern, class_name)), Head.UNKNOWN)


@cache
def _table() -> Any:
    return json.loads(TABLE.read_bytes())
