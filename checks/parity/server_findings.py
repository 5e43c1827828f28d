"""How a finding on a server is worded."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tokaudit import Finding, Kind, Witness

if TYPE_CHECKING:
    from tokaudit import Server

SAME_FILES = "Start the server from this repository at this revision, or convert its model again."


def about(
    server: "Server", kind: Kind, what: str, witness: Witness | None, subjects: Iterable[object] = (), **fields: Any
) -> Finding:
    """`what` follows the server's name. A text that it decoded may echo its token."""
    shown = witness and replace(witness, decoded={path: server.redact(text) for path, text in witness.decoded.items()})
    return kind(
        f"{server.name} at {server.url} {what}", subjects=list(subjects) or [server.name], witness=shown, **fields
    )
