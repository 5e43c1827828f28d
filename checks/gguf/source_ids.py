"""A GGUF file under llama.cpp, against the repository that it was converted from."""

from collections.abc import Iterator, Sequence

from tokaudit import Audit, Finding, Severity, Tokenizer, counted, error, finding, listed, show

from ..parity.comparison import MOST_TRIED, Comparison, Outcome
from .metadata import CONVERT, PREFIX, Gguf
from .pre_tokenizer import agreeing
from .source_roles import framing, named, roles, template
from .tables import CONTROL_SHAPE, mistyped

MOST_UNSHARED = 2000
"""With more tokens than this astray it is another vocabulary, and texts have nothing to add."""


def against_source(
    audit: Audit, source: Tokenizer, llama: Tokenizer, texts: Sequence[str], prompts: Sequence[str]
) -> Iterator[Finding]:
    gguf = Gguf(audit, str(llama.file))
    astray = _astray(audit, gguf, source, llama)
    moved = [piece for piece in astray if _spellings(gguf, piece)[0] in gguf.ids]
    yield from _tokens(gguf, source, llama, moved, are_moved=True)
    yield from _tokens(gguf, source, llama, [*{*astray} - {*moved}], are_moved=False)
    if len(astray) > MOST_UNSHARED:
        return
    split = _split(source, llama, astray)
    known = mistyped(gguf) if audit.options.selects("gguf-metadata") else {}
    yield from _added(audit, gguf, source, llama, [text for text in split if text not in known])
    yield from roles(audit, gguf, llama)
    yield from framing(audit, gguf, source, llama)
    yield from template(audit, gguf, llama)
    # The file that the converter read may lack tokens that the repository's configs add.
    unknown = {token.text for token in audit.added} - source.vocabulary.keys()
    comparison = Comparison(source, llama, unshared=[*astray, *split, *unknown])
    yield from _texts(audit, gguf, comparison, texts, prompts)


def _spellings(gguf: Gguf, piece: str) -> tuple[str, ...]:
    """How a converter may write a piece, the usual way first."""
    if gguf.model == "bert":  # It marks the start of a word, where WordPiece marks the continuation.
        return (piece.removeprefix("##"),) if piece.startswith("##") else (f"▁{piece}", piece)
    return piece, piece.replace("▁", " "), piece.replace(" ", "▁")


def _astray(audit: Audit, gguf: Gguf, source: Tokenizer, llama: Tokenizer) -> list[str]:
    """The source's pieces whose id has another token, or none, in the file. One without a row is rightly dropped."""
    tokens, rows = gguf.tokens, audit.rows
    return [
        piece
        for piece, id in source.vocabulary.items()
        if not (0 <= id < len(tokens) and (tokens[id] == piece or tokens[id] in _spellings(gguf, piece)))
        and not (rows and id >= max(rows.count, len(tokens)))
    ]


def _tokens(gguf: Gguf, source: Tokenizer, llama: Tokenizer, pieces: list[str], are_moved: bool) -> Iterator[Finding]:
    pieces = sorted(pieces, key=source.vocabulary.__getitem__)
    if not pieces or not (witness := Comparison(source, llama).show_moved(pieces)):
        return
    if are_moved:
        what = f"{counted(len(pieces), 'token has', 'tokens have')} one id in {named(source)} and another in"
        shown = [f"{p} ({source.vocabulary[p]} against {gguf.ids[_spellings(gguf, p)[0]]})" for p in pieces]
    else:
        what = f"{counted(len(pieces), 'token')} of {named(source)} {'is' if len(pieces) == 1 else 'are'} missing from"
        shown = [f"{piece} ({source.vocabulary[piece]})" for piece in pieces]
    yield error(
        "gguf-moved-ids" if are_moved else "gguf-missing-tokens",
        f"{what} {gguf.file}, so under llama.cpp the model reads other tokens in their place: {listed(shown)}",
        fix=f"{CONVERT}, from this revision of the repository.",
        subjects=pieces,
        at=gguf.at,
        witness=witness,
    )


def _split(source: Tokenizer, llama: Tokenizer, astray: Sequence[str]) -> list[str]:
    """Added tokens that both have, and that only the source finds in text."""
    whole, lost = {token.id for token in llama.added}, set(astray)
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
    yield finding(
        Severity.ERROR if used or any(map(str.isspace, split)) else Severity.WARNING,
        "gguf-split-tokens",
        f"llama.cpp cuts up {counted(len(split), 'added token')} that {named(source)} keeps whole, since "
        f"{gguf.file} does not mark them, so the model never sees them in a prompt: {listed(split)}",
        fix=f"{CONVERT}, so that their {PREFIX}token_type is 3 (control) or 4 (user-defined).",
        subjects=split,
        at=gguf.at,
        witness=show((used or split)[0], source.path.bare, llama.path.bare),
    )


def _texts(
    audit: Audit, gguf: Gguf, comparison: Comparison, texts: Sequence[str], prompts: Sequence[str]
) -> Iterator[Finding]:
    source, llama = comparison.first, comparison.second
    # llama.cpp makes a control token of anything named like one, such as </s>. Text that spells one is edge text.
    own = {token.text for token in llama.added if token.text.strip()} - {token.text for token in audit.added}
    own &= source.vocabulary.keys()

    def differs(batch: Sequence[str]) -> list[bool]:
        return [outcome is Outcome.DIFFERENT for outcome in comparison.outcomes(batch)]

    def differs_plainly(batch: Sequence[str]) -> list[bool]:
        return [got and not any(t in text for t in own) for text, got in zip(batch, differs(batch), strict=True)]

    plain = audit.find(differs_plainly, texts)
    prompt = next((text for text, failed in zip(prompts, differs(prompts), strict=True) if failed), None)
    if plain and plain.ordinary:
        text, where, severity = plain.text, "ordinary text", Severity.ERROR
    elif prompt is not None:
        text, where, severity = prompt, "the chat template's own prompt", Severity.ERROR
    elif found := plain or audit.find(differs, texts):
        text, where, severity = found.text, "some unusual text", Severity.WARNING
    else:
        return
    why, fix = "", f"{CONVERT}. If the difference stays, it is llama.cpp's own: have clients send ids for such text."
    if gguf.model == "gpt2" and severity is Severity.ERROR and (pre := _right_pre(audit, comparison, text, texts)):
        why, fix = (
            f': {PREFIX}pre is "{gguf.pre or ""}", and "{pre}" agrees',
            f'{CONVERT}, or set {PREFIX}pre to "{pre}".',
        )
    yield finding(
        severity,
        "gguf-different-ids",
        f"llama.cpp on {gguf.file} encodes {where} differently from {named(source)}, so the model gets input that it "
        f"was not trained on{why}",
        fix=fix,
        subjects=[gguf.file],
        at=gguf.at,
        witness=comparison.show(text),
    )


def _right_pre(audit: Audit, comparison: Comparison, witness: str, texts: Sequence[str]) -> str | None:
    """A pre-tokenizer that gives the source's ids on the witness and on a spread of plain texts."""
    plain = [text for text in texts if text.isascii() and len(text) < 2000 and audit.is_ordinary(text)]
    tried = [witness, "a\n\n1", "a\n\nb", "12345 it's IT'S aB.\n(a", *plain[:MOST_TRIED]]
    fair = [text for text, got in zip(tried, comparison.outcomes(tried), strict=True) if got is not Outcome.LEFT_OUT]
    results = zip(fair, comparison.first.path.bare.encode(fair, may_fail=True), strict=True)
    return agreeing(comparison.second, {text: ids for text, ids in results if isinstance(ids, list)})
