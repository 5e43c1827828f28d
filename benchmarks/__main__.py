"""`python -m benchmarks` prints each speed target beside its measured value, then the seconds of each check."""

import compileall
import tempfile
from collections.abc import Iterator
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import inputs, rows


class Kind(StrEnum):
    AUDIT = "audit"
    STATIC = "static"
    STARTUP = "startup"
    VOCABULARY = "vocabulary"
    ADDED = "added"
    CORPUS = "corpus"
    CHATS = "chats"
    AGAIN = "again"
    COMMANDS = "commands"
    FLEET = "fleet"


def main(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, help="Tokenizers that you trust: their code runs. Default: published ones."),
    ] = None,
    row: Annotated[list[Kind] | None, typer.Option(help="Measure only these rows. Repeatable.")] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Each time is the best of this many.")] = 3,
    tokens: Annotated[int, typer.Option(min=300, help="The smaller of the two vocabularies.")] = 100_000,
    added: Annotated[int, typer.Option(min=1, help="The smaller of the two numbers of added tokens.")] = 26_000,
    megabytes: Annotated[float, typer.Option(min=0.001, help="The smaller of the two corpora.")] = 5,
    copies: Annotated[int, typer.Option(min=2, help="The targets in the fleet.")] = 200,
) -> None:
    kinds = set(row or Kind)

    def measured(scratch: Path) -> Iterator[rows.Row]:
        subjects = [inputs.Subject(folder.resolve().name, folder) for folder in folders or ()]
        if not subjects and kinds != {Kind.VOCABULARY}:
            subjects = inputs.published(scratch)
        print(rows.HEADER, flush=True)
        for subject in subjects:
            startup = Kind.STARTUP in kinds and subject is subjects[0]
            yield from rows.against_load(subject, rounds, Kind.AUDIT in kinds, Kind.STATIC in kinds, startup)
        if Kind.CHATS in kinds:
            yield from rows.chats(subjects[0], 10 * megabytes, rounds, scratch)
        if Kind.AGAIN in kinds:
            for subject in [subjects[0], *subjects[1:][-2:-1]]:
                yield from rows.again(subject, rounds, scratch)
        if Kind.COMMANDS in kinds:
            yield from rows.commands(subjects[0], rounds, scratch)
        if Kind.ADDED in kinds:
            yield from rows.added(subjects[0], added, rounds, scratch)
        if Kind.CORPUS in kinds:
            yield from rows.corpus(subjects[0], megabytes, rounds, scratch)
        if Kind.FLEET in kinds:
            yield from rows.fleet(subjects, max(copies, len(subjects)), rounds, scratch)
        if Kind.VOCABULARY in kinds:
            yield from rows.vocabulary(tokens, rounds, scratch)

    # pip compiles what it installs, but an editable install under PYTHONDONTWRITEBYTECODE would compile on every run.
    for package in ("tokaudit", "tokaudit_checks", "tokaudit_corpora"):
        compileall.compile_dir(import_module(package).__path__[0], quiet=1)
    audits = []
    with tempfile.TemporaryDirectory(prefix="tokaudit-benchmark-") as scratch:
        for each in measured(Path(scratch)):
            print(each, flush=True)
            if each.work.startswith("Default audit"):
                audits.append(each)
    if audits:
        print(f"\n{rows.seconds_by_check(audits)}")


if __name__ == "__main__":
    typer.run(main)
