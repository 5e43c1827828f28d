"""The records of a corpus file, streamed from text, JSON, a table, Parquet or Arrow."""

import ast
import csv
import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any, NamedTuple

from tokaudit.core.errors import UsageError
from tokaudit.core.userfiles import ARROW_FILE, ARROW_STREAM, PARQUET, LargeFile
from tokaudit.source.corpus.row import is_turns
from tokaudit.source.corpus.tokenized import COLUMNS
from tokaudit.source.target.links import Boundary

_Records = Iterator[tuple[str, int, Any]]
"""The unit that a file counts in, and each record's number and value."""

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_SHARD_SUFFIXES = (".arrow", ".parquet", ".jsonl", ".ndjson")
FORMS = 'Write one record a line: a string, {"text": "..."} or {"messages": [{"role": "user", "content": "..."}]}.'
_TABLE = (
    "Name the columns in the first line, with no title above it, and quote each cell that holds the separator. "
    "For one text a line, name the file .txt."
)
_SEPARATORS = ",;\t|"
_BLOCK, _LONGEST_LINE, _LONGEST_CELL = 1 << 16, 1 << 22, 1 << 26
_BATCH_ROWS = 256
_VISIBLE = re.compile(r"\S")
_COLUMN = re.compile(r"(?:[^\W\d]|#)[\w ./:()#%-]{0,39}(?<!\.)")
_OBJECTS = re.compile(r"""\s*\[?\s*\{\s*["'“”‘’]""")
_TURN_KEY = re.compile(r"""[{,]\s*["'“”‘’](?:role|content|from|value)["'“”‘’]\s*:""")
_STRING_OR_NUMPY = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')|(\})(?=\s+\{)|\barray\b|,\s*dtype=\w+""")


class Unreadable(NamedTuple):
    """Stands for a record that cannot be read, though those after it can."""

    why: str


def data_files(path: Path) -> list[Path]:
    """The file itself, or those in a folder: the shards that `save_to_disk` wrote, or else its files of rows."""
    if not path.is_dir():
        return [path]
    visible = sorted(each for each in path.rglob("[!.]*") if "/." not in f"/{each.relative_to(path).as_posix()}")
    # `Dataset.map` leaves its caches beside the shards.
    found = [each for each in visible if each.match("data-*-of-*.arrow")] or [
        each for each in visible if each.name.lower().removesuffix(".gz").endswith(_SHARD_SUFFIXES)
    ]
    if not found:
        raise UsageError(f"The corpus {path} is a folder with no Arrow, Parquet or JSON Lines file. Name the file.")
    if stray := next((each for each in found if Boundary(path).is_crossed_by(each) or not each.is_file()), None):
        raise UsageError(f"{stray} leads out of the corpus {path}, or is no regular file. Name it with --corpus.")
    return found


def is_columnar(file: LargeFile) -> bool:
    """Whether its columns have one type for all rows, so that nulls pad what a row lacks."""
    return file.head().startswith((PARQUET, ARROW_FILE, ARROW_STREAM))


def records(file: LargeFile) -> _Records:
    if is_columnar(file):
        return _columnar(file)
    if file.suffix in (".csv", ".tsv"):
        return _table(file)
    if not _is_json(file):
        return (("line", number, line) for number, line in _lines(file))
    return _json_values(file) if _spans_lines(file) else _json_lines(file)


def reader(file: LargeFile, unit: str, number: int, record: Any, variable: str) -> str:
    """Python that reads this one of `records` into the variable, without tokaudit."""
    if is_columnar(file):
        opening = (
            "parquet.read_table({!r})" if file.head().startswith(PARQUET) else f"ipc.{_opener(file)}({{!r}}).read_all()"
        )
        table = opening.format(str(file.path.absolute()))
        return (
            f"import json\nfrom pyarrow import ipc, parquet\n{variable} = {table}.take([{number - 1}]).to_pylist()[0]"
        )
    imports, lines = "import gzip, itertools, json", f"itertools.islice({file.opening()}, {number - 1}, None)"
    if isinstance(record, Unreadable):
        return f"{imports}\n{variable} = next({lines})"
    if file.suffix in (".csv", ".tsv"):
        return _table_reader(file, record or {}, variable, imports, lines)
    if not _is_json(file):
        value = f"next({lines}).removesuffix('\\n')"
    elif not _spans_lines(file):
        value = f"json.loads(next({lines}).removeprefix('\\ufeff'))"
    elif unit == "line":
        value = f"json.JSONDecoder().raw_decode(''.join({lines}).lstrip())[0]"
    else:
        is_whole_file = is_turns(record) and not re.match(r"\[\s*\[", "".join(_first_lines(file))) and number == 1
        value = f"json.load({file.opening()}){'' if is_whole_file else [number - 1]}"
    return f"{imports}\n{variable} = {value}"


def refusal(file: str | Path, number: int, why: str, unit: str = "line") -> UsageError:
    return UsageError(f"The corpus {file} cannot be used, at {unit} {number}: {why}")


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
    parsed = (_parsed(line) for _, line in _lines(file))
    if file.suffix == ".txt":
        return all(isinstance(record, dict) for record in parsed)
    first = _first_lines(file)[0]
    if first in ("[", "{"):
        return True
    if _spans_lines(file):
        with suppress(UsageError):
            return all(True for _ in _json_values(file))
    starts_as_json = isinstance(_parsed(first), str | dict | list) or first.startswith('{"')
    return starts_as_json and any(isinstance(record, dict) or is_turns(record) for record in parsed)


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
            yield (
                "line",
                number,
                Unreadable(f"it is not JSON ({str(getattr(error, 'msg', error)).removesuffix(' starting at')})"),
            )


def _not_json(file: LargeFile, line: int, why: object) -> UsageError:
    return refusal(file.path, line, f"it is not JSON ({why}). {FORMS}")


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
    """Feeds the json module a block at a time, since it has no way to stream an array.

    ijson will not do: it gives no line numbers and refuses NaN, and its C parser turns a lone surrogate into "?".
    """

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
    _, rows = _cells(file)
    for first in islice(rows, 1):
        names, is_header = _columns(first[1])
        for line, cells in rows if is_header else chain([first], rows):
            named = list(zip_longest(names, cells, fillvalue=""))
            try:
                if any(cell.strip() and not name for name, cell in named):
                    raise ValueError(f"it has a cell in no column of line {first[0]}. {_TABLE}")
                yield "line", line, {name: _cell(name, cell) for name, cell in named if name}
            except ValueError as why:
                yield "line", line, Unreadable(str(why))


def _table_reader(file: LargeFile, record: Mapping[str, Any], variable: str, imports: str, lines: str) -> str:
    form, rows = _cells(file)
    names, _ = _columns(next(rows)[1])
    script = f"{imports}\nimport csv\ncsv.field_size_limit({_LONGEST_CELL})\n"
    script += f"{variable} = dict(zip({names!r}, next(csv.reader({lines}, **{form!r}))))"
    if parsed := [name for name, value in record.items() if not isinstance(value, str)]:
        script += f"""
import ast, re
for column in {parsed!r}:
    try:
        {variable}[column] = json.loads({variable}[column])
    except ValueError:  # It is as Python or NumPy prints it.
        cell = re.sub({_STRING_OR_NUMPY.pattern!r}, lambda found: found[1] or ('}},' if found[2] else ''), {variable}[column])
        {variable}[column] = ast.literal_eval(cell.strip())"""  # noqa: E501
    return script


def _columns(first: list[str]) -> tuple[list[str], bool]:
    """Their names, and whether the first row gives them. One that cannot is data, so that no row is lost."""
    names = [cell.strip().lower() for cell in first]
    names = [spelled if (spelled := re.sub("[ -]", "_", name)) in COLUMNS else name for name in names]
    if not (is_header := all(_COLUMN.fullmatch(name) and len(name.split()) < 4 for name in names if name)):
        names = [str(place) if name else "" for place, name in enumerate(names)]
    names = [f"{name} {place}" if name and name in names[:place] else name for place, name in enumerate(names)]
    names[0] = names[0] or "index"  # pandas leaves that column unnamed.
    return names, is_header


def _cells(file: LargeFile) -> tuple[Mapping[str, Any], Iterator[tuple[int, list[str]]]]:
    """The keywords of `csv.reader` that fit the file, and each row with its line."""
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
    return form, islice(_split(file, form), bool(hint), None)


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
        rows, line = csv.reader(stream, strict=True, **form), 1
        try:
            for cells in rows:
                if any(map(str.strip, cells)):
                    yield line, cells
                line = rows.line_num + 1
        except csv.Error as error:
            raise refusal(
                file.path, line, f"its quotes do not pair up ({error}). Double each quote in a cell."
            ) from None


def _cell(column: str, cell: str) -> Any:
    """The messages or tools that it spells, else its text."""
    if not _OBJECTS.match(cell):
        return cell
    value = _parsed(cell) or _printed(cell)
    if value is None and cell.lstrip().startswith("[") and len(_TURN_KEY.findall(cell)) > 1:
        raise ValueError("its messages are neither JSON nor a Python list. Save it as JSON Lines.")
    lists = [[value], *value.values()] if isinstance(value, dict) else [value]
    return value if value and (column == "tools" or any(map(is_turns, lists))) else cell


def _printed(cell: str) -> Any:
    """pandas writes a list as Python prints it, and one from Parquet as NumPy does: as an array, without commas."""
    source = _STRING_OR_NUMPY.sub(lambda found: found[1] or ("}," if found[2] else ""), cell.strip())
    with suppress(SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        return json.loads(json.dumps(ast.literal_eval(source)))
    return None


# Parquet and Arrow


def _opener(file: LargeFile) -> str:
    return "open_file" if file.head().startswith(ARROW_FILE) else "open_stream"


def _columnar(file: LargeFile) -> _Records:
    form = "Parquet" if file.head().startswith(PARQUET) else "Arrow"
    try:
        from pyarrow import ArrowException, ipc, parquet
    except ImportError:
        raise UsageError(
            f"The corpus {file.path} is in {form}, which needs pyarrow. Run: pip install 'tokaudit[parquet]'"
        ) from None
    with file.binary() as stream:
        try:
            if form == "Parquet":
                table = parquet.ParquetFile(stream, buffer_size=_BLOCK, pre_buffer=False)
                batches = table.iter_batches(batch_size=_BATCH_ROWS, use_threads=False)
            elif hasattr(batches := getattr(ipc, _opener(file))(stream), "get_batch"):
                batches = map(batches.get_batch, range(batches.num_record_batches))
            for number, record in enumerate(chain.from_iterable(map(_plain_rows, batches)), 1):
                yield "record", number, record
        except (ArrowException, OSError) as error:
            raise UsageError(f"The corpus {file.path} is a damaged {form} file: {error} Fetch it again.") from None


def _plain_rows(batch: Any) -> Iterator[dict[str, Any]]:
    readers = {field.name: _as_json(field.type) for field in batch.schema}
    columns = [each.view(_timeless(each.type)) if _timeless(each.type) != each.type else each for each in batch.columns]
    batch = batch.from_arrays(columns, names=batch.schema.names)
    for start in range(0, len(batch), _BATCH_ROWS):
        for row in batch.slice(start, _BATCH_ROWS).to_pylist():
            yield {name: read(row[name]) if read else row[name] for name, read in readers.items()}


def _timeless(kind: Any) -> Any:
    """This Arrow type with bytes in place of times. No time is read, and Python cannot hold pandas' nanoseconds."""
    from pyarrow import binary, large_list, list_, struct, types

    if types.is_struct(kind):
        return struct([each.with_type(_timeless(each.type)) for each in kind])
    if types.is_list(kind) or types.is_large_list(kind):
        return (list_ if types.is_list(kind) else large_list)(kind.value_field.with_type(_timeless(kind.value_type)))
    return binary(kind.bit_width // 8) if types.is_temporal(kind) else kind


def _as_json(kind: Any) -> Callable[[Any], Any] | None:
    """What makes JSON of a value of this Arrow type. None where it is that already."""
    from pyarrow import types

    if getattr(kind, "extension_name", "") == "arrow.json":  # datasets keeps objects of mixed shapes as text.
        return lambda value: value and _parsed(value)
    if types.is_struct(kind):
        fields = {each.name: read for each in kind if (read := _as_json(each.type))}
        return (lambda value: value and value | {key: fields[key](value[key]) for key in fields}) if fields else None
    if types.is_map(kind):
        return lambda value: value and json.loads(json.dumps(dict(value), default=lambda _: None))
    if hasattr(kind, "value_type"):
        read = _as_json(kind.value_type)
        return read if not read or types.is_dictionary(kind) else lambda value: value and list(map(read, value))
    is_plain = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind) or "string" in str(kind)
    return None if is_plain else lambda _: None  # Dates and the bytes of images are no text.
