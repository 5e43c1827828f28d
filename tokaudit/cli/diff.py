"""`tokaudit diff`."""

from enum import StrEnum
from typing import Annotated

import typer

from tokaudit.cli import flags
from tokaudit.cli.flags import OUTPUT, flag
from tokaudit.cli.streams import emit, stdout_view


class DiffFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def diff(
    context: typer.Context,
    old: Annotated[str, typer.Argument(metavar="OLD", help="Any target, such as org/name@revision or old.jinja.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The target that is to take its place.")],
    revision: flags.Revision = None,
    subfolder: flags.Subfolder = None,
    offline: flags.Offline = False,
    follow_symlinks: flags.FollowSymlinks = False,
    base: flags.Base = None,
    seed: flags.Seed = None,
    deep: flags.Deep = False,
    corpus: flags.Corpus = None,
    format: Annotated[
        DiffFormat, flag(OUTPUT, "--format", "text (default), json or markdown.", "FORMAT")
    ] = DiffFormat.TEXT,
    trust_remote_code: flags.TrustRemoteCode = False,
    no_remote_code: flags.NoRemoteCode = False,
    timeout: flags.Timeout = None,
) -> None:
    """Say whether one tokenizer can take another's place, and show where not.

    Where their chat templates differ, it shows the shortest conversation that they render differently.
    Exits 0 if every old text keeps its ids apart from newly added tokens, and 1 if not.
    Exits 2 if a target could not be had, and 3 if one could not run.
    """
    options = flags.options_from(context.params)

    from tokaudit.cli.progress import Progress

    with Progress("loading the tokenizers") as progress:
        from tokaudit.commands.diff import render
        from tokaudit.commands.diff.compare import compare
        from tokaudit.run.session import Session

        with Session(progress.show, progress.confirm, context.obj) as session:
            result = compare(old, new, options, session)
    renderers = {"text": render.as_text, "json": render.as_json, "markdown": render.as_markdown}
    emit(renderers[format](result, stdout_view()))
    raise SystemExit(result.exit_code)
