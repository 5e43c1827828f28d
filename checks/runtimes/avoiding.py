"""Says whether a change to the files avoids a runtime's fault, by running the runtime on changed copies."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tokaudit import Audit, Blocked, listed, pipeline_steps
from tokaudit.programs.inference import RunningRuntime
from tokaudit.programs.served import Served
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

CLEAN_UP = "clean_up_tokenization_spaces"
Change = tuple[str, str, str, dict[str, Any]]
"""What is changed, what that costs, the file, and its keys that get other values."""


def report_to(runtime: Served) -> str:
    tracker = f", at {runtime.declaration.tracker}" if isinstance(runtime, RunningRuntime) else ""
    return f"Report it, with the script that -v shows{tracker}."


def advice(audit: Audit, runtime: Served, is_mended: Callable[[Served], bool], decoding: bool = False) -> str:
    if not isinstance(runtime, RunningRuntime):
        return ""
    tried = []
    for what, cost, file, values in _changes(audit, decoding) if runtime.file == TOKENIZER_FILE else ():
        content = json.dumps(audit.files_as_written.json(file) | values, ensure_ascii=False).encode(errors="replace")
        with suppress(Blocked), runtime.on_copy({file: content}) as other:
            if not other.refusal and is_mended(other):
                return f"The files can avoid it: it went away after {what} in {file}.{cost} {report_to(runtime)}"
            tried.append(what)
    vain = f" ({listed(tried)} did not help)" if tried else ""
    return (
        f"No known change to the files avoids it{vain}. {report_to(runtime)} Until it is mended, run the "
        "repository's tokenizer beside the runtime, and exchange ids with it."
    )


def _changes(audit: Audit, decoding: bool) -> Iterator[Change]:
    """Those that keep the ids of ordinary text, the most harmless first."""
    files, name = audit.files_as_written, audit.tokenizer.class_name.removesuffix("Fast")
    if not files.get(TOKENIZER_CONFIG, "tokenizer_class") and not audit.tokenizer.is_native:
        yield f'setting "tokenizer_class" to "{name}"', "", TOKENIZER_CONFIG, {"tokenizer_class": name}
    if decoding:
        if files.get(TOKENIZER_CONFIG, CLEAN_UP) is None and not audit.tokenizer.settings.get(CLEAN_UP):
            yield f'setting "{CLEAN_UP}" to false', "", TOKENIZER_CONFIG, {CLEAN_UP: False}
        return
    match files.get(TOKENIZER_FILE, "model"):
        case {"merges": [list(), *_] as merges} as model if not any(" " in "".join(pair) for pair in merges):
            old = model | {"merges": [" ".join(pair) for pair in merges]}
            yield "writing each merge as one string", "", TOKENIZER_FILE, {"model": old}
    steps = [step.get("type") for step in pipeline_steps(files.get(TOKENIZER_FILE, "normalizer"))]
    if steps in (["NFC"], ["NFKC"]):
        cost = f" Callers must then put text into {steps[0]} themselves, so do that only in a copy for this runtime."
        yield 'setting "normalizer" to null', cost, TOKENIZER_FILE, {"normalizer": None}
