"""Sends every id to a server, in batches. Only a batch that goes wrong is split, to find the ids at fault."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from tokaudit import Audit, Failure, Finding, Kind, Severity, counted, listed
from tokaudit.compare.comparison import Comparison
from tokaudit.facts.pieces import piece_text
from tokaudit.programs.failure import UNTRIED
from tokaudit.programs.served import Served

from .wording import SAME_FILES, about

Ids = list[int]
BATCH, BATCH_OF_NAMES = 240, 24
MOST_AT_FAULT = 300
"""A search stops once it has this many ids at fault, or has split this many batches."""
MOST_EMPTY_ROWS = 20_000

CONTROL_IDS = Kind(
    "control-ids",
    Severity.ERROR,
    "An added token has another id on the server, so prompts and replies that hold it are misread.",
    SAME_FILES,
    detail="A warning if only reserved tokens do.",
)
DIFFERENT_VOCABULARY = Kind(
    "different-vocabulary",
    Severity.ERROR,
    "An id stands for other text on the server, so users read what the model did not write.",
    SAME_FILES,
)
DECODE_FAILS = Kind(
    "decode-fails",
    Severity.ERROR,
    "The server fails on an id that the model can emit, and so does such a reply.",
    f"{SAME_FILES} If it has these very files, give each of these ids a token in them.",
)
KINDS = (CONTROL_IDS, DIFFERENT_VOCABULARY, DECODE_FAILS)


class IdScan:
    def __init__(self, audit: Audit, server: Served, pair: Comparison) -> None:
        pieces = audit.tokenizer.pieces
        self._server, self._tokenizer, self.pair, self.cut_short = server, audit.tokenizer, pair, False
        rows = audit.rows.count if audit.rows else max(pieces, default=-1) + 1
        reserved = audit.vocab.reserved
        self.controls = {token.id: token.text for token in audit.controls}
        self.special = sorted(id for id in {*self.controls, *reserved, *(t.id for t in audit.added)} if 0 <= id < rows)
        self.plain = sorted(id for id in pieces.keys() - set(self.special) if 0 <= id < rows and self._is_whole(id))
        self.empty = list(islice((id for id in range(rows) if id not in pieces), MOST_EMPTY_ROWS))
        self.undecodable: dict[int, Ids] = {}
        """The ids that the server answers with an error, each with the list that shows it."""
        self._reserved = reserved
        # A decoder treats its first piece differently, so every batch starts with this one.
        (lead,) = audit.tokenizer.encode(["a"])
        self._lead = [] if isinstance(lead, Failure) else lead

    def control_tokens(self) -> Iterator[Finding]:
        pair, names = self.pair, self.controls

        def misread(batches: Sequence[Ids]) -> list[bool]:
            return pair.bare.differs(["".join(names[id] for id in batch) for batch in batches])

        encoded = self._at_fault(list(names), BATCH_OF_NAMES, misread)
        decoded = self._decoded_wrongly(self.special)
        if not (ids := sorted({*encoded, *decoded}, key=lambda id: (id in self._reserved, id))):
            return
        in_use, first = ids[0] not in self._reserved, ids[0]
        tokens = [self._tokenizer.pieces.get(id, str(id)) for id in ids]
        harm = (
            "prompts and replies that hold one are misread" if in_use else "a model that starts to use one is misread"
        )
        yield about(
            self._server,
            CONTROL_IDS,
            f"does not give {self._counted(ids, 'added or reserved token')} the repository's id, "
            f"so {harm}: {listed(tokens)}",
            pair.show(names[first]) if first in encoded else pair.show_decoded([*self._lead, first]),
            tokens,
            severity=Severity.ERROR if in_use else Severity.WARNING,
        )

    def vocabulary(self) -> Iterator[Finding]:
        if ids := self._decoded_wrongly(self.plain):
            pair = self.pair
            tokens = [self._tokenizer.pieces[id] for id in ids]
            yield about(
                self._server,
                DIFFERENT_VOCABULARY,
                f"decodes {self._counted(ids, 'id')} to other text than the repository does, so users "
                "read what the model did not write: "
                f"{listed(f'{id} ({self._tokenizer.spelling(id)!r})' for id in ids)}",
                pair.show_decoded([*self._lead, ids[0]]),
                tokens,
            )

    def decode_all(self, ids: Ids) -> None:
        """Only looks for errors: a row without a token has no right text."""
        self._at_fault(ids if self._server.traits.decodes else [], BATCH, self._rejected)

    def failures(self, of_texts: Sequence[Ids] = ()) -> Iterator[Finding]:
        """A batch may fail for its length alone, so only single ids count, and these lists that it refused."""
        ids, server = sorted(self.undecodable), self._server
        if shown := self.undecodable[ids[0]] if ids else min(of_texts, key=len, default=None):
            what = f"{self._counted(ids, 'id')} ({listed(ids)})" if ids else "a text's ids"
            message = (
                f"cannot decode {what}, which the model can emit, so such a reply fails: {server.decode([shown])[0]}"
            )
            yield about(server, DECODE_FAILS, message, self.pair.show_decoded(shown), subjects=ids)

    def _decoded_wrongly(self, ids: Ids) -> Ids:
        def wrong(batches: Sequence[Ids]) -> list[bool]:
            differing = self.pair.whole.are_wrong([self._lead + batch for batch in batches], _without_spaces)
            return [differs or rejected for differs, rejected in zip(differing, self._rejected(batches), strict=True)]

        asked = ids if self._server.traits.decodes else []
        return [id for id in self._at_fault(asked, BATCH, wrong) if id not in self.undecodable]

    def _rejected(self, batches: Sequence[Ids]) -> list[bool]:
        rejected = self._fail([self._lead + batch for batch in batches])
        for batch, failed in zip(batches, rejected, strict=True):
            if failed and len(batch) == 1:
                self.undecodable[batch[0]] = batch if self._fail([batch])[0] else self._lead + batch
        return rejected

    def _fail(self, lists: Sequence[Ids]) -> list[bool]:
        results = self._server.decode(lists)
        self.cut_short |= any(got is UNTRIED for got in results)
        return [isinstance(got, Failure) and got is not UNTRIED for got in results]

    def _at_fault(self, ids: Ids, size: int, fails: Callable[[Sequence[Ids]], list[bool]]) -> Ids:
        def failing(ids: Ids, size: int) -> list[Ids]:
            batches = [ids[start : start + size] for start in range(0, len(ids), size)]
            return [batch for batch, failed in zip(batches, fails(batches), strict=True) if failed]

        found: Ids = []
        pending, splits = failing(ids, size), 0
        while pending and max(len(found), splits) < MOST_AT_FAULT:
            if len(batch := pending.pop(0)) == 1:
                found += batch
                if self.cut_short:  # It dies on these, and each further one would cost a start.
                    break
            else:
                pending[:0] = failing(batch, max(len(batch) // 4, 1) if len(batch) > 15 else 1)
                splits += 1
        self.cut_short |= bool(pending)
        return found

    def _counted(self, ids: Ids, noun: str) -> str:
        return f"{'at least ' * self.cut_short}{counted(len(ids), noun)}"

    def _is_whole(self, id: int) -> bool:
        """Decoders replace a part of a character in different ways, so such pieces are compared within texts."""
        text = piece_text(self._tokenizer.pieces[id], self._tokenizer.is_byte_level)
        return text is not None and "\ufffd" not in text


def _without_spaces(text: str) -> str:
    return "".join(text.split())
