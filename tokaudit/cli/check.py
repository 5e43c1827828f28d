"""`tokaudit check`."""

from dataclasses import replace
from enum import StrEnum
from os.path import realpath
from typing import TYPE_CHECKING, Annotated

import typer

from tokaudit.cli import flags
from tokaudit.cli.flags import FLEETS, GATE, OUTPUT, RUNTIMES, TARGET, WHAT_RUNS, flag
from tokaudit.cli.report_files import EXTENSIONS, ReportFile, report_file
from tokaudit.cli.streams import complain, emit, stdout_view
from tokaudit.core.errors import UsageError
from tokaudit.core.finding import Severity
from tokaudit.core.options import Options
from tokaudit.core.output_files import refusal
from tokaudit.report.formats import FORMATS, render
from tokaudit.report.formats.view import View
from tokaudit.report.model import Report, Verdict

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = StrEnum("FormatName", {name: name for name in FORMATS})


def check(
    context: typer.Context,
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET",
            help="A Hub id such as openai-community/gpt2, a folder, FOLDER@REF, or a chat template.",
            show_default=False,
        ),
    ] = None,
    revision: flags.Revision = None,
    subfolder: flags.Subfolder = None,
    offline: flags.Offline = False,
    vocab_size: Annotated[
        int | None, flag(TARGET, "--vocab-size", "Embedding rows. Default: from the weights, else the config.", "N")
    ] = None,
    base: Annotated[
        str | None,
        flag(TARGET, "--base", "The model that it was tuned from, to compare with.", "TARGET"),
    ] = None,
    since: Annotated[
        str | None, flag(TARGET, "--since", "Without a base, compare each folder with this git commit.", "REF")
    ] = None,
    template: Annotated[
        str | None, flag(TARGET, "--template", "Audit with this chat template in place of the target's own.", "FILE")
    ] = None,
    follow_symlinks: flags.FollowSymlinks = False,
    select: Annotated[
        list[str] | None, flag(WHAT_RUNS, "--select", "Only these: CHECK or CHECK/KIND, comma-separated.", "NAMES")
    ] = None,
    skip: Annotated[
        list[str] | None, flag(WHAT_RUNS, "--skip", "Leave out these: CHECK or CHECK/KIND.", "NAMES")
    ] = None,
    profile: Annotated[
        str | None, flag(WHAT_RUNS, "--profile", "security: review a checkpoint that you don't trust.", "NAME")
    ] = None,
    static: Annotated[bool | None, flag(WHAT_RUNS, "--static", "Read the files only, and load no tokenizer.")] = None,
    deep: Annotated[bool | None, flag(WHAT_RUNS, "--deep", "Search longer.")] = None,
    seed: Annotated[int | None, flag(WHAT_RUNS, "--seed", "The seed of the random search. Default: 0.", "N")] = None,
    corpus: Annotated[
        list[str] | None,
        flag(
            WHAT_RUNS,
            "--corpus",
            "Also try your own dataset: text, JSON, CSV, Parquet or Arrow, or a folder. Repeatable.",
            "FILE",
        ),
    ] = None,
    max_length: flags.MaxLength = None,
    scan_weights: Annotated[
        bool, flag(WHAT_RUNS, "--scan-weights", "Read the whole embedding table, and rank glitch tokens.")
    ] = False,
    plugin: flags.Plugin = None,
    fail_on: Annotated[
        Severity | None,
        flag(GATE, "--fail-on", "Fail from this severity up: error (default), warning or note.", "LEVEL"),
    ] = None,
    config: Annotated[
        str | None, flag(GATE, "--config", "Default: tokaudit.toml or pyproject.toml in this directory.", "FILE")
    ] = None,
    baseline: Annotated[str | None, flag(GATE, "--baseline", "Fail only on findings that it lacks.", "FILE")] = None,
    ignore_inherited: Annotated[
        bool, flag(GATE, "--ignore-inherited", "Do not fail on findings that --base has too.")
    ] = False,
    write_baseline: Annotated[
        str | None, flag(GATE, "--write-baseline", "Record today's findings as accepted.", "FILE")
    ] = None,
    no_ignores: Annotated[
        bool, flag(GATE, "--no-ignores", "Drop ignores, the baseline and what a config leaves out.")
    ] = False,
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
    runtime: flags.Runtime = None,
    command: Annotated[
        str | None, flag(RUNTIMES, "--command", "Also compare your own implementation, through JSON lines.", "COMMAND")
    ] = None,
    transformers: Annotated[
        list[str] | None,
        flag(RUNTIMES, "--transformers", "Audit under each of these releases, such as 4.57.6,latest.", "VERSIONS"),
    ] = None,
    python: Annotated[
        str | None, flag(RUNTIMES, "--python", "Load the tokenizer in this interpreter or environment.", "PATH")
    ] = None,
    gguf: Annotated[str | None, flag(RUNTIMES, "--gguf", "Also compare this GGUF file, in llama.cpp.", "FILE")] = None,
    server: Annotated[
        str | None, flag(RUNTIMES, "--server", "Also compare a running vLLM, SGLang, SMG or llama-server.", "URL")
    ] = None,
    server_model: Annotated[
        str | None, flag(RUNTIMES, "--server-model", "Which of the server's models.", "NAME")
    ] = None,
    lists: Annotated[
        list[str] | None, flag(FLEETS, "--from", "Also audit the targets in this file, one a line. - is stdin.", "FILE")
    ] = None,
    jobs: Annotated[
        int | None, flag(FLEETS, "--jobs", "Targets to audit at once. Default: half the cores, up to 4.", "N")
    ] = None,
    no_cache: Annotated[bool, flag(FLEETS, "--no-cache", "Neither reuse nor store audits of equal content.")] = False,
    dask: Annotated[str | None, flag(FLEETS, "--dask", "Audit on the Dask cluster at this address.", "ADDRESS")] = None,
) -> None:
    """Audit one or more tokenizers.

    Exits 0 on a pass, 1 if a check failed, 2 if a target could not be had, and 3 if a check could not run.
    """
    flags.options_from(context.params)  # Wrong usage is refused before the slow imports.
    targets = [*(targets or ()), *_listed(lists or [])]
    if not targets:
        raise UsageError("Missing argument TARGET. Give a Hub id or a folder, or list some with --from FILE.")
    files = [report_file(name, targets) for name in report or ()]

    from tokaudit.cli.progress import Progress

    with Progress("starting", len(targets)) as progress:
        from tokaudit.catalog.registry import available_checks
        from tokaudit.commands.api import run
        from tokaudit.run.gate.config import configured

        options, settings = configured(flags.given_options(context.params), discover=True, targets=targets)
        _spare_inputs(files, options, lists or [])
        result = run(
            targets,
            options,
            settings,
            progress=progress.show,
            confirm=progress.confirm,
            done=progress.advance,
            launcher=context.obj,
        )
        checks = available_checks(options.plugin)
    # Files first: stdout may be a pager that waits.
    written = [_save(result, file, View(verbose=verbose, fail_on=options.fail_on, checks=checks)) for file in files]
    view = View() if format == "json" else stdout_view()  # That one imports rich.
    _show(result, format, replace(view, verbose=verbose, fail_on=options.fail_on, checks=checks))
    raise SystemExit(result.exit_code if all(written) or result.verdict is Verdict.FAIL else 2)


def _listed(lists: list[str]) -> list[str]:
    from tokaudit.run.fleet.listing import read_targets

    return [target for name in lists for target in read_targets(name)]


def _spare_inputs(files: list[ReportFile], options: Options, lists: list[str]) -> None:
    from tokaudit.core.userfiles import expanded

    inputs = {
        "baseline": [options.baseline, options.write_baseline],
        "corpus": options.corpus,
        "config": [options.config],
        "template": [options.template],
        "GGUF file": [options.gguf],
        "list of targets": lists,
    }
    for file in files:
        for what, names in inputs.items():
            if any(name and realpath(expanded(name)) == realpath(file.path) for name in names):
                raise refusal("report", file.path, f"that is the {what}. Choose another name")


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
    if shown := format != "text" or several or report.verdict is not Verdict.UNAVAILABLE:
        emit(render(report, format, view))
    if format != "text" or not several:
        for audit in report.audits:
            if audit.reason is not None:
                complain(
                    audit.reason if not several or audit.target in audit.reason else f"{audit.target}: {audit.reason}"
                )
    if not shown:
        for notice in report.notices:
            complain(notice)
