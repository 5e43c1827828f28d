"""Padding, truncation and framing, against the token that a model's pooling or head reads."""

from collections.abc import Iterator

from tokaudit import Audit, Edit, Failure, Finding, Kind, Severity, printing, script, show
from tokaudit.catalog import causes
from tokaudit.source.files.names import MODEL_CONFIG, SENTENCE_CONFIG, TOKENIZER_CONFIG

from .input_keys import MASK, locate_setting, setting_edits
from .input_needs import InputNeeds

BATCH = ["a", "the quick brown fox"]
LONG, LIMIT = "the quick brown fox " * 8 + "jumps", 12
_SKIPS_LEFT_PADDING = "That happens in sentence-transformers before 5.5.0, and later releases skip the padding."

POOLS_PADDING = Kind(
    "pools-padding",
    Severity.WARNING,
    "The pooling or the head reads a position that holds padding, so all but the longest text of a batch go wrong.",
    f'Set "padding_side" in {TOKENIZER_CONFIG} to the side that is not pooled.',
)
POSITIONS_SHIFTED = Kind(
    "positions-shifted",
    Severity.WARNING,
    "Padding on the left moves text to other absolute positions, so a result depends on its batch.",
    f'Set "padding_side": "right" in {TOKENIZER_CONFIG}.',
)
CANNOT_BATCH = Kind(
    "cannot-batch",
    Severity.WARNING,
    "Texts cannot be padded to one length, or a decoder's head cannot tell the padding, so a batch raises.",
    f'Set "pad_token" in {TOKENIZER_CONFIG}, and its id as "pad_token_id" in {MODEL_CONFIG}.',
    detail="A model that only generates needs no pad token, and is not reported for having none.",
)
PADDING_UNMASKED = Kind(
    "padding-unmasked",
    Severity.WARNING,
    f"The `{MASK}` of a padded batch does not mark exactly the text, so a result depends on its batch.",
    "Make the class pad the mask with zeros, on the side where it pads the ids.",
)
POOLED_TOKEN_MISSING = Kind(
    "pooled-token-missing",
    Severity.WARNING,
    "The pooling reads the first or last token, and the tokenizer puts no special token there.",
    "Add the token that the model was trained with to the post-processor of tokenizer.json.",
    detail="Ignore it for a model that was trained to pool the last word of the text itself.",
)
POOLED_TOKEN_CUT = Kind(
    "pooled-token-cut",
    Severity.WARNING,
    "Truncation cuts off the special token that the pooling reads, so long texts are pooled at a word.",
    "Add that token in the post-processor or in `build_inputs_with_special_tokens`, which run after truncation.",
)
START_TRUNCATED = Kind(
    "start-truncated",
    Severity.WARNING,
    "An encoder's long texts lose their start, where training and other runtimes cut the end.",
    f'Set "truncation_side": "right" in {TOKENIZER_CONFIG}.',
    detail="Decoders and models that pool the last token often keep the end on purpose, and are not reported.",
)
KINDS = (
    *(POOLS_PADDING, POSITIONS_SHIFTED, CANNOT_BATCH, PADDING_UNMASKED),
    *(POOLED_TOKEN_MISSING, POOLED_TOKEN_CUT, START_TRUNCATED),
)


def padding(audit: Audit, needs: InputNeeds, rows: list[list[int]], side: str) -> Iterator[Finding]:
    """`rows` are the ids of BATCH without padding."""
    tokenizer = audit.tokenizer
    pad, call = tokenizer.roles.get("pad_token"), f"dict(tok({BATCH!r}, padding=True))"
    if not pad:
        if (needs.embeds or needs.classifies or needs.is_encoder) and not audit.model.embedder.override("pad_token"):
            yield CANNOT_BATCH(
                f"There is no pad_token, so padding a batch for {audit.model.name} raises.",
                subjects=["pad_token"],
                at=locate_setting(audit, "pad_token"),
                script=script([tokenizer], printing("batch", call, raises=True)),
            )
        return
    padded = tokenizer.model_inputs(BATCH, padding=True)
    shown = script([tokenizer], printing("batch", call, raises=isinstance(padded, Failure)))
    if isinstance(padded, Failure):
        if padded.is_exhaustion:
            audit.block(f"A batch could not be padded: {padded}")
            return
        yield CANNOT_BATCH(
            f"tok(texts, padding=True) raises {padded}",
            fix=f'Put "input_ids" first in "model_input_names", or mend the padding of {tokenizer.class_name}.',
            subjects=["padding"],
            at=audit.locate_class("def _pad"),
            script=shown,
        )
        return
    ids, masks = padded.get("input_ids", []), padded.get(MASK, [])
    kept = [[id for id, on in zip(*pair, strict=False) if on] for pair in zip(ids, masks, strict=False)]
    if masks and kept != rows and not audit.randomness():
        yield PADDING_UNMASKED(
            f"In a padded batch, the {MASK} {masks[0]} does not pick the ids of {BATCH[0]!r} from {ids[0]}.",
            subjects=[MASK],
            at=audit.locate_class(MASK),
            script=shown,
        )
    yield from _side(audit, needs, side, shown)
    if needs.classifies and audit.model.architecture.finds_end_by_pad_id and not audit.model.has_own_code:
        yield from _decoder_head(audit, needs, pad.id, side, shown)


def _side(audit: Audit, needs: InputNeeds, side: str, shown: str) -> Iterator[Finding]:
    at, other = locate_setting(audit, "padding_side"), "right" if side == "left" else "left"
    edits = setting_edits(audit, "padding_side", other)
    if audit.model.embedder.override("padding_side"):
        at, edits, side = (
            audit.files.find(SENTENCE_CONFIG, "padding_side"),
            [],
            audit.model.embedder.override("padding_side"),
        )
        shown = ""
    # sentence-transformers finds the last token by the mask, on either side.
    if (needs.pooled, side) == ("first", "left") or ((needs.pooled, side) == ("last", "right") and not needs.embeds):
        releases = f" {_SKIPS_LEFT_PADDING}" if needs.embeds else ""
        if needs.embeds and needs.has_absolute_positions:
            releases += " The padding still moves the text to other positions there."
        yield POOLS_PADDING(
            f"{needs.pooler} reads the {needs.pooled} token, but padding_side is {side!r}, so it reads padding for "
            f"all but the longest text of a batch.{releases}",
            fix=f'Set "padding_side": "{"right" if side == "left" else "left"}" in '
            f"{TOKENIZER_CONFIG if edits else SENTENCE_CONFIG}.",
            subjects=["padding_side"],
            at=at,
            script=shown,
            edits=edits,
        )
    elif side == "left" and needs.has_absolute_positions:
        yield POSITIONS_SHIFTED(
            f"padding_side is 'left' and {audit.model.name} has absolute positions, so a text's result "
            "changes with the length of the others in its batch.",
            subjects=["padding_side"],
            at=at,
            script=shown,
            edits=edits,
        )


def _decoder_head(audit: Audit, needs: InputNeeds, pad: int, side: str, shown: str) -> Iterator[Finding]:
    """It reads the last token that is not the config's pad id, and never looks at the mask."""
    setting = audit.model.get("pad_token_id")
    known, keys = setting.value if setting.is_written else audit.model.architecture.pad_id, setting.keys
    fix, at, edits = f'Set "pad_token_id": {pad} in {MODEL_CONFIG}.', setting.at, [Edit(MODEL_CONFIG, keys, pad)]
    configured = f"json.loads((folder / {MODEL_CONFIG!r}).read_bytes())" + "".join(f"[{key!r}]" for key in keys[:-1])
    shown += "\nimport json\n" + printing("pad_token_id", f"{configured}.get('pad_token_id')")
    if known is None:
        message = (
            f"{MODEL_CONFIG} has no pad_token_id, so {audit.model.name} raises on any batch of more than one text."
        )
        yield CANNOT_BATCH(message, fix=fix, subjects=["pad_token_id"], at=at, script=shown, edits=edits)
    elif known != pad and side == "right":
        message = (
            f"{needs.pooler} reads the last token that is not pad_token_id {known}, but the tokenizer pads with {pad}, "
            "so it reads padding for all but the longest text of a batch."
        )
        yield POOLS_PADDING(message, fix=fix, subjects=["pad_token_id"], at=at, script=shown, edits=edits)


def pooled_token(audit: Audit, needs: InputNeeds, rows: list[list[int]]) -> Iterator[Finding]:
    is_framed_later = audit.model.embedder.override("add_eos_token") or audit.model.embedder.takes_messages
    if not needs.pooled or is_framed_later:
        return
    tokenizer, end = audit.tokenizer, 0 if needs.pooled == "first" else -1
    found = {row[end] for row in rows if row}
    special = tokenizer.special_ids | {token.id for token in tokenizer.added}
    if len(found) != 1 or not found <= special:
        usual, other = ("cls_token", "bos_token") if needs.pooled == "first" else ("eos_token", "sep_token")
        role = tokenizer.roles.get(usual) or tokenizer.roles.get(other)
        yield POOLED_TOKEN_MISSING(
            f"{needs.pooler} reads the {needs.pooled} token, but tok(text) puts no special token there, so it pools "
            f"at the text's own {needs.pooled} word.",
            fix=f"If the model was trained with {role.text if role else 'a special token'} there, add it in the "
            "post-processor of tokenizer.json.",
            subjects=[f"{needs.pooled} token"],
            at=audit.files.locate(audit.model.embedder.pooling_file)
            if needs.embeds
            else audit.files.locate(MODEL_CONFIG, "architectures"),
            witness=show(BATCH[1], tokenizer.path),
            follows=[causes.frame_lacks([needs.pooled])],
        )
        return
    path = tokenizer.path.using(truncation=True, max_length=LIMIT)
    (cut,) = path.encode([LONG], may_fail=True)
    if isinstance(cut, Failure):
        audit.block(f"A text could not be truncated: {cut}")
    elif cut and cut[end] not in found:
        piece = tokenizer.spelling(found.pop())
        yield POOLED_TOKEN_CUT(
            f"{needs.pooler} reads the {needs.pooled} token, {piece}, but truncation cuts that off, so a long text is "
            "pooled at a word.",
            subjects=[piece],
            at=audit.locate_class(),
            witness=show(LONG, path),
        )


def truncation(audit: Audit, needs: InputNeeds, side: str) -> Iterator[Finding]:
    if (
        side == "left"
        and needs.is_encoder
        and needs.pooled != "last"
        and not audit.model.embedder.override("truncation_side")
    ):
        yield START_TRUNCATED(
            f"truncation_side is 'left', so {audit.model.name} gets the end of a long text and loses its start.",
            subjects=["truncation_side"],
            at=locate_setting(audit, "truncation_side"),
            witness=show(LONG, audit.tokenizer.path.using(truncation=True, max_length=LIMIT)),
            edits=setting_edits(audit, "truncation_side", "right"),
        )
