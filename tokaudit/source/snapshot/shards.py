"""Which files make up each set of a model's weights."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from tokaudit.core.errors import Unavailable
from tokaudit.core.tempdirs import private_root
from tokaudit.core.wording import counted, listed
from tokaudit.source.snapshot.roles import OTHER_MODALITY
from tokaudit.source.target import limits
from tokaudit.source.target.source import NotCached, Source

_SINGLE = "model.safetensors"
_INDEX = re.compile(r"([^/]*)(\.safetensors|\.bin)\.index(\.\w+|)\.json")
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+")
_WEIGHT_MAP = re.compile(rb'"weight_map"\s*:\s*\{')
# One entry, and then all that follow it in numbered layers of the same shard. A mixture of experts has half a million
# of those, and making an object of each takes seconds.
_ENTRIES = re.compile(
    rb'\s*("[^"]*")\s*:\s*("[^"]*")(?:\s*,\s*"[^"0-9]*+(?<=\.)[0-9]+\.[^"]*+"\s*:\s*\2)*+\s*(?:,|(\}))'
)


class Checkpoint(NamedTuple):
    files: list[str]
    """Its safetensors files, those first that are likeliest to hold a table."""
    weight_map: dict[str, str]
    """Tensor -> file, where there is an index. Of the tensors in numbered layers it has only a few."""


def checkpoints(source: Source) -> Iterator[Checkpoint]:
    """In the order that transformers prefers them. Raises Unavailable on reaching one that lacks a shard."""
    if _SINGLE in source.files:
        yield Checkpoint([_SINGLE], {})
    weights = sorted(name for name in source.files if name.endswith(".safetensors"))
    tried = {_SINGLE}
    for index in _plainest_first(filter(_INDEX.fullmatch, source.files)):
        single = _INDEX.sub(r"\1\3\2", index)
        suffix = posixpath.splitext(single)[1]
        # A loader takes the single file before the index, which is then often left over from another save.
        if single in source.files or not any(name.endswith(suffix) for name in weights or source.files):
            continue
        weight_map = _weight_map(source, index)
        shards = set(weight_map.values())
        _require_shards(source, index, shards)
        tried |= shards
        if files := sorted(shards.intersection(weights)):
            yield Checkpoint(files, weight_map)
    unindexed: dict[str, list[str]] = {}
    for name in weights:
        if name not in tried and "/" not in name and not OTHER_MODALITY.search(name):
            unindexed.setdefault(_SHARD_NUMBER.sub("", name), []).append(name)
    for checkpoint in _plainest_first(unindexed):
        # The embeddings are nearly always in the first shard, and the head in the last.
        first, *others = unindexed[checkpoint]
        yield Checkpoint([first, *others[-1:], *others[:-1]], {})


def _plainest_first(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (not name.startswith("model."), len(name), name))


def _require_shards(source: Source, index: str, shards: set[str]) -> None:
    """An index without any shard of its kind came with a download of the small files, and is no fault."""
    stems = {_SHARD_NUMBER.sub("", name) for name in shards}
    missing = sorted(shards - source.files.keys())
    if missing and any(_SHARD_NUMBER.sub("", name) in stems for name in source.files):
        raise Unavailable(
            f"{index} names {counted(len(missing), 'shard that is', 'shards that are')} missing, so the model does "
            f"not load: {listed(missing)}. Upload or download every shard, or save the model again."
        )


def _weight_map(source: Source, index: str) -> dict[str, str]:
    """Empty for an index that is not cached, or is a Git LFS pointer."""
    limits.require(f"{index} has", source.files[index], "bytes", limits.INDEX_BYTES)
    raw = b""
    with suppress(NotCached), private_root() as scratch:
        source.copy(index, scratch / "index")
        raw = (scratch / "index").read_bytes()
    if b"{" not in raw:
        return {}
    found, match = {}, _WEIGHT_MAP.search(raw)
    with suppress(ValueError):
        while match and (match := _ENTRIES.match(raw, match.end())):
            found[json.loads(match[1])] = posixpath.normpath(json.loads(match[2]))
            if match[3]:
                return found
    raise Unavailable(f"{index} is damaged: it has no whole weight_map. Download or save it again.")
