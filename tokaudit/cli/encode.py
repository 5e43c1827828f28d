"""`tokaudit encode`."""

from enum import StrEnum
from typing import Annotated

import typer

from tokaudit.cli import flags
from tokaudit.cli.flags import OUTPUT, flag
from tokaudit.cli.streams import emit, stdout_view
from tokaudit.core.errors import UsageError


class EncodeFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def encode(
    context: typer.Context,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A Hub id or a folder.")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The text. Put -- before one that starts with a dash.")],
    revision: flags.Revision = None,
    subfolder: flags.Subfolder = None,
    offline: flags.Offline = False,
    follow_symlinks: flags.FollowSymlinks = False,
    runtime: flags.Runtime = None,
    format: Annotated[EncodeFormat, flag(OUTPUT, "--format", "text (default) or json.", "FORMAT")] = EncodeFormat.TEXT,
    trust_remote_code: flags.TrustRemoteCode = False,
    no_remote_code: flags.NoRemoteCode = False,
    timeout: flags.Timeout = None,
) -> None:
    """Show the ids and pieces that every path gives for one text.

    Exits 0 whether or not they agree, 2 if the target could not be had, and 3 if a path could not run.
    """
    options = flags.options_from(context.params)
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise UsageError("TEXT has bytes that are not text in this locale. Pass UTF-8, and set PYTHONUTF8=1.")

    from tokaudit.cli.progress import Progress
    from tokaudit.report.document import witness_document
    from tokaudit.report.formats import alignment, json

    with Progress("loading the tokenizer") as progress:
        from tokaudit.commands.encode import encode as encode_on_every_path

        encoded = encode_on_every_path(target, text, options, progress=progress.show, confirm=progress.confirm)
    if format is EncodeFormat.JSON:
        document = {"target": target, "agree": encoded.agree} | witness_document(encoded.witness)
        emit(json.dumps({"pieces": {}, "errors": {}} | document | {"missing": dict(encoded.missing)}))
    else:
        emit(alignment.render(encoded.witness, encoded.missing, encoded.agree, stdout_view()))
    raise SystemExit(3 if encoded.missing else 0)
