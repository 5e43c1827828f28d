"""A change to one of the target's files, which mends a finding."""

import json
from dataclasses import dataclass
from enum import Enum
from typing import Any


class _Absent(Enum):
    DELETE = "delete"


DELETE = _Absent.DELETE
FLAGS = ("reframes", "preserves", "on_request")


@dataclass(frozen=True)
class Edit:
    """Sets the value at `keys` in a JSON file, or with no value deletes that key. What holds it must exist.

    With no keys, the value is the new text of the whole file.
    """

    file: str
    keys: tuple[str | int, ...]
    value: Any = DELETE
    drops: tuple[str, ...] = ()
    """The tokens that it takes out of the vocabulary. `fix` rejects an edit that moves or drops any other."""
    reframes: bool = False
    """Whether it is meant to change the ids around every text, which `fix` otherwise rejects."""
    preserves: bool = False
    """Whether it only writes down what held before another edit. Its setting may then not change."""
    on_request: bool = False
    """Whether it changes how sound input encodes, so that `fix` applies it only where `--select` names the kind."""

    @property
    def deletes(self) -> bool:
        """Whether it has no value, and so removes the key."""
        return self.value is DELETE

    def __str__(self) -> str:
        if not self.keys:
            return f"rewrite {self.file}"
        name = ".".join(map(str, self.keys))
        action = f"delete {name}" if self.deletes else f"set {name} to {json.dumps(self.value)}"
        return f"{action} in {self.file}"
