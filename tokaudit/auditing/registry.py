"""What a check is, and which ones are installed."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tokaudit.errors import UsageError
from tokaudit.report.finding import Finding

if TYPE_CHECKING:
    from tokaudit.auditing.audit import Audit

ENTRY_POINT = "tokaudit.checks"
GROUPS = ("core", "catalogue", "security", "plugin")

Function = Callable[["Audit"], Iterable[Finding] | None]


class Need(Enum):
    """What a check cannot do without. One that needs nothing runs with `--static` too."""

    TOKENIZER = "tokenizer"
    """Skipped with `--static`, and blocked where the tokenizer did not load."""
    CHAT = "chat"
    """The same, and skipped where the tokenizer has no chat template."""
    RELOAD = "reload"
    """As TOKENIZER, and `audit.reloader` works in the background from the start of the audit."""
    DEEP = "deep"
    """Skipped without `--deep`."""


@dataclass(frozen=True)
class Check:
    id: str
    function: Function
    needs: frozenset[Need]
    group: str
    doc: str

    @property
    def summary(self) -> str:
        return " ".join(self.doc.partition("\n\n")[0].split())

    @property
    def static(self) -> bool:
        return not self.needs


def check(id: str, *, needs: Iterable[Need] = (), group: str = "plugin") -> Callable[[Function], Check]:
    """Make a check of a function that takes an Audit and yields findings. Its docstring, in Markdown, is its manual."""
    if not isinstance(id, str) or not re.fullmatch(r"[a-z][a-z0-9]*(?:[-.][a-z0-9]+)*", id):
        raise UsageError(f'A check needs an id in lower case, as in @check("house-rule"), not {id!r}.')
    if group not in GROUPS:
        raise UsageError(f"The group of {id} must be one of {', '.join(GROUPS)}.")
    listed = list(needs) if isinstance(needs, Iterable) else []
    if isinstance(needs, Need) or not all(isinstance(need, Need) for need in listed):
        raise UsageError(f"The needs of {id} must be a list of Need, as in needs=[Need.TOKENIZER].")
    return lambda function: Check(id, function, frozenset(listed), group, inspect.getdoc(function) or id)


@cache
def installed_checks() -> dict[str, Check]:
    """Id -> check, in the order in which they run."""
    from importlib.metadata import entry_points

    found: dict[str, Check] = {}
    for entry in sorted(entry_points(group=ENTRY_POINT), key=lambda entry: entry.name):
        try:
            source = entry.load()
        except Exception as error:
            said = f"{type(error).__name__}: {error}"
            raise UsageError(f"The checks in {entry.value} do not load ({said}). Mend or uninstall them.") from error
        for each in checks_in(source):
            if found.setdefault(each.id, each) is not each:
                raise UsageError(f"Two installed checks have the id {each.id}. Rename the one in {entry.value}.")
    if not found:
        raise UsageError("No check is installed. Install tokaudit with pip, which registers the built-in ones.")
    return {each.id: each for each in sorted(found.values(), key=lambda each: GROUPS.index(each.group))}


def checks_in(source: Any) -> Iterator[Check]:
    """The checks that an entry point names: a check, a list, or a module's `CHECKS` or else all that it holds."""
    if isinstance(source, ModuleType):
        source = getattr(source, "CHECKS", vars(source).values())
    return (each for each in (source if isinstance(source, Iterable) else [source]) if isinstance(each, Check))


def find_check(id: str) -> Check:
    if found := installed_checks().get(id):
        return found
    from difflib import get_close_matches

    guess = "".join(f" Did you mean {close}?" for close in get_close_matches(id, installed_checks(), n=1))
    raise UsageError(f"There is no check named {id}.{guess} `tokaudit checks` lists them.")
