import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import inf
from typing import Any

from tokaudit import (
    Audit,
    EmbeddingRows,
    Failure,
    Finding,
    Kind,
    Location,
    Need,
    Severity,
    Tokenizer,
    Use,
    check,
    counted,
    listed,
    show_decoded,
    stretches,
)
from tokaudit.catalog import causes
from tokaudit.facts.markers import RESERVED_NAME
from tokaudit.facts.pieces import token_bytes, unmarked

from .decoding import Raised, raising, shrunk, silent_in_context

SPARE_SAMPLE, DEEP_SPARE_SAMPLE = 4_096, 200_000
MOST_ROWS = 2**32
"""Native libraries hold an id in 32 bits. A larger table is a mistake in the config, and not in the decoder."""
CONTROL_PIECE = 3
"""The type that a SentencePiece model gives `<s>` and `</s>`."""
TIMESTAMP = re.compile(r"<\|\d+\.\d+\|>")

DECODE_RAISES = Kind(
    "decode-raises",
    Severity.ERROR,
    "Decoding an id raises, hangs or kills the process, so a request crashes when the model emits it.",
    "Make the decoder accept every row.",
    affects=Use.DECODE,
)
DECODES_TO_NOTHING = Kind(
    "decodes-to-nothing",
    Severity.ERROR,
    "A token that the tokenizer or its files name decodes to nothing, so the model's output silently loses text.",
    "Mend the decoder, or the class that lost the token.",
    detail="Whitespace, part of a character, timestamps such as `<|0.00|>`, SentencePiece's control pieces and a CTC "
    "blank are silent by design.",
    affects=Use.DECODE,
)
PADDING_ROWS = Kind(
    "padding-rows",
    Severity.NOTE,
    "Rows that have no token decode to nothing, which is harmless unless the model emits them.",
    "None is needed, unless the model emits these ids: then list them in `suppress_tokens`.",
    detail="Tables are often padded for speed.",
    usual="spare rows have no token",
)


def _headline(measures: Mapping[str, Any]) -> str:
    total, bad = measures["ids"], measures["undecodable"]
    if measures["tried"] < total:
        return f"{measures['tried'] - bad:,} of {measures['tried']:,} ids tried decode, out of {total:,}"
    return f"{total - bad:,} of {total:,} ids decode" if bad else f"all {total:,} ids decode"


@check(
    "decode-coverage",
    needs=[Need.TOKENIZER],
    group="core",
    kinds=[DECODE_RAISES, DECODES_TO_NOTHING, PADDING_ROWS],
    headline=_headline,
)
def decode_coverage(audit: Audit) -> Iterator[Finding]:
    """Every id that the model can emit decodes to text.

    Sampling can pick any row of the model's output table, reserved and padding rows included. If the tokenizer cannot
    decode that id, the request crashes or part of the answer vanishes. Each id is decoded alone, among other ids, and
    with `skip_special_tokens=True`. Where the table's size is unknown, the vocabulary's own ids are. Rows that have no
    token are sampled when there are more than 4,096, or 200,000 with `--deep`.

    The measures are `ids` (all that the model can emit), `tried`, `reserved` (tokens kept for later use), `padding`
    (rows with no token) and `undecodable`.
    """
    tokenizer, rows = audit.tokenizer, audit.rows
    known = sorted(id for id in tokenizer.pieces if 0 <= id < (rows.count if rows else inf))
    total = rows.count if rows else _own_size(tokenizer, known)
    spare = _spare(known, total, DEEP_SPARE_SAMPLE if audit.options.deep else SPARE_SAMPLE)
    lost = _named_elsewhere(audit, spare)
    ids = [*known, *spare]
    if len(ids) < total:
        audit.caveat(f"Tried {len(spare):,} of the {total - len(known):,} rows that have no token.")

    alone = dict(zip(ids, tokenizer.decode([[id] for id in ids], may_fail=True), strict=True))
    letter = next((id for id in known if isinstance(text := alone[id], str) and text.isalpha()), None)
    beside = [] if letter is None else [letter]
    raised = raising(audit, alone, spare, beside)
    empty = [id for id in ids if alone[id] == "" and id not in raised]
    names = {id: tokenizer.spelling(id) for id in empty if id in tokenizer.pieces} | lost
    silent = silent_in_context(tokenizer, _meant_to_show(audit, empty, names), beside)
    tokenless = total - len(known) - len(lost) - _unlisted_tokens(alone, {*spare} - lost.keys())
    audit.measure(
        ids=total,
        tried=len(ids),
        reserved=_reserved(audit, known, lost),
        padding=tokenless,
        undecodable=len(raised) + len(silent),
    )

    if raised:
        yield _raises(audit, raised)
    if silent:
        yield _vanishes(audit, {id: names[id] for id in silent})
    if rows and (padding := [id for id in empty if id not in names]):
        yield _padding_rows(audit, rows, padding, estimate=tokenless if len(ids) < total else None)


def _own_size(tokenizer: Tokenizer, known: Sequence[int]) -> int:
    """A class may leave its control tokens out of get_vocab() and still count them."""
    length = int(tokenizer.settings.get("length", 0))
    return length if known and length > known[-1] else len(known)


def _spare(known: Sequence[int], rows: int, most: int) -> list[int]:
    """The rows that have no token: all of them, or the first few and an even sample. The table may be of any size."""
    if len(known) == rows:
        return []
    known, rows = [id for id in known if id < MOST_ROWS], min(rows, MOST_ROWS)
    gaps = [(low + 1, high) for low, high in pairwise([-1, *known, rows]) if high > low + 1]
    if (count := rows - len(known)) <= most:
        return [id for gap in gaps for id in range(*gap)]
    step, head = -(-2 * count // most), most // 2 // len(gaps)
    chosen = ({*range(low, min(low + head, high)), *range(low, high, step), high - 1} for low, high in gaps)
    return sorted(id for sample in chosen for id in sample)


def _named_elsewhere(audit: Audit, spare: Sequence[int]) -> dict[int, str]:
    """The rows that look like padding to the loaded tokenizer, but for which the repository has a token."""
    if not spare:
        return {}
    names = {token.id: token.text for table in audit.declared.added.values() for token in table}
    if (loader := audit.declared_loader) and (declared := audit.others.get(loader.name)):
        names = declared.pieces | names
    return {id: names[id] for id in spare if id in names}


def _unlisted_tokens(alone: Mapping[int, str | Failure], spare: set[int]) -> int:
    """A row that decodes to a text of its own has a token, though get_vocab() leaves it out."""
    texts = Counter(text for id in spare if isinstance(text := alone[id], str) and text)
    return sum(count == 1 for count in texts.values())


def _meant_to_show(audit: Audit, ids: list[int], names: dict[int, str]) -> list[int]:
    hidden = _hidden_pieces(audit) if names else set()
    named = (id for id in ids if _should_show(audit, names.get(id, ""), hidden))
    return [id for id in named if not _is_fragment(audit.tokenizer, id)]


def _hidden_pieces(audit: Audit) -> set[str]:
    """The control pieces of every SentencePiece model that the class may run. A translation model has two."""
    if audit.tokenizer.pipeline:
        return set()
    models = (audit.files.pieces(name) for name in audit.files.names if name.endswith((".spm", ".model")))
    controls = {str(each.piece) for pieces in models for each in pieces if each.type == CONTROL_PIECE}
    return controls | audit.declared.sentencepiece_controls.keys()


def _should_show(audit: Audit, name: str, hidden: set[str]) -> bool:
    if name in hidden or not unmarked(name).strip() or TIMESTAMP.fullmatch(name):
        return False
    # SentencePiece itself hides its control pieces.
    tokenizer = audit.tokenizer
    return tokenizer.reads_controls or tokenizer.vocabulary.get(name) not in tokenizer.special_ids


def _is_fragment(tokenizer: Tokenizer, id: int) -> bool:
    """Whether a token holds only bytes of a longer character. The round-trip checks see that those come back whole."""
    piece, raw = tokenizer.pieces.get(id, ""), token_bytes(tokenizer, id)
    if len(piece) == 1 and "\x80" <= piece <= "\xff" and not tokenizer.is_byte_level:
        (ids,) = tokenizer.encode(["é"])  # ByT5 names each byte by its Latin-1 character.
        return isinstance(ids, list) and [*map(tokenizer.pieces.get, ids)] == [*"é".encode().decode("latin-1")]
    return bool(raw) and not raw.decode(errors="ignore").strip()


def _reserved(audit: Audit, known: Sequence[int], lost: dict[int, str]) -> int:
    return len(audit.vocab.reserved.intersection(known)) + sum(map(bool, map(RESERVED_NAME.fullmatch, lost.values())))


def _raises(audit: Audit, raised: dict[int, Raised]) -> Finding:
    tokenizer = audit.tokenizer
    how = min(raised.values(), key=lambda each: (len(each.keywords), len(each.ids)))
    shown, culprits = shrunk(tokenizer, how), list(raised)
    when = " among other ids" * (len(shown) > 1) + " with skip_special_tokens=True" * bool(how.keywords)
    tokens = [tokenizer.spelling(id) for id in culprits if id in tokenizer.pieces]
    piece = tokenizer.pieces.get(culprits[0])
    if not tokens and tokenizer.is_native:
        fix = (
            f"Add a placeholder token for each of these rows to {tokenizer.file}, or keep the model from sampling them."
        )
    elif not tokens:
        fix = "Make decoding return an empty string for rows that have no token, or add a reserved token for each."
    elif tokenizer.is_repository_code:
        fix = "Make the class's `decode` and `_convert_id_to_token` handle every id, reserved ones included."
    else:
        fix = "Mend the decoder or these entries of the vocabulary, as the error says."
    return DECODE_RAISES(
        f"{tokenizer.class_name} fails to decode {counted(len(culprits), 'id')}{when}, so a request crashes when the "
        f"model emits one: {listed(stretches(culprits))} ({listed(tokens) or 'rows with no token'}). {how.failure}",
        fix=fix,
        subjects=culprits,
        at=_class_location(audit) or (_rows_location(audit) if piece is None else audit.declared.locate(piece)),
        witness=show_decoded(shown, tokenizer, **how.keywords),
        stands_at=[causes.decoding_raises(how.failure.cause)],
    )


def _vanishes(audit: Audit, names: dict[int, str]) -> Finding:
    tokenizer, first = audit.tokenizer, min(names)
    if first in tokenizer.pieces:
        fix = "Remove the step of the decoder that drops these tokens."
        in_file = audit.files.locate("tokenizer.json", "decoder") if "tokenizer.json" in audit.files else None
        fix, place = audit.library_remedy or (fix, _class_location(audit) or in_file)
    else:
        fix = (
            f"{tokenizer.class_name} has no token at these ids, though the repository does. Load the repository's own "
            "class if it has one; else number the added tokens without gaps, filling any with reserved tokens."
        )
        place = audit.declared.locate(names[first]) or audit.code.location
    return DECODES_TO_NOTHING(
        f"{counted(len(names), 'token decodes', 'tokens decode')} to nothing, so the model's output silently loses "
        f"text: {listed(f'{name} ({id})' for id, name in names.items())}",
        fix=fix,
        subjects=names,
        at=place,
        witness=show_decoded([first], tokenizer),
    )


def _padding_rows(audit: Audit, rows: EmbeddingRows, padding: list[int], estimate: int | None) -> Finding:
    """`estimate` is their number, where only a sample was tried."""
    if estimate is None:
        count, which, subjects = len(padding), f"ids {listed(stretches(padding))}", stretches(padding)
    else:
        count, which, subjects = estimate, "judging by a sample", ["padding"]
    return PADDING_ROWS(
        f"{counted(count, 'padding row decodes', 'padding rows decode')} to nothing, as is usual: {which}. "
        f"{rows} gives {rows.count:,} rows, and these have no token",
        subjects=subjects,
        at=_rows_location(audit),
        witness=show_decoded(padding[:1], audit.tokenizer),
    )


def _class_location(audit: Audit) -> Location | None:
    has_code = audit.tokenizer.is_repository_code and (audit.code.file or "") in audit.files
    return audit.code.locate("decode(") if has_code else None


def _rows_location(audit: Audit) -> Location | None:
    rows = audit.rows
    if not rows or not rows.file:
        return None
    return audit.files.locate(rows.file, *rows.keys) if rows.source == "config" else Location(rows.file)
