"""The embedding table that ids must fit: what its rows hold, and the ids that encoding emits past it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tokaudit import Audit, EncodePath, Finding, Kind, Location, Severity, listed, show
from tokaudit.core.id_ranges import ranges
from tokaudit.source.files.names import TOKENIZER_FILE

from .post_processor import framing_ids

OWN_SIZE = "the tokenizer's own size"
MOST_NAMES = 16

EMITTED_PAST_TABLE = Kind(
    "emitted-past-table",
    Severity.ERROR,
    "Encoding emits an id that no token has and that lies past the embedding table, so the model crashes.",
    "Make the post-processor or the class use the vocabulary's ids.",
    detail="A warning where the repository's class emits it and only the tokenizer's own size is known.",
)
KINDS = (EMITTED_PAST_TABLE,)


@dataclass(frozen=True)
class Table:
    size: int
    source: str
    at: Location | None

    def lacks(self, id: int) -> bool:
        return not 0 <= id < self.size

    def __str__(self) -> str:
        if self.source == OWN_SIZE:
            return f"{OWN_SIZE} of {self.size:,}"
        return f"the model's {self.size:,} embedding rows ({self.source})"


def emitted_past_table(audit: Audit, table: Table, reported: set[int]) -> Iterator[Finding]:
    """Ids that come from no vocabulary: a post-processor has its own, and a class may compute any."""

    def strays(ids: object) -> set[int]:
        return {id for id in ids if table.lacks(id)} - reported if isinstance(ids, list) else set()

    tokenizer, witness = audit.loaded, None
    found = set() if tokenizer else strays(list(framing_ids(audit)))
    for path in tokenizer.paths.values() if tokenizer else ():
        widely = path.tokenizer.is_repository_code and path.name in ("encode", "call")

        def fails(texts: Sequence[str], path: EncodePath = path) -> list[bool]:
            return [bool(strays(ids)) for ids in path.encode(texts, may_fail=True)]

        if hit := audit.find(fails, None if widely else ["a"]):
            found = strays(path(hit.text))
            witness = show(hit.text, path)
            break
    if not found:
        return
    in_code = tokenizer and tokenizer.is_repository_code
    at = audit.code.location if in_code else audit.files.locate(TOKENIZER_FILE, "post_processor")
    culprit = audit.code.reference if in_code else "the post_processor"
    is_sure = not in_code or table.source != OWN_SIZE
    yield EMITTED_PAST_TABLE(
        f"Encoding emits {'id' if len(found) == 1 else 'ids'} {listed(sorted(found))}, which no token has, "
        f"past {table}, so {'the model' if is_sure else 'a model sized by len(tokenizer)'} crashes.",
        fix=f"Make {culprit} use the ids that the vocabulary gives its tokens.",
        severity=Severity.ERROR if is_sure else Severity.WARNING,
        subjects=[culprit] if in_code else sorted(found),
        at=at if at and at.file in audit.files else table.at,
        witness=witness,
    )


def measure_id_space(audit: Audit, rows: int, past: Mapping[int, str]) -> None:
    """The regions that the HTML report draws. `past` has the ids outside the table, with any text that they have."""
    vocabulary = audit.vocabulary
    used = set(vocabulary.values())
    if used and not 0 <= min(used) <= max(used) < rows:
        used = {id for id in used if 0 <= id < rows}
    reserved = used.intersection(audit.vocab.reserved)
    added = used.intersection(token.id for token in (*audit.added, *audit.controls)) - reserved
    # The table may be of any size, so its empty rows are never listed one by one.
    edges = pairwise([[-1, -1], *ranges(used), [rows, rows]])
    audit.measure(
        id_space={
            "base": ranges(used - (added | reserved)),
            "added": ranges(added),
            "reserved": ranges(reserved),
            "padding": [[low + 1, high - 1] for (_, low), (high, _) in edges if high > low + 1],
            "past_table": ranges(past),
        },
        past_table_names={str(id): past[id] for id in sorted(past)[:MOST_NAMES] if past[id]},
    )
