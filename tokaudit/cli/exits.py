"""Turns every way a command can end into one message and an exit code."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from tokaudit.cli.streams import complain
from tokaudit.core.errors import TokauditError, Unavailable, UsageError
from tokaudit.core.masking import masked

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Stopped(KeyboardInterrupt):
    """A signal, raised as Ctrl-C is, so that the same code ends workers and removes temporary folders."""

    def __init__(self, number: int) -> None:
        self.number = number


def unwind_on_signals() -> None:
    for number in _STOP_SIGNALS:
        # `nohup` asks for SIGHUP to stay ignored.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)


def _stop(number: int, frame: FrameType | None) -> None:
    # A closing terminal sends SIGHUP twice, and the second must not cut the clean-up short.
    for other in _STOP_SIGNALS:
        signal.signal(other, lambda number, frame: None)
    raise Stopped(number)


@contextmanager
def clean_exit() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        complain("Interrupted.")
        raise SystemExit(128 + (interrupt.number if isinstance(interrupt, Stopped) else signal.SIGINT)) from None
    except TokauditError as error:
        complain(str(error))
        raise SystemExit(2 if isinstance(error, UsageError | Unavailable) else 3) from None
    except Exception as error:
        complain(
            f"Stopped by an unexpected {type(error).__name__} at {_origin(error)}: {masked(str(error))}. "
            "There is no verdict. If this happens again, report it with the command that you ran."
        )
        raise SystemExit(3) from None


def _origin(error: Exception) -> str:
    from traceback import extract_tb

    frame = extract_tb(error.__traceback__)[-1]
    return f"{Path(frame.filename).name}:{frame.lineno}"
