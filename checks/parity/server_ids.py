"""Puts every id to a server. They travel in runs, and only a run that goes wrong is taken apart."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from tokaudit import Failure, Finding, Severity, counted, finding, listed, spelled_bytes

from ..ids.id_space import RESERVED_NAME
from .server_pair import Ids, Pair

RUN, RUN_OF_NAMES = 240, 24
MOST_TRACED = 300
"""A search stops once it has this many ids at fault, or has taken this many runs apart."""
MOST_EMPTY_ROWS = 20_000
SAME_FILES = "Start the server from this repository at this revision, or convert its model again."
_HIGH_BYTE = re.compile("<0x[89A-F][0-9A-F]>")


class Sweep:
    def __init__(self, pair: Pair) -> None:
        audit, pieces = pair.audit, pair.tokenizer.pieces
        self.pair, self.cut_short = pair, False
        rows = audit.rows.count if audit.rows else max(pieces, default=-1) + 1
        reserved = {id for id, piece in pieces.items() if RESERVED_NAME.fullmatch(piece)}
        self.controls = {token.id: token.text for token in audit.controls}
        self.special = sorted(id for id in {*self.controls, *reserved, *(t.id for t in audit.added)} if 0 <= id < rows)
        self.plain = sorted(id for id in pieces.keys() - set(self.special) if 0 <= id < rows and self._is_whole(id))
        self.empty = list(islice((id for id in range(rows) if id not in pieces), MOST_EMPTY_ROWS))
        self.undecodable: dict[int, Ids] = {}
        """The ids that the server answers with an error, each with the list that shows it."""
        self._reserved = reserved
        # A decoder treats its first piece apart.
        (lead,) = pair.own(["a"])
        self._lead = [] if isinstance(lead, Failure) else lead

    def control_tokens(self) -> Iterator[Finding]:
        pair, names = self.pair, self.controls

        def misread(runs: Sequence[Ids]) -> list[bool]:
            return pair.encodes_wrongly(["".join(names[id] for id in run) for run in runs])

        encoded = self._trace(list(names), RUN_OF_NAMES, misread)
        decoded = self._decoded_wrongly(self.special)
        if not (ids := sorted({*encoded, *decoded}, key=lambda id: (id in self._reserved, id))):
            return
        in_use, first = ids[0] not in self._reserved, ids[0]
        tokens = [pair.tokenizer.pieces.get(id, str(id)) for id in ids]
        harm = (
            "prompts and replies that hold one are misread" if in_use else "a model that starts to use one is misread"
        )
        yield finding(
            Severity.ERROR if in_use else Severity.WARNING,
            "control-ids",
            f"{pair.named} does not give {self._counted(ids, 'added or reserved token')} the repository's id, "
            f"so {harm}: {listed(tokens)}",
            fix=SAME_FILES,
            subjects=tokens,
            witness=pair.show(names[first], pair.encode(names[first]))
            if first in encoded
            else pair.show_decoded([*self._lead, first]),
        )

    def vocabulary(self) -> Iterator[Finding]:
        if ids := self._decoded_wrongly(self.plain):
            pair = self.pair
            tokens = [pair.tokenizer.pieces[id] for id in ids]
            yield finding(
                Severity.ERROR,
                "different-vocabulary",
                f"{pair.named} decodes {self._counted(ids, 'id')} to other text than the repository does, so users "
                f"read what the model did not write: {listed(f'{id} ({pair.tokenizer.spelling(id)!r})' for id in ids)}",
                fix=SAME_FILES,
                subjects=tokens,
                witness=pair.show_decoded([*self._lead, ids[0]]),
            )

    def decode_all(self, ids: Ids) -> None:
        """Only looks for errors: a row without a token has no right text."""
        self._trace(ids, RUN, self._rejected)

    def _decoded_wrongly(self, ids: Ids) -> Ids:
        def wrong(runs: Sequence[Ids]) -> list[bool]:
            differing = self.pair.decodes_wrongly([self._lead + run for run in runs], spaces=False)
            return [differs or rejected for differs, rejected in zip(differing, self._rejected(runs), strict=True)]

        return [id for id in self._trace(ids, RUN, wrong) if id not in self.undecodable]

    def _rejected(self, runs: Sequence[Ids]) -> list[bool]:
        rejected = [isinstance(self.pair.decode(self._lead + run), Failure) for run in runs]
        for run, failed in zip(runs, rejected, strict=True):
            if failed and len(run) == 1:
                self.undecodable[run[0]] = run if isinstance(self.pair.decode(run), Failure) else self._lead + run
        return rejected

    def _trace(self, ids: Ids, size: int, fails: Callable[[Sequence[Ids]], list[bool]]) -> Ids:
        def failing(ids: Ids, size: int) -> list[Ids]:
            runs = [ids[start : start + size] for start in range(0, len(ids), size)]
            return [run for run, failed in zip(runs, fails(runs), strict=True) if failed]

        found: Ids = []
        pending, opened = failing(ids, size), 0
        while pending and max(len(found), opened) < MOST_TRACED:
            if len(run := pending.pop(0)) == 1:
                found += run
            else:
                pending[:0] = failing(run, max(len(run) // 4, 1) if len(run) > 15 else 1)
                opened += 1
        self.cut_short |= bool(pending)
        return found

    def _counted(self, ids: Ids, noun: str) -> str:
        return f"{'at least ' * self.cut_short}{counted(len(ids), noun)}"

    def _is_whole(self, id: int) -> bool:
        """Decoders replace a part of a character in different ways, so such pieces are compared within texts."""
        tokenizer = self.pair.tokenizer
        if tokenizer.is_byte_level and (raw := spelled_bytes(tokenizer.pieces[id])) is not None:
            return "\ufffd" not in raw.decode(errors="replace")
        return not _HIGH_BYTE.fullmatch(tokenizer.pieces[id])
