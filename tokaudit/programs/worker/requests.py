"""Notes which files a loader looks for and opens while it loads."""

import builtins
import contextlib
import functools
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

MOST_REQUESTS = 2_000
# No audit event comes of asking whether a file exists, and an audit hook would slow every later request.
_WATCHED = ((os, "stat"), (os, "listdir"), (os, "scandir"), (builtins, "open"), (io, "open"))


@contextlib.contextmanager
def watching_requests(root: str, name: str, report: Callable[[list[tuple[str, str]]], None]) -> Iterator[None]:
    """Reports (`ask` or `open`, a name in the repository) and (`stray`, a path from the working folder).

    The repository is at `root`/`name`, and linked as `name` in the working folder.
    """
    homes = (f"{name}/", f"{Path(root, name).as_posix()}/", f"{(Path.cwd() / name).as_posix()}/")
    seen: dict[tuple[str, str], None] = {}

    def note(action: str, given: Any) -> None:
        path = Path(os.path.normpath(os.fsdecode(given))).as_posix()
        if home := next((home for home in homes if path.startswith(home)), None):
            seen[action, path.removeprefix(home)] = None
        elif not os.path.isabs(path) and not path.startswith(".modules"):  # noqa: PTH117
            seen["stray", path] = None

    def watched(function: Any, action: str) -> Any:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            given = arguments[0] if arguments else keywords.get("file", keywords.get("path"))
            if not isinstance(given, str | bytes | os.PathLike) or len(seen) >= MOST_REQUESTS:
                return function(*arguments, **keywords)
            note("ask", given)
            result = function(*arguments, **keywords)
            if action == "open":
                note("open", given)
            return result

        return call

    originals = [(module, attribute, getattr(module, attribute)) for module, attribute in _WATCHED]
    for module, attribute, function in originals:
        setattr(module, attribute, watched(function, attribute))
    try:
        yield
    finally:
        for module, attribute, function in originals:
            setattr(module, attribute, function)
        report([*seen])
