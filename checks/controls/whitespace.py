"""Whitespace that a control token takes from the text beside it, or gives to it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tokaudit import Audit, Finding, Kind, Severity, Token, Use, answered, counted, listed, show
from tokaudit.facts.markers import BRACKETED
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

from .added_flags import copies, files_of, flag_place

_SIDES = {"lstrip": "a\n{}b", "rstrip": "a{}\nb"}
_ALWAYS_TRIED = 50
_NUMBERED = re.compile(r"\d\W*$")

EATS_WHITESPACE = Kind(
    "eats-whitespace",
    Severity.WARNING,
    "A control token drops the whitespace beside it, as with `lstrip` or `rstrip`, so the model never sees that.",
    "Unless the model was trained so, make the tokenizer keep the whitespace beside its control tokens.",
    detail="Masks are exempt, and so are vocabularies that have no line break. It is a warning for a marker of the "
    "chat template, and for one that the files flag and that callers of a generating model type, as in infilling. It "
    "is a note for sentinels, for tokens that are inserted by id, for a class's defaults, and for a chat format whose "
    "markers all strip on the same one side, which is a design.",
)
GAINS_SPACE = Kind(
    "gains-space",
    Severity.WARNING,
    "A byte-level tokenizer puts a space after a control token, so the model reads another prompt than was written.",
    "Remove the step that puts a space before each stretch of text.",
    affects=Use.CHAT,
)
KINDS = (EATS_WHITESPACE, GAINS_SPACE)


def is_mask(audit: Audit, token: Token) -> bool:
    """A mask stands for a word and its space, so it strips by design."""
    masks = {roles.get("mask_token") for roles in audit.declared.special.values()}
    return token.text in masks or "mask" in token.text.lower()


def keeps_whitespace(audit: Audit) -> bool:
    return any(piece in audit.vocabulary for piece in ("Ċ", "<0x0A>", "\n"))


def eaten_whitespace(audit: Audit, tokens: Sequence[Token], template: str) -> Iterator[Finding]:
    if not keeps_whitespace(audit):
        return
    controls = {token.text for token in tokens}

    def matters(token: Token) -> bool:
        used = token.text in controls or (token.text in template and BRACKETED.fullmatch(token.text))
        return bool(used) and not is_mask(audit, token)

    flagged = [(file, t, flag) for file, t in copies(audit) for flag in _SIDES if getattr(t, flag) and matters(t)]
    seen = _seen_eating(audit, [token for token in audit.sample((*tokens, *audit.added)) if matters(token)])
    if flagged or seen:
        yield _eats(audit, flagged, seen, template)


def _eats(audit: Audit, flagged: list[tuple[str, Token, str]], seen: list[tuple[Token, str]], template: str) -> Finding:
    """`flagged` are the tokens that a file tells to strip, and `seen` those that do. Each comes with its flag."""
    sides: dict[str, set[str]] = {}
    for token, flag in (*seen, *((token, flag) for _, token, flag in flagged)):
        sides.setdefault(token.text, set()).add(flag)
    if harmful := _harmful(audit, sides, {token.text for _, token, _ in flagged}, template):
        seen = [(token, flag) for token, flag in seen if token.text in harmful]
        flagged = [(file, token, flag) for file, token, flag in flagged if token.text in harmful]
    texts = harmful or list(sides)
    flags = sorted({flag for text in texts for flag in sides[text]})
    at, fix = audit.declared.locate(texts[0]), EATS_WHITESPACE.remedy
    if flagged:
        at, files = flag_place(audit, *flagged[0]), files_of((file, token) for file, token, _ in flagged)
        fix = f"Unless the model was trained so, set {listed(flags)} to false on each in {files}."
    elif audit.declared.is_gguf:
        fix = "llama.cpp does this for some models by `general.name`. Unless the model was trained so, rename it."
    examples = [_SIDES[flag].format(token.text) for token, flag in seen]
    return EATS_WHITESPACE(
        f"{counted(len(texts), 'control token swallows', 'control tokens swallow')} neighbouring spaces and line "
        f"breaks ({listed(flags)}), so the model never sees them: {listed(texts)}",
        fix=fix,
        severity=Severity.WARNING if harmful else Severity.NOTE,
        subjects=texts,
        at=at,
        witness=show(examples[0], audit.tokenizer.path.bare, decode=True) if examples else None,
    )


def _harmful(audit: Audit, sides: Mapping[str, set[str]], flagged: set[str], template: str) -> list[str]:
    """The stripping tokens that stand beside real text, and look like an accident."""
    if Use.GENERATE not in audit.uses or Use.TRANSCRIBE in audit.uses:
        return []
    roles = {role: text for table in audit.declared.special.values() for role, text in table.items()}
    roles |= {role: token.text for role, token in audit.loaded.roles.items()} if audit.loaded else {}
    by_id = set(roles.values())
    written = {token.text for token in (*audit.controls, *audit.added) if token.text in template}
    written |= {text for role, text in roles.items() if role in template}
    markers = [sides.get(text, set()) for text in written - by_id if BRACKETED.fullmatch(text)]
    # Old releases of transformers turned on both flags unasked, but one side on every marker is a choice.
    design = markers[0] if len(markers) > 1 and len(markers[0]) == 1 and all(m == markers[0] for m in markers) else None
    typed = {text for text in flagged - by_id if not _NUMBERED.search(text)}
    return [text for text, flags in sides.items() if flags != design and text in written | typed]


def _seen_eating(audit: Audit, tokens: Sequence[Token]) -> list[tuple[Token, str]]:
    """The tokens beside which a line break leaves no id, each with the flag that has that effect."""
    if not (tokenizer := audit.loaded):
        return []
    encode, tokens = tokenizer.path.bare.encode, list(dict.fromkeys(tokens))
    if encode(["a\nb"]) in (encode(["a b"]), encode(["ab"])):
        return []
    most = len(tokens) if audit.options.deep else _ALWAYS_TRIED
    # Past those, a token is tried only on a side for which it has the flag.
    cases = [(token, flag) for n, token in enumerate(tokens) for flag in _SIDES if n < most or getattr(token, flag)]
    spaced = encode([_SIDES[flag].format(token.text) for token, flag in cases])
    tight = encode([f"a{token.text}b" for token, _ in cases])
    return [case for case, one, other in answered(cases, spaced, tight) if one == other and case[0].id in one]


def gained_space(audit: Audit, tokens: Sequence[Token]) -> Iterator[Finding]:
    """SentencePiece gives every stretch of text a space by design, so only byte-level tokenizers are judged."""
    if not tokens or not all(piece in audit.vocabulary for piece in "ĠĊ") or "▁" in audit.vocabulary:
        return
    keys = _prefix_space_keys(audit.files.get(TOKENIZER_FILE, "pre_tokenizer"), ("pre_tokenizer",))
    places = [audit.files.locate(TOKENIZER_FILE, *keys)] if keys else []
    if audit.files.get(TOKENIZER_CONFIG, "add_prefix_space") is True:
        places.append(audit.files.locate(TOKENIZER_CONFIG, "add_prefix_space"))
    witness = None
    if tokenizer := audit.loaded:
        texts = [f"{token.text}user" for token in tokens[:10]]
        for (token, text), ids in answered(list(zip(tokens, texts, strict=False)), tokenizer.path.bare.encode(texts)):
            if token.id in ids[:-1] and tokenizer.spelling(ids[ids.index(token.id) + 1]).startswith(" "):
                witness = show(text, tokenizer.path.bare, decode=True)
                break
    if witness or keys or (places and not tokenizer):
        yield GAINS_SPACE(
            f"Text right after a control token such as {tokens[0].text} gains a space"
            f"{' from add_prefix_space' if places else ''}, so the model reads a prompt other than the one written",
            fix=f'Unless the model was trained so, set "add_prefix_space": false in {listed(p.file for p in places)}.'
            if places
            else GAINS_SPACE.remedy,
            subjects=["add_prefix_space"],
            at=places[0] if places else audit.declared.locate(tokens[0].text),
            witness=witness,
        )


def _prefix_space_keys(step: Any, keys: tuple[str | int, ...]) -> tuple[str | int, ...] | None:
    if not isinstance(step, dict) or len(keys) > 20:
        return None
    if step.get("type") == "ByteLevel" and step.get("add_prefix_space") is True:
        return (*keys, "add_prefix_space")
    inner = enumerate(steps) if isinstance(steps := step.get("pretokenizers"), list) else ()
    return next(filter(None, (_prefix_space_keys(each, (*keys, "pretokenizers", n)) for n, each in inner)), None)
