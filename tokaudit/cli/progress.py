"""What an audit shows and asks while it runs. Without a terminal that is nothing, and rich is not imported."""

import sys
from collections.abc import Callable
from typing import Self

from tokaudit.cli.streams import is_terminal
from tokaudit.core.wording import Announcement


class Progress:
    def __init__(self, stage: str, targets: int = 1) -> None:
        self._screen = None
        self.confirm: Callable[[str], bool] | None = None
        """Asks a yes-or-no question, or is None where nobody could answer."""
        if is_terminal(sys.stderr):
            from tokaudit.cli.screen import Screen

            self._screen = Screen(targets)
            self.confirm = self._screen.ask if is_terminal(sys.stdin) else None
        self.show(stage)

    def __enter__(self) -> Self:
        if self._screen:
            self._screen.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._screen:
            self._screen.stop()

    def show(self, stage: str) -> None:
        if self._screen:
            self._screen.show(stage)
        elif isinstance(stage, Announcement):
            print(stage, file=sys.stderr, flush=True)

    def advance(self, target: str) -> None:
        if self._screen:
            self._screen.advance()
        self.show(f"{target}: done")
