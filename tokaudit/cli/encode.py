"""`tokaudit encode`."""

from enum import StrEnum
from typing import Annotated

import typer

from tokaudit.cli import flags
from tokaudit.cli.flags import OUTPUT, WHAT_RUNS, flag
from tokaudit.cli.streams import emit, stdout_view
from tokaudit.core.errors import UsageError
from tokaudit.core.options import Options


class EncodeFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def encode(
    context: typer.Context,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A Hub id or a folder.")],
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="The text. Put -- before one that starts with a dash.")
    ] = None,
    corpus: Annotated[
        str | None, flag(WHAT_RUNS, "--corpus", "Show a row of this dataset, in place of TEXT.", "FILE")
    ] = None,
    row: Annotated[
        int | None, flag(WHAT_RUNS, "--row", "Its line or record, as findings give it. Default: 1.", "N")
    ] = None,
    max_length: flags.MaxLength = None,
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
    """Show the ids and pieces that every path gives for one text, or a row of a dataset as the model gets it.

    Exits 0 whether or not they agree, 2 if the target could not be had, and 3 if a path could not run.
    """
    options = flags.options_from(context.params)
    if (text is None) == (corpus is None) or (runtime if corpus else row is not None or max_length):
        raise UsageError(
            "Give either a TEXT, perhaps with --runtime, or --corpus FILE with --row N and --max-length N."
        )
    if text is None:
        _show_row(target, 1 if row is None else row, options, format)
        return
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


def _show_row(target: str, number: int, options: Options, format: EncodeFormat) -> None:
    from tokaudit.cli.progress import Progress
    from tokaudit.report.formats import json, row

    with Progress("loading the tokenizer") as progress:
        from tokaudit.commands.row import view_row
        from tokaudit.run.session import Session

        with Session(progress.show, progress.confirm) as session:
            shown = view_row(session, target, number, options)
    is_json = format is EncodeFormat.JSON
    emit(json.dumps({"target": target} | row.document(shown)) if is_json else row.render(shown, stdout_view()))
