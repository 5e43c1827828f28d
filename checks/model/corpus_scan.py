"""Streams the rows of a corpus through a tokenizer, and keeps count of those at fault."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from random import Random

from tokaudit import Audit, Conversation, CorpusRow, Failure, Kind, Tokenizer

from . import corpus_faults as faults
from .corpus_chats import Chats, dropped_role, has_answer, said
from .corpus_figures import Figures, Ids, Scripts, encoded
from .corpus_texts import Controls, Losses

BATCH_ROWS, BATCH_CHARACTERS = 500, 500_000
MOST_NAMED, MOST_DETAILS = 1_000, 10
SCRIPT_CHARACTERS = 1_000_000
"""The figures for each script need a second encoding, so they come from a seeded sample of about this size."""


@dataclass
class Rows:
    """Those with one fault."""

    count: int = 0
    places: list[tuple[str, str, int]] = field(default_factory=list)
    """The file, the unit and the number of the first ones."""
    details: list[str] = field(default_factory=list)
    first: CorpusRow | None = None
    text: str = ""
    conversation: Conversation | None = None
    """With `text`, what is at fault in the first."""
    _last: CorpusRow | None = None

    def add(
        self, row: CorpusRow, text: str = "", conversation: Conversation | None = None, details: Iterable[str] = ()
    ) -> None:
        if not self.count:
            self.first, self.text, self.conversation = row, text, conversation
        self.details = list(dict.fromkeys([*self.details, *details]))[:MOST_DETAILS]
        if row is not self._last:
            self._last = row
            self.count += 1
            if self.count <= MOST_NAMED:
                self.places.append((row.file, row.unit, row.line))


@dataclass
class _Prepared:
    row: CorpusRow
    said: dict[str, bool]
    """What its messages hold -> whether only an assistant wrote it."""
    documents: list[str]
    """Its other texts."""
    sequences: dict[str, bool]
    """What the model is given at once -> whether the template wrote it."""
    runs: list[tuple[str, str, int]]


@dataclass
class _Batch:
    """Some rows, and what the tokenizer made of them."""

    rows: list[_Prepared]
    chats: list[tuple[_Prepared, Conversation, str | Failure, bool]] = field(default_factory=list)
    """Each conversation with its row, its rendering and whether it lacks a mask."""
    ids: dict[str, Ids | Failure] = field(default_factory=dict)
    decoded: dict[str, str | Failure] = field(default_factory=dict)
    base_ids: dict[str, Ids | Failure] = field(default_factory=dict)


class Scan:
    def __init__(self, audit: Audit, limit: int | None, base: Tokenizer | None) -> None:
        self._audit, self._tokenizer, self._limit = audit, audit.tokenizer, limit
        self.controls, self.losses, self.chats = Controls(audit), Losses(audit), Chats(audit)
        self.figures, self.base_figures = Figures(audit.tokenizer), Figures(base) if base else None
        self.faults: dict[Kind, Rows] = defaultdict(Rows)
        self.rows, self.has_answers = 0, False
        self.script_rows = 0
        """How many rows the figures for each script come from."""
        self._scripts, self._spellings = Scripts(), audit.added_spellings
        self._total, characters = audit.corpus_size
        self._script_share = 1 if audit.options.deep else SCRIPT_CHARACTERS / max(characters, 1)
        self._chance = Random(audit.options.seed)

    def run(self) -> None:
        """The worker encodes one batch while this thread judges the last and reads the next."""
        with ThreadPoolExecutor(1) as asker:
            last = None
            for rows in _batches(self._audit.corpus_rows()):
                asked = asker.submit(self._ask, _Batch([self._prepared(row) for row in rows]))
                if last:
                    self._count(last.result())
                last = asked
            if last:
                self._count(last.result())

    def _prepared(self, row: CorpusRow) -> _Prepared:
        spoken: dict[str, bool] = {}
        for conversation in row.conversations:
            for text, is_answer in said(conversation):
                spoken[text] = is_answer and spoken.get(text, True)
        documents = [text for text in row.documents if text not in spoken]
        runs = []
        if not self.script_rows or self._chance.random() < self._script_share:
            self.script_rows += 1
            runs = [run for text in (*spoken, *documents) for run in self._scripts.runs(text)]
        return _Prepared(row, spoken, documents, dict.fromkeys(documents, False), runs)

    def _ask(self, batch: _Batch) -> _Batch:
        self._render(batch)
        measured = [text for each in batch.rows for text in (*each.sequences, *(run[1] for run in each.runs))]
        self._encode(batch, measured, [text for each in batch.rows for text in each.sequences])
        doubtful = [text for each in batch.rows for text in each.said if not self._is_cleared(text, each, batch)]
        self._encode(batch, doubtful, doubtful)
        if self.base_figures:
            batch.base_ids = encoded(self.base_figures.tokenizer, measured)
        return batch

    def _render(self, batch: _Batch) -> None:
        pairs = [(each, conversation) for each in batch.rows for conversation in each.row.conversations]
        if not self._tokenizer.has_chat:
            for each, conversation in pairs:
                each.sequences["\n".join(message["content"] for message in conversation["messages"])] = False
            return
        conversations = [conversation for _, conversation in pairs]
        results = zip(pairs, self.chats.render(conversations), self.chats.lack_mask(conversations), strict=True)
        for (each, conversation), text, lacks_mask in results:
            batch.chats.append((each, conversation, text, lacks_mask))
            if isinstance(text, str):
                each.sequences[text] = True

    def _encode(self, batch: _Batch, texts: Sequence[str], to_decode: Sequence[str]) -> None:
        new = [text for text in dict.fromkeys(to_decode) if text not in batch.decoded]
        for text, got in zip(new, self._tokenizer.roundtrip_with_ids(new), strict=True):
            if isinstance(got, Failure):  # Encoding it alone tells which step failed.
                batch.decoded[text] = got
            else:
                batch.ids[text], batch.decoded[text] = got
        batch.ids |= encoded(self._tokenizer, (text for text in texts if text not in batch.ids))

    def _is_cleared(self, message: str, each: _Prepared, batch: _Batch) -> bool:
        """A message that comes back whole from its prompt's ids, and spells no token, needs no encoding of its own."""
        is_whole = any(isinstance(back, str) and message in back for back in map(batch.decoded.get, each.sequences))
        return is_whole and not self._spellings.occur_in(message)

    def _count(self, batch: _Batch) -> None:
        for chat in batch.chats:
            self._judge_chat(*chat)
        for each in batch.rows:
            if each.row.oversized:
                self.faults[faults.OVERSIZED].add(each.row)
            if each.row.conversations and not self._tokenizer.has_chat:
                self.faults[faults.NO_TEMPLATE].add(each.row)
            self.figures.count(each.sequences, each.runs, batch.ids)
            if self.base_figures:
                self.base_figures.count(each.sequences, each.runs, batch.base_ids)
            for text in each.said | each.sequences:
                if isinstance(ids := batch.ids.get(text), Failure):
                    self._failed(faults.NOT_ENCODED, each.row, ids, text)
                elif ids is not None:
                    is_own = text in each.said or text in each.documents
                    is_lost = is_own and self.losses.is_lost(text, ids, batch.decoded.get(text, text))
                    self._judge(each, text, ids, is_lost)
        self.rows += len(batch.rows)
        self._audit.progress("rows", self.rows, self._total)

    def _judge_chat(self, each: _Prepared, conversation: Conversation, text: str | Failure, lacks_mask: bool) -> None:
        if isinstance(text, Failure):
            self._failed(faults.BREAKS_TEMPLATE, each.row, text, conversation=conversation)
            return
        if role := dropped_role(conversation, text):
            self.faults[faults.DROPPED].add(each.row, text, conversation, [role])
        self.has_answers |= (is_answered := has_answer(conversation))
        if lacks_mask or not is_answered:
            self.faults[faults.EMPTY_MASK].add(each.row, text, conversation)

    def _judge(self, each: _Prepared, text: str, ids: Ids, is_lost: bool) -> None:
        if text in each.said:
            held = self.controls.in_message(text, ids, each.said[text])
        else:
            held = self.controls.in_document(text, ids) if text in each.documents else []
        if held:
            self.faults[faults.CONTROL].add(each.row, text, details=held)
        if is_lost:
            self.faults[faults.LOSES_TEXT].add(each.row, text)
        if (is_rendered := each.sequences.get(text)) is None:
            return
        how = ["rendered" if is_rendered else "text"]
        if self.controls.has_second_bos(ids, is_rendered):
            self.faults[faults.SECOND_BOS].add(each.row, text, details=how)
        if self._limit and self.figures.length(ids, is_rendered) > self._limit:
            self.faults[faults.TOO_LONG].add(each.row, text, details=how)

    def _failed(
        self, fault: Kind, row: CorpusRow, why: Failure, text: str = "", conversation: Conversation | None = None
    ) -> None:
        if why.kind == "untried":
            self._audit.block("Some rows were not tried, since the tokenizer crashed or hung on one before them.")
        else:
            self.faults[fault].add(row, text, conversation, [str(why)])


def _batches(rows: Iterator[CorpusRow]) -> Iterator[list[CorpusRow]]:
    while True:
        batch, size = [], 0
        for row in islice(rows, BATCH_ROWS):
            batch.append(row)
            if (size := size + sum(map(len, row.texts))) >= BATCH_CHARACTERS:
                break
        if not batch:
            return
        yield batch
