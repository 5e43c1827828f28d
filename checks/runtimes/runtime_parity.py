from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tokaudit import Audit, Blocked, Finding, Kind, Location, Need, Severity, Skip, check, printing
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.side import Side

from . import prompts, texts
from .avoiding import advice
from .cells import Cell

if TYPE_CHECKING:
    from tokaudit import RequestedRuntime, RunningRuntime

COLUMNS = ("ids", "decoding", "template")

LOAD_FAILS = Kind(
    "load-fails",
    Severity.ERROR,
    "A runtime refuses the files or crashes on them, so it cannot serve the model.",
    "Report the files to the runtime's maintainers, and say in the model card that it is not supported.",
    detail="A warning where only `all` asks for the runtime and it refuses without crashing.",
)
KINDS = (LOAD_FAILS, *texts.KINDS, *prompts.KINDS)


@check(
    "runtime-parity",
    needs=[Need.TOKENIZER, Need.RUNTIME],
    group="catalogue",
    kinds=KINDS,
    reads=["runtime", "gguf"],
    on_template=True,
)
def runtime_parity(audit: Audit) -> Iterator[Finding]:
    """Each runtime that `--runtime` names gives the ids, the text and the prompts that the repository does.

    A model is trained with one tokenizer and served by reimplementations of it. Where one differs, the model gets ids
    or prompts that it was not trained on, and the only sign is worse answers.

    The real runtime is started on the repository's own files, and sent the corpora, random texts, the control tokens
    and conversations with and without tools. A difference on ordinary text is an error even where the fault is the
    runtime's, since the user asked about it. A runtime that cannot be installed or started blocks the check, and so
    does one that is named and reads none of the files.
    """
    if audit.tokenizer.traits.encodes:
        audit.require_steady_ids()
    rows: list[dict[str, Any]] = []
    unfinished = []
    audit.measure(runtimes=rows)
    for done, requested in enumerate(audit.runtimes):
        name = requested.declaration.name
        audit.progress(f"runtimes: {name}", done, len(audit.runtimes))
        row: dict[str, Any] = {"name": name, "version": ""}
        rows.append(row)
        rest = Cell("skip", "")
        try:
            with requested.running() as runtime:
                row |= {"version": runtime.version, "confinement": runtime.confinement}
                if runtime.refusal:
                    rest = Cell.of([refusal := _refusal(audit, requested, runtime)], "does not load")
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


def _compared(audit: Audit, runtime: "RunningRuntime", row: dict[str, Any]) -> Iterator[Finding]:
    own = audit.tokenizer
    # The library that defines what the runtime's file means is right too.
    readings = [each for each in audit.others.values() if each.file and each.file == runtime.file]
    name = own.name if own.name != runtime.name else f"{own.name} library"
    pair = Comparison(Side(audit, own, name), Side(audit, runtime), Allowances(ties=True, readings=readings))
    for column, compare in zip(COLUMNS, (texts.ids, texts.decoding, prompts.prompts), strict=True):
        findings, cell = compare(audit, runtime, pair)
        row[column] = cell._asdict()
        yield from findings


def _refusal(audit: Audit, requested: "RequestedRuntime", runtime: "RunningRuntime") -> Finding:
    crashed = bool(runtime.load_failure and runtime.load_failure.kind != "raised")
    before, _, start = runtime.setup.rpartition("\nruntime = ")
    return LOAD_FAILS(
        f"{runtime.name} {runtime.version} {'crashes on' if crashed else 'refuses'} the files, so it cannot serve this "
        f"model: {runtime.refusal}",
        fix=advice(audit, runtime, lambda other: True),
        severity=Severity.ERROR if crashed or requested.is_named else Severity.WARNING,
        subjects=[runtime.name],
        at=Location(runtime.file) if runtime.file else audit.template_location,
        script=f"{before}\n{printing(runtime.name, start, raises=True)}",
    )
