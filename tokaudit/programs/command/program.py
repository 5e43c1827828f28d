"""The user's own implementation as a program. docs/serve.md has the protocol."""

import json
import shlex
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tokaudit.core.errors import Blocked
from tokaudit.programs.command.pipe import Ended, Pipe
from tokaudit.programs.engine import INPUT_SECONDS, LOAD_SECONDS, UNITS_PER_EXTRA_SECOND
from tokaudit.programs.failure import LONGEST_MESSAGE, UNTRIED, Failure
from tokaudit.programs.recipes import Recipe
from tokaudit.programs.replies import Description, Shape, is_ids, is_text, list_of
from tokaudit.programs.served import Served
from tokaudit.programs.serving import Call
from tokaudit.programs.worker.runtime import served
from tokaudit_corpora.chats import QUESTION

NAME, FOLDER_VARIABLE = "command", "TOKAUDIT_TOKENIZER"
RESTARTS, HANG_COST = 24, 8
"""For each operation. A hang costs the whole time limit, twice."""
_REPLIES = {
    "call": ("ids", is_ids, "a list of ids"),
    "decode": ("text", is_text, "a string"),
    "render": ("text", is_text, "a string"),
    "stream": ("chunks", list_of(is_text), "a string for each id"),
}
_UNSUPPORTED = Failure("it answers that it lacks this operation")
_SNIPPET = '''\
import os, subprocess, sys
# The lines to pipe in. Give this script your command as its arguments, and it does so.
lines = r"""
{lines}"""
environment = os.environ | {{{variable!r}: str(folder)}}
subprocess.run(sys.argv[1:] or ["cat"], input=lines.lstrip().encode(), env=environment)\
'''


@dataclass(frozen=True)
class RequestedCommand:
    command: str
    folder: Path
    timeout: float | None
    name = NAME
    is_named = True

    @contextmanager
    def running(self) -> Iterator["CommandProgram"]:
        """Raises Blocked where it does not speak the protocol."""
        program = CommandProgram(self)
        try:
            program.learn_operations()
            yield program
        finally:
            program.stop()


class CommandProgram(Served):
    title = "The command"

    def __init__(self, requested: RequestedCommand) -> None:
        self._requested, self._spent = requested, Counter[str]()
        self._pipe: Pipe | None = None
        self._load_seconds = 0.0 if requested.timeout else LOAD_SECONDS
        traits = served(adds_framing=True, hides_special=True, takes_bulk=True, takes_keywords=False, runs_apart=True)
        recipe = Recipe(NAME, NAME, {}, NAME, "", dict.fromkeys(_REPLIES, "None"))
        super().__init__(recipe, traits, Description(NAME))

    def learn_operations(self) -> None:
        started = time.monotonic()
        (ids,) = self.encode(["Hi"])
        self._load_seconds = 2 * (time.monotonic() - started)
        if isinstance(ids, Failure):
            remedy = (
                "Flush stdout after each reply" if ids.kind == "hang" else f"It finds the files in ${FOLDER_VARIABLE}"
            )
            raise Blocked(f"The command does not encode the simplest text: {ids}. {remedy}.")
        tried = self.decode([ids], may_fail=True), self.stream([ids]), self.render([QUESTION.prompted().conversation])
        decodes, streams, self.has_chat = (got is not _UNSUPPORTED for (got,) in tried)
        self.traits = replace(self.traits, decodes=decodes, streams=streams)

    def ask(self, operation: str, inputs: Sequence[Any], shape: Shape, **keywords: Any) -> list[Any]:
        """An input that ends it ends the batch too."""
        results: list[Any] = []
        if self._spent[operation] < RESTARTS:
            calls = [Call(operation, item, keywords) for item in inputs]
            failure, earlier = self._send(calls, results)
            if failure:
                self._spent[operation] += HANG_COST if failure.kind == "hang" else 1
                again = self._send([calls[len(results)]], [])[0] if earlier else failure
                alone = f"{failure}, after {earlier:,} other requests. Alone, this one works"
                results.append(again or replace(failure, message=alone))
        return results + [UNTRIED] * (len(inputs) - len(results))

    def stop(self) -> str:
        pipe, self._pipe = self._pipe, None
        return pipe.close() if pipe else ""

    def piped(self, calls: Sequence[Call]) -> str:
        """The command is left out of the snippet, since it may hold a secret."""
        return _SNIPPET.format(lines="".join(map(_line, calls)), variable=FOLDER_VARIABLE)

    def _send(self, calls: Sequence[Call], results: list[Any]) -> tuple[Failure | None, int]:
        """Appends the results. Gives what stopped it, if anything did, and how many requests it had answered."""
        requested, lines = self._requested, [_line(each).encode() for each in calls]
        words = shlex.split(requested.command, posix=sys.platform != "win32")
        pipe = self._pipe = self._pipe or Pipe(words, {FOLDER_VARIABLE: str(requested.folder)})
        seconds = [requested.timeout or INPUT_SECONDS + len(line) / UNITS_PER_EXTRA_SECOND for line in lines]
        if not pipe.answered:  # It has yet to load the files.
            seconds[0] += self._load_seconds
        try:
            for call, reply in zip(calls, pipe.exchange(lines, seconds), strict=True):
                results.append(_result(call, reply))
        except TimeoutError as why:
            self.stop()
            return Failure(f"it hangs: {why}", "hang"), pipe.answered
        except Ended as ended:
            code, said = ended.args[0], self.stop()
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            return Failure(f"it {how}" + f" ({said})" * bool(said), "crash", exit_code=code), pipe.answered
        return None, pipe.answered


def _line(call: Call) -> str:
    """In ASCII, since some languages end a line at U+2028."""
    request: dict[str, Any] = {"op": "encode" if call.operation == "call" else call.operation}
    if call.operation == "call":
        request |= {"text": call.input, "add_special_tokens": call.keywords.get("add_special_tokens", False)}
    elif call.operation == "render":
        request |= {key: call.input.get(key) for key in ("messages", "tools", "add_generation_prompt")}
    else:
        request |= {"ids": call.input, "skip_special_tokens": call.keywords.get("skip_special_tokens", False)}
    return json.dumps(request) + "\n"


def _result(call: Call, line: bytes) -> Any:
    key, fits, wanted = _REPLIES[call.operation]
    try:
        reply = json.loads(line)
    except (ValueError, RecursionError):
        reply = None
    fields = reply if isinstance(reply, dict) else {}
    if fields.get("unsupported"):
        return _UNSUPPORTED
    if fields.get("error") is not None:
        return Failure(" ".join(str(fields["error"]).split())[:LONGEST_MESSAGE])
    value: Any = fields.get(key)
    if not fits(value) or (key == "chunks" and len(value) != len(call.input)):
        raise Blocked(
            f"The command answered {_line(call)[:70].strip()!r} with {line[:70].decode(errors='replace').strip()!r}. "
            f'The reply must be one line of JSON with {wanted} under "{key}". Write logs to stderr.'
        )
    return {"chunks": value, "whole": "".join(value)} if key == "chunks" else value
