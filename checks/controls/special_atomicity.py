from collections.abc import Iterator, Sequence

from tokaudit import Audit, Finding, Kind, Severity, Skip, Token, Tokenizer, Use, answered, check, counted, listed, show
from tokaudit.facts.markers import BRACKETED
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

from . import special_flag, whitespace
from .added_flags import copies, files_of, flag_edits, flag_place
from .expansion import EXPANSION_RAISES, expanding, failing_expansions
from .ranking import ranked, texts_of
from .special_flag import hidden_parser_markers, visible_turn_markers
from .whitespace import eaten_whitespace, gained_space, is_mask, keeps_whitespace

SHAPES = ("{0}", "a{0}b")
MORE_SHAPES = ("a {0} b", "{0}\nHi", "Hi\n{0}", "{0}{0}", "1{0}2", "中{0}文", "<{0}>", ".{0}.", "{0}\u0301")
MOST_IN_EVERY_SHAPE = 30

SPLIT_BY_DEFAULT = Kind(
    "split-by-default",
    Severity.ERROR,
    "The config sets `split_special_tokens`, so control tokens reach the model as plain text.",
    f'Delete "split_special_tokens" from {TOKENIZER_CONFIG}, and pass it only in calls that encode untrusted text. '
    'To protect chat messages, set "sanitize_control_tokens": true instead.',
    detail="A warning unless that breaks up the chat template's markers.",
)
TOKEN_SPLITS = Kind(
    "token-splits",
    Severity.ERROR,
    "A control token is not recognized in some text, so the model gets other ids instead.",
    "Register each as an added special token, and remove any added token that overlaps it.",
    detail="The cause is most often `single_word` or `normalized`. A warning unless it happens in the chat template's "
    "own prompt, and a note where a model that writes no text misses the token only beside other text.",
)
KINDS = (SPLIT_BY_DEFAULT, TOKEN_SPLITS, EXPANSION_RAISES, *whitespace.KINDS, *special_flag.KINDS)


@check("special-atomicity", group="catalogue", kinds=KINDS)
def special_atomicity(audit: Audit) -> Iterator[Finding]:
    """Control tokens stay whole, eat no neighbours and have the right flags.

    A model knows where a turn starts and ends by single ids. If a marker such as `<|im_end|>` falls into pieces, or
    takes the line break beside it, the prompt is not the one that the model was trained on.

    Every control token is encoded alone and between letters, and the most used ones in other surroundings too
    (all of them with `--deep`). With `--static`, the flags in the files are judged alone.

    Give control tokens `"special": true` and every other flag false, in every file that lists them, unless the model
    was trained with the flag on.
    """
    if not (audit.controls or audit.added):
        raise Skip("The tokenizer has no control tokens.")
    if tokenizer := audit.loaded:
        if not tokenizer.traits.reads_controls:
            raise Skip(f"{tokenizer.name} never reads a control token from text: programs insert them by id.")
        template, tokens = "\0".join(audit.plain_prompts), ranked(audit, audit.controls)
    else:
        template = "\0".join(each.source for each in audit.declared.templates)
        tokens = sorted((t for t in audit.controls if BRACKETED.search(t.text)), key=lambda t: t.text not in template)
    audit.measure(control_tokens=len(tokens))
    commands = expanding(audit, audit.sample(tokens))
    yield from failing_expansions(audit, commands)
    tokens = [token for token in tokens if token not in commands]
    if audit.files.get(TOKENIZER_CONFIG, "split_special_tokens") or (
        tokenizer and tokenizer.settings.get("split_special_tokens")
    ):
        yield from _split_by_default(audit, tokens, template)
    else:
        yield from _splits(audit, tokens, template)
    yield from eaten_whitespace(audit, tokens, template)
    yield from gained_space(audit, audit.sample(tokens))
    yield from visible_turn_markers(audit, template)
    yield from hidden_parser_markers(audit)


def _split_by_default(audit: Audit, tokens: Sequence[Token], template: str) -> Iterator[Finding]:
    broken = _broken(audit, audit.loaded, tokens, template)
    if audit.loaded and not broken:  # The class ignores the setting.
        return
    markers = _lost_in_chat(audit, tokens) if audit.loaded else [t for t in tokens if t.text in template]
    names = listed(texts_of(markers or broken or tokens))
    harm = "no chat prompt has the markers that the model was trained on" if markers else "no text can contain one"
    yield SPLIT_BY_DEFAULT(
        f"split_special_tokens is on, which breaks control tokens into plain text, so {harm}: {names}",
        severity=Severity.ERROR if markers else Severity.WARNING,
        subjects=["split_special_tokens"],
        at=audit.files.locate(TOKENIZER_CONFIG, "split_special_tokens"),
        witness=show(next(iter(broken.values())), audit.tokenizer.path.bare) if broken else None,
    )


def _splits(audit: Audit, tokens: Sequence[Token], template: str) -> Iterator[Finding]:
    reader = audit.loaded
    if not (broken := _broken(audit, reader, tokens, template)) and _normalizes_controls(audit, tokens):
        broken = _broken(audit, reader := audit.reference, tokens, template)
    flag, flagged = "single_word", _single_words(audit, tokens, template)
    texts = list(dict.fromkeys([*texts_of(broken), *(token.text for _, token in flagged)]))
    if not texts:
        return
    # `normalized` also decides the ids of the text beside a token, so changing it is the publisher's call.
    edits = flag_edits(audit, flagged, flag, False)
    if not flagged:
        flag, flagged = "normalized", [(file, t) for file, t in copies(audit) if t.normalized and t.text in texts]
    markers = [token for token in _lost_in_chat(audit, tokens) if token.text in texts]
    alone = any(text == token.text for token, text in broken.items())
    where = "even when alone" if alone else "beside other text"
    where = "in the chat template's own prompt" if markers else where
    where += f" by programs that read {TOKENIZER_FILE}" * (bool(broken) and reader is not audit.loaded)
    fix, at = TOKEN_SPLITS.remedy, audit.declared.locate(texts[0])
    if flagged:
        where += f" ({flag} is on)"
        fix, at = f'Set "{flag}": false on each in {files_of(flagged)}.', flag_place(audit, *flagged[0], flag)
    example = next((broken[token] for token in (*markers, *broken) if token in broken), None)
    yield TOKEN_SPLITS(
        f"{counted(len(texts), 'control token is', 'control tokens are')} not recognized {where}, so the model gets "
        f"other ids instead: {listed(texts)}",
        fix=fix,
        severity=Severity.ERROR if markers else Severity.WARNING,
        subjects=texts,
        at=at,
        witness=show(example, reader.path.bare) if example and reader else None,
        edits=edits,
        affects=None if markers or alone else Use.GENERATE,
    )


def _normalizes_controls(audit: Audit, tokens: Sequence[Token]) -> bool:
    """Whether tokenizer.json looks for one only after its normalizer, which a class may have replaced."""
    texts = set(texts_of(tokens))
    flagged = (t.normalized and t.text in texts for t in audit.declared.added.get(TOKENIZER_FILE, ()))
    return any(flagged) and bool(audit.files.get(TOKENIZER_FILE, "normalizer"))


def _single_words(audit: Audit, tokens: Sequence[Token], template: str) -> list[tuple[str, Token]]:
    """Another reader of the files obeys `single_word` even where this class does not."""
    judged = {t.text for t in tokens if t.text in template or (keeps_whitespace(audit) and not is_mask(audit, t))}
    return [(file, token) for file, token in copies(audit) if token.single_word and token.text in judged]


def _broken(audit: Audit, tokenizer: Tokenizer | None, tokens: Sequence[Token], template: str) -> dict[Token, str]:
    """Each token that some text spells without getting its id, with the first such text."""
    if not tokenizer:
        return {}
    # A SentencePiece control that is no added token cannot be typed, by design.
    tokens = [token for token in audit.sample(tokens) if token.added or token.text in template]
    most = len(tokens) if audit.options.deep else MOST_IN_EVERY_SHAPE
    cases = [(token, shape.format(token.text)) for token in tokens for shape in SHAPES]
    cases += [(token, shape.format(token.text)) for token in tokens[:most] for shape in MORE_SHAPES]
    cases += [(token, prompt) for prompt in template.split("\0") for token in tokens if token.text in prompt]
    broken: dict[Token, str] = {}
    for (token, text), ids in answered(cases, tokenizer.path.bare.encode([text for _, text in cases])):
        if ids.count(token.id) < text.count(token.text) and not _starts_a_longer_token(audit, token, text, template):
            broken.setdefault(token, text)
    return broken


def _starts_a_longer_token(audit: Audit, token: Token, text: str, template: str) -> bool:
    """The longest match wins by design, as for `\\le` in `\\leb`. That is no excuse in the template's own prompt."""
    longer = (each.text for each in audit.added if each.text != token.text and token.text in each.text)
    return text not in template and any(each in text for each in longer)


def _lost_in_chat(audit: Audit, tokens: Sequence[Token]) -> list[Token]:
    """The tokens that a plain prompt spells more often than its ids hold them."""
    if not (tokenizer := audit.loaded) or not tokenizer.has_chat:
        return []
    texts = tokenizer.render(audit.plain_chats, may_fail=True)
    rows = list(answered(texts, tokenizer.paths["chat"].encode(audit.plain_chats, may_fail=True)))
    return [token for token in tokens if any(ids.count(token.id) < text.count(token.text) for text, ids in rows)]
