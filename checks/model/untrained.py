"""The signs that a row was never trained, in units of the spread of a sample of ordinary rows."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from tokaudit import Audit, Table
from tokaudit.facts.markers import RESERVED_NAME

_ZERO, _TWIN, _MEAN = 0.001, 0.07, 0.2
EXACT = 0.01
"""Rows this close were made as one, and no gradient has told them apart."""
_STRETCHES, _SAMPLE_BYTES, _FEWEST = 16, 200_000, 8
_SPARE_ROWS, _SPARE_BYTES = 24, 80_000
# A token that was added later may start as a copy of one that is this far ahead of it, which is no fault of that one.
_FAR = 256
_NEAREST = 32


@dataclass(frozen=True)
class Sign:
    name: Literal["not-finite", "zero", "mean", "moved", "twin", "random"]
    distance: float = 0.0
    twin: int | None = None


class Sample:
    """The rows of some tokens, of other control tokens that may be their twins, and of ordinary tokens."""

    def __init__(self, audit: Audit, table: Table, judged: Collection[int]) -> None:
        import numpy

        self.table, self._audit = table, audit
        ordinary = _ordinary_ids(audit, table)
        rows = table.rows([*judged, *ordinary, *_spare_ids(audit, table, judged)])
        self._rows = {id: row.astype(numpy.float64) for id, row in rows.items()}
        self._ids = [id for id, row in rows.items() if numpy.isfinite(row).all()]
        self._matrix = numpy.array([self._rows[id] for id in self._ids]).reshape(-1, table.width)
        self._squares = (self._matrix**2).sum(axis=1)
        self.ordinary = [id for id in ordinary if numpy.isfinite(rows[id]).all() and rows[id].any()]
        self.spread = 0.0
        if len(self.ordinary) >= _FEWEST:
            sample = numpy.stack([self._rows[id] for id in self.ordinary])
            self._mean = sample.mean(axis=0)
            self._norm = float(numpy.median(numpy.linalg.norm(sample, axis=1)))
            distances = numpy.linalg.norm(sample - self._mean, axis=1)
            self.spread = float(numpy.median(distances))
            # The sample's mean misses the table's by about this much, squared, which is as large as the threshold.
            self._noise = float((distances**2).mean()) / (len(sample) - 1)

    def sign(self, id: int, harmless: Collection[int] = ()) -> Sign | None:
        """Why this row looks untrained. Being a twin of one of `harmless` is no sign."""
        import numpy

        if (row := self._rows.get(id)) is None:
            return None
        if not numpy.isfinite(row).all():
            return Sign("not-finite")
        if not self.spread:
            return None
        if (norm := float(numpy.linalg.norm(row))) < _ZERO * self._norm:
            return Sign("zero")
        to_mean = max(float(((row - self._mean) ** 2).sum()) - self._noise, 0) ** 0.5 / self.spread
        # Of thousands of rows, only those near this one can be its twin or its nearest.
        squares = self._squares - 2 * self._matrix @ row
        near = (self._ids[at] for at in numpy.argsort(squares, kind="stable")[:_NEAREST])
        distances = {
            each: float(numpy.linalg.norm(row - self._rows[each])) / self.spread for each in near if each != id
        }
        if to_mean < _MEAN:
            # Rows that started together at the mean and have parted were trained a little. Small random rows are
            # near the mean and apart too, but by as much as their own size.
            nearest = min(filter(numpy.isfinite, distances.values()))
            return Sign("moved" if EXACT <= nearest < min(2 * _MEAN, norm / self.spread / 2) else "mean", to_mean)
        twins = [other for other, distance in distances.items() if distance < _TWIN]
        if twins := [other for other in twins if other not in harmless and other < id + _FAR]:
            twin = min(twins, key=distances.__getitem__)
            return Sign("twin", distances[twin], twin)
        return Sign("random") if self._is_fresh(id, norm, float(row @ self._mean)) else None

    def _is_fresh(self, id: int, norm: float, along_mean: float) -> bool:
        """Whether an added row has the size that initialisation gives, unlike the others, and not their direction."""
        scale = self._audit.model.get("initializer_range").value
        root = self.table.width**0.5
        expected = (scale if isinstance(scale, float) and scale > 0 else 0.02) * root
        is_unlike = id > max(self.ordinary) and not 2 / 3 < self._norm / expected < 3 / 2
        is_aimless = abs(along_mean) < 3 / root * norm * float(self._mean @ self._mean) ** 0.5
        return bool(is_unlike and is_aimless and abs(norm / expected - 1) < 3 / root)


def _ordinary_ids(audit: Audit, table: Table) -> list[int]:
    """Short stretches, evenly spaced, since each is a request and a row's place tells how common its token is."""
    pieces, added = audit.tokenizer.pieces, {token.id for token in (*audit.added, *audit.controls)}
    end = min(table.count, len(pieces))
    length = max(min(_SAMPLE_BYTES // table.row_bytes // _STRETCHES, 8), 1)
    starts = [end * (2 * index + 1) // (2 * _STRETCHES) for index in range(_STRETCHES)]
    ids = {id for start in starts for id in range(start, min(start + length, end))}
    return sorted(id for id in ids - added if id in pieces and not RESERVED_NAME.fullmatch(pieces[id]))


def _spare_ids(audit: Audit, table: Table, judged: Iterable[int]) -> list[int]:
    """The markers nearest to the judged ones, and the last row. Rows that nothing trained drift together."""
    own = set(judged)
    others = {token.id for token in (*audit.added, *audit.controls) if token.id < table.count} - own
    nearest = sorted(others, key=lambda id: (min((abs(id - each) for each in own), default=0), id))
    roles = [token.id for token in audit.tokenizer.roles.values()]
    return [table.count - 1, *roles, *nearest[: max(min(_SPARE_BYTES // table.row_bytes, _SPARE_ROWS), 4)]]
