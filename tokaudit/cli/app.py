"""The table of commands."""

from typing import Annotated

import typer

from tokaudit.cli.cache import cache
from tokaudit.cli.check import check
from tokaudit.cli.checks import checks
from tokaudit.cli.diff import diff
from tokaudit.cli.encode import encode
from tokaudit.cli.exits import clean_exit
from tokaudit.cli.explain import explain
from tokaudit.cli.fix import fix
from tokaudit.cli.streams import emit
from tokaudit.cli.training_template import training_template
from tokaudit.cli.vectors import vectors
from tokaudit.core.version import VERSION

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (check, diff, fix, encode, training_template, vectors, checks, explain):
    # Wrapped here as well as in `main`, since typer ends some errors with exit code 1, which means "a check failed".
    app.command()(clean_exit()(command))
app.add_typer(cache)


def _show_version(asked: bool) -> None:
    if asked:
        emit(f"tokaudit {VERSION}\n")
        raise typer.Exit


@app.callback()
def tokaudit(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Audit a model's tokenizer: find its defects, prove each with a short input, and say how to fix it.

    Start with: tokaudit check openai-community/gpt2
    """
