"""The shapes of a model's embedding tables, from as few safetensors headers as possible."""

import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from tokaudit.core.errors import Unavailable
from tokaudit.source.files.names import is_weights
from tokaudit.source.snapshot.copying import read_object
from tokaudit.source.snapshot.model import Role, Snapshot, Stored, Tensor
from tokaudit.source.snapshot.roles import is_lora, nearest_in_shape, possible_role, role_of, with_role
from tokaudit.source.snapshot.rows import config_rows, config_widths, ties_head
from tokaudit.source.snapshot.shards import Checkpoint, checkpoints
from tokaudit.source.target import limits
from tokaudit.source.target.source import Refused, Source

# On the Hub each header is a request.
_MAX_HEADERS = 16
_TRAINER_STATE = re.compile(r"training_args|optimizer|scheduler|scaler|rng_state")


def with_tables(snapshot: Snapshot, source: Source, folder: str = "") -> Snapshot:
    """The snapshot with the source's tables, or with why they are unknown. Reports place their files in `folder`."""
    try:
        tables, opened = read_tables(source)
    except Refused:
        raise
    except Unavailable as error:
        return with_unread_weights(snapshot, error)
    placed = {name: replace(table, file=posixpath.join(folder, table.file)) for name, table in tables.items()}
    why = None if with_role(tables, "tokens") else _why_none(source, opened)
    return replace(snapshot, tensors=placed, no_table=why)


def with_unread_weights(snapshot: Snapshot, error: Unavailable) -> Snapshot:
    """The config's size may not stand in for weights that exist: that the two differ is one of the defects sought."""
    why = f"The number of embedding rows could not be read from the weights. {error} Or give --vocab-size."
    return replace(snapshot, rows_unknown=why)


def read_tables(source: Source) -> tuple[dict[str, Tensor], dict[str, bool]]:
    """The tables of the first checkpoint that has any, and whether each file that was opened holds tensors.

    Raises Unavailable for weights that cannot be read.
    """
    opened: dict[str, bool] = {}
    for checkpoint in checkpoints(source):
        config = read_object(source, "config.json")
        matrices: dict[str, Tensor] = {}
        for file in _worth_opening(checkpoint, config)[: _MAX_HEADERS - len(opened)]:
            entries = source.tensor_entries(file)
            opened[file] = bool(entries)
            matrices |= {
                name: Tensor(shape[::-1] if is_lora(name) else shape, file, Stored(source, file, entry))
                for name, entry in entries.items()
                for shape in [entry.shape]
                if len(shape) == 2 and all(type(size) is int and size > 0 for size in shape)
            }
        tables = _tables_among(matrices, config)
        for name, table in tables.items():
            if role_of(name) != "positions":
                limits.require_rows(f"The token table in {table.file}", table.shape[0])
        if tables or len(opened) >= _MAX_HEADERS:
            return dict(sorted(tables.items())), opened
    return {}, opened


def _worth_opening(checkpoint: Checkpoint, config: Mapping[str, Any]) -> list[str]:
    if not (homes := checkpoint.weight_map):
        return checkpoint.files
    known = [name for name in homes if role_of(name)]
    sought = _unnamed_roles(known, config)
    possible = sorted((name for name in homes if possible_role(name) in sought), key=lambda name: "emb" not in name)
    return [file for file in dict.fromkeys(homes[name] for name in known + possible) if file in checkpoint.files]


def _tables_among(matrices: Mapping[str, Tensor], config: Mapping[str, Any]) -> dict[str, Tensor]:
    tables = {name: tensor for name, tensor in matrices.items() if role_of(name)}
    if rows := config_rows(config):
        for role in _unnamed_roles(tables, config):
            if name := nearest_in_shape(matrices, role, rows.count, config_widths(config)):
                tables[name] = replace(matrices[name], role=role)
    return tables


def _unnamed_roles(names: Collection[str], config: Mapping[str, Any]) -> list[Role]:
    """The tables to seek by shape. Beside a known table, a head is sought only if the config says that there is one."""
    known = set(map(role_of, names))
    needed: list[Role] = ["tokens", "head"] if "tokens" not in known or ties_head(config) is False else []
    return [role for role in needed if role not in known]


def _why_none(source: Source, opened: Mapping[str, bool]) -> str | None:
    if empty := [file for file, has_tensors in opened.items() if not has_tensors]:
        return f"{empty[0]} is a Git LFS pointer, empty or not cached. Fetch it, or audit the model by its Hub id."
    # A Trainer saves its arguments and its state with the endings of weights.
    files = sorted(name for name in source.files if is_weights(name) and not _TRAINER_STATE.search(name))
    if opened or any(name.endswith(".safetensors") and "/" not in name for name in files):
        return "No token table was found in them. Check that config.json has this model's vocab_size and hidden_size."
    if files:
        nearest = min(files, key=lambda name: name.count("/"))
        return f"{nearest} is not read. Save the model as safetensors, beside its tokenizer."
    return None
