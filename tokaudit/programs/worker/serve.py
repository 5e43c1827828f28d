"""One worker's life: enter the scratch folder, confine itself, then answer requests until the parent is gone."""

import contextlib
import ctypes
import gc
import mmap
import os
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from . import confinement, isolation, shortcuts, wire
from .backend import Unusable
from .documents import AnyPretrained
from .errors import described, repository_frames
from .float_fields import float_fields
from .pretrained import Pretrained
from .processor import Processor
from .requests import watching_requests
from .runtimes import RUNTIMES
from .survey import held_templates, survey
from .watching import Watch

SLOW_FAILURE_SECONDS = 1.0
"""A request ends early once its failures have taken this long."""
MOST_REGEX_FAILURES = 2
"""Or once a regex has backtracked to its limit this often. A count gives the same results on a busy machine."""
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def serve(channel: socket.socket, settings: dict[str, Any]) -> None:
    position = _enter(settings)
    watch = Watch(settings)
    if "programs" in (grants := settings["grants"]):
        isolation.end_programs_with_worker(channel.fileno())
    layers = confinement.confine(settings["readable"], settings["scratch"], settings["canary"], grants)
    wire.send(channel, layers)
    spec = wire.receive(channel)
    if spec["arguments"].get("run_code"):
        watch.start()
    try:
        backend, description = _load(spec["library"], spec["arguments"], watch, not any(layers.values()))
    except Unusable as why:
        wire.send(channel, {"unusable": str(why)})
        return
    except BaseException as error:
        places = {"frames": repository_frames(error), "float_fields": float_fields(error, spec["arguments"])}
        wire.send(channel, {"error": described(error), **places})
        return
    wire.send(channel, {"description": description})
    if backend is None:
        return
    _give_back_memory()
    gc.freeze()
    gc.set_threshold(100_000)  # A batch is tens of thousands of lists, and none of them is garbage.
    gc.enable()
    while True:
        wire.send(channel, _answer(backend, wire.receive(channel), position))


def _load(library: str, arguments: dict[str, Any], watch: Watch, confined: bool) -> tuple[object, dict[str, Any]]:
    """What answers requests, if anything does, and its description."""
    if library == "inference":
        from .inference.driven import Driven

        return (driven := Driven(**arguments)), driven.describe()
    if library in RUNTIMES:
        backend = RUNTIMES[library].backend(**arguments)
        return backend, backend.describe()
    if library == "processor":
        return Processor(**arguments), {"class_name": "AutoProcessor"}
    with watching_requests(arguments["root"], arguments["name"], watch.note_requests):
        if library == "survey":
            return None, survey(**arguments, confined=confined)
        pretrained = AnyPretrained(**arguments)
    templates = held_templates(pretrained.template)
    return pretrained, pretrained.describe() | {"templates": templates}


def _give_back_memory() -> None:
    """A load frees several times what it keeps, and glibc would hold on to that."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)


def _enter(settings: dict[str, Any]) -> mmap.mmap:
    os.chdir(settings["scratch"])
    os.environ.update(dict.fromkeys(("HOME", "TMPDIR", "TEMP", "TMP"), settings["scratch"]))
    tempfile.tempdir = settings["scratch"]
    with Path(settings["log"]).open("ab") as log:
        os.dup2(log.fileno(), 2)
    with Path(settings["position"]).open("r+b") as file:
        return mmap.mmap(file.fileno(), wire.POSITION.size)


def _answer(backend: object, request: dict[str, Any], position: mmap.mmap) -> dict[str, Any]:
    name, inputs, keywords = request["operation"], request["inputs"], request["keywords"]
    operation = getattr(backend, name)
    is_sweep = len(inputs) >= shortcuts.FEWEST_INPUTS
    if is_sweep and isinstance(backend, Pretrained) and (direct := backend.shortcut(name, keywords)):
        if name == "decode" and not keywords and (texts := shortcuts.single_ids(backend.tokenizer, inputs, operation)):
            return {"results": texts, "failures": []}
        with contextlib.suppress(shortcuts.Disagreed):
            return _each(shortcuts.sampled(direct, operation), inputs, keywords, position)
    return _each(operation, inputs, keywords, position)


def _each(
    operation: shortcuts.Operation, inputs: list[Any], keywords: dict[str, Any], position: mmap.mmap
) -> dict[str, Any]:
    """A result for each input, in order. An exception is that input's result."""
    results: list[Any] = []
    failures: list[tuple[int, dict[str, Any]]] = []
    wasted, backtracked, began = 0.0, 0, time.process_time()
    for index, item in enumerate(inputs):
        wire.POSITION.pack_into(position, 0, index)
        started = time.perf_counter()
        try:
            results.append(operation(item, **keywords))
        except shortcuts.Disagreed:
            raise
        except BaseException as error:  # a Rust panic and sys.exit are no Exception
            results.append(None)
            failures.append((index, described(error)))
            if wire.REGEX_LIMIT.search(failures[-1][1].get("words", "")):
                backtracked += 1
            elif (took := time.perf_counter() - started) > 0.02:
                # A pause is no waste. Processor time is too slow to read for every input.
                wasted = min(wasted + took, time.process_time() - began)
            if wasted > SLOW_FAILURE_SECONDS or backtracked >= MOST_REGEX_FAILURES:
                break
    return {"results": results, "failures": failures}
