"""Puts ids beside others, to find those that decode only alone and those that leave no trace."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokaudit import Audit, Failure, Tokenizer, shrink

RUN = 512
RUNS_TRACED = 8
SKIPPING = {"skip_special_tokens": True}


@dataclass(frozen=True)
class Raised:
    ids: list[int]
    keywords: dict[str, bool]
    failure: Failure


def raising(audit: Audit, alone: dict[int, str | Failure], spare: list[int], beside: list[int]) -> dict[int, Raised]:
    """The ids that fail to decode, alone or among others. `spare` are the rows that have no token."""
    raised = {id: Raised([id], {}, text) for id, text in alone.items() if isinstance(text, Failure)}
    unusual = {*spare, *(token.id for token in audit.sample((*audit.controls, *audit.added)))}
    raised |= _in_context(audit.tokenizer, [id for id in alone if id not in raised], unusual, beside)
    return {id: how for id, how in sorted(raised.items()) if how.failure.kind != "untried"}


def _in_context(tokenizer: Tokenizer, ids: list[int], unusual: set[int], beside: list[int]) -> dict[int, Raised]:
    """Long runs put every id in context at little cost. Unusual ids, which have code of their own, also go singly."""
    raised: dict[int, Raised] = {}

    def attempt(inputs: dict[int, list[int]], keywords: dict[str, bool]) -> bool:
        results = zip(inputs, tokenizer.decode(list(inputs.values()), may_fail=True, **keywords), strict=True)
        failed = {id: Raised(inputs[id], keywords, got) for id, got in results if isinstance(got, Failure)}
        raised.update(failed | raised)
        return bool(failed)

    attempt({id: [id] for id in ids if id in unusual}, SKIPPING)
    for keywords in ({}, SKIPPING):
        attempt({id: [*beside, id, *beside] for id in ids if id in unusual and id not in raised}, keywords)
        rest = [id for id in ids if id not in raised]
        runs = [rest[start : start + RUN] for start in range(0, len(rest), RUN)]
        results = zip(runs, tokenizer.decode(runs, may_fail=True, **keywords), strict=True)
        for run, failure in [(run, got) for run, got in results if isinstance(got, Failure)][:RUNS_TRACED]:
            if failure.kind != "raised" or not attempt({id: [*beside, id, *beside] for id in run}, keywords):
                culprits = shrunk(tokenizer, Raised(run, keywords, failure))  # Only a combination fails.
                raised.update(dict.fromkeys(culprits, Raised(culprits, keywords, failure)))
    return raised


def shrunk(tokenizer: Tokenizer, how: Raised) -> list[int]:
    def fails(inputs: Sequence[list[int]]) -> list[bool]:
        return [isinstance(got, Failure) for got in tokenizer.decode(inputs, may_fail=True, **how.keywords)]

    # Each try at a hang or a death costs the time limit or a reload.
    return shrink(how.ids, fails) if how.failure.kind == "raised" else how.ids


def silent_in_context(tokenizer: Tokenizer, ids: list[int], beside: list[int]) -> list[int]:
    """Those that change nothing between two letters either. A word delimiter does, and so does a CTC blank."""
    without, *texts = tokenizer.decode([beside * 2, *([*beside, id, *beside] for id in ids)], may_fail=True)
    return [id for id, text in zip(ids, texts, strict=True) if text == without]
