"""The user's own texts and conversations, streamed from the files of `--corpus`."""

import heapq
import json
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain, islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from msgspec.json import encode as _encode_json

from tokaudit.core.errors import Blocked, UsageError
from tokaudit.core.userfiles import LargeFile, expanded
from tokaudit.core.wording import counted
from tokaudit.source.corpus.formats import FORMS, Unreadable, data_files, is_columnar, reader, records, refusal
from tokaudit.source.corpus.row import Row, Side
from tokaudit.source.corpus.tokenized import Tokenized

if TYPE_CHECKING:
    from tokaudit.core.options import Options

SAMPLE_ROWS, SAMPLE_CHARACTERS = 2_000, 1_000_000
LONGEST_ROW = 1_000_000
"""In characters. A longer row could exhaust a worker's time or memory through no fault of the tokenizer."""
_USUAL_ROW = 1_000
"""A longer row is less likely to be picked, so that one cannot crowd out the rest."""
_ROWS_PER_PROGRESS = 10_000
_MOST_BAD_AT_FIRST = 1_000
"""A file that starts with so many bad rows is no dataset."""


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
    malformed: int = 0
    """How many are no text, conversation or list of ids."""
    worked_out: Mapping[tuple[str, str, int], bytes] = field(default_factory=dict, compare=False, repr=False)
    """A function's module and name, and a file's place -> its result, pickled by a worker of the user's cluster."""

    @property
    def notice(self) -> str:
        read = f"Read {counted(self.rows, 'row')} of the corpus"
        held = (
            f"{counted(len(self.texts), 'text')} and {counted(len(self.conversations), 'conversation')}, "
            "not counting repeats."
        )
        if not self.texts:
            return f"{read}."
        if self.malformed:
            held += f" {counted(self.malformed, 'row is', 'rows are')} malformed."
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
    """`line`, or `record` in a JSON array, in Parquet and in Arrow."""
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
    _: KW_ONLY
    malformed: str = ""
    """Why it is no text, conversation or list of ids. It then comes without any."""
    as_stored: tuple[Mapping[str, Any] | None, ...] = ()
    """For each conversation, its form before parts were joined, nulls dropped and arguments parsed, if that differs."""
    tokenized: tuple[Tokenized, ...] = ()
    """Its `ids` and which are `learnt`, where a trainer has tokenized it."""
    prompt: str = ""
    """What those of `documents` start with that have an answer."""
    is_unanswered: bool = False
    """Whether the answer to `prompt` is blank."""
    pair: tuple[Side, Side] | None = None
    """In preference data, the chosen and the rejected of `conversations` or `documents`. A missing one is None."""
    language: str = ""
    """From its `language` or `lang` column."""
    is_columnar: bool = False
    """Whether it is from Parquet or Arrow, which pad with nulls what only other rows have."""

    @property
    def size(self) -> int:
        """Its characters and ids."""
        return sum(map(len, self.texts)) + (sum(len(each.ids) for each in self.tokenized) if self.tokenized else 0)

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


def corpus_rows(corpus: Corpus, part: int | None = None) -> Iterator[CorpusRow]:
    """Every row, whatever the sample holds, in constant memory. `part` picks one file by its place."""
    for file in corpus.files if part is None else [corpus.files[part]]:
        if not file.is_unchanged():
            raise Blocked(
                f"The corpus {file.path} has changed since the audit began, or is not on this machine. "
                "Run again, and under --dask mount it at the same path on every worker."
            )
        yield from rows_in(file)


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
    """Without `deep`, it holds a sample within SAMPLE_ROWS and SAMPLE_CHARACTERS.

    An audit reports a row that is malformed or oversized. Other commands have no findings, so they refuse it.
    """
    paths = [path for name in names for path in data_files(expanded(name))]
    files = [LargeFile(path, "corpus", among=len(paths)) for path in paths]
    sampler, rows, oversized, malformed, characters = _Sampler(seed, keeps_all=deep), 0, 0, 0, 0
    for file in files:
        for row in _of_a_dataset(file):
            rows += 1
            characters += (size := row.size)
            if not for_audit:
                require_whole(row)
            oversized, malformed = oversized + row.oversized, malformed + bool(row.malformed)
            if row.texts:
                sampler.offer(row, size)
            if progress and rows % _ROWS_PER_PROGRESS == 0:
                progress(f"Reading {file.path}: {rows:,} rows")
    sample = sampler.rows()
    conversations = {json.dumps(each, ensure_ascii=False): each for row in sample for each in row.conversations}
    return Corpus(
        texts=tuple(dict.fromkeys(text for row in sample for text in row.texts)),
        conversations=tuple(conversations[key] for key in sorted(conversations, key=len)),
        rows=rows,
        sampled=len(sample) if len(sample) < sampler.offered else 0,
        digests=tuple(file.digest for file in files),
        files=tuple(files),
        characters=characters,
        sample=tuple(sample),
        oversized=oversized,
        malformed=malformed,
    )


def require_whole(row: CorpusRow) -> None:
    """Raises UsageError for one that is malformed or oversized."""
    if row.malformed or row.oversized:
        why = row.malformed or f"it has over {LONGEST_ROW:,} characters. Split it or drop it."
        raise refusal(row.file, row.line, why if why.endswith(".") else f"{why}. {FORMS}", row.unit)


def _of_a_dataset(file: LargeFile) -> Iterator[CorpusRow]:
    """Its rows. Raises UsageError where none is sound."""
    rows, first = rows_in(file), []
    for row in islice(rows, _MOST_BAD_AT_FIRST):
        first.append(row)
        if not row.malformed:
            return chain(first, rows)
    if first:
        require_whole(first[0])
    raise UsageError(f"The corpus {file.path} holds no text. Give a file with one text a line.")


class _Sampler:
    """Each row draws a lot. Once too much is held, the lowest lot goes first."""

    def __init__(self, seed: int, *, keeps_all: bool) -> None:
        self._chance, self._keeps_all = random.Random(seed), keeps_all
        self._held: list[tuple[float, int, int, CorpusRow]] = []
        self.offered, self._characters, self._last_out = 0, 0, 0.0

    def offer(self, row: CorpusRow, size: int) -> None:
        self.offered += 1
        if (lot := self._chance.random() / max(size, _USUAL_ROW)) >= self._last_out:
            self._characters += size
            heapq.heappush(self._held, (lot, self.offered, size, row))
        while not self._keeps_all and len(self._held) > (SAMPLE_ROWS if self._characters <= SAMPLE_CHARACTERS else 1):
            self._last_out, _, size, _ = heapq.heappop(self._held)
            self._characters -= size

    def rows(self) -> list[CorpusRow]:
        """In the order of the files."""
        return [row for *_, row in sorted(self._held, key=itemgetter(1))]


def rows_in(file: LargeFile) -> Iterator[CorpusRow]:
    name, columnar, chat_columns = str(file.path), is_columnar(file), set[str]()
    for unit, number, record in records(file):
        if isinstance(row := _read(record, chat_columns), str):
            yield CorpusRow(name, number, unit, (), (), (), record=record, _source=file, malformed=row)
            continue
        tools = len(str(row.conversations[0].get("tools", ""))) if row.conversations else 0
        if sum(map(len, row.texts)) + tools > LONGEST_ROW:
            yield CorpusRow(name, number, unit, (), (), (), oversized=True, _source=file)
            continue
        texts = tuple(filter(None, row.texts)), tuple(row.conversations), tuple(row.documents)
        yield CorpusRow(
            *(name, number, unit, *texts),
            record=record,
            _source=file,
            as_stored=tuple(row.as_stored),
            tokenized=row.tokenized,
            prompt=row.prompt,
            is_unanswered=row.is_unanswered,
            pair=row.pair,
            language=row.language,
            is_columnar=columnar,
        )


def _read(record: Any, chat_columns: set[str]) -> Row | str:
    """Or why it is malformed."""
    if isinstance(record, Unreadable):
        return record.why
    try:
        row = Row(record, chat_columns)
        chat_columns |= row.chat_columns
        _encode_json([row.language, row.conversations, row.texts])
    except UnicodeEncodeError:
        return "it is not UTF-8 text, or holds half of a surrogate pair. Save it as UTF-8."
    except RecursionError:
        return "it is nested too deeply"
    except ValueError as error:
        return str(error)
    return row
