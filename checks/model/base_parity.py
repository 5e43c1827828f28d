from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from textwrap import indent

from tokaudit import (
    Audit,
    Blocked,
    EncodePath,
    Failure,
    Finding,
    Kind,
    LoadFailure,
    Location,
    Need,
    Severity,
    Skip,
    Tokenizer,
    Witness,
    check,
    counted,
    listed,
    script,
    show,
)

IDS_CHANGED = Kind(
    "ids-changed",
    Severity.ERROR,
    "Text gets other ids than in the base model, so the weights read sequences that they were not trained on.",
    "Start again from the base's tokenizer files, and only add tokens to them.",
    detail="It is a warning where only edge text changes.",
)
FILE_CHANGED = Kind(
    "file-changed",
    Severity.ERROR,
    "tokenizer.json encodes text differently from the base's, though transformers gives the base's ids.",
    "Copy the changed steps back from the base's tokenizer.json. Where the class rebuilds them on loading, set "
    '"tokenizer_class" to "PreTrainedTokenizerFast" as well, so that the next save keeps them.',
    detail="Under transformers 5 a model's class may build its own pipeline, which `save_pretrained` then writes over "
    "the base's. It is a warning where only edge text changes.",
)
TOKEN_MOVED = Kind(
    "token-moved",
    Severity.ERROR,
    "A token of the base has another id, so it reads a row that was trained for a different token.",
    "Keep each of the base's tokens at its id, and give new tokens the ids after them.",
)
FRAMING_CHANGED = Kind(
    "framing-changed",
    Severity.WARNING,
    "`tok(text)` puts other tokens around a text than the base does, such as no BOS.",
    "Restore the base's post-processor, add_bos_token and add_eos_token, unless the model was trained this way.",
)

_FILE = "tokenizer.json"
_STAGES = ("normalizer", "pre_tokenizer")
_PLAIN = ("Hello world", "the", "1")


@dataclass(frozen=True)
class _Pair:
    """One reading of the fine-tune, and those of the base of which it must match one."""

    own: Tokenizer
    theirs: Sequence[Tokenizer]
    added: frozenset[int]

    def compared(self, texts: Sequence[str]) -> list[bool | None]:
        """Whether each text changed. None where it has an added token, or where a side fails on it."""
        own = self.own.path.bare.encode(texts)
        theirs = zip(*(each.path.bare.encode(texts, may_fail=True) for each in self.theirs), strict=True)
        return [self._changed(ids, others) for ids, others in zip(own, theirs, strict=True)]

    def changed(self, texts: Sequence[str]) -> list[bool]:
        return list(map(bool, self.compared(texts)))

    def _changed(self, ids: list[int] | Failure, others: Sequence[list[int] | Failure]) -> bool | None:
        theirs = [each for each in others if not isinstance(each, Failure)]
        # The base gives an added id for the old name of a renamed token.
        if isinstance(ids, Failure) or not theirs or not all(map(self.added.isdisjoint, [ids, *theirs])):
            return None
        return ids not in theirs


@check(
    "base-parity",
    needs=[Need.TOKENIZER],
    group="catalogue",
    kinds=[IDS_CHANGED, FILE_CHANGED, TOKEN_MOVED, FRAMING_CHANGED],
    headline=lambda measures: f"{counted(measures['added'], 'token')} added to the base",
)
def base_parity(audit: Audit) -> Iterator[Finding]:
    """A fine-tune encodes ordinary text as its base does, less the tokens that it added.

    It runs with `--base`. The weights learned the base's ids, and a short training run does not teach them others.
    The loaded tokenizer must match the base as it loads or as its tokenizer.json is written. The two tokenizer.json
    files must match as well, since servers run that file, and loading and saving a tokenizer can rewrite it.
    A text that holds an added token is left out, and a reserved token may take a new name.
    """
    if not (base := audit.base):
        raise Skip("The base model has no tokenizer." if audit.options.base else "It runs with --base TARGET.")
    own = audit.tokenizer
    audit.require_steady_ids()
    with _of_the_base(audit):
        if isinstance(outcome := base.loader.outcome, LoadFailure):
            raise Blocked(f"It did not load: {outcome.message}")
        base.require_steady_ids()
        theirs, their_file = base.tokenizer, _as_written(base)
        added = _added(own, theirs)
    readings = [theirs, *filter(None, [their_file])]
    loaded = _Pair(own, readings, added)
    compared = sum(each is not None for each in loaded.compared(audit.texts))
    audit.measure(added=len(added), texts=compared)

    yield from _moved(audit, own, theirs)
    if not compared:
        raise Blocked("No text could be compared: each holds an added token, or one of the tokenizers fails on it.")
    changed = list(_changes(audit, base, IDS_CHANGED, loaded, ""))
    yield from changed
    if their_file and (own_file := _as_written(audit)) and all(each.severity != Severity.ERROR for each in changed):
        # Where the base ships its own class, that is what it was trained with, whatever its file says.
        pair = _Pair(own_file, readings[::-1] if theirs.is_repository_code else [their_file], added)
        found = _changes(audit, base, FILE_CHANGED, pair, f" for programs that run {_FILE}")
        yield from (each for each in found if not changed or each.severity == Severity.ERROR)
    yield from _framing(audit, loaded)


@contextmanager
def _of_the_base(audit: Audit) -> Iterator[None]:
    try:
        yield
    except Blocked as why:
        raise Blocked(f"The tokenizer of the base, {audit.options.base}, cannot be compared. {why}") from why


def _as_written(audit: Audit) -> Tokenizer | None:
    """`audit.reference` would hide from this check that the base's could not be tried."""
    outcomes = (loader.outcome for loader in audit.other_loaders if loader.file == _FILE)
    return next((each for each in outcomes if isinstance(each, Tokenizer) and each.traits.is_reference), None)


def _added(own: Tokenizer, theirs: Tokenizer) -> frozenset[int]:
    """New added tokens, and new pieces of an extended vocabulary."""
    known = {token.text for token in theirs.added}
    pieces = (id for piece, id in own.vocabulary.items() if piece not in theirs.vocabulary and id not in theirs.pieces)
    return frozenset([*pieces, *(token.id for token in own.added if token.text not in known)])


def _moved(audit: Audit, own: Tokenizer, theirs: Tokenizer) -> Iterator[Finding]:
    old, new = theirs.vocabulary, own.vocabulary
    if moved := sorted((piece for piece in old if new.get(piece, old[piece]) != old[piece]), key=old.__getitem__):
        piece = moved[0]

        def printed(label: str, tokenizer: Tokenizer) -> str:
            if tokenizer.is_native:
                return show(tokenizer.spelling(tokenizer.vocabulary[piece]), tokenizer.path.bare.using(label)).script
            return script([tokenizer], f"print({label!r}, {tokenizer.recipe.variable}.get_vocab()[{piece!r}])")

        yield TOKEN_MOVED(
            f"{counted(len(moved), 'token has', 'tokens have')} another id than in the base model, so the weights "
            f"take them for other tokens: {listed(f'{each!r} ({old[each]} to {new[each]})' for each in moved)}",
            subjects=moved,
            at=_vocabulary_file(audit),
            script=_both(printed("base", theirs), printed("fine-tune", own)),
        )


def _changes(audit: Audit, base: Audit, kind: Kind, pair: _Pair, reader: str) -> Iterator[Finding]:
    if not (found := audit.find(pair.changed, prompts=audit.prompts, is_edge=lambda text: not base.is_ordinary(text))):
        return
    theirs = pair.theirs[0]
    what = "A chat prompt" if found.prompt else "Ordinary text" if found.ordinary else "Edge text"
    message = (
        f"{what} gets other ids than in the base model{reader}, so the weights read sequences that they were not "
        f"trained on ({counted(len(found.failing), 'text')} of those tried)."
    )
    comparable = _STAGES if pair.own.pipeline and theirs.pipeline else ()
    stages = [stage for stage in comparable if pair.own.steps(stage) != theirs.steps(stage)]
    for stage in stages:
        before, after = (listed(step.get("type") for step in each.steps(stage)) for each in (theirs, pair.own))
        change = f"was {before or 'empty'}, and is {after or 'empty'}" if before != after else "has other settings"
        message += f" The {stage} {change}."
    yield kind(
        message,
        severity=found.severity,
        subjects=stages,
        at=audit.files.locate(_FILE, stages[0]) if stages and _FILE in audit.files else _vocabulary_file(audit),
        witness=_witness(found.text, theirs.path.bare, pair.own.path.bare),
    )


def _framing(audit: Audit, pair: _Pair) -> Iterator[Finding]:
    text = next((text for text, changed in zip(_PLAIN, pair.compared(_PLAIN), strict=True) if changed is False), None)
    if text is None or isinstance(ids := pair.own.path(text), Failure):
        return
    theirs = [each.path.encode([text], may_fail=True)[0] for each in pair.theirs]
    if ids not in theirs and not isinstance(theirs[0], Failure):
        has_step = audit.files.get(_FILE, "post_processor")
        yield FRAMING_CHANGED(
            "tok(text) puts other tokens around a text than the base model does, so every input starts or ends in a "
            "way that the base was not trained on",
            at=audit.files.locate(_FILE, "post_processor") if has_step else audit.class_setting,
            witness=_witness(text, pair.theirs[0].path, pair.own.path),
        )


def _vocabulary_file(audit: Audit) -> Location | None:
    return Location(file) if (file := audit.declared.base_file) else audit.class_setting


def _witness(text: str, theirs: EncodePath, own: EncodePath) -> Witness:
    paths = theirs.using("base"), own.using("fine-tune")
    return replace(show(text, *paths), script=_both(*(show(text, path).script for path in paths)))


def _both(theirs: str, own: str) -> str:
    """In a function, the base's lines can use the same names for its own files."""
    return f"def in_the_base(repo, pin, folder):\n{indent(theirs, '    ')}\n\nin_the_base(*base_files())\n{own}"
