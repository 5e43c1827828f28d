"""Reads the value of `--runtime`."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tokaudit.core.errors import UsageError

if TYPE_CHECKING:
    from tokaudit.programs.worker.inference.declaration import InferenceRuntime

_VERSION = re.compile(r"\d[0-9a-z.+-]{0,39}", re.ASCII)
"""Nothing but a version gets through to an installer, since a config may name it."""


class Named(NamedTuple):
    declaration: "InferenceRuntime"
    pin: str | None
    is_named: bool
    environment: str | None = None
    """The user's own, as in `vllm=.venv`."""


def named_runtimes(given: Sequence[str]) -> list[Named]:
    """In the order of their registration. Raises UsageError."""
    if not given:
        return []
    from tokaudit.programs.worker.inference import INFERENCE_RUNTIMES
    from tokaudit.programs.worker.inference.declaration import Environment

    known = {_spelling(name): name for name in INFERENCE_RUNTIMES}
    pins: dict[str, str | None] = {}
    paths = {}
    for each in (each for each in given if each.lower() != "all"):
        path = environment_in(each)
        name, pinned, version = (part.strip() for part in each.removesuffix(f"={path}").lower().partition("=="))
        if not (found := known.get(_spelling(name))):
            raise UsageError(
                f"There is no runtime named {each!r}. --runtime takes all, or NAME or NAME==VERSION of: "
                f"{', '.join(INFERENCE_RUNTIMES)}."
            )
        if pinned and not _VERSION.fullmatch(version):
            raise UsageError(f"{each!r} pins no version. Write it as in vllm==0.36.0.")
        if version and pins.get(found) not in (None, version):
            raise UsageError(f"--runtime names two versions of {found}. Audit under one at a time.")
        if path and not isinstance(INFERENCE_RUNTIMES[found].source, Environment):
            raise UsageError(f"{found} takes no environment. To pin a version, write {found}==VERSION.")
        pins[found], paths[found] = version or pins.get(found), path
    everything = "all" in map(str.lower, given)
    wanted = (name for name in INFERENCE_RUNTIMES if everything or name in pins)
    return [Named(INFERENCE_RUNTIMES[name], pins.get(name), name in pins, paths.get(name)) for name in wanted]


def environment_in(given: str) -> str | None:
    """The path in `NAME=PATH`."""
    return found[1] if (found := re.fullmatch(r"[\w.-]+=([^=].*)", given)) else None


def _spelling(name: str) -> str:
    """`llama-cpp` and `mistralrs` are the names of their packages."""
    return re.sub(r"[._-]", "", name)
