"""The keys of `tok(text)`, against those that the model takes."""

from collections.abc import Iterator

from tokaudit import Audit, Edit, Failure, Finding, Kind, Location, Severity, printing, script
from tokaudit.facts.architectures import Head
from tokaudit.facts.plain_class import is_transformers_5
from tokaudit.source.files.names import MODEL_CONFIG, TOKENIZER_CONFIG

from .input_needs import InputNeeds

NAMES = "model_input_names"
TYPES, MASK = "token_type_ids", "attention_mask"
PAIR = (["a cat"], ["the dog"])

UNWANTED_TYPE_IDS = Kind(
    "unwanted-type-ids",
    Severity.WARNING,
    f"`tok(text)` gives `{TYPES}` to a model without segments, so `generate(**inputs)` raises or results change.",
    f'Set "{NAMES}": ["input_ids", "{MASK}"] in {TOKENIZER_CONFIG}.',
    detail="A note where the model has its own code, which may take them.",
)
MISSING_TYPE_IDS = Kind(
    "missing-type-ids",
    Severity.WARNING,
    f"A model with segments gets no `{TYPES}` that tell the texts of a pair apart, so its scores for pairs are off.",
    f'Set "{NAMES}": ["input_ids", "{TYPES}", "{MASK}"] in {TOKENIZER_CONFIG}.',
    detail="A warning for a cross-encoder or a question-answering model, and where the config leaves the key out "
    "and the labels do not show that the model reads single texts. Otherwise a note.",
)
TYPE_ID_PAST_TABLE = Kind(
    "type-id-past-table",
    Severity.ERROR,
    "A pair of texts gets a type id that `type_vocab_size` has no row for, which crashes the model.",
    f'Set "{NAMES}": ["input_ids", "{MASK}"] in {TOKENIZER_CONFIG}.',
    detail="A warning unless the model's head is known to read pairs.",
)
MISSING_MASK = Kind(
    "missing-attention-mask",
    Severity.WARNING,
    f"`tok(texts)` gives no `{MASK}`, so the model reads padding as text and a result depends on its batch.",
    f'Add "{MASK}" to "{NAMES}" in {TOKENIZER_CONFIG}.',
)
KINDS = (UNWANTED_TYPE_IDS, MISSING_TYPE_IDS, TYPE_ID_PAST_TABLE, MISSING_MASK)


def locate_setting(audit: Audit, key: str) -> Location | None:
    """Where a setting is written, or would be."""
    if key not in audit.files.json(TOKENIZER_CONFIG) and audit.tokenizer.is_repository_code:
        return audit.locate_class(key)
    return audit.files.locate(TOKENIZER_CONFIG, key) if TOKENIZER_CONFIG in audit.files else Location(MODEL_CONFIG)


def setting_edits(audit: Audit, key: str, value: object) -> list[Edit]:
    return [Edit(TOKENIZER_CONFIG, (key,), value)] if TOKENIZER_CONFIG in audit.files else []


def input_keys(audit: Audit, needs: InputNeeds, keys: list[str]) -> Iterator[Finding]:
    at = locate_setting(audit, NAMES)
    listing = script([audit.tokenizer], printing("keys", "list(tok('a cat'))"))
    is_default = NAMES not in audit.files.json(TOKENIZER_CONFIG) and not audit.tokenizer.is_repository_code
    # The encoders of transformers 5 ignore the key, and its classes' defaults say nothing of those of transformers 4.
    is_ignored = (
        is_default and is_transformers_5(audit) and not (needs.generates or audit.model.architecture.adds_type_ids)
    )
    if TYPES in keys and needs.refuses_type_ids and not is_ignored:
        harm = "does not take them, so " + (
            "model.generate(**inputs) raises" if needs.generates else "model(**inputs) raises under transformers 4"
        )
        if audit.model.architecture.adds_type_ids:
            harm = "adds the embedding of token 0 to every position for them, so its output changes"
        cause = f" That is the default of {audit.tokenizer.class_name} in transformers {audit.transformers_version}."
        yield UNWANTED_TYPE_IDS(
            f"tok(text) gives {TYPES}. {audit.model.name} "
            f"{harm}{', unless its own code differs' * audit.model.has_own_code}." + cause * is_default,
            severity=Severity.NOTE if audit.model.has_own_code else Severity.WARNING,
            subjects=[TYPES],
            at=at,
            script=listing,
            edits=setting_edits(audit, NAMES, [key for key in keys if key != TYPES]),
        )
    if audit.model.segments:
        yield from _segments(audit, needs, keys)
    if MASK not in keys and needs.needs_mask:
        yield MISSING_MASK(
            f"tok(texts) gives no {MASK}, so in a batch {audit.model.name} reads the padding as part of each "
            "shorter text.",
            subjects=[MASK],
            at=at,
            script=listing,
            edits=setting_edits(audit, NAMES, [*keys, MASK]),
        )


def _segments(audit: Audit, needs: InputNeeds, keys: list[str]) -> Iterator[Finding]:
    tokenizer = audit.tokenizer
    pair = tokenizer.model_inputs(*PAIR, return_token_type_ids=True)
    if isinstance(pair, Failure):
        if needs.reads_pairs:
            audit.block(f"A pair of texts could not be encoded: {pair}")
        return
    highest = max((id for row in pair.get(TYPES, []) for id in row), default=0)
    at = locate_setting(audit, NAMES)
    shown = script([tokenizer], printing("pair", f"dict(tok({PAIR[0][0]!r}, {PAIR[1][0]!r}))"))
    if TYPES in keys and highest >= audit.model.segments:
        yield TYPE_ID_PAST_TABLE(
            f"A pair of texts gets {TYPES} up to {highest}, but type_vocab_size is {audit.model.segments}, "
            f"so it crashes {audit.model.name}.",
            severity=Severity.ERROR if needs.reads_pairs else Severity.WARNING,
            subjects=[TYPES],
            at=at,
            script=shown,
            edits=setting_edits(audit, NAMES, [key for key in keys if key != TYPES]),
        )
    if not needs.learned_segments or needs.embeds or audit.model.has_head(Head.TOKEN_CLASSIFICATION):
        return
    if TYPES not in keys and highest:
        is_withheld = NAMES in audit.files.json(TOKENIZER_CONFIG) and not needs.reads_single_texts
        yield MISSING_TYPE_IDS(
            f"tok(first, second) gives no {TYPES}, so {audit.model.name} reads both texts of a pair as the "
            "first segment.",
            severity=Severity.WARNING if needs.reads_pairs or is_withheld else Severity.NOTE,
            subjects=[TYPES],
            at=at,
            script=shown,
            edits=setting_edits(audit, NAMES, [*keys[:1], TYPES, *keys[1:]]),
        )
    # A BERT that borrows RoBERTa's tokenizer, and so its `</s>`, was trained on one segment.
    elif not highest and needs.reads_pairs and "[SEP]" in tokenizer.vocabulary and tokenizer.pipeline:
        yield MISSING_TYPE_IDS(
            f"The {TYPES} of a pair are all 0, so {audit.model.name} reads both texts as the first segment.",
            fix='Give the second text and its separator "type_id": 1 in the post-processor of tokenizer.json.',
            subjects=[TYPES],
            at=audit.files.locate("tokenizer.json", "post_processor"),
            script=shown,
        )
