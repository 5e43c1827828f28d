"""One worker's life: enter the scratch folder, confine itself, then answer requests until the parent is gone."""

import gc
import mmap
import os
import socket
import tempfile
import time
from pathlib import Path
from typing import Any

from . import confinement, isolation, wire
from .backend import Unusable
from .documents import AnyPretrained
from .errors import described, load_error
from .float_fields import with_float_fields
from .processor import Processor
from .requests import watching_requests
from .runtimes import RUNTIMES
from .survey import held_templates, survey
from .watching import Watch

SLOW_FAILURE_SECONDS = 1.0
"""A request ends early once its failures have taken this long."""
MOST_REGEX_FAILURES = 2
"""Or once a regex has backtracked to its limit this often. A count gives the same results on a busy machine."""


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
        reply = load_error(error)
        wire.send(channel, reply | {"error": with_float_fields(reply["error"], spec["arguments"])})
        return
    wire.send(channel, {"description": description})
    if backend is None:
        return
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
    templates = held_templates(getattr(pretrained.tokenizer, "chat_template", None))
    return pretrained, pretrained.describe() | {"templates": templates}


def _enter(settings: dict[str, Any]) -> mmap.mmap:
    os.chdir(settings["scratch"])
    os.environ.update(dict.fromkeys(("HOME", "TMPDIR", "TEMP", "TMP"), settings["scratch"]))
    tempfile.tempdir = settings["scratch"]
    with Path(settings["log"]).open("ab") as log:
        os.dup2(log.fileno(), 2)
    with Path(settings["position"]).open("r+b") as file:
        return mmap.mmap(file.fileno(), wire.POSITION.size)


def _answer(backend: object, request: dict[str, Any], position: mmap.mmap) -> dict[str, Any]:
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
            failures.append((index, described(error)))
            if wire.REGEX_LIMIT.search(failures[-1][1]):
                backtracked += 1
            elif (took := time.perf_counter() - started) > 0.02:
                wasted += took
            if wasted > SLOW_FAILURE_SECONDS or backtracked >= MOST_REGEX_FAILURES:
                break
    return {"results": results, "failures": failures}
