from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokaudit import Audit, Edit, Finding, Kind, Severity, Skip, Use, check, listed
from tokaudit.catalog import causes
from tokaudit.facts.audit import DROPOUT_SETTING, SAMPLING_SETTING
from tokaudit.facts.labels import FOR_TRANSCRIBERS, in_encoding
from tokaudit.facts.positions import NO_LIMIT
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

_LOAD = f"from tokenizers import Tokenizer\nraw = Tokenizer.from_file(str(folder / {TOKENIZER_FILE!r}))\n"
_SAMPLE = "The quick brown fox answers international questions."
_LONGEST_SHOWN = 1_000_000

SAVED_LIMITS = Kind(
    "saved-limits",
    Severity.WARNING,
    "tokenizer.json cuts long text short or pads it, in programs that read it without transformers.",
    "Set `truncation` and `padding` to null. For an encoder, truncate at the model's limit and pad by batch instead.",
    detail="An encoder needs its input cut to fit, so truncation at its limit is healthy, and padding to the longest "
    "text of a batch is a note.",
)
DROPOUT = Kind(
    "dropout",
    Severity.ERROR,
    "BPE dropout is on, so one text gets other ids each time.",
    f'Set "dropout": null under "model" in {TOKENIZER_FILE}.',
    detail=f"A warning where AutoTokenizer's class drops the setting. {FOR_TRANSCRIBERS}",
)
SAMPLING = Kind(
    "sampling",
    Severity.ERROR,
    "SentencePiece's sampling is on, so one text gets other ids each time.",
    f'Delete "enable_sampling" from "sp_model_kwargs" in {TOKENIZER_CONFIG}.',
    detail="A warning where `tokenizer.json` is there, since only the classes that run sentencepiece read that key. "
    + FOR_TRANSCRIBERS,
)


@check("saved-state", group="catalogue", kinds=[SAVED_LIMITS, DROPOUT, SAMPLING])
def saved_state(audit: Audit) -> Iterator[Finding]:
    """No truncation, padding or dropout was left in the files.

    `save_pretrained` writes down whatever the last call or the training run had switched on. transformers resets
    truncation and padding on each call, so the publisher sees nothing, while every program that reads
    `tokenizer.json` directly obeys them. Turn sampling on in the training script instead.
    """
    if not (audit.files.json(TOKENIZER_FILE) or audit.files.json(TOKENIZER_CONFIG)):
        raise Skip(f"There is no readable {TOKENIZER_FILE} or {TOKENIZER_CONFIG} to hold such state.")
    yield from _limits(audit)
    yield from (in_encoding(audit, finding) for finding in (*_dropout(audit), *_sampling(audit)))


@dataclass(frozen=True)
class _Leftover:
    key: str
    effect: str
    remedy: str
    edit: Edit | None
    shown_by: str
    harms: bool = True


def _limits(audit: Audit) -> Iterator[Finding]:
    leftovers = [*_truncation(audit), *_padding(audit)]
    if not (leftovers := [each for each in leftovers if each.harms] or leftovers):
        return
    keys, edits = [each.key for each in leftovers], [each.edit for each in leftovers if each.edit]
    yield SAVED_LIMITS(
        f"{TOKENIZER_FILE} was saved with {listed(keys)} on, so programs that read it without transformers "
        f"{listed(each.effect for each in leftovers)}",
        fix=f"In {TOKENIZER_FILE}, set {listed(each.remedy for each in leftovers)}.",
        severity=Severity.WARNING if leftovers[0].harms else Severity.NOTE,
        subjects=keys,
        at=audit.files.locate(TOKENIZER_FILE, keys[0]),
        script=_LOAD + "\n".join(each.shown_by for each in leftovers),
        edits=edits if len(edits) == len(leftovers) else (),
    )


def _truncation(audit: Audit) -> Iterator[_Leftover]:
    if not isinstance(audit.files.get(TOKENIZER_FILE, "truncation"), dict):
        return
    most = _count(audit.files.get(TOKENIZER_FILE, "truncation", "max_length"))
    effect = f"silently cut text off at {most:,} tokens" if most else "silently cut long text off"
    words = min(most or 0, _LONGEST_SHOWN) + 100
    shown_by = f"print('ids for {words} words:', len(raw.encode('a ' * {words}).ids))"
    edit = None
    if not _encodes(audit):
        remedy, edit = '"truncation" to null', Edit(TOKENIZER_FILE, ("truncation",), None)
    elif not (limit := _input_limit(audit)):
        remedy = "truncation.max_length to the number of tokens that the model takes"
    elif most == limit:
        return
    else:
        if most and most > limit:
            effect = f"let {most:,} tokens through"
        effect += f" (the model takes {limit:,})"
        remedy = f"truncation.max_length to {limit} (with no truncation, longer text would reach the model)"
        edit = Edit(TOKENIZER_FILE, ("truncation", "max_length"), limit)
    yield _Leftover("truncation", effect, remedy, edit, shown_by)


def _padding(audit: Audit) -> Iterator[_Leftover]:
    if not isinstance(audit.files.get(TOKENIZER_FILE, "padding"), dict):
        return
    size = _count(audit.files.get(TOKENIZER_FILE, "padding", "strategy", "Fixed"))
    effect = f"pad every text to {size:,} tokens" if size else "pad each batch to its longest text"
    shown_by = "print('one word, in a batch:', raw.encode_batch(['a', 'a b c d'])[0].tokens[:20])"
    remedy, edit = '"padding" to null', Edit(TOKENIZER_FILE, ("padding",), None)
    if not _encodes(audit):
        yield _Leftover("padding", effect, remedy, edit, shown_by)
    elif not size:  # An encoder's batch must be padded, and its mask hides that.
        yield _Leftover("padding", effect, f"{remedy}, if they pad by themselves", None, shown_by, harms=False)
    elif not (Use.SEE in audit.uses and size == _input_limit(audit)):  # A text tower is trained at its full length.
        edit = Edit(TOKENIZER_FILE, ("padding", "strategy"), "BatchLongest")
        yield _Leftover("padding", effect, 'padding.strategy to "BatchLongest"', edit, shown_by)


def _encodes(audit: Audit) -> bool:
    """Whether text goes into an encoder, whose input is cut to fit. A prompt that is cut loses its question."""
    if Use.GENERATE not in audit.uses:
        return True
    positions = audit.model.positions
    is_pair = audit.model.is_encoder_decoder and Use.TRANSCRIBE not in audit.uses
    return bool(is_pair and positions and positions.learned)


def _input_limit(audit: Audit) -> int | None:
    """The least of the limits that the other files set."""
    files, positions = audit.files, audit.model.positions
    limits = [
        files.get("sentence_bert_config.json", "max_seq_length") or files.get(TOKENIZER_CONFIG, "model_max_length"),
        positions.usable if positions else None,
    ]
    return min((limit for limit in map(_count, limits) if limit and limit < NO_LIMIT), default=None)


def _dropout(audit: Audit) -> Iterator[Finding]:
    file, *keys = DROPOUT_SETTING
    rate = audit.files.get(file, *keys)
    if type(rate) in (int, float) and rate > 0 and audit.files.get(TOKENIZER_FILE, "model", "type") in ("BPE", None):
        effect = "the same text gets different, random ids each time" if rate < 1 else "all text falls into characters"
        who, severity = "Programs that read the file with `tokenizers` apply it", Severity.ERROR
        if (tokenizer := audit.loaded) and not audit.randomness():
            who += f", as do the fast classes of transformers 4. {tokenizer.class_name} drops it here"
            severity = Severity.WARNING
        elif tokenizer and not audit.library:
            who += f", and so does AutoTokenizer's {tokenizer.class_name}"
        yield DROPOUT(
            f"{TOKENIZER_FILE} has BPE dropout of {rate} left on from training, so {effect}. {who}.",
            severity=severity,
            subjects=["dropout"],
            at=audit.files.locate(file, *keys),
            script=f"{_LOAD}for _ in range(5):\n    print(raw.encode({_SAMPLE!r}).tokens)",
            edits=[Edit(file, tuple(keys), None)],
            stands_at=[causes.BPE_DROPOUT],
        )


def _sampling(audit: Audit) -> Iterator[Finding]:
    file, *keys = SAMPLING_SETTING
    if audit.files.get(file, *keys) and audit.declared.sentencepiece_file:
        yield SAMPLING(
            f"{TOKENIZER_CONFIG} has enable_sampling left on from training, so the same text gets different, "
            "random ids each time in a class that runs sentencepiece",
            severity=Severity.WARNING if TOKENIZER_FILE in audit.files else Severity.ERROR,
            subjects=["enable_sampling"],
            at=audit.files.locate(file, *keys),
            edits=[Edit(file, tuple(keys))],
        )


def _count(value: Any) -> int | None:
    return value if type(value) is int and value > 0 else None
