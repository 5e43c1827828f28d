"""Keeps the user's rows out of reports: a finding names its row, and quotes only the piece at fault.

Every finding passes through here, so no check needs to know which of its inputs came from `--corpus`.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import tokaudit_corpora
from tokaudit.core.finding import Finding, Witness
from tokaudit.programs.probing.row_spelling import SHORTEST_TEXT, STRETCH, RowSpelling, as_words, literals
from tokaudit.source.corpus.reading import CorpusRow
from tokaudit_corpora.chats import markers

LONGEST_PIECE, MOST_IDS = 32, 4
_TELLING = 12
"""Fewer characters in common are no sign that a text comes from a row."""
_Part = TypeVar("_Part", str, list[int])


class RowQuotes:
    def __init__(self, rows: Sequence[CorpusRow], public: Iterable[str]) -> None:
        """`rows` are those that checks search. `public` is what the tokenizer itself writes, which a row may repeat."""
        self._rows, self._written = rows, public
        self._done: list[Finding] = []

    def finding(self, finding: Finding, row: CorpusRow | None = None) -> Finding:
        """Without the text of `row`. Where none is given, the row is found by that text and added to the message."""
        if not (source := row or self._source_of(finding)):
            return finding
        spelling, message, witness = RowSpelling(source), finding.message, None
        if finding.witness:
            witness = self.witness(finding.witness, source)
            for path, error in finding.witness.errors.items():
                message = message.replace(error.rstrip("."), witness.errors[path].rstrip("."))
        message, fix, *subjects = (
            spelling.masked(each, short_texts=False) for each in (message, finding.fix, *finding.subjects)
        )
        quoted = replace(
            finding,
            message=message if row else f"{message.rstrip('.')}. It shows on {source.place}.",
            fix=fix,
            subjects=finding.subjects if row else tuple(subjects),
            witness=witness,
            reproduce=spelling.script(finding.reproduce),
        )
        self._done.append(quoted)
        return quoted

    def reason(self, reason: str | None) -> str | None:
        """Why a check did not end, which may hold an exception's words."""
        return RowSpelling(row).masked(reason) if reason and (row := self._holder([reason], STRETCH)) else reason

    def source(self, witness: Witness) -> CorpusRow | None:
        """The searched row that its input comes from. Ids show as what they decode to."""
        given = [witness.text, witness.messages, witness.keywords, witness.decoded if witness.ids else None]
        return self._holder(list(_strings(given)), SHORTEST_TEXT)

    def witness(self, witness: Witness, row: CorpusRow) -> Witness:
        """Itself, where its input is a short piece. Otherwise its roles, and the place where its results part."""
        spelling, text = RowSpelling(row), witness.text
        errors = {path: spelling.masked(error) for path, error in witness.errors.items()}
        if text is not None and self._is_short_piece(text, row):
            return replace(witness, errors=errors, script="")
        spans = _parting([*witness.decoded.values(), *([text] if text and witness.decoded else [])])
        marked = {path: slice(*span) for path, span in witness.marks.items()}
        shown = dict(zip(witness.decoded, spans, strict=False)) | marked
        cuts = dict(zip(witness.results, _parting([list(ids) for ids in witness.results.values()]), strict=False))

        def piece(whole: str, span: slice) -> str:
            return f"…{spelling.masked(whole[span], longest=LONGEST_PIECE).strip('…')}…".replace("……", "…")

        return Witness(
            text=None if witness.messages else piece(text, spans[-1]) if text and spans else "…",
            messages=witness.messages and [{"role": each.get("role"), "content": "…"} for each in witness.messages],
            keywords={key: value for key, value in witness.keywords.items() if isinstance(value, bool)},
            results={path: witness.results[path][cut][:MOST_IDS] for path, cut in cuts.items()},
            pieces={path: pieces[cuts[path]][:MOST_IDS] for path, pieces in witness.pieces.items() if path in cuts},
            decoded={path: piece(each, shown[path]) for path, each in witness.decoded.items() if path in shown},
            errors=errors,
            source_line=witness.source_line,
        )

    def _is_short_piece(self, text: str, row: CorpusRow) -> bool:
        """Whether it may be quoted: it is short, and holds none of the row's own texts in full."""
        whole = (each for each in row.texts if len(each) >= _TELLING and not self._is_public(each))
        return len(text) <= LONGEST_PIECE and not any(each in text for each in whole)

    def _source_of(self, finding: Finding) -> CorpusRow | None:
        if not self._rows or finding in self._done:
            return None
        if finding.witness:
            return self.source(finding.witness)
        return self._holder([finding.message, *literals(finding.reproduce)], STRETCH)

    def _holder(self, parts: Sequence[str], shortest: int) -> CorpusRow | None:
        """The row of which these hold the most, counting its texts of at least this length."""
        if not self._rows:
            return None
        given = "\0".join(parts)
        stretches = {given[at : at + STRETCH] for at in range(len(given) - STRETCH + 1)}

        def held(text: str) -> int:
            if len(text) < 2 * STRETCH:
                is_held = text in given and re.search(as_words([text]), given) and not self._is_public(text)
                return 0 if not is_held else max(len(text), _TELLING * (text in parts))
            cuts = (text[at : at + STRETCH] for at in range(0, len(text), STRETCH))
            size = STRETCH * sum(not self._is_public(cut) for cut in cuts if cut in stretches)
            return size if 4 * size >= min(len(text), len(given)) else 0

        def share(row: CorpusRow) -> int:
            # The shorter strings of a tool, such as the names of types, are the same in every schema.
            tools = (text for each in row.conversations for text in _strings(each.get("tools")) if len(text) >= STRETCH)
            return sum(held(text) for text in {*map(str.strip, row.texts), *tools} if len(text) >= shortest)

        row = max(self._rows, key=share)
        return row if share(row) >= _TELLING else None

    def _is_public(self, text: str) -> bool:
        """Checks make up runs of a few characters too, such as spaces or dashes."""
        return (len(text) >= STRETCH and len({*text}) < 4) or text in self._public or markers(text) == [text]

    @cached_property
    def _public(self) -> str:
        return "\0".join([*tokaudit_corpora.texts(), *_strings(tokaudit_corpora.conversations()), *self._written])


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(each)


def _parting(values: Sequence[_Part]) -> list[slice]:
    """What lies between the start and the end that all share. Empty where they are all equal."""
    if all(each == values[0] for each in values):
        return []
    start = len(os.path.commonprefix(values))  # noqa: RUF071
    end = len(os.path.commonprefix([each[start:][::-1] for each in values]))  # noqa: RUF071
    return [slice(start, len(each) - end) for each in values]
