"""What was found of one row, and the count of it over many."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from tokaudit import Conversation, CorpusRow, Kind

from .figures import Figures

MOST_NAMED, MOST_DETAILS = 1_000, 10


@dataclass(frozen=True)
class Fault:
    kind: Kind
    details: tuple[str, ...] = ()
    """For the message, such as the control tokens that it holds."""
    text: str = ""
    conversation: Conversation | None = None
    """With `text`, what is at fault."""
    script: str = ""
    """Python that shows it, given the record in `row`."""


@dataclass
class Verdict:
    """Two encoders agree on a row if their verdicts are equal."""

    row: CorpusRow = field(compare=False)
    faults: list[Fault] = field(default_factory=list)
    sequences: dict[str, bool] = field(default_factory=dict)
    """Each text that the model is given at once -> whether the template wrote it."""
    ids: list[list[int]] = field(default_factory=list)
    length: int | None = None
    """That of its longest sequence."""
    counts: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    def add(
        self, kind: Kind, *details: str, text: str = "", conversation: Conversation | None = None, script: str = ""
    ) -> None:
        self.faults.append(Fault(kind, details, text, conversation, script))


@dataclass
class Rows:
    """Those with one kind of fault."""

    first: CorpusRow
    fault: Fault
    """That of the first."""
    places: list[tuple[str, str, int]]
    """The file, the unit and the number of the first ones."""
    details: dict[str, int]
    """Each with the first line that has it."""
    count: int = 1

    def extend(self, later: "Rows") -> None:
        self.count += later.count
        self.places += later.places[: MOST_NAMED - len(self.places)]
        self.details = dict(islice((self.details | later.details | self.details).items(), MOST_DETAILS))


@dataclass
class Tally:
    """Its size does not grow with the rows. Tallies of a corpus's parts add up to that of the whole."""

    faults: dict[Kind, Rows] = field(default_factory=dict)
    figures: Figures = field(default_factory=Figures)
    base_figures: Figures = field(default_factory=Figures)
    counts: Counter[str] = field(default_factory=Counter)

    def count(self, verdict: Verdict) -> None:
        row = verdict.row
        for name, count in verdict.counts.items():
            self.counts[name] += count
        if verdict.length is not None:
            self.figures.lengths[verdict.length] += 1
        for kind in dict.fromkeys(fault.kind for fault in verdict.faults):
            own = [fault for fault in verdict.faults if fault.kind is kind]
            details = dict.fromkeys([detail for fault in own for detail in fault.details][:MOST_DETAILS], row.line)
            self._add([(kind, Rows(row, own[0], [(row.file, row.unit, row.line)], details))])

    def extend(self, later: "Tally") -> None:
        self._add(later.faults.items())
        self.figures.extend(later.figures)
        self.base_figures.extend(later.base_figures)
        self.counts.update(later.counts)

    def _add(self, faults: Iterable[tuple[Kind, Rows]]) -> None:
        for kind, rows in faults:
            if self.faults.setdefault(kind, rows) is not rows:
                self.faults[kind].extend(rows)
