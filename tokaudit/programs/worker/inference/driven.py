"""What the parent can ask of an inference runtime, through its driver."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import INFERENCE_RUNTIMES


class Driven:
    def __init__(self, name: str, folder: str, arguments: dict[str, Any], paths: dict[str, str], **trust: bool) -> None:
        """`paths` says where it is installed, as PYTHONPATH, NODE_PATH or PATH."""
        runtime = INFERENCE_RUNTIMES[name]
        os.environ.update({**runtime.environment, **paths})
        sys.path[:0] = filter(None, [paths.get("PYTHONPATH")])
        os.dup2(2, 1)
        self.driver: Any = None
        with self._dying_with_its_program():
            self.driver = runtime.driver(Path(folder), **arguments, **trust)

    def describe(self) -> dict[str, Any]:
        return {"class_name": str(getattr(self.driver, "version", ""))}

    def call(self, text: str, **keywords: Any) -> Any:
        with self._dying_with_its_program():
            return self.driver.encode(text, **keywords)

    def decode(self, ids: list[int]) -> Any:
        with self._dying_with_its_program():
            return self.driver.decode(ids)

    def render(self, conversation: dict[str, Any]) -> Any:
        with self._dying_with_its_program():
            return self.driver.render(**conversation)

    def parsers(self, _: None) -> Any:
        return self.driver.parsers()

    def parse(self, request: dict[str, Any]) -> Any:
        """Nothing for a parser that needs a package which the runtime does not require."""
        try:
            return self.driver.parse(**request)
        except Exception as error:
            if isinstance(error, ImportError) or isinstance(error.__cause__, ImportError):
                return ""
            raise

    @contextlib.contextmanager
    def _dying_with_its_program(self) -> Iterator[None]:
        """So the parent sees a crash, and starts the runtime again for the next input."""
        try:
            yield
        except (ChildProcessError, ConnectionError) as error:
            code = error.args[0] if isinstance(error, ChildProcessError) else self._exit_code()
            if code is None:
                raise
            if code < 0:
                with contextlib.suppress(OSError):
                    signal.signal(-code, signal.SIG_DFL)
                os.kill(os.getpid(), -code)
            if self.driver:
                os._exit(code)
            raise RuntimeError(f"it exited with code {code}") from None

    def _exit_code(self) -> int | None:
        with contextlib.suppress(AttributeError, subprocess.TimeoutExpired):
            return int(self.driver.process.wait(1))
        return None
