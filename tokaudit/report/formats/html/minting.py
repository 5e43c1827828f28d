"""The table of the control ids that user text produces on each path."""

from dataclasses import dataclass

from tokaudit.report.formats.html.ranges import described, mapping, read_names, read_ranges
from tokaudit.report.formats.measures import MINTING, measures_with
from tokaudit.report.model import AuditResult

_HOW = {
    "encode": "tok.encode(text)",
    "call": "tok(text)",
    "chat": "apply_chat_template(tokenize=True)",
    "chat-text": "tok(the rendered chat)",
    "split": "tok(text, split_special_tokens=True)",
    "lookalike": "tok(a disguised spelling)",
}
_MOST_EXAMPLES = 4


@dataclass(frozen=True)
class MintingPath:
    name: str
    how: str
    count: int
    percent: float
    ids: str
    examples: list[str]


@dataclass(frozen=True)
class Minting:
    total: int
    ways: list[MintingPath]
    chat_fields: list[str]


def minting(audit: AuditResult) -> Minting | None:
    measures = measures_with(audit, MINTING)
    total, fields = measures.get("control_ids"), measures.get("chat_fields")
    if type(total) is not int or total <= 0:
        return None
    others = {"split": measures.get("mintable_when_split"), "lookalike": measures.get("mintable_by_lookalike")}
    names, ways = read_names(measures.get("control_names")), []
    for way, count in {**mapping(measures.get("mintable")), **others}.items():
        if type(count) is int:
            ranges = read_ranges(mapping(measures.get("mintable_ids")).get(way))
            examples = [name for id, name in names.items() if any(id in ids for ids in ranges)][:_MOST_EXAMPLES]
            percent = max(3, round(100 * min(count, total) / total, 1)) if count > 0 else 0
            ways.append(MintingPath(way, _HOW.get(way, ""), count, percent, described(ranges), examples))
    return Minting(total, ways, list(map(str, fields)) if isinstance(fields, list | tuple) else [])
