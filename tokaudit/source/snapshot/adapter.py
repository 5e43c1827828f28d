"""An adapter holds only what training changed. Its base model supplies the rest."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.options import Options
from tokaudit.core.tempdirs import private_root
from tokaudit.source.files.names import ADAPTER_CONFIG, ADAPTER_WEIGHTS, GENERATION_CONFIG, is_weights
from tokaudit.source.snapshot.copying import copy, copy_tokenizer, has_tokenizer, read_object
from tokaudit.source.snapshot.model import Origin, Snapshot
from tokaudit.source.snapshot.roles import role_of, with_role
from tokaudit.source.snapshot.tables import with_tables
from tokaudit.source.target.opening import boundary_of, open_source
from tokaudit.source.target.source import Refused, Source
from tokaudit.source.target.spec import Target, hub_target, parse_target

BASE_KEY = "base_model_name_or_path"
_MODEL_CONFIGS = ("config.json", GENERATION_CONFIG)
BASE_GENERATION = f"the base model's {GENERATION_CONFIG}"
"""Its key in a snapshot's `unfetched`."""
_EMBEDDING_UNREAD = (
    f"{ADAPTER_CONFIG} says that the adapter has its own embedding, but {ADAPTER_WEIGHTS} is absent or "
    "unreadable. Fetch that file, or give its number of rows with --vocab-size."
)


def takes_a_base(source: Source, options: Options) -> bool:
    """Whether a base may supply the tokenizer. A folder that holds no model at all is more likely a mistake."""
    return ADAPTER_CONFIG in source.files or (options.base is not None and "config.json" in source.files)


def with_base(snapshot: Snapshot, source: Source, target: Target, options: Options) -> Snapshot:
    """The snapshot with what it lacks of a tokenizer, a table and the configs, where the target has a base."""
    if ADAPTER_CONFIG not in source.files and options.base is None:
        return snapshot
    config, own_tokenizer, is_model = read_object(source, ADAPTER_CONFIG), has_tokenizer(source), _is_a_model(source)
    # A model of its own inherits nothing: it is only compared with the base.
    inherits = () if is_model else tuple(name for name in _MODEL_CONFIGS if name not in source.files)
    # Weights that could not be read may hold a table, which would win over the base's.
    own_rows = bool(is_model or with_role(snapshot.tensors, "tokens") or snapshot.rows_unknown)
    if own_tokenizer and not own_rows and _saves_embedding(config) and not source.tensor_entries(ADAPTER_WEIGHTS):
        own_rows = True  # They may be more than the base's, so those would raise a false alarm.
        snapshot = replace(snapshot, rows_unknown=_EMBEDDING_UNREAD)
    knows_rows = own_rows or bool(options.vocab_size)
    needs_only_configs = own_tokenizer and knows_rows and options.base is None
    if needs_only_configs and not inherits:
        return snapshot
    try:
        base, rows = _base(config, target, options), not (own_rows or needs_only_configs)
        return _borrow(snapshot, base, options, inherits, tokenizer=not own_tokenizer, rows=rows)
    except Unavailable as error:
        return _without_base(snapshot, error, options, inherits, own_tokenizer=own_tokenizer, knows_rows=knows_rows)


def _base(config: dict[str, Any], target: Target, options: Options) -> Target:
    links = Options(follow_symlinks=options.follow_symlinks)
    base = _named_base(config, target, options) if options.base is None else parse_target(options.base, links)
    if base.file or base.encoding:
        raise UsageError(f"--base takes a folder or a Hub model, not {base.name}. Or give --vocab-size.")
    return base


def _without_base(
    snapshot: Snapshot,
    error: Unavailable,
    options: Options,
    inherits: tuple[str, ...],
    *,
    own_tokenizer: bool,
    knows_rows: bool,
) -> Snapshot:
    """The snapshot with a note of what stays unknown. Raises Unavailable where no audit can do without the base."""
    if own_tokenizer and knows_rows and options.base is not None:
        raise Unavailable(f"The model that --base names could not be had. {error}") from error
    why = _needing("number of embedding rows" if own_tokenizer else "tokenizer", error)
    if not own_tokenizer or options.base is not None or isinstance(error, Refused):
        raise Unavailable(why) from error
    if GENERATION_CONFIG in inherits:
        lacking = f"{_needing('stop ids', error)} Or add a {GENERATION_CONFIG} to the adapter's folder."
        snapshot = replace(snapshot, unfetched={**snapshot.unfetched, BASE_GENERATION: lacking})
    return snapshot if knows_rows else replace(snapshot, rows_unknown=why)


def _needing(what: str, error: Unavailable) -> str:
    why = f"The {what} must come from the base model, which could not be had. {error}"
    return f"{why} Name the base model, or a copy of it, with --base."


def _states_rows(source: Source) -> bool:
    config = read_object(source, "config.json")
    return any(isinstance(table, dict) and "vocab_size" in table for table in (config, *config.values()))


def _is_a_model(source: Source) -> bool:
    """Whether it stands without a base. A merged model may still have the adapter's config."""
    weights = (name for name in source.files if is_weights(name) and "/" not in name)
    if "config.json" in source.files and any(name.startswith(("model", "pytorch_model")) for name in weights):
        return True
    return has_tokenizer(source) and ADAPTER_CONFIG not in source.files and _states_rows(source)


def _saves_embedding(config: dict[str, Any]) -> bool:
    lists = (config.get(key) for key in ("modules_to_save", "target_modules"))
    modules = (name for names in lists if isinstance(names, list) for name in names)
    return bool(config.get("trainable_token_indices")) or any(role_of(f"{name}.weight") == "tokens" for name in modules)


def _named_base(config: dict[str, Any], target: Target, options: Options) -> Target:
    name, revision = config.get(BASE_KEY), config.get("revision")
    if not isinstance(name, str) or not re.fullmatch(r"[^\0\ud800-\udfff]{1,1000}", name):
        raise Unavailable(f"{ADAPTER_CONFIG} has no readable {BASE_KEY}.")
    # A repository on the Hub must not choose what is read on this machine.
    if target.path:
        for folder in (Path(name), target.path / (target.subfolder or "") / name):
            if os.path.isdir(folder):  # noqa: PTH112 (Path's raises on an overlong name)
                _refuse_links(folder, target)
                base = Target(name, folder.resolve(), None, None, None, follow_symlinks=target.follow_symlinks)
                if options.profile == "security" and not folder.resolve().is_relative_to(target.path):
                    raise Unavailable(
                        f"Under --profile security, {ADAPTER_CONFIG} may name no folder outside the target."
                    )
                _require_model(base)
                return base
    try:
        return hub_target(name, revision if isinstance(revision, str) and revision else None)
    except UsageError as error:
        local = "It is no folder here either." if target.path else "An adapter on the Hub may name nothing else."
        raise Unavailable(f"In {ADAPTER_CONFIG}, {error} {local}") from error


def _require_model(base: Target) -> None:
    """Other programs keep credentials in a config.json, and the adapter's code would get to read the copy."""
    with open_source(base, offline=True) as source:
        states_model = {"model_type", "architectures"} & read_object(source, "config.json").keys()
        if "config.json" in source.files and not (states_model or _states_rows(source)):
            raise Unavailable(f"{ADAPTER_CONFIG} names {base.name}, whose config.json describes no model.")


def _refuse_links(folder: Path, target: Target) -> None:
    """A base may lie anywhere, but the way to it may not pass through one of the target's links that lead out."""
    if target.path and (boundary := boundary_of(target)):
        for step in (*reversed(folder.parents), folder):
            if step.is_symlink() and step.parent.resolve().is_relative_to(target.path):
                boundary.require(step)


def _borrow(
    snapshot: Snapshot, base: Target, options: Options, configs: tuple[str, ...], *, tokenizer: bool, rows: bool
) -> Snapshot:
    # Through a scratch folder, so that a base that fails halfway leaves nothing in the snapshot.
    with private_root() as scratch, open_source(base, offline=options.offline) as source:
        if tokenizer and not has_tokenizer(source):
            raise Unavailable(f"There is no tokenizer in {base.name}.")
        names = copy_tokenizer(source, scratch) if tokenizer else {n for n in configs if copy(source, n, scratch)}
        if rows:
            snapshot = with_tables(snapshot, source, _shown(base, ""))
            if not (snapshot.tensors or snapshot.rows_unknown or "config.json" in names or options.vocab_size):
                snapshot = _without_rows(snapshot, base, source)
        names -= {ADAPTER_CONFIG, *snapshot.hashes}
        for name in names:
            try:
                (snapshot.folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(scratch / name, snapshot.folder / name)
            except OSError as error:
                raise Unavailable(f"{name} could not be copied: {error.strerror}.") from error
        pinned = replace(base, revision=source.commit)
    return snapshot.borrowing({name: Origin(pinned, _shown(base, name)) for name in names})


def _without_rows(snapshot: Snapshot, base: Target, source: Source) -> Snapshot:
    """A tokenizer alone is enough to compare with. Only an adapter is sure to have a table that went unseen."""
    why = f"{base.name} has neither config.json nor safetensors weights."
    if not has_tokenizer(source):
        raise Unavailable(why)
    is_adapter = ADAPTER_CONFIG in snapshot.hashes
    return replace(snapshot, rows_unknown=f"{why} Give --vocab-size.") if is_adapter else snapshot


def _shown(base: Target, name: str) -> str:
    folder = base.repo_id or (base.path.name if base.path else "")
    return "/".join(filter(None, [folder, base.subfolder, name]))
