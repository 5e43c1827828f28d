"""Streams the rows of a corpus through a tokenizer, and keeps count of those at fault."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice

from tokaudit import Audit, Conversation, CorpusRow, Failure, Tokenizer

from .corpus_chats import Chats, dropped_role, has_answer, said
from .corpus_figures import Figures, Ids, Scripts, encoded
from .corpus_texts import Controls, Losses

BATCH_ROWS, BATCH_CHARACTERS = 500, 500_000
MOST_NAMED, MOST_DETAILS = 1_000, 10


class Fault(Enum):
    CONTROL = auto()
    LENGTH = auto()
    LOSS = auto()
    BOS = auto()
    ENCODING = auto()
    TEMPLATE = auto()
    NO_TEMPLATE = auto()
    DROPPED = auto()
    MASK = auto()


@dataclass
class Rows:
    """Those with one fault."""

    count: int = 0
    places: list[tuple[str, str, int]] = field(default_factory=list)
    """The file, the unit and the number of the first ones."""
    details: list[str] = field(default_factory=list)
    text: str = ""
    conversation: Conversation | None = None
    """With `text`, what is at fault in the first."""
    _last: CorpusRow | None = None

    def add(
        self, row: CorpusRow, text: str = "", conversation: Conversation | None = None, details: Iterable[str] = ()
    ) -> None:
        if not self.count:
            self.text, self.conversation = text, conversation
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


class Scan:
    def __init__(self, audit: Audit, limit: int | None, base: Tokenizer | None) -> None:
        self._audit, self._tokenizer, self._limit = audit, audit.tokenizer, limit
        self.controls, self.losses, self.chats = Controls(audit), Losses(audit), Chats(audit)
        self.figures, self.base_figures = Figures(audit.tokenizer), Figures(base) if base else None
        self.faults: dict[Fault, Rows] = defaultdict(Rows)
        self.rows, self.has_answers = 0, False
        self._scripts = Scripts()

    def run(self) -> None:
        total = corpus.rows if (corpus := self._audit.options.corpus_content) else None
        for rows in _batches(self._audit.corpus_rows()):
            batch = [self._prepared(row) for row in rows]
            self._render(batch)
            self._encode(batch)
            self.rows += len(rows)
            self._audit.progress("rows", self.rows, total)

    def _prepared(self, row: CorpusRow) -> _Prepared:
        spoken: dict[str, bool] = {}
        for text, is_answer in (pair for each in row.conversations for pair in said(each)):
            spoken[text] = is_answer and spoken.get(text, True)
        documents = [text for text in row.documents if text not in spoken]
        runs = [run for text in (*spoken, *documents) for run in self._scripts.runs(text)]
        return _Prepared(row, spoken, documents, dict.fromkeys(documents, False), runs)

    def _render(self, batch: Sequence[_Prepared]) -> None:
        pairs = [(each, conversation) for each in batch for conversation in each.row.conversations]
        if not self._tokenizer.has_chat:
            for each, conversation in pairs:
                each.sequences["\n".join(message["content"] for message in conversation["messages"])] = False
                self.faults[Fault.NO_TEMPLATE].add(each.row)
            return
        conversations = [conversation for _, conversation in pairs]
        results = zip(pairs, self.chats.render(conversations), self.chats.lack_mask(conversations), strict=True)
        for (each, conversation), text, lacks_mask in results:
            if isinstance(text, Failure):
                self._failed(Fault.TEMPLATE, each.row, text, conversation=conversation)
                continue
            each.sequences[text] = True
            if role := dropped_role(conversation, text):
                self.faults[Fault.DROPPED].add(each.row, text, conversation, [role])
            self.has_answers |= (is_answered := has_answer(conversation))
            if lacks_mask or not is_answered:
                self.faults[Fault.MASK].add(each.row, text, conversation)

    def _encode(self, batch: Sequence[_Prepared]) -> None:
        measured = [text for each in batch for text in (*each.sequences, *(run[1] for run in each.runs))]
        own = [text for each in batch for text in (*each.said, *each.documents)]
        ids = encoded(self._tokenizer, [*own, *measured])
        lost = self.losses.among({text: got for text in own if isinstance(got := ids[text], list)})
        for each in batch:
            self.figures.count(each.sequences, each.runs, ids)
            for text in dict.fromkeys([*each.said, *each.sequences]):
                if isinstance(got := ids[text], Failure):
                    self._failed(Fault.ENCODING, each.row, got, text)
                else:
                    self._judge(each, text, got, text in lost)
        if base := self.base_figures:
            ids = encoded(base.tokenizer, measured)
            for each in batch:
                base.count(each.sequences, each.runs, ids)

    def _judge(self, each: _Prepared, text: str, ids: Ids, is_lost: bool) -> None:
        if text in each.said:
            held = self.controls.in_message(text, ids, each.said[text])
        else:
            held = self.controls.in_document(text, ids) if text in each.documents else []
        if held:
            self.faults[Fault.CONTROL].add(each.row, text, details=held)
        if is_lost:
            self.faults[Fault.LOSS].add(each.row, text)
        if (is_rendered := each.sequences.get(text)) is None:
            return
        how = ["rendered" if is_rendered else "text"]
        if self.controls.has_second_bos(ids, is_rendered):
            self.faults[Fault.BOS].add(each.row, text, details=how)
        if self._limit and self.figures.length(ids, is_rendered) > self._limit:
            self.faults[Fault.LENGTH].add(each.row, text, details=how)

    def _failed(
        self, fault: Fault, row: CorpusRow, why: Failure, text: str = "", conversation: Conversation | None = None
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
