"""The embedding table that ids must fit, and the ids that encoding emits past it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tokaudit import Audit, EncodePath, Finding, Location, error, listed, show

OWN_SIZE = "the tokenizer's own size"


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
    found = set() if tokenizer else strays(list(_framing_ids(audit.files.get("tokenizer.json", "post_processor"))))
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
    at = audit.code.location if in_code else audit.files.locate("tokenizer.json", "post_processor")
    culprit = audit.code.reference if in_code else "the post_processor"
    yield error(
        "emitted-past-table",
        f"Encoding emits {'id' if len(found) == 1 else 'ids'} {listed(sorted(found))}, which no token has, "
        f"past {table}, so the model crashes.",
        fix=f"Make {culprit} use the ids that the vocabulary gives its tokens.",
        subjects=[culprit] if in_code else sorted(found),
        at=at if at and at.file in audit.files else table.at,
        witness=witness,
    )


def _framing_ids(processor: Any) -> Iterator[int]:
    pending = [processor]
    while pending:
        if not isinstance(step := pending.pop(), dict):
            continue
        lists = [step.get(key) for key in ("cls", "sep", "ids")]
        yield from (id for ids in lists if isinstance(ids, list) for id in ids if type(id) is int)
        for inner in (step.get("processors"), step.get("special_tokens")):
            pending += inner.values() if isinstance(inner, dict) else inner if isinstance(inner, list) else ()
