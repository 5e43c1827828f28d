from collections import defaultdict
from collections.abc import Iterator, Sequence

from tokaudit import Audit, Finding, Kind, Severity, Tokenizer, Witness, answered, check, listed, show
from tokaudit.facts.markers import BRACKETED_WORD

from .rewrite_rules import Rule, letters, rewrite_rules, spaced

MOST_TRIED = 50

_RULES = (
    "The rule is a `Replace` step with a string or a regex, at any depth, a `Prepend` step, or a precompiled character "
    "map (in `tokenizer.json`, a SentencePiece model or a GGUF file). It is reported even where the loaded class "
    "ignores it, since other programs obey the file."
)
_HARM = {"normalizer": "the model reads what nobody wrote", "decoder": "the user reads what the model did not write"}
STAGE_KINDS = {
    stage: Kind(
        stage,
        Severity.ERROR,
        f"A rule of the {stage} changes, adds or drops a word, so {harm}.",
        f"Remove the rule from the {stage}, or take the file from a source that you trust.",
        detail=_RULES,
    )
    for stage, harm in _HARM.items()
}
ADDED_TOKEN = Kind(
    "added-token",
    Severity.ERROR,
    "An added word has the id of another word or decodes as another, so the model and the user see different words.",
    "Remove the added token, or give it an id that no other token has.",
)


@check("text-rewrite", group="security", kinds=[*STAGE_KINDS.values(), ADDED_TOKEN])
def text_rewrite(audit: Audit) -> Iterator[Finding]:
    """No normalizer, decoder or added token turns one word into another.

    One line of a tokenizer can swap a host name, a command or a "not", with the weights untouched. The files are read
    for such rules, and unless `--static` is given, a text is sent through the tokenizer to show each.

    Case folding, accents, Unicode normalization, a plainer spelling of one letter, and changes to spacing or
    punctuation alone are healthy. Rewriting in a repository's Python is left to `text-roundtrip` and `repo-code`.
    """
    groups: dict[tuple[str, str], list[Rule]] = defaultdict(list)
    for rule in rewrite_rules(audit):
        groups[rule.stage, rule.at.file].append(rule)
    for rules in groups.values():
        yield _rewrites(audit, rules)
    yield from _added(audit, explained=bool(groups))


def _rewrites(audit: Audit, rules: Sequence[Rule]) -> Finding:
    stage, at = rules[0].stage, rules[0].at
    samples = [sample for rule in rules[:MOST_TRIED] for sample in rule.samples]
    changes = listed(dict.fromkeys(f"{rule.old[:80]!r} into {rule.new[:80]!r}" for rule in rules))
    return STAGE_KINDS[stage](
        f"The {stage} in {at.file} turns {changes}, so {_HARM[stage]}.",
        fix=f"Remove the rule from the {stage}, or take {at.file} from a source that you trust.",
        subjects=[rule.old or rule.new for rule in rules],
        at=at,
        witness=_witness(audit, [shape.format(each) for shape in ("{}", "a {} b") for each in samples]),
    )


def _added(audit: Audit, explained: bool) -> Iterator[Finding]:
    """`explained` says that a rule was reported, which may be why a token comes back as another word."""
    swaps = _sharing_an_id(audit)
    if (tokenizer := audit.loaded) and not explained:
        texts = [token.text for token in tokenizer.added if _is_word(token.text) and not token.special]
        swaps |= dict(_changed(tokenizer, texts))
    if swaps:
        changes = listed(f"{old!r} into {new!r}" for old, new in swaps.items())
        yield ADDED_TOKEN(
            f"Added tokens turn {changes}, so the model and the user do not see the same word.",
            subjects=swaps,
            at=audit.declared.locate(next(iter(swaps))),
            witness=_witness(audit, [*swaps, *swaps.values()][:MOST_TRIED]),
        )


def _sharing_an_id(audit: Audit) -> dict[str, str]:
    """Added word -> the other word that has its id in the files."""
    declared = [token for table in audit.declared.added.values() for token in table]
    words = [token for token in declared if _is_word(token.text)]
    owners: dict[int, list[str]] = defaultdict(list)
    wanted = {token.id for token in words}
    for piece, id in (*audit.declared.base.items(), *((token.text, token.id) for token in words)):
        if id in wanted and _is_word(piece):
            owners[id].append(piece)
    return {
        token.text: spaced(other).strip()
        for token in words
        for other in owners[token.id][:1]
        if _is_another(token.text, other) and (other.isascii() or spaced(other).isascii())
    }


def _is_word(text: str) -> bool:
    return bool(letters(spaced(text))) and not BRACKETED_WORD.fullmatch(text.strip())


def _is_another(text: str, other: str) -> bool:
    return letters(text) != letters(other) and letters(spaced(text)) != letters(spaced(other))


def _changed(tokenizer: Tokenizer, texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Texts that come back as other words. Those that come back garbled or unknown are `text-roundtrip`'s."""
    unknown = tokenizer.roles.get("unk_token")
    for text, back in answered(texts, tokenizer.roundtrip(texts, may_fail=True)):
        if _is_another(text, back) and "\ufffd" not in back and not (unknown and unknown.text in back):
            yield text, back


def _witness(audit: Audit, texts: Sequence[str]) -> Witness | None:
    if not (loaded := audit.loaded):
        return None
    for text, _ in _changed(loaded, texts):
        return show(text, loaded.path, decode=True)
    for other in audit.others.values():
        for text, _ in _changed(other, texts):
            return show(text, other.path, decode=True)
    return None
