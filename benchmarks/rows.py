"""The rows of the table: each measures some work, and what its target is a multiple of."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import inputs
from benchmarks.inputs import Subject
from benchmarks.measure import Cost, best

BARE = "import sys; from transformers import AutoTokenizer as A; print(len(A.from_pretrained(sys.argv[1], trust_remote_code=True)))"  # noqa: E501
TOKENIZE = """
import itertools, json, sys
from transformers import AutoTokenizer
tokenizer, lines, count = AutoTokenizer.from_pretrained(sys.argv[1]), open(sys.argv[2], encoding="utf-8"), 0
while batch := [json.loads(line)["messages"] for line in itertools.islice(lines, 1000)]:
    count += sum(map(len, tokenizer.apply_chat_template(batch, return_dict=False)))
print(count)"""
TOKAUDIT = [sys.executable, "-m", "tokaudit"]
SAME_MEMORY = 1.1
"""The peak of one command varies by about a tenth between runs."""
HEADER = "| Work | Wall | CPU | Peak memory | Against | Measured | At most | Met |\n" + "|---" * 8 + "|"


@dataclass(frozen=True)
class Row:
    work: str
    cost: Cost
    against: str
    measured: float
    target: float
    unit: str = "×"

    def __str__(self) -> str:
        return (
            f"| {self.work} | {self.cost.wall:.2f} s | {self.cost.cpu:.1f} s | {self.cost.memory / 1e9:.2f} GB "
            f"| {self.against} | {self.measured:.2f}{self.unit} | {self.target:g}{self.unit} "
            f"| {'yes' if self.measured <= self.target else 'NO'} |"
        )


def against_load(subject: Subject, rounds: int, audit: bool, static: bool, startup: bool) -> Iterator[Row]:
    works: dict[str, tuple[list[str], float]] = {}
    if audit:
        works[f"Default audit, {subject.name}"] = _check(subject.folder), subject.loads
    if static:
        works[f"`--static`, {subject.name}"] = _check(subject.folder, "--static"), 0.4
    if startup:
        works |= {f"`{work}`": ([*TOKAUDIT, *work.split()], 0.25) for work in ("--help", "checks", "explain load")}
    if not works:
        return
    load = [sys.executable, "-c", BARE, str(subject.folder)]
    bare, *rest = best([load, *(command for command, _ in works.values())], rounds)
    for (work, (_, target)), cost in zip(works.items(), rest, strict=True):
        yield Row(work, cost, f"bare load, {bare.wall:.2f} s", cost.wall / bare.wall, target)
    if audit and subject.memory:
        yield Row(f"Peak memory, {subject.name}", rest[0], "", rest[0].memory / 1e9, subject.memory, " GB")


def vocabulary(tokens: int, rounds: int, scratch: Path) -> Iterator[Row]:
    small, large = best([_check(inputs.vocabulary(size, scratch)) for size in (tokens, 10 * tokens)], rounds)
    yield _time(f"{10 * tokens:,} tokens", large, f"{tokens:,} tokens", small, 12)
    yield _memory(f"{10 * tokens:,} tokens", large, f"{tokens:,} tokens", small, 12)


def added(subject: Subject, count: int, rounds: int, scratch: Path) -> Iterator[Row]:
    folders = [subject.folder, *(inputs.with_added(subject.folder, size, scratch) for size in (count, 10 * count))]
    plain, small, large = best([_check(folder) for folder in folders], rounds)
    work = f"{10 * count:,} added tokens on {subject.name}"
    yield _time(work, large, "its plain audit", plain, 20)
    yield _time(work, large, f"{count:,} added tokens", small, 12)


def corpus(subject: Subject, megabytes: float, rounds: int, scratch: Path) -> Iterator[Row]:
    sized = [_check(subject.folder, "--corpus", inputs.corpus(size, scratch)) for size in (megabytes, 10 * megabytes)]
    plain, small, large = best([_check(subject.folder), *sized], rounds)
    work, tenth = f"a {10 * megabytes:g} MB `--corpus`", f"{megabytes:g} MB"
    yield _time(f"{subject.name} with {work}", large, "its plain audit", plain, 20)
    yield _time(f"{subject.name} with {work}", large, tenth, small, 12)
    yield _memory(work, large, tenth, small, SAME_MEMORY)


def chats(subject: Subject, megabytes: float, rounds: int, scratch: Path) -> Iterator[Row]:
    path = inputs.chats(megabytes, scratch)
    tokenize = [sys.executable, "-c", TOKENIZE, str(subject.folder), str(path)]
    script, own = best([tokenize, _check(subject.folder, "--corpus", path, "--select", "corpus-fit")], rounds)
    yield _time(f"`corpus-fit` on {megabytes:g} MB of chats, {subject.name}", own, "tokenizing them", script, 0.5)


def again(subject: Subject, rounds: int, scratch: Path) -> Iterator[Row]:
    commands = [_check(subject.folder, "--no-cache"), _check(subject.folder)]
    first, cached = best(commands, rounds, cache=str(scratch / "cache"))
    yield _time(f"The same audit again, {subject.name}", cached, "the first", first, 0.2)


def commands(subject: Subject, rounds: int, scratch: Path) -> Iterator[Row]:
    folder, edited = str(subject.folder), str(inputs.with_other_template(subject.folder, scratch))
    bare, diff = best([[sys.executable, "-c", BARE, folder], [*TOKAUDIT, "diff", folder, edited]], rounds)
    yield _time(f"`diff` of a changed template, {subject.name}", diff, "bare load", bare, 1.5)
    stopless = inputs.with_wrong_stop(subject.folder, scratch)
    mending = [*TOKAUDIT, "fix", str(stopless), "--select", "stop-tokens"]
    audit, fix = best([_check(stopless), mending], rounds)
    yield _time(f"`fix` of a wrong stop token, {subject.name}", fix, "an audit", audit, 1.7)


def fleet(subjects: Sequence[Subject], count: int, rounds: int, scratch: Path) -> Iterator[Row]:
    targets = inputs.copies([subject.folder for subject in subjects], count, scratch)
    few, many = best([_check(*targets[: len(subjects)]), _check(*targets)], rounds)
    yield _time(f"{count} copies of {len(subjects)} tokenizers", many, f"those {len(subjects)}", few, 2)


def seconds_by_check(rows: Sequence[Row]) -> str:
    """A table of the seconds that each check took in these audits, the slowest first."""
    audits = [
        {each["id"]: each["seconds"] for each in json.loads(row.cost.output)["audits"][0]["checks"]} for row in rows
    ]
    lines = [["Check", *(row.work.removeprefix("Default audit, ") for row in rows)], ["---"] * (len(rows) + 1)]
    for id in sorted(audits[0], key=lambda id: -sum(audit[id] for audit in audits)):
        lines.append([f"`{id}`", *(f"{audit[id]:.2f}" for audit in audits)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _time(work: str, cost: Cost, against: str, base: Cost, target: float) -> Row:
    return Row(work, cost, f"{against}, {base.wall:.2f} s", cost.wall / base.wall, target)


def _memory(work: str, cost: Cost, against: str, base: Cost, target: float) -> Row:
    return Row(
        f"Peak memory, {work}", cost, f"{against}, {base.memory / 1e9:.2f} GB", cost.memory / base.memory, target
    )


def _check(*arguments: str | Path) -> list[str]:
    return [*TOKAUDIT, "check", *map(str, arguments), "--format", "json"]
