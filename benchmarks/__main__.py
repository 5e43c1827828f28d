"""`python -m benchmarks FOLDER...` prints what an audit of each folder costs, as a multiple of a bare load."""

import json
import sys
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.measure import timed, watched

BARE = "import sys; from transformers import AutoTokenizer as A; print(len(A.from_pretrained(sys.argv[1], trust_remote_code=True)))"  # noqa: E501


def main(
    folders: Annotated[list[Path], typer.Argument(exists=True, help="Tokenizers that you trust: their code runs.")],
    rounds: Annotated[int, typer.Option(min=1, help="Times are the median of this many runs.")] = 3,
) -> None:
    print("| Tokenizer | Bare load | Audit | Ratio | `--static` | CPU | Peak memory | Slowest checks |")
    print("|---|---|---|---|---|---|---|---|")
    for folder in folders:
        audit = [sys.executable, "-m", "tokaudit", "check", str(folder), "--format", "json"]
        commands = ([sys.executable, "-c", BARE, str(folder)], audit, [*audit, "--static"])
        cost = watched(audit)
        runs = [[timed(command) for command in commands] for _ in range(rounds)]
        bare, full, static = (median(run.wall for run in column) for column in zip(*runs, strict=True))
        checks = sorted(json.loads(runs[-1][1].output)["audits"][0]["checks"], key=lambda check: -check["seconds"])
        slowest = ", ".join(f"{check['id']} {check['seconds']:.1f}" for check in checks[:5])
        print(
            f"| {folder.name} | {bare:.1f} s | {full:.1f} s | {full / bare:.1f}× | {static / bare:.2f}× "
            f"| {cost.cpu:.1f} s | {cost.memory / 1e9:.2f} GB | {slowest} |",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
