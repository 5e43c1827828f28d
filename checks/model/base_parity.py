from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tokaudit import (
    Audit,
    Blocked,
    Finding,
    Kind,
    LoadFailure,
    Location,
    Need,
    Severity,
    Skip,
    Tokenizer,
    Use,
    check,
    counted,
    listed,
)
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.mismatch import Aspect, Mismatch
from tokaudit.compare.side import Side
from tokaudit.facts.plain_class import as_written
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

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
    "A token of the base has another id or none, so a row is read for a token that it was not trained for.",
    "Keep each of the base's tokens at its id, and give new tokens the ids after them.",
)
FRAMING_CHANGED = Kind(
    "framing-changed",
    Severity.ERROR,
    "`tok(text)` puts other tokens around a text than the base does, such as no BOS.",
    "Restore the base's post-processor, add_bos_token and add_eos_token, unless the model was trained this way.",
    detail="An error against an earlier commit. Against a base it is a warning, since a fine-tune may learn it.",
)
TEXT_CHANGED = Kind(
    "text-changed",
    Severity.ERROR,
    "Ids that the base decodes to the text that was typed now decode to other text, so users read wrong answers.",
    "Restore the base's decoder, and the `special` flags of its tokens.",
    detail="A warning where only edge text is lost, and a note where the base does not give the text back either.",
    affects=Use.DECODE,
)
PROMPT_CHANGED = Kind(
    "prompt-changed",
    Severity.WARNING,
    "A conversation gives another prompt than in the base, so weights that learned the old format get a new one.",
    "Restore the base's chat template, unless the model is trained with this one.",
)
SETTINGS_CHANGED = Kind(
    "settings-changed",
    Severity.NOTE,
    "A role such as `eos_token`, the padding or the length limit differs from the base's, as is usual in a fine-tune.",
    "None is needed if the model is trained this way.",
)
KINDS = (IDS_CHANGED, FILE_CHANGED, TOKEN_MOVED, FRAMING_CHANGED, TEXT_CHANGED, PROMPT_CHANGED, SETTINGS_CHANGED)

_STAGES = ("normalizer", "pre_tokenizer")


@check(
    "base-parity",
    needs=[Need.TOKENIZER],
    group="catalogue",
    kinds=KINDS,
    on_template=True,
    headline=lambda measures: f"{counted(measures['added'], 'token')} added to the base",
)
def base_parity(audit: Audit) -> Iterator[Finding]:
    """A fine-tune encodes and decodes ordinary text as its base does, less the tokens that it added.

    It runs with `--base` or `--since`, and searches as `diff` does. The weights learned the base's ids, and a short
    training run does not teach them others. The loaded tokenizer must match the base as it loads or as its
    tokenizer.json is written. The two tokenizer.json files must match as well, since servers run that file, and loading
    and saving a tokenizer can rewrite it. A text may change where it spells an added token, and a reserved token may
    take a new name.
    """
    if not (earlier := audit.snapshot.earlier):
        yield from _changes(audit)
    elif earlier.target:
        try:
            for found in _changes(audit):
                # The command comes first, where a terminal does not wrap it.
                fix = f"{earlier.note} If not: {found.fix}"
                yield replace(found, fix=fix) if earlier.note and found.severity is not Severity.NOTE else found
        except Blocked as why:
            raise Blocked(f"{why} {earlier.note}") from why
    elif earlier.note:
        audit.caveat(earlier.note)


def _changes(audit: Audit) -> Iterator[Finding]:
    if not (base := audit.base):
        raise Skip("The base model has no tokenizer." if audit.options.base else "It runs with --base TARGET.")
    own = audit.tokenizer
    if audit.snapshot.is_lone_template:
        yield from _prompts(audit, Comparison(Side(base, base.tokenizer, "base"), Side(audit, own, "changed")))
        return
    audit.require_steady_ids()
    with _of_the_base(audit):
        if isinstance(outcome := base.loader.outcome, LoadFailure):
            raise Blocked(f"It did not load: {outcome.message}")
        base.require_steady_ids()
        theirs, their_file = base.tokenizer, as_written(base)
    loaded = _compared(audit, base, own, theirs, their_file)
    listed_before = {token.text for token in theirs.added}
    added = {each.token for each in loaded.tokens.added} | {token.text for token in own.added} - listed_before
    yield from _moved(audit, loaded)
    cut = loaded.ids()
    audit.measure(added=len(added), texts=len(loaded.bare.compared))
    if not loaded.bare.compared:
        raise Blocked("No text could be compared: each holds an added token, or one of the tokenizers fails on it.")
    if cut:
        yield _ids_changed(audit, IDS_CHANGED, loaded, cut, "")
    written = _files_compared(audit, base, loaded, their_file)
    in_file = written.ids() if written and not (cut and cut.severity is Severity.ERROR) else None
    if written and in_file and (not cut or in_file.severity is Severity.ERROR):
        yield _ids_changed(audit, FILE_CHANGED, written, in_file, f" for programs that run {TOKENIZER_FILE}")
    yield from _framing(audit, loaded)
    yield from _decoding(audit, [loaded, written] if written else [loaded])
    yield from _prompts(audit, loaded)
    yield from _settings(audit, loaded)


@contextmanager
def _of_the_base(audit: Audit) -> Iterator[None]:
    try:
        yield
    except Blocked as why:
        name = audit.options.base or audit.options.since
        raise Blocked(f"The tokenizer of the base, {name}, cannot be compared. {why}") from why


def _compared(audit: Audit, base: Audit, own: Tokenizer, theirs: Tokenizer, reading: Tokenizer | None) -> Comparison:
    written = "".join(template.source for template in audit.declared.templates)
    spare = (token for token in (*theirs.added, *base.controls) if not base.is_ordinary(token.text))
    # A marker that the fine-tune has no use for may give its row to a new token.
    renamed = {t.text for t in spare if t.text not in own.vocabulary and t.text not in written and t.id in own.pieces}
    allowed = Allowances(
        new_tokens=True,
        by_piece=True,
        unshared=renamed,
        readings=[reading] if reading else [],
        excused=lambda aspect, given: aspect is Aspect.VOCABULARY and given in renamed,
    )
    name = "fine-tune" if audit.options.base else "changed"
    return Comparison(Side(base, theirs, "base"), Side(audit, own, name), allowed, may_fail=False)


def _files_compared(audit: Audit, base: Audit, loaded: Comparison, their_file: Tokenizer | None) -> Comparison | None:
    """The two tokenizer.json files as they are written, where they differ."""
    if not (their_file and TOKENIZER_FILE in loaded.texts.files and (own_file := as_written(audit))):
        return None
    # Where the base ships its own class, that is what it was trained with, whatever its file says.
    return _compared(audit, base, own_file, their_file, base.tokenizer if base.tokenizer.is_repository_code else None)


def _moved(audit: Audit, pair: Comparison) -> Iterator[Finding]:
    if found := pair.vocabulary():
        old, new = (side.program.vocabulary for side in pair.sides)
        moved = sorted(found.subjects, key=old.__getitem__)
        ids = (f"{each!r} ({old[each]}, now {new.get(each, 'gone')})" for each in moved)
        yield TOKEN_MOVED(
            f"{counted(len(moved), 'token has lost its', 'tokens have lost their')} id in the base model, so the "
            f"weights read other tokens than they were trained on: {listed(ids)}",
            subjects=moved,
            at=_vocabulary_file(audit),
            witness=found.witness,
        )


def _ids_changed(audit: Audit, kind: Kind, pair: Comparison, cut: Mismatch, reader: str) -> Finding:
    theirs, own = (side.program for side in pair.sides)
    what = cut.shown_by("edge text")
    message = (
        f"{what[0].upper()}{what[1:]} gets other ids than in the base model{reader}, so the weights read sequences "
        f"that they were not trained on ({counted(len(cut.found.failing) if cut.found else 1, 'text')} of those tried)."
    )
    comparable = _STAGES if own.pipeline and theirs.pipeline else ()
    stages = [stage for stage in comparable if own.steps(stage) != theirs.steps(stage)]
    for stage in stages:
        before, after = (listed(step.get("type") for step in each.steps(stage)) for each in (theirs, own))
        change = f"was {before or 'empty'}, and is {after or 'empty'}" if before != after else "has other settings"
        message += f" The {stage} {change}."
    if merges := [each for each in pair.texts.merges if each.old is not None]:
        message += (
            f" {counted(len(merges), 'merge')} of the base went or moved, such as {merges[0].left} {merges[0].right}."
        )
    return kind(
        message,
        severity=cut.severity,
        subjects=stages,
        at=audit.files.locate(TOKENIZER_FILE, stages[0])
        if stages and TOKENIZER_FILE in audit.files
        else _vocabulary_file(audit),
        witness=cut.witness,
    )


def _framing(audit: Audit, pair: Comparison) -> Iterator[Finding]:
    if found := pair.framing():
        has_step = audit.files.get(TOKENIZER_FILE, "post_processor")
        yield FRAMING_CHANGED(
            f"Other tokens are put around {found.framed} than in the base model, so every such input starts or ends "
            "in a way that the base was not trained on",
            severity=Severity.ERROR if audit.snapshot.earlier else Severity.WARNING,
            at=audit.files.locate(TOKENIZER_FILE, "post_processor") if has_step else audit.class_setting,
            witness=found.witness,
        )


def _decoding(audit: Audit, comparisons: list[Comparison]) -> Iterator[Finding]:
    def level(found: Mismatch) -> Severity:
        return found.severity if found.keeper and found.keeper.name == "base" else Severity.NOTE

    every = (found for each in comparisons for found in each.decodings())
    if found := max(every, key=lambda each: level(each).rank, default=None):
        keeper = f". Only the {found.keeper.name} gives the text back" if found.keeper else ""
        yield TEXT_CHANGED(
            f"The ids of {found.shown_by()} decode to other text than in the base model{found.manner}{keeper}",
            severity=level(found),
            at=audit.files.locate(TOKENIZER_FILE, "decoder") if TOKENIZER_FILE in audit.files else audit.class_setting,
            witness=found.witness,
        )


def _prompts(audit: Audit, pair: Comparison) -> Iterator[Finding]:
    if pair.first.program.has_chat and (found := pair.prompts.mismatch()):
        yield PROMPT_CHANGED(
            f"The prompt differs from the base model's{''.join(f' under {name}' for name in found.subjects)}, so "
            "weights that learned the base's chat format get another",
            subjects=["chat_template"],
            at=audit.template_location or audit.class_setting,
            witness=found.witness,
        )


def _settings(audit: Audit, pair: Comparison) -> Iterator[Finding]:
    if found := pair.settings():
        old, new = (side.settings for side in pair.sides)
        changes = (f"{key} goes from {old.get(key)} to {new.get(key)}" for key in found.subjects)
        yield SETTINGS_CHANGED(
            f"Against the base model, {listed(changes)}",
            subjects=found.subjects,
            at=audit.files.locate(TOKENIZER_CONFIG, found.subjects[0])
            if TOKENIZER_CONFIG in audit.files
            else _vocabulary_file(audit),
        )


def _vocabulary_file(audit: Audit) -> Location | None:
    return Location(file) if (file := audit.declared.base_file) else audit.class_setting
