"""The ids and labels of a row that a trainer has tokenized: TRL, axolotl, LlamaFactory or verl."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

IGNORED = -100
"""The label of a token that is left out of the loss."""
_SIDES = ("chosen_", "rejected_")
_MASKS = ("completion_mask", "assistant_masks", "loss_mask", "response_mask")
_OF_THE_ANSWER = ("loss_mask", "response_mask")
"""These may be as long as the answer alone."""
_ENDINGS = ("input_ids", "labels", "attention_mask", "position_ids")
COLUMNS = frozenset(
    {side + name for side in ("", "prompt_", *_SIDES) for name in _ENDINGS}
    | {*_MASKS, "seq_lengths", "token_type_ids", "prompt_ids", "chosen_ids", "rejected_ids"}
)


@dataclass(frozen=True)
class Tokenized:
    """The ids that a row gives the model at once. A preference pair has two."""

    columns: tuple[str, ...]
    """Those that hold `ids`, one after the other."""
    ids: list[int]
    labels: list[int] | None
    """As the row has them, even where they are no labels of these ids."""
    learnt: list[bool] | None
    """For each id, whether it counts towards the loss. None where the row does not say."""
    sequences: tuple[range, ...]
    """The places of the examples that are packed into it, less the padding."""

    @property
    def learnt_runs(self) -> list[range]:
        """The stretches that are learnt, each within one example. Where the row does not say, that is all of them."""
        runs = []
        for each in self.sequences:
            flags = bytes(self.learnt[each.start : each.stop]) if self.learnt else b"\1" * len(each)
            runs += [each[slice(*run.span())] for run in re.finditer(b"\1+", flags)]
        return runs


def tokenized(record: Any) -> tuple[Tokenized, ...]:
    """Raises ValueError, with a reason that calls the row "it"."""
    if not isinstance(record, dict) or COLUMNS.isdisjoint(record):
        return ()
    return tuple(filter(None, (_side(record, side) for side in ("", *_SIDES))))


def _side(record: Mapping[str, Any], side: str) -> Tokenized | None:
    if not (column := _present(record, f"{side}input_ids", f"{side}ids" if side else "")):
        return None
    if not (ids := _numbers(record, column)):
        raise ValueError(f"its {column} are empty")
    columns, labels = [column], _labels(record, f"{side}labels", len(ids))
    learnt = [label != IGNORED for label in labels] if labels and len(labels) == len(ids) else None
    if side and labels is None and (asked := _present(record, "prompt_ids", "prompt_input_ids")):
        prompt = _numbers(record, asked)
        if ids[: len(prompt)] != prompt:
            columns, ids = [asked, column], prompt + ids
        learnt = [at >= len(prompt) for at in range(len(ids))]
    sequences = _sequences(record, side, len(ids)) if len(columns) == 1 else (range(len(ids)),)
    if not side and labels is None:
        learnt = _masked(record, len(ids), sequences)
    return Tokenized(tuple(columns), ids, labels, learnt, sequences)


def _present(record: Mapping[str, Any], *columns: str) -> str | None:
    return next((name for name in columns if name and record.get(name) not in (None, "")), None)


def _numbers(record: Mapping[str, Any], column: str, count: int | None = None) -> list[int]:
    """A table keeps a list as text, a batch of one wraps it in another, and pandas may make floats of it."""
    value = record[column]
    with suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str) else value
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        value = value[0]
    if not isinstance(value, list) or (set(map(type, value)) - {int} and not all(map(_is_whole, value))):
        raise ValueError(f"its {column} are not a list of whole numbers")
    if count is not None and len(value) != count:
        raise ValueError(f"it has {count:,} ids, and {len(value):,} values in {column}")
    return list(map(int, value))


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and value.is_integer())


def _labels(record: Mapping[str, Any], column: str, count: int) -> list[int] | None:
    """A class or a score is a label too, but not of each token."""
    if not _present(record, column):
        return [] if column in record and not _present(record, *_MASKS) else None
    try:
        return _numbers(record, column)
    except ValueError:
        if count > 1 and str(record[column]).count(",") == count - 1:
            raise
    return None


def _masked(record: Mapping[str, Any], count: int, sequences: tuple[range, ...]) -> list[bool] | None:
    masks = []
    for column in filter(lambda name: _present(record, name), _MASKS):
        mask = _numbers(record, column, None if column in _OF_THE_ANSWER else count)
        masks.append([0] * (count - len(mask)) + mask if len(mask) <= count else _numbers(record, column, count))
    if not masks:
        return None
    learnt = list(map(all, zip(*masks, strict=True)))
    # verl's single-turn data marks the token that predicts, so its mask starts and ends one place early.
    end = sequences[-1].stop if sequences else 0
    if "loss_mask" in record and "position_ids" in record and learnt[max(end - 2, 0) : end] == [True, False]:
        return [False, *learnt[:-1]]
    return learnt


def _sequences(record: Mapping[str, Any], side: str, count: int) -> tuple[range, ...]:
    cuts, attended = {0, count}, [1] * count
    if not side and _present(record, "seq_lengths"):
        if sum(lengths := _numbers(record, "seq_lengths")) != count or min(lengths) < 0:
            raise ValueError(f"it has {count:,} ids, and its seq_lengths add up to {sum(lengths):,}")
        cuts.update(accumulate(lengths))
    if column := _present(record, f"{side}attention_mask"):  # Each packed example may have a number of its own.
        attended = _numbers(record, column, count)
        if not any(attended):
            raise ValueError(f"its {column} hides every id")
        if min(attended) < max(attended):
            cuts.update(at for at in range(1, count) if attended[at] != attended[at - 1])
    with suppress(ValueError):  # A model that sees has positions in several dimensions.
        if column := _present(record, f"{side}position_ids"):
            cuts.update(at for at, position in enumerate(_numbers(record, column, count)) if position == 0)
    found = [range(*ends) for ends in pairwise(sorted(cuts)) if attended[ends[0]]]
    # Padding that is attended to has the position 0 throughout.
    return tuple([each for each in found if len(each) > 1] or found)
