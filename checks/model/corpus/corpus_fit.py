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
from tokaudit.programs.worker.transformers_internals import STOP_CLOCK

from . import faults
from .figures import UNSPACED, Ids, encoded
from .judge import Judge
from .scan import Scan, length_limit, tally_of, tally_of_file
from .verdict import Fault, Rows, Tally

EXCERPT, LINES_SHOWN = 120, 10


def _headline(measures: Mapping[str, Any]) -> str:
    lengths = measures["lengths"]
    line = f"{counted(measures['rows'], 'row')}: median {lengths['median']:,} tokens, longest {lengths['max']:,}"
    for name, own in list(measures["scripts"].items())[:1]:
        line += f", {own['tokens_per_word']} tokens a {name} {'letter' if name in UNSPACED else 'word'}"
        if base := measures.get("base", {}).get("scripts", {}).get(name):
            line += f" (base {base['tokens_per_word']})"
    return line


@check(
    "corpus-fit",
    needs=[Need.TOKENIZER, Need.CORPUS],
    group="catalogue",
    kinds=list(faults.HARMS),
    reads=["max_length"],
    headline=_headline,
    each_file=tally_of_file,
)
def corpus_fit(audit: Audit) -> Iterator[Finding]:
    """The model learns from every row of the user's `--corpus` what it was meant to.

    A bad row raises nothing, or raises hours into a training run. So every row is streamed through the tokenizer, each
    conversation through the chat template first, and those at fault are named by line. A row with `input_ids` is held
    to the tokenizer, and its labels to the template's turns. It measures the rows' lengths, and what each script and
    language costs in tokens. Past a million characters those costs come from a seeded sample, unless `--deep` is on.
    With `--base`, it measures the same texts with the base's tokenizer too.
    """
    tally, (limit, source) = tally_of(audit), length_limit(audit)
    counts, found = tally.counts, [kind for kind in faults.HARMS if kind in tally.faults]
    at_fault = {kind.name: tally.faults[kind].count for kind in found}
    audit.measure(rows=counts["rows"], limit=limit, **tally.figures.measures(), rows_at_fault=at_fault)
    audit.measure(encoder="fastokens" if counts["fast"] else "reference")
    if counts["learnt"]:
        audit.measure(learnt_tokens=counts["learnt"], learnt_tokens_cut=counts["learnt and cut"])
    if counts["sampled"] < counts["rows"] and tally.figures.measures()["scripts"]:
        audit.measure(sampled_rows_for_scripts={"tried": counts["sampled"], "of": counts["rows"]})
        audit.caveat(
            f"The costs by script and language come from {counts['sampled']:,} of {counts['rows']:,} rows. "
            "--deep takes all."
        )
    if counts["untried"]:
        audit.block("Some rows were not tried, since the tokenizer crashed or hung on one before them.")
    try:
        if audit.base and audit.base.tokenizer:
            audit.measure(base=tally.base_figures.measures())
    except Blocked as why:
        audit.block(f"The corpus was not measured with the base. {why}")
    for kind in found:
        yield audit.without_row(
            _finding(audit, tally, kind, f"{limit or 0:,} tokens ({source})"), tally.faults[kind].first
        )


def _finding(audit: Audit, tally: Tally, kind: Kind, limit: str) -> Finding:
    rows, counts, judge = tally.faults[kind], tally.counts, audit.shared(Scan).judge
    longest = f"The longest has {max(tally.figures.lengths, default=0):,}"
    if counts["learnt"]:
        longest += f", and {counts['learnt and cut'] / counts['learnt']:.1%} of the corpus's learnt tokens are lost"
    harm = faults.HARMS[kind].format(
        details=listed(rows.details),
        quoted=listed(map(repr, rows.details)),
        first=next(iter(rows.details), ""),
        each="; ".join(
            f"{why}, as in {rows.first.unit} {line}" if rows.details.keys() - {why} else why
            for why, line in rows.details.items()
        ),
        limit=limit,
        longest=longest,
    )
    is_a_choice = {
        faults.EMPTY_MASK: not (counts["answered"] or judge.training.has_mask),
        faults.PAIR_HALF: not counts["pairs"],
        faults.PROMPT_LEARNT: not counts["masked"],
    }
    witness, snippet = _proof(audit.tokenizer, judge, rows)
    subjects = [f"{PurePath(file).name}:{line}" for file, _, line in rows.places]
    unnamed = rows.count - len(subjects)
    return kind(
        f"In {rows.count:,} of {counted(counts['rows'], 'row')} ({_places(rows)}), {harm}.",
        severity=Severity.NOTE if is_a_choice.get(kind) else None,
        subjects=[*subjects, f"{unnamed:,} more"] if unnamed else subjects,
        witness=witness,
        script=snippet,
    )


def _proof(tokenizer: Tokenizer, judge: Judge, rows: Rows) -> tuple[Witness | None, str]:
    """The first row's witness, and a snippet where that has none or shows only a piece."""
    fault, text = rows.fault, rows.fault.text
    if fault.script:
        return None, f"{rows.first.reader('row')}\n{fault.script}"
    if fault.conversation:
        return _rendering(tokenizer, fault), ""
    path = tokenizer.path.bare if fault.details[:1] == ("rendered",) else tokenizer.path
    match fault.kind:
        case faults.CONTROL:
            witness = show(_excerpt(tokenizer, text, lambda ids: _holding(judge, ids, fault.details[0])), path.bare)
        case faults.LOSES_TEXT:
            witness = show(_excerpt(tokenizer, text, judge.losses.among), path.bare, decode=True)
        case faults.SECOND_BOS:
            is_rendered = fault.details[0] == "rendered"
            witness = show(_excerpt(tokenizer, text[:EXCERPT], lambda ids: _doubling(judge, ids, is_rendered)), path)
        case faults.NOT_ENCODED:
            return show(text, path.bare), ""
        case faults.NO_TEMPLATE:
            held = f"getattr({tokenizer.recipe.variable}, 'chat_template', None)"
            return None, script([tokenizer], printing("chat_template", held))
        case _:
            return None, script([tokenizer], _whole_row(path, text, "tokens", "len({})"))
    return witness, "" if witness.errors else f"{witness.script}\n{_whole_row(path, text, 'the whole text', '{}')}"


def _places(rows: Rows) -> str:
    """Such as "lines 3 and 7 of train.jsonl"."""
    shown, parts = rows.places[:LINES_SHOWN], []
    for (file, unit), places in groupby(shown, key=lambda place: place[:2]):
        lines = [line for _, _, line in places]
        parts.append(f"{unit}{'s' * (len(lines) > 1)} {listed(lines)} of {file}")
    return "; ".join(parts) + (f", and {rows.count - len(shown):,} more" if rows.count > len(shown) else "")


def _holding(judge: Judge, ids: dict[str, Ids], token: str) -> set[str]:
    return {text for text in ids if token in judge.controls.in_message(text, ids[text])}


def _doubling(judge: Judge, ids: dict[str, Ids], is_rendered: bool) -> set[str]:
    return {text for text in ids if judge.controls.has_second_bos(ids[text], is_rendered)}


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


def _rendering(tokenizer: Tokenizer, fault: Fault) -> Witness:
    (text,) = tokenizer.render_undated([keywords := dict(fault.conversation or {})])
    messages = keywords.pop("messages")
    rendering = tokenizer.recipe.expression("render", "messages" + f", **{keywords!r}" * bool(keywords))
    clock = [STOP_CLOCK] if any("strftime_now" in source for source in tokenizer.templates.values()) else []
    lines = [*clock, f"messages = {messages!r}", printing("rendered", rendering, not isinstance(text, str))]
    witness = Witness(messages=messages, keywords=keywords, script=script([tokenizer], *lines))
    if isinstance(text, str):
        return replace(witness, decoded={"rendered": text})
    return replace(witness, errors={"rendered": str(text)})
