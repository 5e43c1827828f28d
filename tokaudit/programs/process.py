"""The parent's end of one worker process: requests, the time limit, and how it ended."""

import signal
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from tokaudit.core.errors import Blocked
from tokaudit.core.tempdirs import DiskFull, is_disk_full, needing_room
from tokaudit.programs.clocks import POLL_SECONDS, AwakeClock, WorkerClock
from tokaudit.programs.launcher import CAN_FORK, Launcher
from tokaudit.programs.worker import wire

START_SECONDS = 60
REQUEST_SECONDS = 300
"""A request that stays within its processor time is given up after this long, unless --timeout allows more."""


class Died(Exception):
    """The worker crashed, hung or broke the protocol while it was on the input at `position`."""

    def __init__(
        self, message: str, position: int, kind: Literal["crash", "hang"] = "crash", exit_code: int | None = None
    ) -> None:
        super().__init__(message)
        self.position, self.kind, self.exit_code = position, kind, exit_code


class Stalled(Died):
    """The worker gave no reply, and did not use up its processor time. This machine may be to blame."""


class Garbled(Died):
    """The worker sent something that is no reply. It kept running meanwhile, so any input may be to blame."""

    def __init__(self, reason: object) -> None:
        super().__init__(f"its reply was unreadable: {reason}", 0)


class Process:
    @needing_room()
    def __init__(self, launcher: Launcher, folder: Path, readable: Sequence[Path], grants: Sequence[str] = ()) -> None:
        home = Path(tempfile.mkdtemp(dir=folder))
        self.scratch = home / "scratch"
        self.scratch.mkdir()
        # These lie outside the scratch folder, so a confined worker cannot swap them for something else.
        self._log, self._position, canary = home / "log", home / "position", home / "canary"
        self._position.write_bytes(wire.POSITION.pack(0))
        self.attempts = home / "attempts"
        self.attempts.touch()
        self._log.touch()
        canary.touch()
        files = {"scratch": self.scratch, "log": self._log, "position": self._position, "canary": canary}
        settings = {name: str(path) for name, path in (files | {"attempts": self.attempts}).items()}
        access = {"readable": [str(path) for path in readable], "grants": list(grants)}
        self._channel, self._pid, self._stop = launcher.start({**settings, **access})
        self._channel.settimeout(POLL_SECONDS)
        # A runtime starts programs, and on Windows so does an environment's python.exe.
        self._has_children = bool(grants) or not CAN_FORK
        self._exit_code: int | None = None
        try:
            # Sent before the worker has read anything of the target, so it can be believed.
            self.layers: dict[str, str | None] = self._receive(self._watch(START_SECONDS, 1), 1)
        except Died as death:
            if is_disk_full(folder):
                raise DiskFull from None
            raise Blocked(f"A worker process could not start: {death}. Free some memory and try again.") from None

    @needing_room()  # A file system that copies on write needs room to overwrite the position.
    def ask(self, request: object, seconds: float, inputs: int = 1) -> Any:
        """The worker's reply. It may spend `seconds` of processor time on each of the inputs."""
        with self._position.open("r+b") as file:
            file.write(wire.POSITION.pack(0))
        waiting = self._watch(seconds, inputs)
        try:
            wire.send(self._channel, request, waiting)
        except OSError:
            raise self._crash(0) from None
        return self._receive(waiting, inputs)

    def stop(self) -> int:
        if self._exit_code is None:
            self._exit_code = self._stop()
            self._channel.close()
        return self._exit_code

    def abandon(self) -> None:
        """Let go of a worker that the launcher has killed."""
        self._channel.close()

    def last_lines(self) -> list[str]:
        """What it last wrote to standard error."""
        with self._log.open("rb") as log:
            log.seek(max(log.seek(0, 2) - 4096, 0))
            lines = log.read(4096).decode(errors="replace").strip().splitlines()
        return [line for line in lines if not line.startswith("note: run with")]

    def _watch(self, seconds: float, inputs: int) -> Callable[[], None]:
        """A function to call while waiting for one reply. Past a limit it stops the worker and raises."""
        awake, worker = AwakeClock(), WorkerClock(self._pid, self._has_children)
        position, moved, longest = 0, 0.0, max(REQUEST_SECONDS, 2 * seconds)

        def waiting() -> None:
            nonlocal moved, position
            if not (passed := awake.tick()):
                return
            worker.add(passed)
            if (current := self._current(inputs)) > position:
                moved, position = awake.seconds, current
                worker.restart()
            if worker.computed > seconds:
                error: Exception = Died(f"it did not finish within {seconds:.3g} s", position, "hang")
            elif worker.slept > seconds:
                error = Stalled(f"it waited for {seconds:.3g} s without computing", position)
            elif awake.seconds <= longest:
                return
            elif awake.seconds - moved > longest / 2:
                error = Stalled(f"it got too little processor time to answer in {longest:.0f} s", position)
            else:
                error = Blocked(f"The tokenizer took over {longest:.0f} s for one batch. Raise --timeout.")
            self.stop()
            raise error

        return waiting

    def _receive(self, waiting: Callable[[], None], inputs: int) -> Any:
        try:
            return wire.receive(self._channel, waiting)
        except (EOFError, OSError):
            raise self._crash(self._current(inputs)) from None
        except ValueError as error:
            self.stop()
            raise Garbled(error) from None

    def _current(self, inputs: int) -> int:
        with self._position.open("rb") as file:
            (position,) = wire.POSITION.unpack(file.read(wire.POSITION.size).ljust(wire.POSITION.size, b"\0"))
        return min(max(int(position), 0), inputs - 1)

    def _crash(self, position: int) -> Died:
        code = self.stop()
        if code >= 0:
            return Died(f"the process exited with code {code}", position, exit_code=code)
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        said = f" ({lines[-1][:200]})" if (lines := self.last_lines()) else ""
        return Died(f"the process died of {name}{said}", position, exit_code=code)
