"""`tokaudit training-template`."""

import sys
from typing import Annotated

import typer

from tokaudit.cli import flags
from tokaudit.cli.streams import complain, emit_file, is_terminal
from tokaudit.report.formats.visible import visible


def training_template(
    context: typer.Context,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A Hub id, a folder or a .jinja file.")],
    revision: flags.Revision = None,
    subfolder: flags.Subfolder = None,
    offline: flags.Offline = False,
    follow_symlinks: flags.FollowSymlinks = False,
    trust_remote_code: flags.TrustRemoteCode = False,
    no_remote_code: flags.NoRemoteCode = False,
    timeout: flags.Timeout = None,
) -> None:
    """Print a chat template that writes the same text, and marks each answer for assistant-only loss.

    Exits 2 if the target could not be had, and 3, with the reason, if no such template could be proved.
    """
    options = flags.options_from(context.params)

    from tokaudit.cli.progress import Progress

    with Progress("loading the template") as progress:
        from tokaudit.commands.training_template import training_template as proved
        from tokaudit.run.session import Session

        with Session(progress.show, progress.confirm) as session:
            source, count = proved(session, target, options)
    # A template is its repository's text, which must not steer a terminal.
    emit_file("\n".join(map(visible, source.split("\n"))) if is_terminal(sys.stdout) else source)
    complain(
        f"Proved on {count:,} conversations: the same text, and a mask on the answers, their calls and their ends."
    )
