from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, groupby
from pathlib import PurePath
from typing import Any

from tokaudit import (
    Audit,
    Blocked,
    EncodePath,
    Finding,
    Kind,
    Need,
    Severity,
    Tokenizer,
    Witness,
    check,
    counted,
    listed,
    literal,
    printing,
    script,
    show,
    shrink,
)
from tokaudit.facts.positions import NO_LIMIT
from tokaudit.programs.worker.transformers_internals import STOP_CLOCK

from . import corpus_faults as faults
from .corpus_figures import UNSPACED, Ids, encoded
from .corpus_scan import Rows, Scan

EXCERPT, LINES_SHOWN = 120, 10


def _headline(measures: Mapping[str, Any]) -> str:
    lengths = measures["lengths"]
    line = f"{counted(measures['rows'], 'row')}: median {lengths['median']:,} tokens, longest {lengths['max']:,}"
    for name, own in list(measures["scripts"].items())[:1]:
        line += f", {own['tokens_per_word']} a {name} {'letter' if name in UNSPACED else 'word'}"
        if base := measures.get("base", {}).get("scripts", {}).get(name):
            line += f" (base {base['tokens_per_word']})"
    return line


@check("corpus-fit", needs=[Need.TOKENIZER, Need.CORPUS], group="catalogue", kinds=faults.KINDS, headline=_headline)
def corpus_fit(audit: Audit) -> Iterator[Finding]:
    """Every row of the user's `--corpus` reaches the model whole, and as it was meant.

    A bad row raises nothing, or raises hours into a training run. So every row is streamed through the tokenizer, each
    conversation through the chat template first, and those at fault are named by line. It measures the rows' lengths,
    and for each script the tokens per word and the share of unknown tokens. Past a million characters the figures for
    scripts come from a seeded sample, unless `--deep` is on. With `--base`, it measures the same texts with the base's
    tokenizer too.
    """
    limit, source = _limit(audit)
    scan = Scan(audit, limit, _base(audit))
    scan.run()
    found = [fault for fault in faults.KINDS if fault in scan.faults]
    at_fault = {fault.name: scan.faults[fault].count for fault in found}
    audit.measure(rows=scan.rows, limit=limit, **scan.figures.measures(), rows_at_fault=at_fault)
    if scan.script_rows < scan.rows:
        audit.measure(sampled_rows_for_scripts={"tried": scan.script_rows, "of": scan.rows})
        audit.caveat(f"The figures by script come from {scan.script_rows:,} of {scan.rows:,} rows. --deep takes all.")
    if scan.base_figures:
        audit.measure(base=scan.base_figures.measures())
    for fault in found:
        finding = _finding(audit, scan, fault, f"{limit or 0:,} tokens ({source})")
        yield audit.without_row(finding, scan.faults[fault].first)


def _limit(audit: Audit) -> tuple[int | None, str]:
    positions = audit.model.positions
    limits = {
        "model_max_length": audit.tokenizer.settings.get("model_max_length"),
        "the model's positions": positions and positions.usable * positions.rope_factor,
        "max_seq_length": audit.files.get("sentence_bert_config.json", "max_seq_length"),
    }
    known = [(int(n), name) for name, n in limits.items() if isinstance(n, int | float) and 1 <= n < NO_LIMIT]
    return min(known) if known else (None, "")


def _base(audit: Audit) -> Tokenizer | None:
    try:
        return base.tokenizer if (base := audit.base) else None
    except Blocked as why:
        audit.block(f"The corpus was not measured with the base. {why}")
        return None


def _finding(audit: Audit, scan: Scan, fault: Kind, limit: str) -> Finding:
    tokenizer, rows = audit.tokenizer, scan.faults[fault]
    path = tokenizer.path.bare if rows.details[:1] == ["rendered"] else tokenizer.path
    witness, snippet, severity = None, "", None
    match fault:
        case faults.OVERSIZED:
            harm = "the row has over 1,000,000 characters, so it was not tried"
            snippet = f"{rows.first.reader('row')}\n{printing('characters', 'len(str(row))')}" if rows.first else ""
        case faults.CONTROL:
            harm = f"{listed(map(repr, rows.details))} in the text is read as a control token"
            witness = show(_excerpt(tokenizer, rows.text, lambda ids: _holding(scan, ids, rows.details[0])), path.bare)
        case faults.TOO_LONG:
            harm = (
                f"the text is over the limit of {limit}, so its end is cut off or overruns the model. "
                f"The longest has {scan.figures.measures()['lengths']['max']:,}"
            )
            snippet = script([tokenizer], _whole_row(path, rows.text, "tokens", "len({})"))
        case faults.LOSES_TEXT:
            harm = "part of the text becomes the unknown token or vanishes, so the model never sees it"
            witness = show(_excerpt(tokenizer, rows.text, scan.losses.among), path.bare, decode=True)
        case faults.SECOND_BOS:
            harm = "the ids start with two BOS tokens, which no prompt does at inference"
            is_rendered = rows.details[0] == "rendered"
            witness = show(
                _excerpt(tokenizer, rows.text[:EXCERPT], lambda ids: _doubling(scan, ids, is_rendered)), path
            )
        case faults.NOT_ENCODED:
            harm, witness = f"the tokenizer fails: {rows.details[0].rstrip('.')}", show(rows.text, path.bare)
        case faults.BREAKS_TEMPLATE:
            harm = f"the chat template fails: {rows.details[0].rstrip('.')}"
        case faults.NO_TEMPLATE:
            harm = "there is a conversation, and the tokenizer has no chat template to write it with"
            held = f"getattr({tokenizer.recipe.variable}, 'chat_template', None)"
            snippet = script([tokenizer], printing("chat_template", held))
        case faults.DROPPED:
            harm = f"the chat template leaves out a message (role {listed(map(repr, rows.details))})"
        case faults.EMPTY_MASK:
            harm = "the assistant mask holds no answer, so assistant-only training learns nothing there"
            severity = None if scan.has_answers or scan.chats.has_mask else Severity.NOTE
    if witness and not witness.errors:
        snippet = f"{witness.script}\n{_whole_row(path, rows.text, 'the whole text', '{}')}"
    subjects = [f"{PurePath(file).name}:{line}" for file, _, line in rows.places]
    unnamed = rows.count - len(subjects)
    return fault(
        f"In {rows.count:,} of {counted(scan.rows, 'row')} ({_places(rows)}), {harm}.",
        severity=severity,
        subjects=[*subjects, f"{unnamed:,} more"] if unnamed else subjects,
        witness=_rendering(tokenizer, scan, rows) or witness,
        script=snippet,
    )


def _places(rows: Rows) -> str:
    """Such as "lines 3 and 7 of train.jsonl"."""
    shown, parts = rows.places[:LINES_SHOWN], []
    for (file, unit), places in groupby(shown, key=lambda place: place[:2]):
        lines = [line for _, _, line in places]
        parts.append(f"{unit}{'s' * (len(lines) > 1)} {listed(lines)} of {file}")
    return "; ".join(parts) + (f", and {rows.count - len(shown):,} more" if rows.count > len(shown) else "")


def _holding(scan: Scan, ids: dict[str, Ids], token: str) -> set[str]:
    return {text for text in ids if token in scan.controls.in_message(text, ids[text])}


def _doubling(scan: Scan, ids: dict[str, Ids], is_rendered: bool) -> set[str]:
    return {text for text in ids if scan.controls.has_second_bos(ids[text], is_rendered)}


def _whole_row(path: EncodePath, text: str, label: str, shown: str) -> str:
    ids = path.tokenizer.recipe.expression(path.operation, "text", path.keywords)
    return f"text = {literal(text)}\n{printing(label, shown.format(ids))}"


def _excerpt(tokenizer: Tokenizer, text: str, failing: Callable[[dict[str, Ids]], set[str]]) -> str:
    """The least that shows the fault too. Starting from the first short stretch that does spares a long search."""

    def fails(parts: Sequence[str]) -> list[bool]:
        found = failing({part: ids for part, ids in encoded(tokenizer, parts).items() if isinstance(ids, list)})
        return [part in found for part in parts]

    stretches = [text[start : start + EXCERPT] for start in range(0, len(text), EXCERPT // 2)]
    return shrink(next(compress(stretches, fails(stretches)), text), fails)


def _rendering(tokenizer: Tokenizer, scan: Scan, rows: Rows) -> Witness | None:
    if not rows.conversation:
        return None
    keywords = dict(scan.chats.fitted(rows.conversation))
    messages = keywords.pop("messages")
    (text,) = scan.chats.render([rows.conversation])
    rendering = tokenizer.recipe.expression("render", "messages" + f", **{keywords!r}" * bool(keywords))
    clock = [STOP_CLOCK] if any("strftime_now" in source for source in tokenizer.templates.values()) else []
    lines = [*clock, f"messages = {messages!r}", printing("rendered", rendering, not isinstance(text, str))]
    witness = Witness(messages=messages, keywords=keywords, script=script([tokenizer], *lines))
    if isinstance(text, str):
        return replace(witness, decoded={"rendered": text})
    return replace(witness, errors={"rendered": str(text)})
