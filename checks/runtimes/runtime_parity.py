from collections.abc import Collection, Iterator
from typing import Any

from tokaudit import Audit, Blocked, Finding, Kind, Location, Need, Severity, Skip, check, printing
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.loaders import source_libraries
from tokaudit.compare.side import Side
from tokaudit.programs.command.program import RequestedCommand
from tokaudit.programs.inference import RequestedRuntime, RunningRuntime
from tokaudit.programs.served import Served

from . import parsers, prompts, server_ids, server_state, texts
from .avoiding import advice
from .cells import Cell

COLUMNS = ("ids", "decoding", "template")

LOAD_FAILS = Kind(
    "load-fails",
    Severity.ERROR,
    "A runtime refuses the files or crashes on them, so it cannot serve the model.",
    "Report the files to the runtime's maintainers, and say in the model card that it is not supported.",
    detail="A warning where only `all` asks for the runtime and it refuses without crashing.",
)
KINDS = (LOAD_FAILS, *texts.KINDS, *prompts.KINDS, parsers.NO_PARSER, *server_ids.KINDS, *server_state.KINDS)


@check(
    "runtime-parity",
    needs=[Need.TOKENIZER, Need.RUNTIME],
    group="catalogue",
    kinds=KINDS,
    reads=["runtime", "command", "gguf"],
    on_template=True,
)
def runtime_parity(audit: Audit) -> Iterator[Finding]:
    """Each runtime that `--runtime` or `--command` names gives the repository's ids, text and prompts.

    A model is trained with one tokenizer and served by reimplementations of it. Where one differs, the model gets ids
    or prompts that it was not trained on, and the only sign is worse answers.

    The real runtime is started on the repository's own files, and sent the corpora, random texts, the control tokens
    and conversations with and without tools. A difference on ordinary text is an error even where the fault is the
    runtime's, since the user asked about it. A runtime that cannot be installed or started blocks the check, and so
    does one that is named and reads none of the files.

    A command is also sent every token, character and id, long texts, streams, and requests that show a faulty cache.
    vLLM's and SGLang's parsers are given the calls and the reasoning that the template writes.
    """
    if audit.tokenizer.traits.encodes:
        audit.require_steady_ids()
    rows: list[dict[str, Any]] = []
    unfinished = []
    audit.measure(runtimes=rows)
    wanted: list[RequestedRuntime | RequestedCommand] = [*audit.runtimes]
    if command := audit.options.command:
        wanted.append(RequestedCommand(command, audit.snapshot.folder, audit.options.timeout))
    for done, requested in enumerate(wanted):
        name = requested.name
        audit.progress(f"runtimes: {name}", done, len(wanted))
        row: dict[str, Any] = {"name": name, "version": ""}
        rows.append(row)
        rest = Cell("skip", "")
        try:
            with requested.running() as runtime:
                row |= {"version": runtime.version, "confinement": runtime.confinement}
                if runtime.refusal and isinstance(runtime, RunningRuntime):
                    rest = Cell.of([refusal := _refusal(audit, runtime, requested.is_named)], "does not load")
                    yield refusal
                else:
                    yield from _compared(audit, runtime, row)
        except (Blocked, Skip) as why:
            row["reason"] = str(why) if name in str(why) else f"{name}: {why}"
            if isinstance(why, Blocked) or requested.is_named:
                unfinished.append(row["reason"])
                rest = Cell("blocked", "not run")
        row |= {column: rest._asdict() for column in COLUMNS if column not in row}
    if unfinished:
        audit.block(" ".join(unfinished))
    elif all("reason" in row for row in rows):
        raise Skip("No runtime reads these files.")


def _compared(audit: Audit, runtime: Served, row: dict[str, Any]) -> Iterator[Finding]:
    is_command = not isinstance(runtime, RunningRuntime)
    pair = _pair(audit, runtime)
    by_id: dict[str, list[Finding]] = {}
    if is_command and audit.tokenizer.traits.encodes:
        scan, state = server_ids.IdScan(audit, runtime, pair), server_state
        caches = [*state.repeated_texts(runtime, pair, framing=False), *state.shared_prefixes(audit, runtime, pair)]
        controls = list(scan.control_tokens())
        scan.decode_all(scan.empty)
        by_id = {"ids": [*caches, *controls], "decoding": [*scan.vocabulary(), *scan.failures()]}
        # One cause is one finding: what holds a token that is already reported would differ again.
        pair = _pair(audit, runtime, [token for each in controls for token in each.subjects]) if controls else pair
    for column, compare in zip(COLUMNS, (texts.ids, texts.decoding, prompts.prompts), strict=True):
        known = by_id.get(column, [])
        is_explained = any(each.kind != server_ids.CONTROL_IDS.name for each in known)
        findings, cell = ([], Cell("pass", "")) if is_explained else compare(audit, runtime, pair)
        row[column] = (Cell.of([*known, *findings], "differs") if known else cell)._asdict()
        yield from (*known, *findings)
    if isinstance(runtime, RunningRuntime):
        yield from parsers.parsers(audit, runtime, row)


def _pair(audit: Audit, runtime: Served, unshared: Collection[str] = ()) -> Comparison:
    """The library that defines what the runtime's file means is right too. A command may read any of the files."""
    own = audit.tokenizer
    readings = [each for each in audit.others.values() if each.file and each.file == runtime.file]
    readings = readings if isinstance(runtime, RunningRuntime) else list(source_libraries(audit))
    name = own.name if own.name != runtime.name else f"{own.name} library"
    allowed = Allowances(ties=True, readings=readings, unshared=unshared)
    return Comparison(Side(audit, own, name), Side(audit, runtime), allowed)


def _refusal(audit: Audit, runtime: RunningRuntime, is_named: bool) -> Finding:
    crashed = bool(runtime.load_failure and runtime.load_failure.kind != "raised")
    before, _, start = runtime.setup.rpartition("\nruntime = ")
    return LOAD_FAILS(
        f"{runtime.name} {runtime.version} {'crashes on' if crashed else 'refuses'} the files, so it cannot serve this "
        f"model: {runtime.refusal}",
        fix=advice(audit, runtime, lambda other: True),
        severity=Severity.ERROR if crashed or is_named else Severity.WARNING,
        subjects=[runtime.name],
        at=Location(runtime.file) if runtime.file else audit.template_location,
        script=f"{before}\n{printing(runtime.name, start, raises=True)}",
    )
