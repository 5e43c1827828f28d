"""Fetches from Git LFS the files that an audit reads, by the snapshot's own rules. Weights come only in a GGUF file."""

import json
import posixpath
from contextlib import suppress
from pathlib import Path

from checkout import Checkout

from tokaudit.core.errors import Unavailable
from tokaudit.source.files.names import is_wanted, is_weights, marks_a_tokenizer
from tokaudit.source.files.references import is_loader_config, path_settings, references
from tokaudit.source.files.restating import MOST_FILES, candidates
from tokaudit.source.snapshot.code import entry_modules, needed_by
from tokaudit.source.snapshot.gguf import models_among
from tokaudit.source.target.folder import FolderSource
from tokaudit.source.target.spec import is_gguf_name


def fetch_tokenizer(checkout: Checkout, folder: Path, named: str | None, tree: Path) -> None:
    """`named` is the file in `folder` that the target names, if any. `tree` is the checkout, or an export of it."""
    if named and is_gguf_name(named):
        checkout.fetch_lfs(folder / models_among([named])[0], tree)
        return
    for name in filter(None, [named, "model_index.json"]):
        if not is_weights(name):
            checkout.fetch_lfs(folder / name, tree)
    for part in (*folder.glob("*tokenizer*/"), *folder.glob("*text_encoder*/"), folder):
        _fetch_folder(checkout, part, tree)


def _fetch_folder(checkout: Checkout, folder: Path, tree: Path) -> None:
    try:
        files = FolderSource(folder).files
    except Unavailable:
        return  # The audit says why.
    pending = {name for name in files if is_wanted(name) or name.endswith(".safetensors.index.json")}
    pending.update(candidates(files)[:MOST_FILES])
    if len(models := models_among(files)) == 1 and not any(marks_a_tokenizer(Path(name).name) for name in files):
        pending.add(models[0])
    fetched: set[str] = set()
    while pending := pending - fetched:
        name = min(pending)
        fetched.add(name)
        path = folder / name
        checkout.fetch_lfs(path, tree)
        if not path.is_file():
            continue
        # A file that cannot be read is the audit's to report.
        with suppress(OSError, ValueError, RecursionError):
            if is_loader_config(name) and isinstance(config := json.loads(path.read_bytes()), dict):
                pending |= entry_modules(references(name, config), files)
                paths = {posixpath.normpath(path) for _, path in path_settings(config)}
                pending |= {each for each in paths & files.keys() if not is_weights(each)}
            elif name.endswith(".py"):
                pending |= needed_by(name, path.read_bytes(), files)
