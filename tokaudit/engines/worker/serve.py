"""One worker's life: enter the scratch folder, confine itself, then answer requests until the parent is gone."""

import contextlib
import gc
import importlib.util
import mmap
import os
import re
import socket
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

from . import confinement, wire
from .backend import Backend, Unusable
from .pretrained import Pretrained
from .runtimes import RUNTIMES
from .watching import Watch

SLOW_FAILURE_SECONDS = 1.0
"""A request ends early once its failures have taken this long."""
MOST_REGEX_FAILURES = 2
"""Or once a regex has backtracked to its limit this often. A count gives the same results on a busy machine."""


def serve(channel: socket.socket, settings: dict[str, Any]) -> None:
    position = _enter(settings)
    watch = Watch(settings)
    layers = confinement.confine(settings["readable"], settings["scratch"], settings["canary"])
    wire.send(channel, layers)
    spec = wire.receive(channel)
    if spec["arguments"].get("run_code"):
        watch.start()
    try:
        load = Pretrained if spec["library"] == "transformers" else RUNTIMES[spec["library"]].backend
        backend = load(**spec["arguments"])
        description = backend.describe()
    except Unusable as why:
        wire.send(channel, {"unusable": str(why)})
        return
    except BaseException as error:
        wire.send(channel, {"error": _described(error), "missing": _missing_packages(error), "frames": _frames(error)})
        return
    wire.send(channel, {"description": description})
    gc.freeze()
    gc.set_threshold(100_000)  # A batch is tens of thousands of lists, and none of them is garbage.
    gc.enable()
    while True:
        wire.send(channel, _answer(backend, wire.receive(channel), position))


def _enter(settings: dict[str, Any]) -> mmap.mmap:
    os.chdir(settings["scratch"])
    os.environ.update(dict.fromkeys(("HOME", "TMPDIR", "TEMP", "TMP"), settings["scratch"]))
    tempfile.tempdir = settings["scratch"]
    with Path(settings["log"]).open("ab") as log:
        os.dup2(log.fileno(), 2)
    with Path(settings["position"]).open("r+b") as file:
        return mmap.mmap(file.fileno(), wire.POSITION.size)


def _answer(backend: Backend, request: dict[str, Any], position: mmap.mmap) -> dict[str, Any]:
    """A result for each input, in order. An exception is that input's result."""
    operation, keywords = getattr(backend, request["operation"]), request["keywords"]
    results: list[Any] = []
    failures: list[tuple[int, str]] = []
    wasted, backtracked = 0.0, 0
    for index, item in enumerate(request["inputs"]):
        wire.POSITION.pack_into(position, 0, index)
        started = time.perf_counter()
        try:
            results.append(operation(item, **keywords))
        except BaseException as error:  # a Rust panic and sys.exit are no Exception
            results.append(None)
            failures.append((index, _described(error)))
            if wire.REGEX_LIMIT.search(failures[-1][1]):
                backtracked += 1
            elif (took := time.perf_counter() - started) > 0.02:
                wasted += took
            if wasted > SLOW_FAILURE_SECONDS or backtracked >= MOST_REGEX_FAILURES:
                break
    return {"results": results, "failures": failures}


def _described(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"[:2000].removesuffix(": ")
    except Exception:
        return type(error).__name__


def _missing_packages(error: BaseException) -> list[str]:
    """The top-level packages whose absence caused this error."""
    if not isinstance(error, ImportError):
        return []
    names = [error.name.partition(".")[0]] if isinstance(error, ModuleNotFoundError) and error.name else []
    # transformers looks for the imports of repository code itself, and names them only in its message.
    for listed in re.findall(r"pip install ([\w.\- ]+)", str(error)):
        names += listed.split()
    names += re.findall(r"requires the (?:Py)?(\w+) library", str(error))
    absent = []
    for name in dict.fromkeys(names):
        with contextlib.suppress(Exception):
            if importlib.util.find_spec(name.replace("-", "_")) is None:
                absent.append(name)
    return absent


def _frames(error: BaseException) -> list[tuple[str, int]]:
    """The lines of repository code that the error passed through, innermost last."""
    frames = traceback.extract_tb(error.__traceback__)
    return [(Path(f.filename).name, f.lineno or 1) for f in frames if "transformers_modules" in f.filename]
