import unicodedata
from collections.abc import Iterator

from tokaudit import (
    Audit,
    Blocked,
    Edit,
    Failure,
    Finding,
    Kind,
    Location,
    Need,
    Severity,
    Skip,
    Tokenizer,
    check,
    printing,
    script,
)
from tokaudit.facts.architectures import Family, Head
from tokaudit.facts.pieces import unmarked
from tokaudit.facts.plain_class import takes_more_than_text
from tokaudit.source.files.names import TOKENIZER_FILE

SPACED = " the the"
WORDS = ["The", "quick", "brown", "fox", "jumps"]
TEXTS = (
    " ".join(WORDS),
    "Hello world, it's a test (of 12345 tokens).",
    "first line\nsecond  line\tand more",
    "Ça va très bien, said the naïve user",
    "今天的天气 is good, Привет and 🙂 then the end",
)
"""Each ends in plain words, whose offsets show any miscount of the characters before them."""

WRONG_OFFSETS = Kind(
    "wrong-offsets",
    Severity.WARNING,
    "A token's offsets point at other text than its own, so answers and entities are cut at the wrong place.",
    f"In {TOKENIZER_FILE}, trim offsets only once, give the pre-tokenizer and the post-processor the same "
    '"add_prefix_space", '
    "and give a BPE model an unknown token, since a character that it drops shifts the offsets after it.",
)
WRONG_WORDS = Kind(
    "wrong-word-ids",
    Severity.WARNING,
    "Word ids do not tell which word a token is from, so labels are aligned with the wrong tokens.",
    f"Give {TOKENIZER_FILE} a pre-tokenizer that splits text into words, if the model was trained with one.",
    detail="A tokenizer that does not split at spaces is reported only for a model that labels tokens.",
)
FIRST_KEEPS_SPACE = Kind(
    "first-offset-keeps-space",
    Severity.NOTE,
    "Offsets leave out the space before a word, except at the start of a text, so a span there is one too wide.",
    f'Set "add_prefix_space": false in the post-processor of {TOKENIZER_FILE}, unless the pre-tokenizer '
    "adds that space.",
)
NO_OFFSETS = Kind(
    "no-offsets",
    Severity.WARNING,
    "The tokenizer gives no offsets, so a model's answers or entities cannot be placed in the text.",
    f"Publish a {TOKENIZER_FILE}, with a class that is built on the tokenizers library.",
    detail="A note where a class written in Python serves a model that labels tokens. A warning where asking raises.",
)
KINDS = (WRONG_OFFSETS, WRONG_WORDS, FIRST_KEEPS_SPACE, NO_OFFSETS)


@check("offsets", needs=[Need.TOKENIZER], group="catalogue", kinds=KINDS)
def offsets(audit: Audit) -> Iterator[Finding]:
    """Offsets and word ids point at the text that each token came from.

    Extractive question answering, entity recognition and training masks all map tokens back to characters. Each token
    that is made of plain letters or digits is compared with the stretch that its offsets name, apart from case, accents
    and spaces, in texts that put wider characters before it. `tokenizer.json` is held to the same by itself.
    """
    tokenizer = audit.tokenizer
    if takes_more_than_text(tokenizer):
        raise Skip(f"{tokenizer.class_name} takes more than text, so its tokens have other places than offsets.")
    if not tokenizer.pipeline:
        if tokenizer.is_native or not _labels_tokens(audit):
            raise Skip(f"{audit.library or tokenizer.class_name} gives no offsets.")
        yield NO_OFFSETS(
            f"{tokenizer.class_name} gives no offsets or word ids, which place the labels of {audit.model.name} "
            "in the text.",
            severity=Severity.NOTE,
            subjects=[tokenizer.class_name],
            at=audit.locate_class(),
            script=script([tokenizer], printing("is_fast", "tok.is_fast")),
        )
        return
    found = list(_misplaced(audit, tokenizer))
    yield from found or (_misplaced(audit, audit.reference) if audit.reference else ())
    yield from _words(audit)
    yield from _first_space(audit)


def _labels_tokens(audit: Audit) -> bool:
    """Whether the model's answers are places in the text."""
    return audit.model.has_head(Head.QUESTION_ANSWERING, Head.TOKEN_CLASSIFICATION)


def _misplaced(audit: Audit, tokenizer: Tokenizer) -> Iterator[Finding]:
    results = tokenizer.spans(TEXTS)
    if tokenizer is audit.tokenizer and all(isinstance(ids, Failure) for ids in tokenizer.encode(TEXTS)):
        raise Blocked(f"No text could be encoded: {results[0]}")
    for text, spans in zip(TEXTS, results, strict=True):
        if isinstance(spans, Failure):
            if isinstance(tokenizer.path(text), Failure):  # The audit reports a text that cannot be encoded at all.
                continue
            if spans.is_exhaustion:
                audit.block(f"Offsets could not be read: {spans}")
                return
            yield NO_OFFSETS(
                f"Asking for offsets fails with {spans}",
                fix=f"Make {tokenizer.class_name} pass return_offsets_mapping on, and return what it gets.",
                severity=Severity.WARNING if _labels_tokens(audit) else Severity.NOTE,
                subjects=[tokenizer.class_name],
                at=audit.locate_class(),
                script=_snippet(tokenizer, text, raises=True),
            )
            return
        reached = 0
        for span in spans:
            piece, found = _letters(tokenizer, span.id, text), text[span.start : span.end]
            if not piece:
                continue
            if _folded(found).strip() != piece or span.start < reached:
                yield WRONG_OFFSETS(
                    f"In {text!r}, the token {tokenizer.spelling(span.id)!r} has the offsets {span.start} to "
                    f"{span.end}, which point at "
                    f"{found!r}{f', as {tokenizer.name} reads {tokenizer.file}' * bool(tokenizer.file)}.",
                    subjects=["offset_mapping"],
                    at=_locate(audit, "post_processor"),
                    script=_snippet(tokenizer, text),
                )
                return
            reached = span.start


def _words(audit: Audit) -> Iterator[Finding]:
    text = TEXTS[0]
    whole, split = audit.tokenizer.spans([text, WORDS])
    # transformers 4 refuses split words for a byte-level tokenizer until the caller passes add_prefix_space.
    for span in [] if isinstance(split, Failure) else split:
        word = WORDS[span.word] if 0 <= span.word < len(WORDS) else ""
        if (piece := _letters(audit.tokenizer, span.id, text)) and piece not in word.lower():
            yield WRONG_WORDS(
                f"Given the words {WORDS}, the token {piece!r} has the word id {span.word}, which is not its word.",
                fix="Leave the words as they are given, so that each keeps its index.",
                subjects=["word_ids"],
                at=_locate(audit, "pre_tokenizer"),
                script=_snippet(audit.tokenizer, WORDS),
            )
            return
    is_one_word = not isinstance(whole, Failure) and len(whole) > 1 and len({span.word for span in whole}) == 1
    if is_one_word and _labels_tokens(audit):
        yield WRONG_WORDS(
            f"All the tokens of {text!r} have one word id, so the labels of {audit.model.name} cannot be "
            "grouped by word.",
            severity=Severity.NOTE if audit.model.family is Family.DECODER else Severity.WARNING,
            subjects=["word_ids"],
            at=_locate(audit, "pre_tokenizer"),
            script=_snippet(audit.tokenizer, text),
        )


def _first_space(audit: Audit) -> Iterator[Finding]:
    tokenizer = audit.tokenizer
    (spans,) = tokenizer.spans([SPACED])
    if isinstance(spans, Failure) or not spans:
        return
    first, *others = spans
    found = SPACED[first.start : first.end]
    again = [SPACED[span.start : span.end] for span in others if span.id == first.id]
    # A tokenizer that adds the space itself cannot tell it from the text's, so it keeps both by design.
    adds_space = tokenizer.path.bare(SPACED) == tokenizer.path.bare(SPACED.lstrip())
    if found.strip() and found != found.lstrip() and found.lstrip() in again and not adds_space:
        keys = ("post_processor", "add_prefix_space")
        yield FIRST_KEEPS_SPACE(
            f"In {SPACED!r}, the offsets of the first token point at {found!r}, and those of the same token further on "
            f"at {found.lstrip()!r}.",
            subjects=["offset_mapping"],
            at=_locate(audit, *keys),
            script=_snippet(audit.tokenizer, SPACED),
            edits=[Edit(TOKENIZER_FILE, keys, False)] if audit.files.get(TOKENIZER_FILE, *keys) else [],
        )


def _letters(tokenizer: Tokenizer, id: int, text: str) -> str:
    """A token's plain letters and digits, in lower case. Empty if it has others, or the normalizer wrote it."""
    piece = "".join(unmarked(tokenizer.spelling(id)).split()).lower()
    is_plain = piece.isascii() and piece.isalnum() and id not in tokenizer.special_ids
    return piece if is_plain and piece in _folded(text) else ""


def _folded(text: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each)).lower()


def _locate(audit: Audit, *keys: str) -> Location | None:
    is_written = TOKENIZER_FILE in audit.files and not audit.tokenizer.is_repository_code
    return audit.files.locate(TOKENIZER_FILE, *keys) if is_written else audit.locate_class()


def _snippet(tokenizer: Tokenizer, given: str | list[str], raises: bool = False) -> str:
    is_split = isinstance(given, list)
    if tokenizer.is_native:
        call = f"{tokenizer.recipe.variable}.encode({given!r}, is_pretokenized={is_split})"
        rows = "out.tokens, out.offsets, out.word_ids"
    else:
        call = f"tok({given!r}, return_offsets_mapping=True, is_split_into_words={is_split})"
        rows = "out.tokens(), out['offset_mapping'], out.word_ids()"
    if raises:
        return script([tokenizer], printing("word ids", f"{call}.word_ids()", raises=True))
    return script([tokenizer], f"out = {call}", printing("token, offsets, word", f"list(zip({rows}))"))
