"""The audit's random texts: those that are shipped, or new ones that hypothesis generates while the workers import."""

import json
import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from tokaudit.core.errors import Blocked
from tokaudit.core.tempdirs import DiskFull, says_disk_is_full
from tokaudit.programs.environment import worker_environment

COUNT, DEEP_COUNT = 500, 10_000

SHIPPED = Path(__file__).with_name("seed_0.json")
"""What `python tokaudit/programs/probing/generate.py 0 500` prints under the release of hypothesis that it names."""


class ShippedTexts:
    """Those of the default seed and count, which would cost every audit half a second of a core."""

    def texts(self) -> list[str]:
        return list(json.loads(SHIPPED.read_bytes())["texts"])

    def close(self) -> None:
        pass


def random_texts(seed: int, deep: bool, folder: Path) -> "ShippedTexts | RandomTexts":
    return RandomTexts(seed, deep, folder) if seed or deep else ShippedTexts()


class RandomTexts:
    def __init__(self, seed: int, deep: bool, folder: Path) -> None:
        script = Path(__file__).with_name("generate.py")
        command = [sys.executable, "-P", str(script), str(seed), str(DEEP_COUNT if deep else COUNT)]
        # Never written to: it closes when this process dies. `communicate` would close a pipe of Popen's own.
        theirs, self._lifeline = os.pipe()
        try:
            self._process = subprocess.Popen(
                command,
                stdin=theirs,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=folder,
                env=worker_environment(folder),
            )
        finally:
            os.close(theirs)

    @cached_property
    def _output(self) -> tuple[bytes, bytes]:
        return self._process.communicate()

    def texts(self) -> list[str]:
        printed, complaint = self._output
        if self._process.returncode:
            said = complaint.decode(errors="replace").strip().rpartition("\n")[2] or "it was killed"
            if says_disk_is_full(said):
                raise DiskFull
            raise Blocked(f"hypothesis could not generate texts: {said}. Check that `import hypothesis` works.")
        return list(json.loads(printed)["texts"])

    def close(self) -> None:
        with self._process:
            self._process.kill()
        os.close(self._lifeline)
