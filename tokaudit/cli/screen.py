"""The spinner, a fleet's bar and the one question that an audit may ask, on a terminal."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from tokaudit.core.masking import masked
from tokaudit.report.formats.visible import defused, visible

if TYPE_CHECKING:
    import rich.progress


class Screen:
    def __init__(self, targets: int) -> None:
        self._console = Console(stderr=True)
        self._spinner = Spinner("line" if self._console.options.ascii_only else "dots")
        self._bar = _bar(self._console, targets) if targets > 1 else None
        shown = Group(self._spinner, self._bar) if self._bar else self._spinner
        self._live = Live(shown, console=self._console, transient=True, redirect_stdout=False)

    def start(self) -> None:
        if not self._console.is_dumb_terminal:
            self._live.start()

    def stop(self) -> None:
        # The terminal may have hung up, and what is being raised matters more.
        with suppress(OSError):
            self._live.stop()

    def show(self, stage: str) -> None:
        self._spinner.update(text=self._safe(masked(stage)))

    def advance(self) -> None:
        if self._bar:
            self._bar.advance(self._bar.task_ids[0])

    def ask(self, question: str) -> bool:
        self._live.stop()
        self._console.print(self._safe(f"{question} [y/N] "), end="", soft_wrap=True)
        answer = sys.stdin.buffer.readline()
        if not answer.endswith(b"\n"):
            self._console.line()
        self.start()
        return answer.strip().lower() in (b"y", b"yes")

    def _safe(self, text: str) -> Text:
        return Text(defused(visible(text, self._console.encoding)))


def _bar(console: Console, targets: int) -> "rich.progress.Progress":
    from rich import progress

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), "targets", progress.TimeElapsedColumn()
    bar = progress.Progress(*columns, console=console)
    bar.add_task("", total=targets)
    return bar
