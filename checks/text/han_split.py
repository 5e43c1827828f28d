"""Whether tokens end where Han text does, in a tokenizer whose declared pattern says so."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from tokaudit import Audit, Failure, Finding, Kind, Severity, Tokenizer, show
from tokaudit.catalog import causes
from tokaudit.facts.pieces import token_bytes
from tokaudit.facts.plain_class import use_the_file
from tokaudit.source.files.names import TOKENIZER_FILE

HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+")
NAMES_HAN = re.compile(r"p\{(?:\w+=|Is)?Hani?\}|4e00|一-|UnicodeScripts", re.IGNORECASE)
SHAPES = ("a{}a", "1{}1", "の{}の", "a {} a", "({})", "{}，{}。", "a.{}\na")

HAN_SPLIT = Kind(
    "han-split",
    Severity.ERROR,
    "A token spans Han and a neighbour that the declared pattern cuts apart, so the model gets untrained ids.",
    "Load the tokenizer with a class that uses the declared pattern.",
    detail="A warning where only edge text shows it.",
)


def han_split(audit: Audit, characters: str) -> Iterator[Finding]:
    """The library that runs the declared pattern says where it cuts, so no pattern is interpreted here."""
    files, tokenizer = audit.files, audit.tokenizer
    if in_code := bool(NAMES_HAN.search(audit.code.split_pattern or "")):
        place = audit.code.location
    elif NAMES_HAN.search(json.dumps(files.get(TOKENIZER_FILE, "pre_tokenizer"), ensure_ascii=False)):
        place = files.locate(TOKENIZER_FILE, "pre_tokenizer")
    else:
        return
    path = tokenizer.path.bare
    texts = [
        *audit.corpus("chinese"),
        *(shape.replace("{}", character) for character in characters for shape in SHAPES),
        *_mixed_pieces(tokenizer),
    ]
    suspects = [text for text, ids in zip(texts, path.encode(texts), strict=True) if _spanning(tokenizer, ids)]
    if not suspects or not (native := _native_splitter(audit, in_code)):
        return
    declared = native.path.bare

    def fails(texts: Sequence[str]) -> list[bool]:
        return [
            not isinstance(right, Failure) and bool(_spanning(tokenizer, got)) and not _spanning(native, right)
            for got, right in zip(path.encode(texts), declared.encode(texts), strict=True)
        ]

    if found := audit.find(fails, suspects):
        id = _spanning(tokenizer, path(found.text))[0]
        yield HAN_SPLIT(
            f"The declared pattern cuts Han text from its neighbours, but {tokenizer.class_name} joins them, as in "
            f"{tokenizer.spelling(id)!r} ({id}), so the model gets ids that it was not trained on",
            fix="Make the class split text with the declared pattern."
            if tokenizer.is_repository_code
            else f"To keep the file's own pre-tokenizer, {use_the_file(audit)}.",
            severity=found.severity,
            subjects=[tokenizer.class_name],
            at=place,
            witness=show(found.text, path, declared),
            follows=[causes.encodes_otherwise(native.file)],
        )


def _native_splitter(audit: Audit, in_code: bool) -> Tokenizer | None:
    """The library that runs the declared pattern: a class's goes with its ranks file."""
    if not in_code:
        return audit.reference
    return next((each for each in audit.others.values() if each.file and each.file == audit.declared.ranks_file), None)


def _mixed_pieces(tokenizer: Tokenizer) -> Iterator[str]:
    """The text of every token that holds Han and something else: the likeliest to be joined."""
    # The first bytes of Han characters, as a byte-level vocabulary spells them.
    hint = re.compile("[ã-éïð]") if tokenizer.is_byte_level else HAN
    for id, piece in tokenizer.pieces.items():
        if hint.search(piece):
            text = token_bytes(tokenizer, id).decode(errors="ignore")
            if HAN.search(text) and not HAN.fullmatch(text):
                yield f"a{text}a"


def _spanning(tokenizer: Tokenizer, ids: Sequence[int] | Failure) -> list[int]:
    """The tokens inside which a run of Han starts or ends. One may hold only part of a character."""
    if isinstance(ids, Failure):
        return []
    parts = [token_bytes(tokenizer, id) for id in ids]
    text = b"".join(parts).decode(errors="surrogateescape")
    edges = [len(text[:at].encode(errors="surrogateescape")) for run in HAN.finditer(text) for at in run.span()]
    rows = zip(ids, parts, accumulate(map(len, parts)), strict=True)
    return [id for id, part, end in rows if any(end - len(part) < edge < end for edge in edges)]
