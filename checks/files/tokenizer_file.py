"""What the `tokenizers` library requires of tokenizer.json, as of its release 0.23."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from .shapes import (
    BOOLEAN,
    CHARACTER,
    COUNT,
    ID,
    MISSING,
    NUMBER,
    STRING,
    Misfit,
    Record,
    Shape,
    by_type,
    id_table,
    list_of,
    map_of,
    nullable,
    one_of,
    pair,
    such_that,
    variant,
    wrong,
)

TOKEN_FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), BOOLEAN)


def file_misfit(content: Mapping[str, Any]) -> Misfit | None:
    """The first key that makes the library reject the file. `vocabulary` looks up the tokens that merges name."""
    if unknown := [key for key in content if key not in _PARTS and key != "model"]:
        return Misfit("is no key of this format").under(unknown[0])
    try:
        return Record(_PARTS, model=_model)(content)
    except RecursionError:
        return Misfit("has steps that are nested too deeply")


def _step(step: Any, types: Mapping[str, Record], guessed: Sequence[str] = ()) -> Misfit | None:
    """Old files name no types, so the library takes a step without a known one for any of `guessed` that fits."""
    if type(step) is list and any(len(step) == len(types[name].required) for name in guessed):
        return None  # It reads a list as the values of a step's keys, in order.
    if type(step) is not dict:
        return wrong(step, "an object")
    if type(name := step.get("type")) is str and name in types:
        return types[name](step)
    if any(types[each](step) is None for each in guessed):
        return None
    return (wrong(name, "a known type") if "type" in step else MISSING).under("type")


def _normalizer(step: Any) -> Misfit | None:
    return _step(step, _NORMALIZERS, ("BertNormalizer", "Strip", "Sequence", "Precompiled", "Replace", "Prepend"))


def _pre_tokenizer(step: Any) -> Misfit | None:
    return _step(step, _PRE_TOKENIZERS)


def _post_processor(step: Any) -> Misfit | None:
    return _step(step, _POST_PROCESSORS, ("BertProcessing", "TemplateProcessing"))


def _decoder(step: Any) -> Misfit | None:
    return _step(step, _DECODERS, ("BPEDecoder", "WordPiece", "CTC", "Replace", "Strip"))


def _model(model: Any) -> Misfit | None:
    if type(model) is not dict:
        return wrong(model, "an object")
    if misfit := _step(model, _MODELS, () if "type" in model else [*_MODELS]):
        return misfit
    if type(pieces := model["vocab"]) is list and (unk := model.get("unk_id")) is not None and unk >= len(pieces):
        return wrong(unk, f"the id of one of the {len(pieces):,} pieces").under("unk_id")
    return None


def _merges(rows: Any) -> Misfit | None:
    """All are pairs, or all are strings. A sound list is passed without a call for each merge."""
    types = {*map(type, rows)} if type(rows) is list else None
    if types == {list} and {*map(len, rows)} == {2} and {*map(type, chain.from_iterable(rows))} == {str}:
        return None
    if types == {str} and {*map(str.count, rows, repeat(" "))} == {1}:
        return None
    return list_of(_MERGE_LINE if types and type(rows[0]) is str else pair(STRING, STRING))(rows)


def _scored_pieces(rows: Any) -> Misfit | None:
    if type(rows) is list and {*map(type, rows)} == {list} and {*map(len, rows)} == {2}:
        values = [*chain.from_iterable(rows)]
        if {*map(type, values[::2])} == {str} and {*map(type, values[1::2])} <= {int, float}:
            return None
    return list_of(pair(STRING, NUMBER))(rows)


def _plain(*names: str) -> dict[str, Record]:
    return dict.fromkeys(names, Record())


_PATTERN = variant(String=STRING, Regex=STRING)
_BEHAVIOR = one_of("Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous")
_DIRECTION = one_of("Left", "Right")
_REPLACE = Record(pattern=_PATTERN, content=STRING)
_BYTE_LEVEL = Record({"use_regex": BOOLEAN}, add_prefix_space=BOOLEAN, trim_offsets=BOOLEAN)
_METASPACE = Record(
    {
        "prepend_scheme": one_of("first", "never", "always"),
        "split": nullable(BOOLEAN),
        "add_prefix_space": nullable(BOOLEAN),
    },
    replacement=CHARACTER,
)
_ENDS = Record(sep=pair(STRING, ID), cls=pair(STRING, ID))
_TEMPLATE = list_of(
    variant(Sequence=Record(id=one_of("A", "B"), type_id=ID), SpecialToken=Record(id=STRING, type_id=ID))
)
_MERGE_LINE = such_that(
    "two tokens with one space between them",
    lambda line: type(line) is str and (line.count(" ") == 1 or line.startswith("#version")),
)
_RATE = such_that("a number from 0 to 1", lambda rate: type(rate) in (int, float) and 0 <= rate <= 1)

_NORMALIZERS: dict[str, Record] = {
    **_plain("NFC", "NFD", "NFKC", "NFKD", "Nmt", "Lowercase", "StripAccents", "ByteLevel"),
    "BertNormalizer": Record(
        {"strip_accents": nullable(BOOLEAN)}, clean_text=BOOLEAN, handle_chinese_chars=BOOLEAN, lowercase=BOOLEAN
    ),
    "Strip": Record(strip_left=BOOLEAN, strip_right=BOOLEAN),
    "Precompiled": Record(precompiled_charsmap=STRING),
    "Replace": _REPLACE,
    "Prepend": Record(prepend=STRING),
    "Sequence": Record(normalizers=list_of(_normalizer)),
}
_PRE_TOKENIZERS: dict[str, Record] = {
    **_plain("BertPreTokenizer", "Whitespace", "WhitespaceSplit", "UnicodeScripts"),
    "ByteLevel": _BYTE_LEVEL,
    "Metaspace": _METASPACE,
    "CharDelimiterSplit": Record(delimiter=CHARACTER),
    "Digits": Record(individual_digits=BOOLEAN),
    "FixedLength": Record({"length": COUNT}),
    "Punctuation": Record({"behavior": _BEHAVIOR}),
    "Split": Record(pattern=_PATTERN, behavior=_BEHAVIOR, invert=BOOLEAN),
    "Sequence": Record(pretokenizers=list_of(_pre_tokenizer)),
}
_POST_PROCESSORS: dict[str, Record] = {
    "BertProcessing": _ENDS,
    "RobertaProcessing": _ENDS,  # With a flag amiss, it is read as BERT's.
    "ByteLevel": _BYTE_LEVEL,
    "TemplateProcessing": Record(
        single=_TEMPLATE,
        pair=_TEMPLATE,
        special_tokens=map_of(Record(id=STRING, ids=list_of(ID), tokens=list_of(STRING))),
    ),
    "Sequence": Record(processors=list_of(_post_processor)),
}
_DECODERS: dict[str, Record] = {
    **_plain("ByteFallback", "Fuse"),
    "ByteLevel": _BYTE_LEVEL,
    "Metaspace": _METASPACE,
    "BPEDecoder": Record(suffix=STRING),
    "WordPiece": Record(prefix=STRING, cleanup=BOOLEAN),
    "CTC": Record(pad_token=STRING, word_delimiter_token=STRING, cleanup=BOOLEAN),
    "Replace": _REPLACE,
    "Strip": Record(content=CHARACTER, start=COUNT, stop=COUNT),
    "Sequence": Record(decoders=list_of(_decoder)),
}
_MODELS = {
    "BPE": Record(
        {
            "dropout": nullable(_RATE),
            **dict.fromkeys(("unk_token", "continuing_subword_prefix", "end_of_word_suffix"), nullable(STRING)),
            **dict.fromkeys(("fuse_unk", "byte_fallback", "ignore_merges"), nullable(BOOLEAN)),
        },
        vocab=id_table,
        merges=_merges,
    ),
    "WordPiece": Record(
        vocab=id_table, unk_token=STRING, continuing_subword_prefix=STRING, max_input_chars_per_word=COUNT
    ),
    "WordLevel": Record(vocab=id_table, unk_token=STRING),
    "Unigram": Record({"unk_id": nullable(COUNT), "byte_fallback": BOOLEAN}, vocab=_scored_pieces),
}
_PARTS: dict[str, Shape] = {
    "version": one_of("1.0"),
    "truncation": nullable(
        Record(
            {"direction": _DIRECTION},
            max_length=COUNT,
            strategy=one_of("LongestFirst", "OnlyFirst", "OnlySecond"),
            stride=COUNT,
        )
    ),
    "padding": nullable(
        Record(
            {"pad_to_multiple_of": nullable(COUNT)},
            strategy=by_type("a strategy", {str: one_of("BatchLongest"), dict: variant(Fixed=COUNT)}),
            direction=_DIRECTION,
            pad_id=ID,
            pad_type_id=ID,
            pad_token=STRING,
        )
    ),
    "added_tokens": list_of(Record(id=ID, content=STRING, **TOKEN_FLAGS)),
    "normalizer": nullable(_normalizer),
    "pre_tokenizer": nullable(_pre_tokenizer),
    "post_processor": nullable(_post_processor),
    "decoder": nullable(_decoder),
}
