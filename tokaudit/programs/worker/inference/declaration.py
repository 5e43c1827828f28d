"""What an inference runtime declares: where it comes from, what it reads, and how it differs by design."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..runtime import Repository, Traits, served


class DoesNotApply(Exception):
    """The repository has nothing that the runtime reads. The message follows the runtime's name."""


@dataclass(frozen=True)
class Wheel:
    """A distribution on PyPI, installed without its dependencies."""

    name: str
    version: str
    """The one that the tests run, and the default."""
    megabytes: int
    keep: str = ""
    """The only file of it that is needed, where the rest is large."""


@dataclass(frozen=True)
class Environment:
    """A distribution on PyPI that needs a Python of its own: the user's where there is one, else one that is built.

    Its driver has a static `prepare()`, which does the imports once for all workers, and takes `run_code`.
    """

    name: str
    version: str
    gigabytes: float
    """On disk, without what only a GPU needs."""
    extras: tuple[str, ...] = ()
    """What it imports and does not require."""


@dataclass(frozen=True)
class NodePackages:
    """Packages on npm. A pinned version is that of the first."""

    versions: Mapping[str, str]
    megabytes: int


@dataclass(frozen=True)
class Program:
    """One that the user installs, and that is found on PATH."""

    name: str
    install: str


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a runtime does with one repository."""

    file: str | None = None
    """Its vocabulary. None where it only renders chats."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The driver's, after the folder. A snippet holds them as literals."""
    renders: bool = False
    """Whether its template engine gets a template."""


@dataclass(frozen=True, kw_only=True)
class InferenceRuntime:
    """`plan` runs in tokaudit's own process and only reads. `driver` runs in a confined worker.

    A driver is a class that takes the folder and `Reading.arguments`, and has `encode(text)`, `decode(ids)` and
    `render(messages, **keywords)` as far as the runtime does, and `parsers()` and `parse(...)` where it reads a
    model's answers. Its source, with that of the helpers that it names, is the snippet of a finding. So it uses only
    the standard library and the runtime.
    """

    name: str
    source: Wheel | Environment | NodePackages | Program
    tracker: str
    """Where its bugs are reported."""
    plan: Callable[[Repository], Reading]
    driver: type
    grants: tuple[str, ...] = ()
    """What it cannot run without: `programs` to start one, `loopback` to listen, `pairs` for socket pairs."""
    environment: Mapping[str, str] = field(default_factory=dict)
    traits: Traits = field(default_factory=served)
    """With `adds_framing`, the driver's `encode` takes `add_special_tokens`."""
    traits_at: Callable[[str], Mapping[str, Any]] = lambda version: {}
    """Those that depend on the version that runs."""


def has_template(repository: Repository) -> bool:
    return any("tokenizer" in each.used_by for each in repository.declared.templates)


def require_tokenizer_file(repository: Repository) -> str:
    if "tokenizer.json" not in repository.files:
        raise DoesNotApply("reads tokenizer.json, which the target lacks. Save one with save_pretrained")
    return "tokenizer.json"
