"""Sizes that both a processor and its model give."""

import re
from collections.abc import Iterator
from typing import Any

from tokaudit import Audit, Edit, Finding, Kind, listed
from tokaudit.source.files.names import MODEL_CONFIG
from tokaudit.source.files.references import PROCESSOR_CONFIGS

_SIZE = re.compile(r"\w*(?:patch|merge)_size|num_mel_bins|feature_size")
_SAME = {"merge_size": "spatial_merge_size", "feature_size": "num_mel_bins"}


def restated_sizes(audit: Audit, kind: Kind) -> Iterator[Finding]:
    """A name that the model's config has with several values, as for two towers, is right with any of them."""
    own: dict[str, set[int]] = {}
    for keys, size in _sizes(audit.model.config):
        own.setdefault(_SAME.get(keys[-1], keys[-1]), set()).add(size)
    for file in sorted(PROCESSOR_CONFIGS):
        given = (
            (keys, size, own.get(_SAME.get(keys[-1], keys[-1]), {size}))
            for keys, size in _sizes(audit.files.json(file))
        )
        merged = {size * merge for size in own.get("patch_size", ()) for merge in own.get("spatial_merge_size", ())}
        wrong = [row for row in given if row[1] not in row[2] and not (row[0][-1] == "patch_size" and row[1] in merged)]
        if wrong:
            said = listed(f"{'.'.join(keys)} is {size} in {file} and {listed(sorted(to))}" for keys, size, to in wrong)
            yield kind(
                f"{said} in {MODEL_CONFIG}, so the processor prepares other input than the model takes.",
                subjects=[keys[-1] for keys, _, _ in wrong],
                at=audit.files.locate(file, *wrong[0][0]),
                edits=[Edit(file, keys, min(to)) for keys, _, to in wrong if len(to) == 1],
            )


def _sizes(config: dict[str, Any], keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], int]]:
    for key, value in config.items():
        if isinstance(value, dict) and len(keys) < 2:
            yield from _sizes(value, (*keys, key))
        elif type(value) is int and _SIZE.fullmatch(key):
            yield (*keys, key), value
