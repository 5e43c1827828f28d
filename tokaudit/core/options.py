"""The plain-data request that, with a snapshot, decides an audit's result."""

import os
import re
import shlex
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import TYPE_CHECKING

from tokaudit.core.errors import UsageError
from tokaudit.core.finding import Severity

if TYPE_CHECKING:
    from tokaudit.source.corpus.reading import Corpus

LATEST = "latest"
RELEASE = re.compile(r"\d{1,4}\.\d{1,4}(?:\.\d{1,4}(?:(?:a|b|rc|\.post|\.dev)\d{1,4})?)?", re.ASCII)
"""Nothing but a number gets through to the installer, since a config may name it."""
_POSITIVE: dict[str, tuple[tuple[type[float], ...], str]] = {
    "vocab_size": ((int,), "the number of embedding rows"),
    "max_length": ((int,), "the number of tokens at which training cuts a row"),
    "timeout": ((int, float), "in seconds"),
    "jobs": ((int,), "the number of targets to audit at once"),
}
_TEXTS = {
    "server": "a URL, such as http://127.0.0.1:8000",
    "server_model": "the name of a served model",
    "command": "a program and its arguments, in one pair of quotes",
    "dask": "the address of a scheduler, such as tcp://127.0.0.1:8786",
}
_EXCLUSIVE = {
    ("trust_remote_code", "no_remote_code"): (
        "--trust-remote-code and --no-remote-code exclude each other. Give one of them."
    ),
    ("transformers", "python"): "--transformers builds environments, and --python uses one of yours. Give one of them.",
    ("dask", "command"): "--command runs on this machine, and --dask on others. Use --jobs in place of --dask.",
    ("dask", "jobs"): "With --dask the cluster's workers are the jobs. Leave out --jobs.",
}
_NEED_A_TOKENIZER = {
    "deep": "nothing to search",
    "scan_weights": "no tokens to rank",
    **dict.fromkeys(("transformers", "python", "server", "runtime", "command"), "nothing to do"),
}


@dataclass(frozen=True)
class TemplateFile:
    """A chat template that the user names."""

    name: str
    content: bytes
    path: str | None = None
    """Where it can be read again, which a pipe cannot."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `tokaudit check`, under the same names."""

    revision: str | None = None
    subfolder: str | None = None
    offline: bool = False
    vocab_size: int | None = None
    base: str | None = None
    since: str | None = None
    follow_symlinks: bool = False
    template: str | None = None

    select: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    profile: str | None = None
    static: bool = False
    deep: bool = False
    scan_weights: bool = False
    seed: int = 0
    corpus: tuple[str, ...] = ()
    max_length: int | None = None
    plugin: tuple[str, ...] = ()

    fail_on: Severity = Severity.ERROR
    config: str | None = None
    baseline: str | None = None
    write_baseline: str | None = None
    no_ignores: bool = False
    ignore_inherited: bool = False

    trust_remote_code: bool = False
    no_remote_code: bool = False
    timeout: float | None = None

    transformers: tuple[str, ...] = ()
    python: str | None = None
    gguf: str | None = None
    server: str | None = None
    server_model: str | None = None
    runtime: tuple[str, ...] = ()
    command: str | None = field(default=None, repr=False)

    jobs: int | None = None
    no_cache: bool = False
    dask: str | None = None

    corpus_content: "Corpus | None" = field(default=None, repr=False)
    """What the files of `corpus` hold, once they are read. It is no option of the command."""
    template_content: TemplateFile | None = field(default=None, repr=False)
    """The same for `template`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "transformers", _releases(self.transformers))
        for name in ("select", "skip", "runtime"):
            object.__setattr__(self, name, _comma_separated(getattr(self, name)))
        for name in ("corpus", "plugin"):
            given = getattr(self, name)
            paths = [given] if isinstance(given, str | os.PathLike) else given
            object.__setattr__(self, name, tuple(_path(name, path) for path in paths or ()))
        for name in ("config", "baseline", "write_baseline", "python", "gguf", "template"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, _path(name, path))
        for name in ("vocab_size", "max_length"):
            if isinstance(size := getattr(self, name), Integral):  # Such as NumPy's, which JSON cannot hold.
                object.__setattr__(self, name, int(size))
        self._check_values()
        object.__setattr__(self, "fail_on", Severity(self.fail_on))
        self._check_combinations()

    def _check_values(self) -> None:
        if self.fail_on not in list(Severity):
            raise UsageError(f"--fail-on takes error, warning or note, not {self.fail_on!r}.")
        if self.profile not in (None, "security"):
            raise UsageError(f"--profile takes security, not {self.profile!r}.")
        if not isinstance(self.seed, int):
            raise UsageError("--seed is a whole number.")
        for name, (kinds, meaning) in _POSITIVE.items():
            value = getattr(self, name)
            if value is not None and (isinstance(value, bool) or not (isinstance(value, kinds) and value > 0)):
                raise UsageError(f"{_flag(name)} is {meaning}. Give a positive number.")
        for name, meaning in _TEXTS.items():
            if (value := getattr(self, name)) is not None and not (isinstance(value, str) and value.strip()):
                raise UsageError(f"{_flag(name)} takes {meaning}.")
        try:
            shlex.split(self.command or "")
        except ValueError as error:
            raise UsageError(f"--command cannot be split into words: {error}. Quote it as for a shell.") from None
        if self.server:
            from tokaudit.core.server_address import parse_address

            parse_address(self.server)

    def _check_combinations(self) -> None:
        for (one, other), why in _EXCLUSIVE.items():
            if getattr(self, one) and getattr(self, other):
                raise UsageError(why)
        for name, lack in _NEED_A_TOKENIZER.items():
            if self.static and getattr(self, name):
                raise UsageError(f"--static loads no tokenizer, so {_flag(name)} has {lack}. Give one of them.")
        if self.server_model and not self.server:
            raise UsageError("--server-model picks one of a server's models. Name the server with --server URL.")

    def selects(self, check: str) -> bool:
        """Whether `select` and `skip` let this check through, or given as `CHECK/KIND`, that kind of it."""
        id, _, kind = check.partition("/")
        names = {id, check, f"{id}/{kind.partition(':')[0]}"}
        if not names.isdisjoint(self.skip):
            return False
        return not self.select or (not names.isdisjoint(self.select) if kind else self.names(id))

    def names(self, check: str) -> bool:
        """Whether `select` names this check, or one of its kinds."""
        return any(each.partition("/")[0] == check for each in self.select)


NAMES = tuple(each.name for each in fields(Options) if not each.name.endswith("_content"))
"""The options that a user can give."""


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _path(option: str, value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path or "\0" in path:
        raise UsageError(f"{_flag(option)} takes the path of a file, not {value!r}.")
    return path


def _releases(given: object) -> tuple[str, ...]:
    values = given if isinstance(given, list | tuple) else [given]
    names = _comma_separated(tuple(map(str, values))) if all(isinstance(value, str) for value in values) else ()
    wrong = [name for name in names if name != LATEST and not RELEASE.fullmatch(name)]
    if wrong or (values and not names):
        shown = wrong[0] if wrong else values[0]
        raise UsageError(f"--transformers takes releases, such as 4.57.6,5.14,latest, not {shown!r}.")
    return tuple(dict.fromkeys(names))


def _comma_separated(values: str | tuple[str, ...]) -> tuple[str, ...]:
    joined = values if isinstance(values, str) else ",".join(values)
    return tuple(name for part in joined.split(",") if (name := part.strip()))
