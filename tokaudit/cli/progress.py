"""The spinner, a fleet's bar and the one question that an audit may ask. All are only for terminals."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from tokaudit.cli.streams import is_terminal
from tokaudit.render.visible import defused, visible

if TYPE_CHECKING:
    import rich.progress


class Progress:
    def __init__(self, stage: str, targets: int = 1) -> None:
        self._console = Console(stderr=True)
        self._spinner = Spinner("line" if self._console.options.ascii_only else "dots")
        self._bar = _bar(self._console, targets) if targets > 1 else None
        shown = Group(self._spinner, self._bar) if self._bar else self._spinner
        self._live = Live(shown, console=self._console, transient=True, redirect_stdout=False)
        self._spins = is_terminal(sys.stderr) and not self._console.is_dumb_terminal
        # Decided now, because the spinner puts a proxy in place of stderr.
        self._can_ask = is_terminal(sys.stdin) and is_terminal(sys.stderr)
        self.show(stage)

    def __enter__(self) -> Self:
        if self._spins:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        # The terminal may have hung up, and what is being raised matters more.
        with suppress(OSError):
            self._live.stop()

    def show(self, stage: str) -> None:
        self._spinner.update(text=self._safe(stage))

    def advance(self, target: str) -> None:
        if self._bar:
            self._bar.advance(self._bar.task_ids[0])
        self.show(f"{target}: done")

    @property
    def confirm(self) -> Callable[[str], bool] | None:
        """Asks a yes-or-no question, or is None where nobody could answer."""
        return self._ask if self._can_ask else None

    def _ask(self, question: str) -> bool:
        self._live.stop()
        self._console.print(self._safe(f"{question} [y/N] "), end="", soft_wrap=True)
        answer = sys.stdin.buffer.readline()
        if not answer.endswith(b"\n"):
            self._console.line()
        self.__enter__()
        return answer.strip().lower() in (b"y", b"yes")

    def _safe(self, text: str) -> Text:
        return Text(defused(visible(text, self._console.encoding)))


def _bar(console: Console, targets: int) -> "rich.progress.Progress":
    from rich import progress

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), "targets", progress.TimeElapsedColumn()
    bar = progress.Progress(*columns, console=console)
    bar.add_task("", total=targets)
    return bar
