"""What a corpus costs in tokens, for each language and each tokenizer. It is not yet safe to show."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokaudit.report.formats import summary
from tokaudit.report.formats.measures import COSTS, measures_with
from tokaudit.report.model import Report

HEADS = ("Per character", "Per word", "Unknown", "Cost")
TITLE = "Tokens that the corpus takes, and their cost against the best tokenizer"
_MOST_GROUPS = 30


@dataclass(frozen=True)
class Cost:
    tokenizer: str
    figures: Mapping[str, Any]
    ratio: float
    """Against the tokenizer that takes the fewest tokens. One that loses text is not the best."""
    width: float
    """Its tokens a character, as a percentage of the most in the table."""

    @property
    def cells(self) -> tuple[str, ...]:
        own = self.figures
        rates = f"{own['tokens_per_character']:.2f}", f"{own['tokens_per_word']:.2f}"
        return *rates, f"{own['unknown_share']:.1%}", f"{self.ratio:.2f}x"


def costs(report: Report) -> dict[str, list[Cost]]:
    """By language, or else by script, with the largest first. One tokenizer has a table only for several languages."""
    tables = {}
    for audit in report.audits:
        measures = measures_with(audit, COSTS)
        if isinstance(table := measures.get("languages") or measures.get("scripts"), Mapping):
            tables[summary.name(audit)] = {name: own for name, own in table.items() if "tokens_per_character" in own}
            if len(report.audits) == 1 and len(measures.get("languages", ())) < 2:
                return {}
    most = max((own["tokens_per_character"] for table in tables.values() for own in table.values()), default=0) or 1
    found = {}
    for group in list(dict.fromkeys(name for table in tables.values() for name in table))[:_MOST_GROUPS]:
        rows = {name: table[group] for name, table in tables.items() if group in table}
        best = min(rows.values(), key=lambda own: (own["unknown_share"] > 0.01, own["tokens"]))["tokens"] or 1
        found[group] = [
            Cost(name, own, own["tokens"] / best, round(100 * own["tokens_per_character"] / most, 1))
            for name, own in rows.items()
        ]
    return found
