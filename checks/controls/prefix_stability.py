from collections.abc import Iterator, Sequence

from tokaudit import (
    Audit,
    Failure,
    Finding,
    Kind,
    Need,
    Severity,
    Skip,
    Token,
    Tokenizer,
    Use,
    Witness,
    answered,
    check,
    listed,
    literal,
    printing,
    script,
    shrink,
)

from .ranking import ranked

Cut = tuple[str, Token, str]
"""The text before a control token, the token, and the text after it."""

HEADS = ("", "Hi.", "Hi \n")
TAILS = ("user", " user", "\nHi", "\n\nHi", "  a", "'s", "12", ".", "中文", "\u0301a")
MOST_TOKENS, MOST_TEXTS = 6, 60

_CUT_FIRST = "Make the tokenizer cut text at control tokens first, and encode each stretch by itself."
PREFIX_CHANGES = Kind(
    "prefix-changes",
    Severity.WARNING,
    "Later text changes the ids up to a control token, so a server's cache of earlier turns holds the wrong ones.",
    _CUT_FIRST,
    affects=Use.CHAT,
)
REST_CHANGES = Kind(
    "rest-changes",
    Severity.WARNING,
    "Text after a control token gets other ids when encoded alone, so the model's input depends on a server's cache.",
    _CUT_FIRST,
    affects=Use.CHAT,
)
LEADING_SPACE = Kind(
    "leading-space",
    Severity.NOTE,
    "A prompt encoded in parts differs from the whole by a space at the cut, as with SentencePiece's dummy prefix.",
    "Encode whole prompts, and turn off any tokenizer cache that cuts them at control tokens.",
    detail="Tell those who serve the model, since the remedy is theirs.",
)
_MESSAGES = {
    PREFIX_CHANGES: "The ids up to {} change with the text that follows, so a server's cache of earlier turns holds "
    "ids that the whole prompt does not have",
    REST_CHANGES: "Text after {} gets other ids alone than in the whole prompt, so a server that caches earlier turns "
    "and encodes only the rest feeds the model different ids",
    LEADING_SPACE: "A prompt encoded in parts differs by a space from one encoded whole: the start of a text is "
    "treated differently from what follows {}, as is usual with SentencePiece",
}


@check(
    "prefix-stability", needs=[Need.TOKENIZER], group="catalogue", kinds=[PREFIX_CHANGES, REST_CHANGES, LEADING_SPACE]
)
def prefix_stability(audit: Audit) -> Iterator[Finding]:
    """Text cut after a control token encodes as the whole does.

    Servers keep the ids of a conversation up to a control token, encode only what follows, and join the two. Where
    that differs from encoding the whole, the model's input depends on what happened to be in the cache.

    The chat template's prompts are cut after each control token, and the most used tokens are set between many kinds
    of text. `--deep` tries more tokens and texts. A token that splits or strips spaces is for `special-atomicity`.
    """
    tokens = ranked(audit, audit.sample(audit.controls))
    if not tokens:
        raise Skip("The tokenizer has no control tokens.")
    if not audit.tokenizer.traits.reads_controls:
        raise Skip(f"{audit.tokenizer.name} never reads a control token from text, so no text is cut at one.")
    audit.require_steady_ids()
    cuts = _cuts(audit, tokens)
    audit.measure(cuts=len(cuts))
    faults = _faults(audit, cuts)
    for kind, message in _MESSAGES.items():
        if failing := [cut for cut, fault in zip(cuts, faults, strict=True) if fault is kind]:
            cut = _shrunk(audit, failing[0], kind)
            yield kind(
                message.format(listed(dict.fromkeys(token.text for _, token, _ in failing))),
                subjects=[audit.tokenizer.class_name],
                at=audit.code.location or audit.declared.locate(cut[1].text),
                witness=_witness(audit, cut),
            )


def _cuts(audit: Audit, tokens: Sequence[Token]) -> list[Cut]:
    scale = 20 if audit.options.deep else 1
    cuts = [(head, token, tail) for token in tokens[: MOST_TOKENS * scale] for head in HEADS for tail in TAILS]
    for prompt in audit.plain_prompts:
        for token in tokens:
            parts = prompt.split(token.text, 20)
            cuts += [(token.text.join(parts[:n]), token, token.text.join(parts[n:])) for n in range(1, len(parts))]
    texts = [text for text in audit.corpus() if len(text) < 500]
    texts = texts[:: max(len(texts) // (MOST_TEXTS * scale), 1)]
    cuts += [(head, tokens[0], tail) for head, tail in zip(texts, reversed(texts), strict=True)]
    return cuts


def _faults(audit: Audit, cuts: Sequence[Cut]) -> list[Kind | None]:
    encode = audit.tokenizer.path.bare.encode
    wholes = encode([head + token.text + tail for head, token, tail in cuts])
    starts = encode([head + token.text for head, token, _ in cuts])
    rests = encode([tail for _, _, tail in cuts])

    def fault(cut: Cut, whole: list[int], start: list[int], rest: list[int]) -> Kind | None:
        _, token, tail = cut
        if whole == start + rest or start[-1:] != [token.id] or whole.count(token.id) < (start + rest).count(token.id):
            return None
        if token.single_word or (token.rstrip and tail[:1].isspace()):
            return None
        if whole[: len(start)] != start:
            return PREFIX_CHANGES
        return LEADING_SPACE if _differ_by_leading_space(audit.tokenizer, whole[len(start) :], rest) else REST_CHANGES

    faults = {row[0]: fault(*row) for row in answered(cuts, wholes, starts, rests)}
    return [faults.get(cut) for cut in cuts]


def _differ_by_leading_space(tokenizer: Tokenizer, ids: list[int], other_ids: list[int]) -> bool:
    one, other = ("".join(map(tokenizer.spelling, each)) for each in (ids, other_ids))
    if one.lstrip("▁ ") != other.lstrip("▁ "):
        return False
    return not tokenizer.is_byte_level or one.count(" ") != other.count(" ")


def _shrunk(audit: Audit, cut: Cut, kind: Kind) -> Cut:
    head, token, tail = cut

    def fails(cuts: Sequence[Cut]) -> list[bool]:
        return [fault is kind for fault in _faults(audit, cuts)]

    head = head and shrink(head, lambda heads: fails([(each, token, tail) for each in heads]))
    tail = tail and shrink(tail, lambda tails: fails([(head, token, each) for each in tails]))
    return head, token, tail


def _witness(audit: Audit, cut: Cut) -> Witness:
    tokenizer, start, rest = audit.tokenizer, cut[0] + cut[1].text, cut[2]
    path = tokenizer.path.bare
    whole, *parts = (ids for ids in path.encode([start + rest, start, rest]) if not isinstance(ids, Failure))
    results = {"whole": whole, "in parts": [id for ids in parts for id in ids]}

    def call(text: str) -> str:
        return tokenizer.recipe.expression(path.operation, text, path.keywords)

    return Witness(
        text=start + rest,
        results=results,
        pieces={name: list(map(tokenizer.spelling, ids)) for name, ids in results.items()},
        script=script(
            [tokenizer],
            f"start, rest = {literal(start)}, {literal(rest)}",
            printing("whole", call("start + rest")),
            printing("in parts", f"{call('start')} + {call('rest')}"),
        ),
    )
