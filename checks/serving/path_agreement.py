from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokaudit import (
    Audit,
    Blocked,
    EncodePath,
    Finding,
    Location,
    Need,
    Severity,
    Skip,
    Tokenizer,
    answered,
    check,
    error,
    finding,
    listed,
    show,
    shrink,
)

from ..ids.default_tokens import defaults

LONG_RUN, LONG_TEXT = 25_000, 400_000
"""The lengths at which classes built on tiktoken cut a run and a text, to spare its regex engine."""
SPELLED = {"encode": "tok.encode(text)", "call": "tok(text)", "batch": "tok([text, ...])"}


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
    def name(self) -> str:
        return f"{self.first.name}-vs-{self.second.name}"

    def __str__(self) -> str:
        return f"{SPELLED[self.first.name]} and {SPELLED[self.second.name]}"


@check("path-agreement", needs=[Need.TOKENIZER], group="core")
def path_agreement(audit: Audit) -> Iterator[Finding]:
    """`encode`, `call` and `batch` give the same ids for the same text.

    Training code tends to call `tok([text, ...])`, and servers `tok.encode(text)` or `tok(text)`. Where these differ,
    the model is served other ids than it learned from. They are compared on the corpora, on random text, around every
    added token, and on very long text with a control token across the places where classes cut it.

    - `encode-vs-call` and `call-vs-batch`: the two paths differ. It is an error on ordinary text, and a warning where
      only edge text shows it. Make the class's methods share one implementation.
    - `one-path-past-table` (error): one path gives an id that has no embedding row and the other does not, so testing
      with one hides a crash in the other. This includes default special tokens that only some versions of transformers
      register, at the level that `id-range` gives them. Remove those tokens.
    - `random-ids` (error): the paths differ because the files turn sampling on. Turn it off. Where
      `saved-state` reports BPE dropout, this check is blocked instead.
    """
    tokenizer = audit.tokenizer
    if tokenizer.is_native:
        raise Skip(f"These are transformers' paths, and this tokenizer is read by {tokenizer.name}.")
    encode, call, batch = (tokenizer.paths[name] for name in SPELLED)
    texts = list(dict.fromkeys([*audit.texts, *audit.around_added]))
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
            yield finding(
                default.severity,
                "one-path-past-table",
                f"{_one_sided(pair, text, size)} This happens {default.when}.",
                fix=default.fix,
                subjects=strays,
                at=default.at,
                witness=show(text, pair.first, pair.second),
            )

    for pair in (Pair(encode, call), Pair(call, batch)):
        if (sampling := _sampling(audit)) and pair.differences(texts):
            if sampling.keys[-1] == "dropout" and audit.options.selects("saved-state"):
                raise Blocked('BPE dropout makes the ids random. Set "dropout" to null in tokenizer.json.')
            yield _random(sampling)
            return
        yield from _compare(audit, pair, texts, size, explained)


def _compare(audit: Audit, pair: Pair, texts: Sequence[str], size: int, explained: set[int]) -> Iterator[Finding]:
    def past_table(texts: Sequence[str]) -> list[bool]:
        differences = pair.differences(texts)
        return [any(id >= size for id in differences.get(text, set()) - explained) for text in texts]

    def otherwise(texts: Sequence[str]) -> list[bool]:
        differences = pair.differences(texts)
        return [text in differences and all(id < size for id in differences[text]) for text in texts]

    tokenizer, names = audit.tokenizer, [pair.first.name, pair.second.name]
    if found := audit.find(past_table, texts):
        yield error(
            "one-path-past-table",
            _one_sided(pair, found.text, size),
            fix=f"Remove the token that has this id, or give it a row. {_fix(tokenizer, pair)}",
            subjects=names,
            at=_place(audit),
            witness=show(found.text, pair.first, pair.second),
        )
    if found := audit.find(otherwise, texts):
        text = found.text
    elif long := next((text for text in _long_texts(audit, pair) if otherwise([text])[0]), None):
        # Shrinking is dear at this length, and a text that ends just past a cut is already the shortest.
        text = shrink(long, otherwise) if otherwise([long[1:]])[0] else long
    else:
        return
    ordinary = audit.is_ordinary(text)
    where = "ordinary text" if ordinary else "unusual text only"
    where = f"a text of {len(text):,} characters" if len(text) > 1_000 else where
    yield finding(
        Severity.ERROR if ordinary else Severity.WARNING,
        pair.name,
        f"{pair} give different ids for {where}, so what the model reads depends on which one a program calls.",
        fix=_fix(tokenizer, pair),
        subjects=names,
        at=_place(audit),
        witness=show(text, pair.first, pair.second),
    )


def _long_texts(audit: Audit, pair: Pair) -> Iterator[str]:
    """Cheapest first. transformers' own classes cut nothing, so they get the dear ones only with --deep."""
    added = [token.text for token in audit.controls if token.added]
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
    guilty, other = pair.first.name, pair.second.name
    if not (isinstance(first, list) and strays & {*first}):
        guilty, other = other, guilty
    return (
        f"{SPELLED[guilty]} turns {text!r} into id {listed(sorted(strays))}, which has no embedding row, and "
        f"{SPELLED[other]} does not, so a prompt that works in one program crashes the model in another."
    )


def _fix(tokenizer: Tokenizer, pair: Pair) -> str:
    if not tokenizer.is_repository_code:
        return f"Use one of the two everywhere, and report {tokenizer.class_name}'s difference to transformers."
    if pair.second.name == "batch":
        return f"Make {tokenizer.class_name} encode each text of a batch as it encodes that text alone."
    return f"Make {tokenizer.class_name}'s encode and _tokenize cut text and match special tokens in the same way."


def _place(audit: Audit) -> Location | None:
    if not audit.tokenizer.is_repository_code:
        return audit.declared.tokenizer_class[1] if audit.declared.tokenizer_class else None
    file = audit.code.file or ""
    return audit.files.find(file, "def encode(") if file in audit.files else audit.code.location


def _sampling(audit: Audit) -> Location | None:
    places = ("tokenizer.json", "model", "dropout"), ("tokenizer_config.json", "sp_model_kwargs", "enable_sampling")
    return next((audit.files.locate(*place) for place in places if audit.files.get(*place)), None)


def _random(setting: Location) -> Finding:
    key = ".".join(map(str, setting.keys))
    return error(
        "random-ids",
        f"{key} in {setting.file} makes the ids random, so no two calls agree on a text.",
        fix=f"Remove {key}. It is meant for training only.",
        subjects=[key],
        at=setting,
    )
