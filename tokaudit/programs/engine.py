"""One loader in its worker: loads it, sends it batches, and restarts it when an input kills it."""

import json
import re
import threading
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from typing import Any

from tokaudit.core.errors import Blocked
from tokaudit.core.tempdirs import DiskFull, is_disk_full, says_disk_is_full
from tokaudit.programs.attempts import Attempt, read_attempts
from tokaudit.programs.failure import LONGEST_MESSAGE, UNTRIED, Failure, LoadFailure
from tokaudit.programs.host_faults import blame_python, broken_hook_advice
from tokaudit.programs.launcher import Launcher
from tokaudit.programs.ledger import Ledger
from tokaudit.programs.packages import install_advice, module_names
from tokaudit.programs.process import Died, Garbled, Process, Stalled
from tokaudit.programs.replies import (
    Description,
    Shape,
    is_columns,
    parse_description,
    parse_load_failure,
    parse_results,
)
from tokaudit.programs.worker.resaving import SAVED
from tokaudit.programs.worker.runtimes import RUNTIMES
from tokaudit.programs.worker.transformers_internals import BrokenHook

LOAD_SECONDS = 60.0
INPUT_SECONDS = 5.0
BULK_OPERATIONS = ("columns", "save", "race", "conventions_untrusted", "has_fast_encoder")
"""One input of these is a second's work, which a slow machine stretches past INPUT_SECONDS."""
CORPUS_OPERATIONS = ("fast", "render_plain")
"""Their inputs are many, and hold no lone surrogate or NaN, so a stricter and much faster writer of JSON will do."""
UNITS_PER_EXTRA_SECOND = 20_000
"""The default limit grows by a second for this many characters or ids in the longest input."""
MAX_BATCH_INPUTS, MAX_BATCH_UNITS = 50_000, 2_000_000
DEATH_BUDGET, HANG_COST = 12, 4
"""An operation is given up after 12 crashes or 3 hangs, since each costs a reload and a hang the whole limit."""
HALVING_COST = 0.25
"""Tracing an unreadable reply to one input of the largest batch takes 16 halvings, which must fit in the budget."""


@dataclass(frozen=True)
class Host:
    """What all the engines of an audit share."""

    launcher: Launcher
    folder: Path
    timeout: float | None
    admit: Callable[[Mapping[str, str | None], bool], None]
    """Given a new worker's confinement and whether it will run repository code. Raises Blocked to refuse it."""
    ledger: Ledger = field(default_factory=Ledger)
    vocabularies: list[dict[str, int]] = field(default_factory=list)
    """Those listed so far. Most loaders list the same, which then shares its strings."""


class Engine:
    def __init__(
        self,
        host: Host,
        library: str,
        arguments: Mapping[str, Any],
        readable: Sequence[Path],
        *,
        after: "Engine | None" = None,
        list_ahead: bool = False,
        grants: Sequence[str] = (),
        reloads: bool = False,
    ) -> None:
        """Loads in the background: at once, or when the more urgent load of `after` has ended.

        With `list_ahead` it lists the vocabulary there too, always before any other request. With `reloads` it
        loads what `after` saves, where that can save before its first request.
        """
        self.host, self.library, self.arguments, self.readable = host, library, arguments, readable
        self._grants = grants
        self.complaints: list[str] = []
        """The end of its standard error, after a load that failed."""
        self.has_raised = False
        """Whether encoding a text has ever raised."""
        self._lock = threading.RLock()
        self._process: Process | None = None
        self._records: list[Path] = []
        self._fatal: dict[str, Failure] = {}
        self._stalls: dict[str, Stalled] = {}
        self._spent: dict[str, float] = defaultdict(float)
        self._worked: set[str] = set()
        self._loading: Future[Description | LoadFailure] = Future()
        self._listed: dict[str, int] | Failure | None = None
        self.spare: Engine | None = None
        self._save_is_due = False
        self._saved_in: Path | None = None
        if after and reloads:
            after._save_is_due = not after._worked
        timing = after, list_ahead, reloads
        self._background = threading.Thread(target=self._load_in_background, args=timing, daemon=True)
        self._background.start()

    @property
    def outcome(self) -> Description | LoadFailure:
        """Waits for the load. Raises Blocked where it could not be tried."""
        return self._loading.result()

    @property
    def scratch(self) -> Path | None:
        return self._process.scratch if self._process else None

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """From every worker so far, the dead ones included."""
        self._background.join()
        if self.arguments.get("run_code"):  # Without room, the record stays empty whatever the code tries.
            self._require_room()
        return tuple(dict.fromkeys(each for record in self._records for each in read_attempts(record, self._scrub)))

    def run(self, operation: str, inputs: Sequence[Any], shape: Shape, **keywords: Any) -> list[Any]:
        """A result of this shape, or a Failure, for each input."""
        results: list[Any] = []
        with self._lock:
            self._save_if_due()
            while len(results) < len(inputs):
                if results and results[-1] is UNTRIED:
                    return results + [UNTRIED] * (len(inputs) - len(results))
                results += self._run(operation, _next_batch(inputs, len(results)), shape, keywords)
        return results

    def vocabulary(self) -> dict[str, int] | Failure:
        """Piece -> id, in a table that is the caller's to keep."""
        with self._lock:
            listed, self._listed = self._listed, None
            if listed is not None:
                return listed
            (got,) = self.run("columns", [None], is_columns)
        if isinstance(got, Failure):
            return got
        table, known = dict(zip(*got, strict=True)), self.host.vocabularies
        if same := next((each for each in known if each == table), None):
            return same.copy()
        known.append(table)
        return table

    def keep_spare(self) -> None:
        """Loads a second worker in the background, which answers nothing until it takes over after a `stop`."""
        self.spare = self.spare or Engine(self.host, self.library, self.arguments, self.readable, after=self)

    def stop(self) -> None:
        """Frees the worker. The next request loads the tokenizer afresh."""
        with self._lock:
            if self._process:
                self._process.stop()
                self._process = None

    def close(self, killed: bool = False) -> None:
        """Frees every worker for good. `killed` says that the launcher has ended them already."""
        self._background.join()  # Work in the background would outlive its folder.
        if self.spare:
            self.spare.close(killed)
        if not killed:
            self.stop()
        elif process := self._process:
            process.abandon()

    def _load_in_background(self, after: "Engine | None", list_ahead: bool, reloads: bool) -> None:
        has_loaded = after and not after._loading.exception() and not isinstance(after.outcome, LoadFailure)
        if after and has_loaded and reloads and (scratch := after._save_if_due()):
            # The scratch folder is what may be read: its worker could put a link in place of anything inside.
            self.arguments, self.readable = {**self.arguments, "saved": str(scratch / SAVED)}, [*self.readable, scratch]
        with self._lock:
            try:
                self._loading.set_result(outcome := self._load())
            except BaseException as error:
                self._loading.set_exception(error)
                return
            if list_ahead and not isinstance(outcome, LoadFailure):
                with suppress(Blocked, OSError):  # The check that asks for it meets the same, and reports it.
                    self._listed = self.vocabulary()

    def _save_if_due(self) -> Path | None:
        """The scratch folder that holds the save. It comes first, since a call resets padding and truncation."""
        with self._lock:
            if self._save_is_due:
                self._save_is_due = False
                with suppress(Blocked, OSError):  # The other worker then saves for itself, and reports what it meets.
                    if self.run("save", [None], lambda got: type(got) is bool) == [True]:
                        self._saved_in = self.scratch
            return self._saved_in

    def _reload(self) -> Description | LoadFailure:
        spare, self.spare = self.spare, None
        if spare and not spare._loading.exception() and spare._process:
            self._process = spare._process
            self._records += spare._records
            return spare.outcome
        return self._load()

    def _load(self, again: bool = True) -> Description | LoadFailure:
        try:
            self._process = process = Process(self.host.launcher, self.host.folder, self.readable, self._grants)
        except Blocked as why:
            raise self._host_fault(why) from None
        self._records.append(process.attempts)
        try:
            self.host.admit(process.layers, bool(self.arguments.get("run_code")))
            reply = process.ask({"library": self.library, "arguments": self.arguments}, self._limit(LOAD_SECONDS))
            if "unusable" in reply and self.library in RUNTIMES:
                raise Blocked(self._scrub(str(reply["unusable"])))
            if "description" in reply:
                return parse_description(reply["description"])
            failure = parse_load_failure(reply, self._scrub)
            blame_python(self.host.launcher.versions(), [failure], self.library)
        except BrokenHook as hook:
            self.stop()
            raise self._broken_hook(hook) from None
        except Stalled as stall:
            self.stop()
            raise self._stalled(stall) from None
        except Died as death:
            if again and death.kind == "crash":  # the host may have killed it
                return self._load(again=False)
            failure = LoadFailure(self._scrub(str(death)), kind=death.kind, exit_code=death.exit_code)
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            failure = LoadFailure(str(Garbled(error)), kind="crash")
        except Blocked:
            self.stop()
            raise
        self.stop()
        self.complaints = list(map(self._scrub, process.last_lines()))
        self.host.ledger.uncacheable = True
        self._require_room(failure.message)
        return failure

    def _run(self, operation: str, inputs: Sequence[Any], shape: Shape, keywords: dict[str, Any]) -> list[Any]:
        """Results for a prefix of the inputs."""
        for index, item in enumerate(inputs if self._fatal else ()):
            if known := self._fatal.get(_identity(operation, item)):
                return self._run(operation, inputs[:index], shape, keywords) if index else [known]
        try:
            return self._ask(operation, inputs, shape, keywords)
        except Died as death:
            if isinstance(death, Garbled) and len(inputs) > 1:
                self._spent[_family(operation)] += HALVING_COST
                return self._run(operation, inputs[: len(inputs) // 2], shape, keywords)
            position = death.position
        try:
            self._ask(operation, inputs[position : position + 1], shape, keywords)
        except Stalled as stall:
            self._stalls[_family(operation)] = stall
            raise self._stalled(stall) from None
        except Died as death:
            failure = Failure(self._scrub(str(death)), death.kind, exit_code=death.exit_code)
        else:
            self._spent[_family(operation)] += HANG_COST
            return []
        self._fatal[_identity(operation, inputs[position])] = failure
        before = self.run(operation, inputs[:position], shape, **keywords)
        hopeless = failure.kind == "hang" and _family(operation) not in self._worked
        self._spent[_family(operation)] += DEATH_BUDGET if hopeless else HANG_COST if failure.kind == "hang" else 1
        return [*before, failure] + [UNTRIED] * (len(inputs) - position - 1)

    def _ask(self, operation: str, inputs: Sequence[Any], shape: Shape, keywords: dict[str, Any]) -> list[Any]:
        if stall := self._stalls.get(_family(operation)):
            raise self._stalled(stall)
        if self._spent[_family(operation)] >= DEATH_BUDGET:
            why = next(reversed(self._fatal.values()), "its worker died on inputs that work when tried again")
            raise Blocked(f"The tokenizer keeps crashing or hanging: {why}. Mend that first, or raise --timeout.")
        if self._process is None and isinstance(outcome := self._reload(), LoadFailure):
            raise Blocked(f"The tokenizer loaded once but not again: {outcome.message}")
        assert self._process is not None
        base = LOAD_SECONDS if operation in BULK_OPERATIONS else INPUT_SECONDS
        seconds = self._limit(base + max(_sizes(inputs)) / UNITS_PER_EXTRA_SECOND)
        request: object = {"operation": operation, "inputs": inputs, "keywords": keywords}
        if operation in CORPUS_OPERATIONS:
            from msgspec.json import encode

            request = encode(request)
        try:
            results = parse_results(self._process.ask(request, seconds, len(inputs)), len(inputs), shape, self._scrub)
        except BrokenHook as hook:
            raise self._broken_hook(hook) from None
        except (Died, Blocked):
            self.host.ledger.uncacheable = True
            self.stop()
            self._require_room()
            raise
        except ValueError as error:
            self.stop()
            raise Garbled(error) from None
        if Failure in map(type, results):
            self._examine({each for each in results if type(each) is Failure})
            self.has_raised |= _family(operation) == "call" or operation in ("chat", "chat_text")
        self._worked.add(_family(operation))
        return results

    def _examine(self, failures: set[Failure]) -> None:
        """Raises Blocked where inputs failed for want of a package or of room."""
        try:
            blame_python(self.host.launcher.versions(), failures)
        except Blocked as why:
            raise self._host_fault(why) from None
        if modules := module_names(name for each in sorted(failures, key=str) for name in each.missing_packages):
            raise self._host_fault(Blocked(install_advice(modules)))
        if any(map(says_disk_is_full, failures)):
            raise self._host_fault(DiskFull())
        if any(each.is_exhaustion for each in failures):
            self.host.ledger.uncacheable = True
            self._require_room()
        self.host.ledger.tally.raised.update(each.message for each in failures)

    def _require_room(self, error: str = "") -> None:
        if says_disk_is_full(error) or is_disk_full(self.host.folder):
            raise self._host_fault(DiskFull())

    def _stalled(self, stall: Stalled) -> Blocked:
        why = Blocked(
            f"The tokenizer gave no answer: {stall}. Either its code sleeps or blocks, or this machine held it up. "
            "Run again, or raise --timeout."
        )
        return self._host_fault(why)

    def _broken_hook(self, hook: BrokenHook) -> Blocked:
        return self._host_fault(Blocked(broken_hook_advice(hook, self.host.launcher.versions())))

    def _host_fault(self, why: Blocked) -> Blocked:
        self.host.ledger.uncacheable = True
        self.host.ledger.host_faults.add(str(why))
        return why

    def _limit(self, default: float) -> float:
        return self.host.timeout or default

    def _scrub(self, message: str) -> str:
        """Without this run's temporary paths and addresses, so that two runs give the same report."""
        for folder in (*self.readable, self.host.folder):
            message = re.sub(re.escape(str(folder)) + r"(?:[/\\][^\s'\"/\\]+(?=[/\\]))*[/\\]?", "", message)
        return re.sub(r" at 0x[0-9a-f]+", "", " ".join(message.split()))[:LONGEST_MESSAGE]


def _family(operation: str) -> str:
    """Operations that run the same code share a budget."""
    families = {"encode": "call", "batch": "call", "roundtrip": "call", "render": "chat", "chat_text": "chat"}
    return (families | {"cost": "call", "bare": "call"}).get(operation, operation)


def _identity(operation: str, item: Any) -> str:
    return json.dumps([_family(operation), item[0] if operation == "batch" and len(item) == 1 else item])


def _size(item: Any) -> int:
    if isinstance(item, list) and item and isinstance(item[0], str):
        return sum(map(len, item))
    return len(item) if isinstance(item, str | list | tuple) else 0


def _sizes(inputs: Sequence[Any]) -> Iterator[int]:
    """Lists of ids come by the hundred thousand, so they are measured without a Python call for each."""
    only_ids = set(map(type, inputs)) == {list} and all(inputs) and str not in map(type, map(itemgetter(0), inputs))
    return map(len, inputs) if only_ids else map(_size, inputs)


def _next_batch(inputs: Sequence[Any], start: int) -> Sequence[Any]:
    batch = inputs[start : start + MAX_BATCH_INPUTS]
    return batch[: bisect_right(list(accumulate(_sizes(batch))), MAX_BATCH_UNITS) + 1]
