"""Fetches from Git LFS the files that an audit reads, by the snapshot's own rules, and so never weights."""

import json
import posixpath
from contextlib import suppress
from pathlib import Path

from checkout import Checkout

from tokaudit.errors import Unavailable
from tokaudit.files.names import is_wanted, is_weights
from tokaudit.files.references import is_loader_config, path_settings, references
from tokaudit.snapshot.code import entry_modules, needed_by
from tokaudit.target.folder import FolderSource


def fetch_tokenizer(checkout: Checkout, folder: Path) -> None:
    if (folder / "model_index.json").is_file():
        checkout.fetch_lfs(folder / "model_index.json", checkout.root)
        for part in (*folder.glob("tokenizer*/"), *folder.glob("text_encoder*/")):
            _fetch_folder(checkout, part)
    _fetch_folder(checkout, folder)


def _fetch_folder(checkout: Checkout, folder: Path) -> None:
    try:
        files = FolderSource(folder).files
    except Unavailable:
        return  # The audit says why.
    pending = set(filter(is_wanted, files))
    fetched: set[str] = set()
    while pending := pending - fetched:
        name = min(pending)
        fetched.add(name)
        path = folder / name
        checkout.fetch_lfs(path, checkout.root)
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
