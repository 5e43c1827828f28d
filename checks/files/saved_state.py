import json
from collections.abc import Iterator
from typing import Any

from tokaudit import Audit, Edit, Finding, Kind, Severity, Skip, check, listed

FILE, CONFIG = "tokenizer.json", "tokenizer_config.json"
_LOAD = f"from tokenizers import Tokenizer\nraw = Tokenizer.from_file(str(folder / {FILE!r}))\n"
_SAMPLE = "The quick brown fox answers international questions."
_LONGEST_SHOWN = 1_000_000

SAVED_LIMITS = Kind(
    "saved-limits",
    Severity.WARNING,
    "tokenizer.json cuts long text short or pads it, in programs that read it without transformers.",
    "Set `truncation` and `padding` to null.",
)
DROPOUT = Kind(
    "dropout",
    Severity.ERROR,
    "BPE dropout is on, so one text gets other ids each time.",
    f'Set "dropout": null under "model" in {FILE}.',
)
SAMPLING = Kind(
    "sampling",
    Severity.ERROR,
    "SentencePiece's sampling is on, so one text gets other ids each time.",
    f'Delete "enable_sampling" from "sp_model_kwargs" in {CONFIG}.',
    detail="A warning where `tokenizer.json` is there, since only the classes that run sentencepiece read that key.",
)


@check("saved-state", group="catalogue", kinds=[SAVED_LIMITS, DROPOUT, SAMPLING])
def saved_state(audit: Audit) -> Iterator[Finding]:
    """No truncation, padding or dropout was left in the files.

    `save_pretrained` writes down whatever the last call or the training run had switched on. transformers resets
    truncation and padding on each call, so the publisher sees nothing, while every program that reads
    `tokenizer.json` directly obeys them. Turn sampling on in the training script instead.
    """
    if not (audit.files.json(FILE) or audit.files.json(CONFIG)):
        raise Skip(f"There is no readable {FILE} or {CONFIG} to hold such state.")
    yield from _limits(audit)
    yield from _dropout(audit)
    yield from _sampling(audit)


def _limits(audit: Audit) -> Iterator[Finding]:
    files, effects, lines = audit.files, {}, []
    if isinstance(files.get(FILE, "truncation"), dict):
        most = _count(files.get(FILE, "truncation", "max_length"))
        effects["truncation"] = f"silently cut text off at {most:,} tokens" if most else "silently cut long text off"
        words = min(most or 0, _LONGEST_SHOWN) + 100
        lines.append(f"print('ids for {words} words:', len(raw.encode('a ' * {words}).ids))")
    if isinstance(files.get(FILE, "padding"), dict):
        size = _count(files.get(FILE, "padding", "strategy", "Fixed"))
        effects["padding"] = f"pad every text to {size:,} tokens" if size else "pad each batch to its longest text"
        lines.append("print('one word, in a batch:', raw.encode_batch(['a', 'a b c d'])[0].tokens[:20])")
    if effects:
        yield SAVED_LIMITS(
            f"{FILE} was saved with {listed(effects)} on, so programs that read it without transformers "
            f"{listed(effects.values())}",
            fix=f"Set {listed(map(json.dumps, effects))} to null in {FILE}.",
            subjects=effects,
            at=files.locate(FILE, next(iter(effects))),
            script=_LOAD + "\n".join(lines),
            edits=[Edit(FILE, (key,), None) for key in effects],
        )


def _dropout(audit: Audit) -> Iterator[Finding]:
    rate = audit.files.get(FILE, "model", "dropout")
    if type(rate) in (int, float) and rate > 0 and audit.files.get(FILE, "model", "type") in ("BPE", None):
        effect = "the same text gets different, random ids each time" if rate < 1 else "all text falls into characters"
        yield DROPOUT(
            f"{FILE} has BPE dropout of {rate} left on from training, so {effect}",
            subjects=["dropout"],
            at=audit.files.locate(FILE, "model", "dropout"),
            script=f"{_LOAD}for _ in range(5):\n    print(raw.encode({_SAMPLE!r}).tokens)",
            edits=[Edit(FILE, ("model", "dropout"), None)],
        )


def _sampling(audit: Audit) -> Iterator[Finding]:
    keys = ("sp_model_kwargs", "enable_sampling")
    if audit.files.get(CONFIG, *keys) and audit.declared.sentencepiece_file:
        yield SAMPLING(
            f"{CONFIG} has enable_sampling left on from training, so the same text gets different, random ids each "
            "time in a class that runs sentencepiece",
            severity=Severity.WARNING if FILE in audit.files else Severity.ERROR,
            subjects=["enable_sampling"],
            at=audit.files.locate(CONFIG, *keys),
            edits=[Edit(CONFIG, keys)],
        )


def _count(value: Any) -> int | None:
    return value if type(value) is int and value > 0 else None
