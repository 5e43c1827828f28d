"""The rows of the table: each measures some work, and what its target is a multiple of."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from benchmarks import inputs
from benchmarks.inputs import Subject
from benchmarks.measure import Cost, timed, watched

BARE = "import sys; from transformers import AutoTokenizer as A; print(len(A.from_pretrained(sys.argv[1], trust_remote_code=True)))"  # noqa: E501
TOKAUDIT = [sys.executable, "-m", "tokaudit"]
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
    """Commands take turns with the bare load, so that a change in the machine's speed falls on all of them."""
    works: dict[str, tuple[list[str], float]] = {}
    if audit:
        works[f"Default audit, {subject.name}"] = _check(subject.folder), subject.loads
    if static:
        works[f"`--static`, {subject.name}"] = _check(subject.folder, "--static"), 0.4
    if startup:
        works |= {f"`{work}`": ([*TOKAUDIT, *work.split()], 0.25) for work in ("--help", "checks", "explain load")}
    if not works:
        return
    commands = [[sys.executable, "-c", BARE, str(subject.folder)], *(command for command, _ in works.values())]
    costs = [watched(command) for command in commands]  # This also warms the disk's cache.
    runs = [[timed(command) for command in commands] for _ in range(rounds)]
    bare, *rest = (
        replace(cost, wall=median(run.wall for run in column), output=column[-1].output)
        for cost, column in zip(costs, zip(*runs, strict=True), strict=True)
    )
    for (work, (_, target)), cost in zip(works.items(), rest, strict=True):
        yield Row(work, cost, f"bare load, {bare.wall:.2f} s", cost.wall / bare.wall, target)
    if audit and subject.memory:
        yield Row(f"Peak memory, {subject.name}", rest[0], "", rest[0].memory / 1e9, subject.memory, " GB")


def vocabulary(tokens: int, scratch: Path) -> Iterator[Row]:
    small, large = (watched(_check(inputs.vocabulary(size, scratch))) for size in (tokens, 10 * tokens))
    yield from _tenfold(tokens, "tokens", small, large)


def corpus(subject: Subject, lines: int, scratch: Path) -> Iterator[Row]:
    small, large = (
        watched(_check(subject.folder, "--corpus", inputs.corpus(size, scratch))) for size in (lines, 10 * lines)
    )
    yield from _tenfold(lines, "corpus lines", small, large)


def fleet(subjects: Sequence[Subject], count: int, scratch: Path) -> Iterator[Row]:
    targets = inputs.copies([subject.folder for subject in subjects], count, scratch)
    few, many = watched(_check(*targets[: len(subjects)])), watched(_check(*targets))
    against = f"those {len(subjects)}, {few.wall:.2f} s"
    yield Row(f"{count} copies of {len(subjects)} tokenizers", many, against, many.wall / few.wall, 2)


def seconds_by_check(rows: Sequence[Row]) -> str:
    """A table of the seconds that each check took in these audits, the slowest first."""
    audits = [
        {each["id"]: each["seconds"] for each in json.loads(row.cost.output)["audits"][0]["checks"]} for row in rows
    ]
    lines = [["Check", *(row.work.removeprefix("Default audit, ") for row in rows)], ["---"] * (len(rows) + 1)]
    for id in sorted(audits[0], key=lambda id: -sum(audit[id] for audit in audits)):
        lines.append([f"`{id}`", *(f"{audit[id]:.2f}" for audit in audits)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _tenfold(size: int, what: str, small: Cost, large: Cost) -> Iterator[Row]:
    work, base = f"{10 * size:,} {what}", f"{size:,} {what}"
    yield Row(f"Default audit, {work}", large, f"{base}, {small.wall:.2f} s", large.wall / small.wall, 12)
    yield Row(f"Peak memory, {work}", large, f"{base}, {small.memory / 1e9:.2f} GB", large.memory / small.memory, 12)


def _check(*arguments: str | Path) -> list[str]:
    return [*TOKAUDIT, "check", *map(str, arguments), "--format", "json"]
