"""The user's own texts and conversations, streamed from the files of `--corpus`."""

import ast
import csv
import json
import random
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import IO, Any

from tokaudit.corpus_row import Row, is_turns, joined_pairs
from tokaudit.errors import Blocked, UsageError
from tokaudit.userfiles import PARQUET, LargeFile, expanded
from tokaudit.wording import counted

SAMPLE_ROWS = 2_000

_Records = Iterator[tuple[str, int, Any]]
"""The unit that a file counts in, and each record's number and value."""

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_FORMS = 'Write one record a line: a string, {"text": "..."} or {"messages": [{"role": "user", "content": "..."}]}.'
_TABLE = (
    "Name the columns in the first line, with no title above it, and quote each cell that holds the separator. "
    "For one text a line, name the file .txt."
)
_SEPARATORS = ",;\t|"
_BLOCK, _LONGEST_LINE, _LONGEST_CELL = 1 << 16, 1 << 22, 1 << 26
_VISIBLE = re.compile(r"\S")
_COLUMN = re.compile(r"(?:[^\W\d]|#)[\w ./:()#%-]{0,39}(?<!\.)")
_PRINTED_TURNS = re.compile(r"\[\{'(?:role|content|from|value)': ")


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

    @property
    def notice(self) -> str:
        read = f"Read {counted(self.rows, 'row')} of the corpus"
        held = (
            f"{counted(len(self.texts), 'text')} and {counted(len(self.conversations), 'conversation')}, "
            "not counting repeats."
        )
        if not self.sampled:
            return f"{read}: {held}"
        return (
            f"{read}. Checks that search it take a seeded sample of {self.sampled:,} rows: {held} "
            "--deep gives them every row."
        )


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


def corpus_rows(corpus: Corpus) -> Iterator[CorpusRow]:
    """Every row, whatever the sample holds, in constant memory."""
    for file in corpus.files:
        if not file.is_unchanged():
            raise Blocked(
                f"The corpus {file.path} has changed since the audit began, or is not on this machine. "
                "Run again, and under --dask mount it at the same path on every worker."
            )
        yield from _rows(file)


def read_corpus(names: Iterable[str], seed: int = 0, deep: bool = True) -> Corpus:
    """Refuses a wrong row anywhere. Without `deep`, it holds a sample of at most SAMPLE_ROWS rows."""
    files: list[LargeFile] = []
    held: list[tuple[int, CorpusRow]] = []
    rows, chance = 0, random.Random(seed)
    for name in names:
        files.append(file := LargeFile(expanded(name), "corpus"))
        has_text = False
        for row in _rows(file):
            rows += 1
            has_text |= bool(row.texts)
            if deep or rows <= SAMPLE_ROWS:
                held.append((rows, row))
            elif (place := chance.randrange(rows)) < SAMPLE_ROWS:
                held[place] = rows, row
        if not has_text:
            raise UsageError(f"The corpus {file.path} holds no text. Give a file with one text a line.")
    sample = [row for _, row in sorted(held)]
    conversations = {json.dumps(each, ensure_ascii=False): each for row in sample for each in row.conversations}
    return Corpus(
        texts=tuple(dict.fromkeys(text for row in sample for text in row.texts)),
        conversations=tuple(conversations[key] for key in sorted(conversations, key=len)),
        rows=rows,
        sampled=len(sample) if len(sample) < rows else 0,
        digests=tuple(file.digest for file in files),
        files=tuple(files),
    )


def _rows(file: LargeFile) -> Iterator[CorpusRow]:
    for unit, number, record in _records(file):
        try:
            row = Row(record)
            "".join([*row.texts, json.dumps(row.conversations, ensure_ascii=False)]).encode()
        except UnicodeEncodeError:
            raise _refusal(
                file, number, "it holds half of a surrogate pair, which is no text. Remove it.", unit
            ) from None
        except RecursionError:
            raise _refusal(file, number, f"it is nested too deeply. {_FORMS}", unit) from None
        except ValueError as error:
            raise _refusal(file, number, f"{error}. {_FORMS}", unit) from None
        texts = tuple(filter(None, row.texts))
        pairs, parts = ([], []) if row.conversations else joined_pairs(record)
        documents = (*pairs, *(text for text in texts if text not in parts))
        yield CorpusRow(str(file.path), number, unit, texts, tuple(row.conversations), documents)


def _records(file: LargeFile) -> _Records:
    if file.head().startswith(PARQUET):
        return _parquet(file)
    if file.suffix in (".csv", ".tsv"):
        return _table(file)
    if not _is_json(file):
        return (("line", number, line) for number, line in _lines(file))
    return _json_values(file) if _spans_lines(file) else _json_lines(file)


def _refusal(file: LargeFile, number: int, why: str, unit: str = "line") -> UsageError:
    return UsageError(f"The corpus {file.path} cannot be used, at {unit} {number}: {why}")


# Text and JSON


def _lines(file: LargeFile, longest: int = -1) -> Iterator[tuple[int, str]]:
    with file.text() as stream:
        lines = enumerate(iter(lambda: stream.readline(longest), ""), 1)
        yield from ((number, line.removesuffix("\n")) for number, line in lines if line.strip())


def _first_lines(file: LargeFile) -> list[str]:
    """Two at most, and cut short, since an array of any size may be on one line."""
    return [line.strip() for _, line in islice(_lines(file, _LONGEST_LINE), 2)] or [""]


def _is_json(file: LargeFile) -> bool:
    """A pipe has no extension to tell by. One bad record must not turn all the others into lines of escapes."""
    if file.suffix in _JSON_SUFFIXES:
        return True
    records = (_parsed(line) for _, line in _lines(file))
    if file.suffix == ".txt":
        return all(isinstance(record, dict) for record in records)
    first = _first_lines(file)[0]
    if first in ("[", "{"):
        return True
    if _spans_lines(file):
        with suppress(UsageError):
            return all(True for _ in _json_values(file))
    starts_as_json = isinstance(_parsed(first), str | dict | list) or first.startswith('{"')
    return starts_as_json and any(isinstance(record, dict) or is_turns(record) for record in records)


def _spans_lines(file: LargeFile) -> bool:
    """Whether it is one array, or indented objects, rather than a record a line."""
    first, *more = _first_lines(file)
    if first.startswith("["):
        return not more or _parsed(first) is None
    return first.startswith("{") and _parsed(first) is None


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def _json_lines(file: LargeFile) -> _Records:
    for number, line in _lines(file):
        try:
            # Files that were joined keep the BOM of each.
            yield "line", number, json.loads(line.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise _not_json(file, number, getattr(error, "msg", error)) from None


def _not_json(file: LargeFile, line: int, why: object) -> UsageError:
    return _refusal(file, line, f"it is not JSON ({why}). {_FORMS}")


def _json_values(file: LargeFile) -> _Records:
    with file.text() as stream:
        values, number = _JsonStream(file, stream), 0
        while start := values.peek():
            if start != "[":
                yield "line", values.line, values.value()
                continue
            items = values.items()
            first = list(islice(items, 1))
            for record in [[*first, *items]] if is_turns(first) else chain(first, items):
                yield "record", (number := number + 1), record


class _JsonStream:
    """Feeds the json module a block at a time, since it has no way to stream an array."""

    def __init__(self, file: LargeFile, stream: IO[str]) -> None:
        self.line = 1
        self._file, self._stream, self._text, self._at = file, stream, "", 0
        self._decode = json.JSONDecoder().raw_decode

    def peek(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while not (found := _VISIBLE.search(self._text, self._at)):
            if not self._read():
                return ""
        self._advance(found.start())
        return found[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or len(self._text) - error.pos < len(r"\ud83d\ude00 ")
                if not (may_be_cut and self._read()):
                    self._advance(error.pos)
                    raise _not_json(self._file, self.line, error.msg) from None
            except RecursionError as error:
                raise _not_json(self._file, self.line, error) from None
            else:
                self._advance(end)
                return value

    def items(self) -> Iterator[Any]:
        self._at += 1
        more = self.peek() != "]"
        while more:
            yield self.value()
            if (mark := self.peek()) not in (",", "]"):
                raise _not_json(self._file, self.line, "Expecting ',' or ']'")
            more = mark == ","
            self._at += more
        self._at += 1

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read(self) -> bool:
        if block := self._stream.read(max(_BLOCK, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)


# Tables


def _table(file: LargeFile) -> _Records:
    """A first row that cannot be the names of columns is data, so that a file without a header loses none."""
    rows = _cells(file)
    for first in islice(rows, 1):
        names = [cell.strip().lower() for cell in first[1]]
        if not all(_COLUMN.fullmatch(name) and len(name.split()) < 4 for name in names if name):
            names, rows = [str(place) if name else "" for place, name in enumerate(names)], chain([first], rows)
        names = [f"{name} {place}" if name and name in names[:place] else name for place, name in enumerate(names)]
        names[0] = names[0] or "index"  # pandas leaves that column unnamed.
        for line, cells in rows:
            named = list(zip_longest(names, cells, fillvalue=""))
            if strays := [cell for name, cell in named if cell.strip() and not name]:
                raise _refusal(file, line, f"{strays[0][:40]!r} is in no column of line {first[0]}. {_TABLE}")
            yield "line", line, {name: _cell(file, line, cell) for name, cell in named if name}


def _cells(file: LargeFile) -> Iterator[tuple[int, list[str]]]:
    first, *more = _first_lines(file)
    hint = re.fullmatch(r"sep=(.?)", first)  # Excel's. A tab has been stripped from it.
    separator = (hint[1] or "\t") if hint else "\t" if file.suffix == ".tsv" else _separator(first, *more)
    form = {"delimiter": separator, "skipinitialspace": 0 < first.count(separator) == first.count(f"{separator} ")}
    if separator == "\t":
        # Spreadsheets quote cells between tabs, while most parallel corpora keep quotes as text.
        try:
            deque(_split(file, form), maxlen=0)
        except UsageError:
            form["quoting"] = csv.QUOTE_NONE
    return islice(_split(file, form), bool(hint), None)


def _separator(first: str, second: str = "") -> str:
    marks = re.sub(r'"[^"]*"', "", first)
    if not any(mark in marks for mark in _SEPARATORS):
        # Below a title, the header shows it.
        splits = {mark: second.replace('"', "").split(mark) for mark in _SEPARATORS if mark in second}
        marks = "".join(mark for mark, cells in splits.items() if all(map(_COLUMN.fullmatch, cells)))
    return max(_SEPARATORS, key=marks.count)


def _split(file: LargeFile, form: Mapping[str, Any]) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with file.text() as stream:
        reader, line = csv.reader(stream, strict=True, **form), 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise _refusal(file, line, f"its quotes do not pair up ({error}). Double each quote in a cell.") from None


def _cell(file: LargeFile, line: int, cell: str) -> Any:
    """pandas writes a column of messages as Python prints them."""
    if not _PRINTED_TURNS.match(cell):
        return cell
    try:
        return json.loads(json.dumps(ast.literal_eval(cell)))
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        raise _refusal(file, line, "its messages are neither JSON nor a Python list. Save it as JSON Lines.") from None


def _parquet(file: LargeFile) -> _Records:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise UsageError(
            f"The corpus {file.path} is a Parquet file, which needs pyarrow. Run: pip install 'tokaudit[parquet]'"
        ) from None
    with file.binary() as stream:
        try:
            table = parquet.ParquetFile(stream, buffer_size=_BLOCK, pre_buffer=False)
            batches = table.iter_batches(batch_size=256, use_threads=False)
            for number, record in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
                # Dates and the bytes of images are no text.
                yield "record", number, json.loads(json.dumps(record, default=lambda _: None))
        except (ArrowException, OSError) as error:
            raise UsageError(f"The corpus {file.path} is a damaged Parquet file: {error} Fetch it again.") from None
