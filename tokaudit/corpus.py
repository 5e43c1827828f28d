"""The user's own texts and conversations, from the files of `--corpus`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokaudit.corpus_row import Row, is_turns
from tokaudit.errors import UsageError
from tokaudit.userfiles import expanded, read_text
from tokaudit.wording import counted

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_FORMS = 'Write one record a line: a string, {"text": "..."} or {"messages": [{"role": "user", "content": "..."}]}.'


@dataclass(frozen=True)
class Corpus:
    texts: tuple[str, ...] = ()
    """What the conversations say is among them."""
    conversations: tuple[Mapping[str, Any], ...] = ()
    """Shortest first."""
    rows: int = 0
    """The lines or records that they come from."""

    @property
    def notice(self) -> str:
        return (
            f"Read {counted(self.rows, 'row')} of the corpus: {counted(len(self.texts), 'text')} and "
            f"{counted(len(self.conversations), 'conversation')}, not counting repeats."
        )


@dataclass(frozen=True)
class CorpusRow:
    """One line or record of the user's corpus."""


def corpus_rows(corpus: Corpus) -> Iterator[CorpusRow]:
    return iter(())


def read_corpus(names: Iterable[str]) -> Corpus:
    texts: list[str] = []
    conversations: dict[str, Mapping[str, Any]] = {}
    rows = 0
    for path in map(expanded, names):
        before = len(texts)
        for where, record in _records(path):
            try:
                row = Row(record)
                spelled = {json.dumps(each, ensure_ascii=False): each for each in row.conversations}
                "".join([*row.texts, *spelled]).encode()
            except UnicodeEncodeError:
                raise _refusal(path, where, "it holds half of a surrogate pair, which is no text. Remove it.") from None
            except RecursionError:
                raise _refusal(path, where, f"it is nested too deeply. {_FORMS}") from None
            except ValueError as error:
                raise _refusal(path, where, f"{error}. {_FORMS}") from None
            rows += 1
            texts += filter(None, row.texts)
            conversations |= spelled
        if len(texts) == before:
            raise UsageError(f"The corpus {path} holds no text. Give a file with one text a line.")
    shortest_first = tuple(conversations[key] for key in sorted(conversations, key=len))
    return Corpus(tuple(dict.fromkeys(texts)), shortest_first, rows)


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    text = read_text(path, "corpus")
    # Not splitlines, which also cuts at characters that are worth trying, such as U+2028.
    lines = [(f"line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not _is_json(path, text, [line for _, line in lines]):
        yield from lines
        return
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and lines and lines[0][1].strip() in ("[", "{"):
            # One value over many lines, of which the first is not at fault.
            raise _refusal(path, f"line {error.lineno}", f"it is not JSON ({error.msg}). {_FORMS}") from None
        for where, line in lines:
            try:
                yield where, json.loads(line)
            except (ValueError, RecursionError) as error:
                raise _refusal(path, where, f"it is not JSON ({getattr(error, 'msg', error)}). {_FORMS}") from None
    else:
        records = whole if isinstance(whole, list) and not is_turns(whole) else [whole]
        yield from ((f"record {number}", record) for number, record in enumerate(records, 1))


def _is_json(path: Path, text: str, lines: list[str]) -> bool:
    """A pipe has no extension to tell by. One bad record must not turn all the others into lines of escapes."""
    if path.suffix.lower() in _JSON_SUFFIXES:
        return True
    if path.suffix.lower() == ".txt":
        return all(isinstance(_parsed(line), dict) for line in lines)
    if isinstance(_parsed(text), dict | list):
        return True
    starts_as_json = bool(lines) and isinstance(_parsed(lines[0]), str | dict | list)
    return starts_as_json and any(isinstance(record, dict) or is_turns(record) for record in map(_parsed, lines))


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def _refusal(path: Path, where: str, why: str) -> UsageError:
    return UsageError(f"The corpus {path} cannot be used, at {where}: {why}")
