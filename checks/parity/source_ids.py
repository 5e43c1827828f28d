"""A GGUF file under llama.cpp, against the repository that it was converted from."""

from collections.abc import Iterator, Sequence

from tokaudit import Audit, Finding, Kind, Severity, Spellings, Tokenizer, counted, listed, show
from tokaudit.catalog import causes
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.encodings import Outcome
from tokaudit.compare.side import Side
from tokaudit.facts.gguf import CONVERT, PREFIX, Gguf, agreeing, mistyped
from tokaudit.facts.markers import CONTROL_SHAPE

from .source_roles import framing, named, roles, template

MOST_TRIED = 200
MOST_MISMATCHED = 2000
"""With more mismatched tokens than this it is another vocabulary, and texts have nothing to add."""

GGUF_DIFFERENT_IDS = Kind(
    "gguf-different-ids",
    Severity.ERROR,
    "llama.cpp cuts a text into other tokens than the source does, so the model gets unfamiliar input.",
    f"{CONVERT}. If the difference stays, it is llama.cpp's own: have clients send ids for such text.",
    detail="An error on ordinary text or a chat prompt, and a warning on edge text. Where another `tokenizer.ggml.pre` "
    "would agree, the finding names it.",
)
GGUF_MOVED_IDS = Kind(
    "gguf-moved-ids",
    Severity.ERROR,
    "A token has another id in the GGUF file, so under llama.cpp the model reads another in its place.",
    f"{CONVERT}, from this revision of the repository.",
)
GGUF_MISSING_TOKENS = Kind(
    "gguf-missing-tokens",
    Severity.ERROR,
    "A token of the source is not in the GGUF file, so under llama.cpp the model reads others in its place.",
    f"{CONVERT}, from this revision of the repository.",
)
GGUF_SPLIT_TOKENS = Kind(
    "gguf-split-tokens",
    Severity.ERROR,
    "llama.cpp cuts up an added token that the source keeps whole, so the model never sees it in a prompt.",
    f"{CONVERT}, so that their {PREFIX}token_type is 3 (control) or 4 (user-defined).",
    detail="A warning unless it is a marker or whitespace.",
)
KINDS = (GGUF_DIFFERENT_IDS, GGUF_MOVED_IDS, GGUF_MISSING_TOKENS, GGUF_SPLIT_TOKENS)


def against_source(audit: Audit, source: Tokenizer, llama: Tokenizer) -> Iterator[Finding]:
    sides = Side(audit, source), Side(audit, llama)
    gguf = Gguf(audit, str(llama.file))
    mismatched = _mismatched(audit, gguf, source, llama)
    moved = [piece for piece in mismatched if _spellings(gguf, piece)[0] in gguf.ids]
    yield from _tokens(gguf, source, Comparison(*sides), moved, are_moved=True)
    yield from _tokens(gguf, source, Comparison(*sides), [*{*mismatched} - {*moved}], are_moved=False)
    if len(mismatched) > MOST_MISMATCHED:
        return
    split = _split(source, llama, mismatched)
    known = mistyped(gguf)
    yield from _added(audit, gguf, source, llama, [text for text in split if text not in known])
    yield from _added(audit, gguf, source, llama, [text for text in split if text in known])
    yield from roles(audit, gguf, llama)
    yield from framing(audit, gguf, source, llama)
    yield from template(audit, gguf, llama)
    # The file that the converter read may lack tokens that the repository's configs add.
    unknown = {token.text for token in audit.added} - source.vocabulary.keys()
    allowed = Allowances(by_piece=True, ties=True, unshared={*mismatched, *split, *unknown})
    yield from _texts(audit, gguf, Comparison(*sides, allowed, may_fail=False), llama)


def _spellings(gguf: Gguf, piece: str) -> tuple[str, ...]:
    """How a converter may write a piece, the usual way first."""
    if gguf.model == "bert":  # It marks the start of a word, where WordPiece marks the continuation.
        return (piece.removeprefix("##"),) if piece.startswith("##") else (f"▁{piece}", piece)
    return piece, piece.replace("▁", " "), piece.replace(" ", "▁")


def _mismatched(audit: Audit, gguf: Gguf, source: Tokenizer, llama: Tokenizer) -> list[str]:
    """The source's pieces whose id has another token, or none, in the file. One without a row is rightly dropped."""
    tokens, rows = gguf.tokens, audit.rows
    return [
        piece
        for piece, id in source.vocabulary.items()
        if not (0 <= id < len(tokens) and (tokens[id] == piece or tokens[id] in _spellings(gguf, piece)))
        and not (rows and id >= max(rows.count, len(tokens)))
    ]


def _tokens(gguf: Gguf, source: Tokenizer, pair: Comparison, pieces: list[str], are_moved: bool) -> Iterator[Finding]:
    pieces = sorted(pieces, key=source.vocabulary.__getitem__)
    if not (found := pair.vocabulary(pieces)) or not (witness := found.witness):
        return
    if are_moved:
        what = f"{counted(len(pieces), 'token has', 'tokens have')} one id in {named(source)} and another in"
        shown = [f"{p} ({source.vocabulary[p]} against {gguf.ids[_spellings(gguf, p)[0]]})" for p in pieces]
    else:
        what = f"{counted(len(pieces), 'token')} of {named(source)} {'is' if len(pieces) == 1 else 'are'} missing from"
        shown = [f"{piece} ({source.vocabulary[piece]})" for piece in pieces]
    kind = GGUF_MOVED_IDS if are_moved else GGUF_MISSING_TOKENS
    yield kind(
        f"{what} {gguf.file}, so under llama.cpp the model reads other tokens in their place: {listed(shown)}",
        subjects=pieces,
        at=gguf.at,
        witness=witness,
    )


def _split(source: Tokenizer, llama: Tokenizer, mismatched: Sequence[str]) -> list[str]:
    """Added tokens that both have, and that only the source finds in text."""
    whole, lost = {token.id for token in llama.added}, set(mismatched)
    tokens = [token for token in source.added if token.id not in whole and token.text not in lost]
    texts = [token.text for token in tokens]
    rows = zip(tokens, *(each.path.bare.encode(texts, may_fail=True) for each in (source, llama)), strict=True)
    return [
        token.text
        for token, ours, theirs in rows
        if isinstance(ours, list) and isinstance(theirs, list) and token.id in ours and token.id not in theirs
    ]


def _added(audit: Audit, gguf: Gguf, source: Tokenizer, llama: Tokenizer, split: list[str]) -> Iterator[Finding]:
    if not split:
        return
    written = "".join(each.source for each in audit.declared.templates)
    framed = {token.text for token in audit.tokenizer.roles.values()}
    used = [text for text in split if text in written or text in framed or CONTROL_SHAPE.fullmatch(text)]
    yield GGUF_SPLIT_TOKENS(
        f"llama.cpp cuts up {counted(len(split), 'added token')} that {named(source)} keeps whole, since "
        f"{gguf.file} does not mark them, so the model never sees them in a prompt: {listed(split)}",
        severity=Severity.ERROR if used or any(map(str.isspace, split)) else Severity.WARNING,
        subjects=split,
        at=gguf.at,
        witness=show((used or split)[0], source.path.bare, llama.path.bare),
        follows=[causes.gguf_key(gguf.file, "token_type", split)],
    )


def _texts(audit: Audit, gguf: Gguf, comparison: Comparison, llama: Tokenizer) -> Iterator[Finding]:
    source = comparison.first.program
    # llama.cpp makes a control token of anything named like one, such as </s>. Text that spells one is edge text.
    own = {token.text for token in llama.added if token.text.strip()} - {token.text for token in audit.added}
    spells_own = Spellings(own & source.vocabulary.keys()).occur_in
    if not (mismatch := comparison.ids(is_edge=spells_own)) or not (found := mismatch.found):
        return
    why, fix = "", GGUF_DIFFERENT_IDS.remedy
    may_be_pre = gguf.model == "gpt2" and found.severity is Severity.ERROR
    if may_be_pre and (pre := _right_pre(audit, comparison, llama, found.text)):
        why = f': {PREFIX}pre is "{gguf.pre or ""}", and "{pre}" agrees'
        fix = f'{CONVERT}, or set {PREFIX}pre to "{pre}".'
    yield GGUF_DIFFERENT_IDS(
        f"llama.cpp on {gguf.file} encodes {mismatch.shown_by()} differently from {named(source)}, so the model gets "
        f"input that it was not trained on{why}",
        fix=fix,
        severity=found.severity,
        subjects=[gguf.file],
        at=gguf.at,
        witness=mismatch.witness,
        stands_at=[causes.encodes_otherwise(gguf.file)],
    )


def _right_pre(audit: Audit, comparison: Comparison, llama: Tokenizer, witness: str) -> str | None:
    """A pre-tokenizer that gives the source's ids on the witness and on a spread of plain texts."""
    plain = [text for text in audit.texts if text.isascii() and len(text) < 2000 and audit.is_ordinary(text)]
    tried = [witness, "a\n\n1", "a\n\nb", "12345 it's IT'S aB.\n(a", *plain[:MOST_TRIED]]
    fair = [
        text for text, got in zip(tried, comparison.bare.outcomes(tried), strict=True) if got is not Outcome.LEFT_OUT
    ]
    results = zip(fair, comparison.first.program.encode(fair), strict=True)
    return agreeing(llama, {text: ids for text, ids in results if isinstance(ids, list)})
