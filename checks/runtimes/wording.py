"""How a finding on a runtime, a server or the user's command is worded."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tokaudit import Finding, Kind, Location, Witness
from tokaudit.programs.served import Served

SAME_FILES = "Start the server from this repository at this revision, or convert its model again."
MEND_COMMAND = "Mend your implementation. The snippet that -v shows has the lines to pipe into it."


def about(
    program: Served, kind: Kind, what: str, witness: Witness | None, subjects: Iterable[object] = (), **fields: Any
) -> Finding:
    """`what` follows the program's name."""
    shown = witness and replace(witness, decoded={path: program.redact(text) for path, text in witness.decoded.items()})
    fields.setdefault("at", Location(program.file) if program.file else None)
    if program.name == "command" and fields.get("severity", kind.severity) != "note":
        fields["fix"] = MEND_COMMAND
    return kind(f"{program.title} {what}", subjects=list(subjects) or [program.class_name], witness=shown, **fields)
