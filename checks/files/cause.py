"""Why a tokenizer does not load, in the terms of its own files."""

from dataclasses import dataclass

from tokaudit import Location


@dataclass(frozen=True)
class Cause:
    what: str
    """A clause, to which ", so the tokenizer does not load" can be joined."""
    fix: str
    at: Location
