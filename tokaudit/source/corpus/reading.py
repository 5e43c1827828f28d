"""The user's own texts and conversations, streamed from the files of `--corpus`."""

import heapq
import json
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from tokaudit.core.errors import Blocked, UsageError
from tokaudit.core.userfiles import LargeFile, expanded
from tokaudit.core.wording import counted
from tokaudit.source.corpus.formats import FORMS, reader, records, refusal
from tokaudit.source.corpus.row import Row, joined_pairs

if TYPE_CHECKING:
    from tokaudit.core.options import Options

SAMPLE_ROWS, SAMPLE_CHARACTERS = 2_000, 1_000_000
LONGEST_ROW = 1_000_000
"""In characters. A longer row could exhaust a worker's time or memory through no fault of the tokenizer."""
_USUAL_ROW = 1_000
"""A longer row is less likely to be picked, so that one cannot crowd out the rest."""
_ROWS_PER_PROGRESS = 10_000


@dataclass(frozen=True)
class Corpus:
    texts: tuple[str, ...] = ()
    """What the conversations say is among them."""
    conversations: tuple[Mapping[str, Any], ...] = ()
    """Shortest first."""
    rows: int = 0
    """The lines or records in the files."""
    sampled: int = 0
    """How many of them the texts and conversations come from, where that is not all."""
    digests: tuple[str, ...] = field(default=(), compare=False)
    """They make the repr, which is part of cache keys, cover the rows outside the sample too."""
    files: tuple[LargeFile, ...] = field(default=(), compare=False, repr=False)
    characters: int = field(default=0, compare=False, repr=False)
    """Those of the texts in every row."""
    sample: tuple["CorpusRow", ...] = field(default=(), compare=False, repr=False)
    """The rows that the texts and conversations come from."""
    oversized: int = 0
    """How many rows are left out for their size."""

    @property
    def notice(self) -> str:
        read = f"Read {counted(self.rows, 'row')} of the corpus"
        held = (
            f"{counted(len(self.texts), 'text')} and {counted(len(self.conversations), 'conversation')}, "
            "not counting repeats."
        )
        if self.oversized:
            held += f" Left out: {counted(self.oversized, 'row')} of over {LONGEST_ROW:,} characters."
        if not self.sampled:
            return f"{read}: {held}"
        return f"{read}. Its seeded sample has {held}"


@dataclass(frozen=True)
class CorpusRow:
    """One line or record of the user's corpus."""

    file: str
    """As the user named it."""
    line: int
    """The line on which it starts, or its number among the records. Both count from 1."""
    unit: str
    """`line`, or `record` in a JSON array and in Parquet."""
    texts: tuple[str, ...]
    """Every string in it that is not empty, those of its conversations included."""
    conversations: tuple[Mapping[str, Any], ...]
    """`messages`, and `tools` where it has some."""
    documents: tuple[str, ...]
    """`texts` as a trainer encodes them: a prompt that is a string is joined to each of its answers."""
    oversized: bool = False
    """Whether it has over 1,000,000 characters. It then comes without its texts and conversations."""
    record: Any = field(default=None, compare=False, repr=False)
    """Its value, as the file has it."""
    _source: LargeFile | None = field(default=None, compare=False, repr=False)

    @property
    def place(self) -> str:
        """Such as "line 17 of train.jsonl"."""
        return f"{self.unit} {self.line} of {self.file}"

    def reader(self, variable: str) -> str:
        """Python that imports `json`, and reads `record` from the file into this variable."""
        with suppress(UsageError):
            if self._source:
                return reader(self._source, self.unit, self.line, self.record, variable)
        return f"import json\n{variable} = ...  # Put {self.place!a} here."  # A Dask worker may lack the file.


def corpus_rows(corpus: Corpus) -> Iterator[CorpusRow]:
    """Every row, whatever the sample holds, in constant memory."""
    for file in corpus.files:
        if not file.is_unchanged():
            raise Blocked(
                f"The corpus {file.path} has changed since the audit began, or is not on this machine. "
                "Run again, and under --dask mount it at the same path on every worker."
            )
        yield from _rows(file)


def audited_corpus(options: "Options", progress: Callable[[str], None] | None = None) -> Corpus:
    """What an audit takes of `--corpus`. It is read only if the options do not hold it yet."""
    return options.corpus_content or read_corpus(options.corpus, options.seed, options.deep, progress, for_audit=True)


def read_corpus(
    names: Iterable[str],
    seed: int = 0,
    deep: bool = True,
    progress: Callable[[str], None] | None = None,
    for_audit: bool = False,
) -> Corpus:
    """Refuses a wrong row anywhere. Without `deep`, it holds a sample within SAMPLE_ROWS and SAMPLE_CHARACTERS.

    An audit reports an oversized row. Other commands have no findings, so they refuse it.
    """
    files: list[LargeFile] = []
    sampler, rows, oversized, characters = _Sampler(seed, keeps_all=deep), 0, 0, 0
    for name in names:
        files.append(file := LargeFile(expanded(name), "corpus"))
        has_text = False
        for row in _rows(file):
            rows += 1
            has_text |= bool(row.texts) or row.oversized
            characters += sum(map(len, row.texts))
            if row.oversized and not for_audit:
                raise refusal(file, row.line, f"it has over {LONGEST_ROW:,} characters. Split it or drop it.", row.unit)
            if row.oversized:
                oversized += 1
            else:
                sampler.offer(row)
            if progress and rows % _ROWS_PER_PROGRESS == 0:
                progress(f"Reading {file.path}: {rows:,} rows")
        if not has_text:
            raise UsageError(f"The corpus {file.path} holds no text. Give a file with one text a line.")
    sample = sampler.rows()
    conversations = {json.dumps(each, ensure_ascii=False): each for row in sample for each in row.conversations}
    return Corpus(
        texts=tuple(dict.fromkeys(text for row in sample for text in row.texts)),
        conversations=tuple(conversations[key] for key in sorted(conversations, key=len)),
        rows=rows,
        sampled=len(sample) if len(sample) < rows - oversized else 0,
        digests=tuple(file.digest for file in files),
        files=tuple(files),
        characters=characters,
        sample=tuple(sample),
        oversized=oversized,
    )


class _Sampler:
    """Each row draws a lot. Once too much is held, the lowest lot goes first."""

    def __init__(self, seed: int, *, keeps_all: bool) -> None:
        self._chance, self._keeps_all = random.Random(seed), keeps_all
        self._held: list[tuple[float, int, int, CorpusRow]] = []
        self._offered, self._characters, self._last_out = 0, 0, 0.0

    def offer(self, row: CorpusRow) -> None:
        self._offered += 1
        size = sum(map(len, row.texts))
        if (lot := self._chance.random() / max(size, _USUAL_ROW)) >= self._last_out:
            self._characters += size
            heapq.heappush(self._held, (lot, self._offered, size, row))
        while not self._keeps_all and len(self._held) > (SAMPLE_ROWS if self._characters <= SAMPLE_CHARACTERS else 1):
            self._last_out, _, size, _ = heapq.heappop(self._held)
            self._characters -= size

    def rows(self) -> list[CorpusRow]:
        """In the order of the files."""
        return [row for *_, row in sorted(self._held, key=itemgetter(1))]


def _rows(file: LargeFile) -> Iterator[CorpusRow]:
    name = str(file.path)
    for unit, number, record in records(file):
        try:
            row = Row(record)
            "".join(row.texts).encode()
            if row.conversations:
                json.dumps(row.conversations, ensure_ascii=False).encode()
            tools = sum(len(str(each["tools"])) for each in row.conversations[:1] if "tools" in each)
        except UnicodeEncodeError:
            raise refusal(
                file, number, "it holds half of a surrogate pair, which is no text. Remove it.", unit
            ) from None
        except RecursionError:
            raise refusal(file, number, f"it is nested too deeply. {FORMS}", unit) from None
        except ValueError as error:
            raise refusal(file, number, f"{error}. {FORMS}", unit) from None
        if sum(map(len, row.texts)) + tools > LONGEST_ROW:
            yield CorpusRow(name, number, unit, (), (), (), oversized=True, _source=file)
            continue
        texts = tuple(filter(None, row.texts))
        pairs, parts = ([], []) if row.conversations or len(texts) < 2 else joined_pairs(record)
        documents = (*pairs, *(text for text in texts if text not in parts)) if pairs else texts
        yield CorpusRow(name, number, unit, texts, tuple(row.conversations), documents, record=record, _source=file)
