"""Ranks every token by how little its row was trained, after Land and Bartolo, *Fishing for Magikarp* (2024)."""

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from tokaudit import Audit, Table
from tokaudit.facts.pieces import NEVER_IN_UTF8, byte_piece

from .untrained import Sample

if TYPE_CHECKING:
    import numpy
    from numpy.typing import NDArray

    Scores = NDArray[numpy.float64]

_MOST_UNUSED = 64
LISTED = 50


@dataclass(frozen=True)
class Ranking:
    method: str
    scores: dict[int, float]
    """Id -> score, the least trained first."""
    median: float


def ranking(audit: Audit, table: Table, head: Table | None) -> Ranking:
    """Memory holds one block of rows, and a score for each id. An untied head's ranks are added to the table's."""
    import numpy

    unused = _unused_ids(audit, table) or _idle_controls(audit, head or table)
    method, scores = _scores(audit, head or table, unused, is_input=head is None)
    order = scores.argsort(kind="stable")
    if head and head is not table:
        second, others = _scores(audit, table, unused, is_input=True)
        shared = min(len(scores), len(others))
        order = (scores[:shared].argsort().argsort() + others[:shared].argsort().argsort()).argsort(kind="stable")
        method += f", ranked together with {second}"
    pieces = audit.tokenizer.pieces
    known = {*unused, *audit.vocab.reserved, *(token.id for token in audit.controls)}
    single = {byte_piece(byte, is_byte_level) for byte in range(256) for is_byte_level in (True, False)}
    candidates = (id for id in map(int, order) if id in pieces and id not in known and numpy.isfinite(scores[id]))
    words = (id for id in candidates if pieces[id] not in single)
    top = {id: round(float(scores[id]), 5) for id in islice(words, LISTED)}
    finite = scores[numpy.isfinite(scores)]
    return Ranking(method, top, round(float(numpy.median(finite)), 5) if len(finite) else 0.0)


def _scores(audit: Audit, table: Table, unused: list[int], *, is_input: bool) -> tuple[str, "Scores"]:
    """A head pushes all unused rows one way. In a table that is only read, weight decay shrinks them."""
    import numpy

    known = [row for row in table.rows(unused).values() if row.any() and numpy.isfinite(row).all()]
    reference = f"{len(known)} unused rows" if known else "the mean row"
    by_norm = is_input and not (known and table is audit.weights.head)
    known = known or list(table.rows(Sample(audit, table, ()).ordinary).values())
    centre = numpy.mean(known, axis=0, dtype=numpy.float64) if known else numpy.zeros(table.width)
    by_norm = by_norm or not centre.any()
    parts = []
    with numpy.errstate(all="ignore"):
        for first, block in table.blocks():
            norms = numpy.sqrt(numpy.einsum("ij,ij->i", block, block, dtype=numpy.float64))
            if by_norm:
                parts.append(norms)
            else:
                cosines = numpy.einsum("ij,j->i", block, centre) / (norms * numpy.linalg.norm(centre))
                parts.append(numpy.where(norms == 0, 0, 1 - cosines))
            audit.progress(f"rows of {table.name}", first + len(block), table.count)
    method = "the norm" if by_norm else f"the cosine distance to {reference}"
    return f"{method} in {table.name}", numpy.concatenate(parts)


def _unused_ids(audit: Audit, table: Table) -> list[int]:
    """Ids that no training text can hold: bytes that UTF-8 lacks, else reserved tokens, else rows with no token."""
    vocabulary, pieces = audit.vocabulary, audit.tokenizer.pieces
    spellings = [byte_piece(byte) for byte in NEVER_IN_UTF8]
    # In any other vocabulary than a byte-level one, these spellings are letters such as ü.
    if audit.tokenizer.is_byte_level:
        spellings += [byte_piece(byte, is_byte_level=True) for byte in NEVER_IN_UTF8]
    found = [vocabulary[text] for text in spellings if text in vocabulary]
    found = found or sorted(audit.vocab.reserved)
    return (found or list(range(max(pieces) + 1, table.count)[:_MOST_UNUSED]))[-_MOST_UNUSED:]


def _idle_controls(audit: Audit, table: Table) -> list[int]:
    """The control tokens whose rows have drifted together."""
    ids = [token.id for token in audit.controls[-_MOST_UNUSED:]]
    sample = Sample(audit, table, ids)
    return [id for id in ids if sample.spread and (sign := sample.sign(id)) and sign.name == "twin"]
