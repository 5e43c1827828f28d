"""A pipeline keeps each tokenizer in a folder of its own, beside that of the text encoder that reads its ids."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from tokaudit.core.options import Options
from tokaudit.source.files.references import PROCESSOR_CONFIGS
from tokaudit.source.snapshot.copying import copy, has_tokenizer, read_object
from tokaudit.source.snapshot.model import Origin, Snapshot
from tokaudit.source.snapshot.tables import with_tables
from tokaudit.source.target.opening import open_source
from tokaudit.source.target.source import Source, Subfolder
from tokaudit.source.target.spec import Target

INDEX = "model_index.json"
_TOKENIZER = re.compile(r"(?:prior_)?tokenizer[\w.-]*", re.ASCII)
_MODULE = re.compile(r"(?:\d+_\w+/)?(?:\w+_)?\d+_\w+", re.ASCII)
_ATTRIBUTE = re.compile(r"[a-z]\w*_tokenizer", re.ASCII)


class Pipeline(Exception):
    """The target is not one tokenizer, but these."""

    def __init__(self, parts: Sequence[Target]) -> None:
        self.parts = parts


def tokenizer_folders(source: Source) -> list[str]:
    """A pipeline's tokenizers. One that the index promises counts even if it is absent, and is then unavailable."""
    if INDEX not in source.files:
        return _processor_folders(source) or _module_folders(source)
    index = read_object(source, INDEX)
    promised = {name for name, part in index.items() if isinstance(part, list) and part and all(part)}
    present = {name.partition("/")[0] for name in source.files if "/" in name}
    folders = [
        name
        for name in sorted(filter(_TOKENIZER.fullmatch, promised | present))
        if name in promised or has_tokenizer(Subfolder(source, name))
    ]
    return ["", *folders] if folders and has_tokenizer(source) else folders


def _processor_folders(source: Source) -> list[str]:
    """A processor keeps each tokenizer but its first in a folder named after the attribute: `qformer_tokenizer`."""
    if not any(name in source.files for name in PROCESSOR_CONFIGS):
        return []
    present = {name.partition("/")[0] for name in source.files if name.partition("/")[2] == "tokenizer_config.json"}
    folders = sorted(filter(_ATTRIBUTE.fullmatch, present))
    return ["", *folders] if folders and has_tokenizer(source) else []


def _module_folders(source: Source) -> list[str]:
    """sentence-transformers keeps the encoder of each route in a folder, such as `query_0_Transformer`."""
    if "modules.json" not in source.files or has_tokenizer(source):
        return []
    folders = {name.rpartition("/")[0] for name in source.files if name.endswith("/tokenizer_config.json")}
    return sorted(filter(_MODULE.fullmatch, folders))


def with_encoder(snapshot: Snapshot, target: Target, options: Options) -> Snapshot:
    """For a pipeline's tokenizer, the snapshot with the index and with its text encoder's config and tables."""
    parent, name = posixpath.split(target.subfolder or "")
    pipeline = replace(target, revision=snapshot.revision, subfolder=parent or None)
    if target.path:
        if not name:
            name, pipeline = target.path.name, replace(pipeline, path=target.path.parent)
        own = target.path / (target.subfolder or "")
        if (own / ".git").exists() if target.is_commit else not (own.parent / INDEX).is_file():
            return snapshot
    if not _TOKENIZER.fullmatch(name):
        return snapshot
    with open_source(pipeline, offline=options.offline) as source:
        if not copy(source, INDEX, snapshot.folder):
            return snapshot
        folder = name.replace("tokenizer", "text_encoder", 1)
        if folder in source.files:  # A link to a folder outside is listed as a file, and reading it is refused.
            source.read(folder, 0, 1)
        encoder, origins = Subfolder(source, folder), {INDEX: Origin(pipeline, INDEX, f"../{INDEX}")}
        if copy(encoder, "config.json", snapshot.folder):
            config = f"{folder}/config.json"
            origins["config.json"] = Origin(pipeline.below(folder, source.commit), config, f"../{config}")
        return with_tables(snapshot.borrowing(origins), encoder, folder)
