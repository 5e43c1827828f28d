"""Starts the import of transformers before tokaudit's own imports, since an audit waits longest for it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from tokaudit.core.errors import Blocked

if TYPE_CHECKING:
    from tokaudit.programs.launcher import Launcher

_NO_USE = {"-h", "--help", "--static", "--transformers", "--python", "--from", "--dask"}


@contextmanager
def head_start(arguments: Sequence[str]) -> Iterator["Launcher | None"]:
    """The arguments are not parsed yet, so this is a guess. A wrong one costs only time."""
    launcher = None
    with ExitStack() as stack:
        if (
            arguments[1:]
            and arguments[0] in ("check", "diff", "fix")
            and _NO_USE.isdisjoint(a.partition("=")[0] for a in arguments)
        ):
            from tokaudit.core.tempdirs import private_root
            from tokaudit.programs.launcher import LIBRARIES, Launcher

            with suppress(Blocked, OSError):  # The audit meets the same, and reports it.
                launcher = Launcher(LIBRARIES, stack.enter_context(private_root()))
                stack.callback(launcher.close)
        yield launcher
