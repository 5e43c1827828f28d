"""`tokaudit check`."""

from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from tokaudit.cli import flags
from tokaudit.cli.flags import GATE, OUTPUT, TARGET, WHAT_RUNS, flag
from tokaudit.cli.report_files import EXTENSIONS, ReportFile, report_file
from tokaudit.cli.streams import complain, emit, stdout_view
from tokaudit.errors import UsageError
from tokaudit.render import FORMATS, render
from tokaudit.render.view import View
from tokaudit.report.finding import Severity
from tokaudit.report.model import Report, Verdict

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = StrEnum("FormatName", {name: name for name in FORMATS})


def check(
    context: typer.Context,
    targets: Annotated[
        list[str], typer.Argument(metavar="TARGET", help="A Hub id such as openai-community/gpt2, or a folder.")
    ],
    revision: flags.Revision = None,
    subfolder: flags.Subfolder = None,
    offline: flags.Offline = False,
    vocab_size: Annotated[
        int | None, flag(TARGET, "--vocab-size", "Embedding rows. Default: from the weights, else the config.", "N")
    ] = None,
    select: Annotated[
        list[str] | None, flag(WHAT_RUNS, "--select", "Run only these checks (comma-separated).", "IDS")
    ] = None,
    skip: Annotated[list[str] | None, flag(WHAT_RUNS, "--skip", "Leave out these checks.", "IDS")] = None,
    static: Annotated[bool, flag(WHAT_RUNS, "--static", "Read the files only, and load no tokenizer.")] = False,
    deep: Annotated[bool, flag(WHAT_RUNS, "--deep", "Search longer.")] = False,
    seed: Annotated[int, flag(WHAT_RUNS, "--seed", "The seed of the random search. Default: 0.", "N")] = 0,
    fail_on: Annotated[
        Severity, flag(GATE, "--fail-on", "Fail from this severity up: error (default), warning or note.", "LEVEL")
    ] = Severity.ERROR,
    format: Annotated[
        FormatName, flag(OUTPUT, "--format", f"What stdout carries: {', '.join(FORMATS)}. Default: text.", "FORMAT")
    ] = "text",
    report: Annotated[
        list[str] | None,
        flag(OUTPUT, "--report", f"Also write a report ({', '.join(EXTENSIONS)}). Repeatable.", "FILE"),
    ] = None,
    verbose: Annotated[
        bool, flag(OUTPUT, "--verbose -v", "Show every finding in full, with code that reproduces it.")
    ] = False,
    trust_remote_code: flags.TrustRemoteCode = False,
    no_remote_code: flags.NoRemoteCode = False,
    timeout: flags.Timeout = None,
) -> None:
    """Audit one or more tokenizers.

    Exits 0 on a pass, 1 if a check failed, 2 if a target could not be had, and 3 if a check could not run.
    """
    options = flags.options_from(context.params)
    files = [report_file(name, targets) for name in report or ()]

    from tokaudit.cli.progress import Progress

    with Progress("starting") as progress:
        from tokaudit.api import run

        result = run(targets, options, progress=progress.show, confirm=progress.confirm)
    # Files first: stdout may be a pager that waits.
    written = [_save(result, file, View(verbose=verbose, fail_on=options.fail_on)) for file in files]
    _show(result, format, replace(stdout_view(), verbose=verbose, fail_on=options.fail_on))
    raise SystemExit(result.exit_code if all(written) or result.verdict is Verdict.FAIL else 2)


def _save(report: Report, file: ReportFile, view: View) -> bool:
    try:
        file.write(render(report, file.format, view))
    except UsageError as error:
        complain(str(error))
        return False
    return True


def _show(report: Report, format: str, view: View) -> None:
    """Why a target is unavailable is said once: in a text report on several targets, or else on stderr."""
    several = len(report.audits) > 1
    if format != "text" or several or report.verdict is not Verdict.UNAVAILABLE:
        emit(render(report, format, view))
    if format != "text" or not several:
        for audit in report.audits:
            if audit.reason is not None:
                complain(
                    audit.reason if not several or audit.target in audit.reason else f"{audit.target}: {audit.reason}"
                )
