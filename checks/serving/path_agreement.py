from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tokaudit import (
    Audit,
    EncodePath,
    Finding,
    Kind,
    Location,
    Need,
    Severity,
    Skip,
    Tokenizer,
    answered,
    check,
    listed,
    show,
    shrink,
)
from tokaudit.catalog import causes
from tokaudit.facts.audit import is_dropout
from tokaudit.facts.default_tokens import defaults
from tokaudit.facts.infilling import fill_token, without_infilling
from tokaudit.facts.labels import in_encoding

LONG_RUN, LONG_TEXT = 25_000, 400_000
"""The lengths at which classes built on tiktoken cut a run and a text, to spare its regex engine."""
PATH_CALLS = {"encode": "tok.encode(text)", "call": "tok(text)", "batch": "tok([text, ...])"}
"""Each path, as a program calls it."""
ENCODE_METHOD = "def encode("

PATHS_DIFFER = {
    (first, second): Kind(
        f"{first}-vs-{second}",
        Severity.ERROR,
        f"`{PATH_CALLS[first]}` and `{PATH_CALLS[second]}` give different ids, so programs feed the model differently.",
        "Make the class's methods share one implementation.",
        detail="A warning where only edge text shows it.",
    )
    for first, second in pairwise(PATH_CALLS)
}
ONE_PATH_PAST_TABLE = Kind(
    "one-path-past-table",
    Severity.ERROR,
    "Only one of two paths gives an id that has no embedding row, so testing with the other hides a crash.",
    "Remove the token that has this id, or give it a row.",
    detail="This includes default special tokens that only some versions of transformers register, at the level that "
    "`id-range` gives them.",
)
RANDOM_IDS = Kind(
    "random-ids",
    Severity.ERROR,
    "The files turn sampling on, so no two calls agree on a text.",
    "Turn sampling off. It is meant for training only.",
    detail="Where `saved-state` reports BPE dropout, this check is blocked instead.",
    repeats=False,
)
KINDS = (*PATHS_DIFFER.values(), ONE_PATH_PAST_TABLE, RANDOM_IDS)


@dataclass(frozen=True)
class Pair:
    first: EncodePath
    second: EncodePath

    def differences(self, texts: Sequence[str]) -> dict[str, set[int]]:
        """Each text on which the paths differ, with the ids that only one of them gives."""
        rows = answered(texts, self.first.encode(texts), self.second.encode(texts))
        return {text: {*one} ^ {*other} for text, one, other in rows if one != other}

    def differ(self, texts: Sequence[str]) -> list[bool]:
        return list(map(self.differences(texts).__contains__, texts))

    @property
    def kind(self) -> Kind:
        return PATHS_DIFFER[self.first.name, self.second.name]

    def __str__(self) -> str:
        return f"{PATH_CALLS[self.first.name]} and {PATH_CALLS[self.second.name]}"


@check("path-agreement", needs=[Need.TOKENIZER], group="core", kinds=KINDS)
def path_agreement(audit: Audit) -> Iterator[Finding]:
    """`encode`, `call` and `batch` give the same ids for the same text.

    Training code tends to call `tok([text, ...])`, and servers `tok.encode(text)` or `tok(text)`. Where these differ,
    the model is served other ids than it learned from. They are compared on the corpora, on random text, around every
    added token, and on very long text with a control token across the places where classes cut it. Text
    with the `fill_token` of a class for code infilling is left out, since such a class rearranges it by design.
    """
    tokenizer = audit.tokenizer
    if tokenizer.is_native:
        raise Skip(f"These are transformers' paths, and this tokenizer is read by {tokenizer.name}.")
    encode, call, batch = (tokenizer.paths[name] for name in PATH_CALLS)
    texts = without_infilling(audit, dict.fromkeys([*audit.texts, *audit.around_sample]))
    audit.measure(texts=len(texts))
    default = defaults(audit)
    size = audit.rows.count if audit.rows else max(audit.vocabulary.values(), default=0) + 1
    explained: set[int] = set()
    if default and default.tokenizer:
        size = size if audit.rows else min(size, *default.ids.values())
        explained = {id for id in default.ids.values() if id >= size}
        pair = Pair(default.tokenizer.paths["encode"], default.tokenizer.paths["call"])
        differences = pair.differences([text for text, id in default.ids.items() if id in explained])
        if strays := {text: ids & explained for text, ids in differences.items() if ids & explained}:
            text = next(iter(strays))
            yield ONE_PATH_PAST_TABLE(
                f"{_one_sided(pair, text, size)} This happens {default.when}.",
                fix=default.fix,
                severity=default.severity,
                subjects=strays,
                at=default.at,
                witness=show(text, pair.first, pair.second),
                edits=default.edits,
            )

    for pair in (Pair(encode, call), Pair(call, batch)):
        if (sampling := audit.randomness()) and pair.differences(texts):
            yield in_encoding(audit, _random(sampling))
            if is_dropout(sampling):  # That finding may be folded, and the paths were not compared.
                audit.require_steady_ids()
            return
        yield from _compare(audit, pair, texts, size, explained)


def _compare(audit: Audit, pair: Pair, texts: Sequence[str], size: int, explained: set[int]) -> Iterator[Finding]:
    def past_table(texts: Sequence[str]) -> list[bool]:
        differences = pair.differences(texts)
        return [any(id >= size for id in differences.get(text, set()) - explained) for text in texts]

    def within_table(texts: Sequence[str]) -> list[bool]:
        differences = pair.differences(texts)
        return [text in differences and all(id < size for id in differences[text]) for text in texts]

    tokenizer, names = audit.tokenizer, [pair.first.name, pair.second.name]
    if found := audit.find(past_table, texts):
        yield ONE_PATH_PAST_TABLE(
            _one_sided(pair, found.text, size),
            fix=f"{ONE_PATH_PAST_TABLE.remedy} {_fix(tokenizer, pair)}",
            subjects=names,
            at=audit.locate_class(ENCODE_METHOD),
            witness=show(found.text, pair.first, pair.second),
        )
    if found := audit.find(within_table, texts):
        text = found.text
    elif long := next((text for text in _long_texts(audit, pair) if within_table([text])[0]), None):
        # Shrinking is expensive at this length, and a text that ends just past a cut is already the shortest.
        text = shrink(long, within_table) if within_table([long[1:]])[0] else long
    else:
        return
    ordinary = audit.is_ordinary(text)
    where = "ordinary text" if ordinary else "unusual text only"
    where = f"a text of {len(text):,} characters" if len(text) > 1_000 else where
    yield pair.kind(
        f"{pair} give different ids for {where}, so what the model reads depends on which one a program calls.",
        fix=_fix(tokenizer, pair),
        severity=Severity.ERROR if ordinary else Severity.WARNING,
        subjects=names,
        at=audit.locate_class(ENCODE_METHOD),
        witness=show(text, pair.first, pair.second),
        stands_at=[causes.ENCODE_AND_CALL_DIFFER] if pair.first.name == "encode" else [],
    )


def _long_texts(audit: Audit, pair: Pair) -> Iterator[str]:
    """Cheapest first. transformers' own classes cut nothing, so they get the expensive ones only with --deep."""
    fill = fill_token(audit)
    added = [token.text for token in audit.controls if token.added and token.text != fill]
    token = max(added[:4], key=len, default="international")

    def across(cut: int, filler: str) -> str:
        return (filler * (cut // len(filler) + 1))[: max(cut + 1 - len(token), 0)] + token

    yield across(LONG_RUN, "a.")
    if audit.options.deep or audit.tokenizer.is_repository_code:
        yield f"{token} word" * (3 * LONG_RUN // (len(token) + 5))  # Most cuts, at whatever length, hit a token.
        if audit.options.deep or pair.first.name == "encode":
            yield "a" + " " * (LONG_RUN + 1) + "b"
            yield across(LONG_TEXT, "international ")


def _one_sided(pair: Pair, text: str, size: int) -> str:
    strays = {id for id in pair.differences([text]).get(text, ()) if id >= size}
    first = pair.first(text)
    at_fault, other = pair.first.name, pair.second.name
    if not (isinstance(first, list) and strays & {*first}):
        at_fault, other = other, at_fault
    return (
        f"{PATH_CALLS[at_fault]} turns {text!r} into id {listed(sorted(strays))}, which has no embedding row, and "
        f"{PATH_CALLS[other]} does not, so a prompt that works in one program crashes the model in another."
    )


def _fix(tokenizer: Tokenizer, pair: Pair) -> str:
    if not tokenizer.is_repository_code:
        return f"Use one of the two everywhere, and report {tokenizer.class_name}'s difference to transformers."
    if pair.second.name == "batch":
        return f"Make {tokenizer.class_name} encode each text of a batch as it encodes that text alone."
    return f"Make {tokenizer.class_name}'s encode and _tokenize cut text and match special tokens in the same way."


def _random(setting: Location) -> Finding:
    key = ".".join(map(str, setting.keys))
    return RANDOM_IDS(
        f"{key} in {setting.file} makes the ids random, so no two calls agree on a text.",
        fix=f"Remove {key}. It is meant for training only.",
        subjects=[key],
        at=setting,
        follows=[causes.BPE_DROPOUT] if is_dropout(setting) else [],
    )
