"""What a check is, and where checks come from: entry points and `--plugin` files."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tokaudit.catalog.failure_kinds import FAILURE_KINDS
from tokaudit.catalog.guard import guarded, plugin_code
from tokaudit.catalog.kinds import Kind
from tokaudit.core.errors import Blocked, UsageError
from tokaudit.core.finding import Finding
from tokaudit.core.options import NAMES

if TYPE_CHECKING:
    from tokaudit.facts.audit import Audit

ENTRY_POINT = "tokaudit.checks"
BUILT_IN = "tokaudit_checks"
GROUPS = ("core", "catalogue", "security", "plugin")

Function = Callable[["Audit"], Iterable[Finding] | None]
Headline = Callable[[Mapping[str, Any]], str | None]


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
    SERVER = "server"
    """Skipped without `--server`."""
    RUNTIME = "runtime"
    """Skipped without `--runtime`."""
    CORPUS = "corpus"
    """Skipped without `--corpus`. With it, blocked where `--static` or a lone template keeps the check from running."""
    WEIGHTS = "weights"
    """It reads `audit.weights`, whose values are in no cache key, so it runs anew for each model that has some."""


@dataclass(frozen=True)
class Check:
    """What `@check` makes of a function."""

    id: str
    function: Function
    needs: frozenset[Need]
    group: str
    """`core`, `catalogue`, `security` (run only under that profile) or `plugin`."""
    doc: str
    kinds: tuple[Kind, ...] = ()
    """Those that it declares."""
    reads: frozenset[str] = frozenset()
    """Options that are a usage error unless a check that reads them is selected."""
    headline: Headline | None = None
    on_template: bool = False
    """Whether it also runs on a chat template that has no tokenizer."""
    is_plugin: bool = False
    """Whether it is not built in. It may then read anything, so its result is never cached."""
    each_file: Callable[["Audit", int], object] | None = None
    """What it passes to `audit.over_corpus`, which a cluster can then work out beforehand."""

    @property
    def all_kinds(self) -> tuple[Kind, ...]:
        """Its own kinds, then those that any check reports when the tokenizer fails on an input."""
        return (*self.kinds, *FAILURE_KINDS)

    def kind(self, name: str) -> Kind | None:
        """The declaration of a finding's kind. `crash:KeyError` is of the kind `crash`."""
        return next((kind for kind in self.all_kinds if kind.name == name.partition(":")[0]), None)

    @property
    def summary(self) -> str:
        """The first paragraph of `doc`."""
        return " ".join(self.doc.partition("\n\n")[0].split())

    @property
    def static(self) -> bool:
        """Whether it runs with `--static`."""
        return self.needs <= {Need.CORPUS}


def check(
    id: str,
    *,
    needs: Iterable[Need] = (),
    group: str = "plugin",
    kinds: Iterable[Kind] = (),
    reads: Iterable[str] = (),
    headline: Headline | None = None,
    on_template: bool = False,
    each_file: Callable[["Audit", int], object] | None = None,
) -> Callable[[Function], Check]:
    """Make a check of a function that takes an Audit and yields findings.

    Its docstring, in Markdown, is its manual, and the first paragraph its summary. `reads` names the options that it
    exists to use, such as `gguf`. `headline` turns its measures into a line for a report with nothing wrong.
    With `on_template` it also runs on a chat template alone, where `audit.tokenizer` only renders.
    `each_file` is the work that it gives to `audit.over_corpus`, so that `--dask` can spread that over its workers.
    """
    if not isinstance(id, str) or not re.fullmatch(r"[a-z][a-z0-9]*(?:[-.][a-z0-9]+)*", id):
        raise UsageError(f'A check needs an id in lower case, as in @check("house-rule"), not {id!r}.')
    if group not in GROUPS:
        raise UsageError(f"The group of {id} must be one of {', '.join(GROUPS)}.")
    listed = list(needs) if isinstance(needs, Iterable) else []
    if isinstance(needs, Need) or not all(isinstance(need, Need) for need in listed):
        raise UsageError(f"The needs of {id} must be a list of Need, as in needs=[Need.TOKENIZER].")
    declared = tuple(kinds) if isinstance(kinds, Iterable) else (kinds,)
    if not all(isinstance(kind, Kind) for kind in declared) or len({kind.name for kind in declared}) < len(declared):
        raise UsageError(f"The kinds of {id} must be a list of Kind, each with a name of its own.")
    if not (options := frozenset(reads)) <= {*NAMES}:
        raise UsageError(f'What {id} reads must be a list of options, as in reads=["gguf"].')
    return lambda function: Check(
        *(id, function, frozenset(listed), group, inspect.getdoc(function) or id, declared, options, headline),
        on_template=on_template,
        each_file=each_file,
    )


def as_plugin(each: Check) -> Check:
    """The check, kept from printing to stdout and from yielding what a report cannot hold."""
    remake = check(
        each.id, needs=each.needs, group=each.group, kinds=each.kinds, reads=each.reads, headline=each.headline
    )
    return replace(remake(guarded(each.function)), doc=str(each.doc), on_template=each.on_template, is_plugin=True)


@dataclass(frozen=True)
class _Unloaded:
    """The function of a check that stands in for a plugin which did not load, so that no audit passes without it."""

    reason: str

    def __call__(self, audit: "Audit") -> None:
        raise Blocked(self.reason)


@cache
def installed_checks() -> dict[str, Check]:
    """Id -> check, in the order in which they run: the built-in ones first."""
    from importlib.metadata import entry_points

    found: dict[str, Check] = {}
    for entry in sorted(entry_points(group=ENTRY_POINT), key=lambda entry: (entry.value != BUILT_IN, entry.name)):
        try:
            with plugin_code():
                held = _checks_in(entry.load())
                held = held if entry.value == BUILT_IN else list(map(as_plugin, held))
            found |= _new(held, found)
        except Exception as error:
            package = entry.dist.name if entry.dist else entry.value
            reason = f"The plugin {entry.value} did not load: {_said(error)}. Mend it, or uninstall {package}."
            found |= _stand_in(entry.name, reason, found)
    if not found:
        raise UsageError("No check is installed. Install tokaudit with pip, which registers the built-in ones.")
    return found


def available_checks(plugins: Sequence[str] = ()) -> dict[str, Check]:
    """The installed checks, then those of these Python files."""
    found = dict(installed_checks())
    for path, name in {_resolved(name): name for name in plugins}.items():
        try:
            source = path.read_bytes()
        except OSError as error:
            raise UsageError(f"Cannot read the plugin {name}: {error.strerror}. Give --plugin a .py file.") from error
        try:
            held = _run_file(path, source)
            if isinstance(held, str):
                found |= _stand_in(path.stem, f"The plugin {name} did not load: {held}. Mend it.", found)
            else:
                found |= _new(held, found)
        except UsageError as error:
            raise UsageError(f"Cannot use the plugin {name}. {error}") from error
    return found


def find_check(id: str, plugins: Sequence[str] = ()) -> Check:
    checks = available_checks(plugins)
    if id in checks:
        return checks[id]
    from difflib import get_close_matches

    guess = "".join(f" Did you mean {close}?" for close in get_close_matches(id, checks, n=1))
    unloaded = "".join(f" {each.function.reason}" for each in checks.values() if isinstance(each.function, _Unloaded))
    raise UsageError(f"There is no check named {id}.{guess} `tokaudit checks` lists them.{unloaded}")


def find_kind(check: Check, name: str) -> Kind:
    if kind := check.kind(name):
        return kind
    from difflib import get_close_matches

    names = [kind.name for kind in check.all_kinds]
    guess = "".join(f" Did you mean {check.id}/{close}?" for close in get_close_matches(name, names, n=1))
    raise UsageError(f"{check.id} has no kind named {name!r}.{guess} `tokaudit explain {check.id}` lists them.")


def _resolved(name: str) -> Path:
    try:
        return Path(name).expanduser().resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"Cannot find the plugin {name}: {_said(error)}. Give --plugin a .py file.") from error


@cache
def _run_file(path: Path, source: bytes) -> list[Check] | str:
    """The file's checks, or what it raised. Its folder stays off `sys.path`: it may be the repository under audit."""
    try:
        code = compile(source, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"It is not valid Python in UTF-8: {_said(error)}. Mend it, or save it as UTF-8.") from error
    module = ModuleType(f"tokaudit_plugin_{path.stem.replace('.', '_')}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # A dataclass looks up its module.
    try:
        with plugin_code():
            exec(code, vars(module))
            return list(map(as_plugin, _checks_in(module)))
    except UsageError:
        raise
    except Exception as error:
        from traceback import walk_tb

        lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == str(path)]
        return _said(error) + "".join(f" (line {line})" for line in lines[-1:])


def _checks_in(source: Any) -> list[Check]:
    """The checks that an entry point names: a check, a list, or a module's `CHECKS` or else all that it holds."""
    if isinstance(source, ModuleType):
        source = getattr(source, "CHECKS", [each for each in vars(source).values() if isinstance(each, Check)])
    held = list(source) if isinstance(source, Iterable) else [source]
    if strays := [getattr(each, "__name__", type(each).__name__) for each in held if not isinstance(each, Check)]:
        raise UsageError(f'It lists {strays[0]}, which is no check. Put @check("an-id") above each function.')
    return held


def _new(held: Iterable[Check], known: Mapping[str, Check]) -> dict[str, Check]:
    """A plugin's own checks. It may have imported others."""
    found = dict(known)
    for each in held:
        if inspect.unwrap(found.setdefault(each.id, each).function) is not inspect.unwrap(each.function):
            raise UsageError(f"Another check has the id {each.id}. Rename this one.")
    if len(found) == len(known):
        raise UsageError('It holds no check of its own. Put @check("an-id") above a function.')
    return {id: each for id, each in found.items() if id not in known}


def _stand_in(name: str, reason: str, known: Mapping[str, Check]) -> dict[str, Check]:
    id = "-".join(["plugin", *re.findall("[a-z0-9]+", name.lower())])
    while id in known:
        id += "-2"
    return {id: Check(id, _Unloaded(reason), frozenset(), "plugin", reason)}


def _said(error: Exception) -> str:
    text = " ".join(str(error).split())[:300].rstrip(".")
    return text if isinstance(error, UsageError) else ": ".join(filter(None, [type(error).__name__, text]))
