"""Puts a GGUF file's metadata into a snapshot, as a GGUF file without tensors that llama.cpp loads."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.options import Options
from tokaudit.source.files.gguf_copy import FAULT_NOTE
from tokaudit.source.files.gguf_header import BrokenGguf, Header, OversizedGguf, read_header
from tokaudit.source.snapshot.model import GgufCopy, Snapshot, Tensor, hash_files
from tokaudit.source.snapshot.roles import TOKEN_TABLE
from tokaudit.source.snapshot.tables import with_unread_weights
from tokaudit.source.target.limits import FILES, require, require_rows
from tokaudit.source.target.opening import open_source
from tokaudit.source.target.source import NotCached, Refused, Source
from tokaudit.source.target.spec import Target, is_gguf_name, parse_target

_KEPT_IF_BROKEN = 256
_PART = re.compile(r"-\d{5}(?=-of-\d{5}\.gguf$)")
_NO_VOCABULARY = re.compile(r"mmproj|imatrix(?!.*\d)", re.IGNORECASE)
_LISTED = 12


def models_among(names: Iterable[str]) -> list[str]:
    """The GGUF files that may hold a vocabulary: no vision projector, no importance matrix, and only first parts."""
    found = {_first_part(name) for name in names if is_gguf_name(name)}
    return sorted({name for name in found if not _NO_VOCABULARY.search(posixpath.basename(name))} or found)


def with_gguf(snapshot: Snapshot, source: Source, target: Target) -> Snapshot:
    """The snapshot with the metadata of the GGUF file that `target` names, or of the only one that it holds."""
    file = _chosen(source, target)
    name = posixpath.basename(file) + ("" if file.endswith(".gguf") else ".gguf")
    try:
        header = _read(source, file)
    except BrokenGguf as error:
        header = Header(raw=source.read(file, 0, _KEPT_IF_BROKEN), fault=str(error))
    if not header.fault and not any(key.startswith("tokenizer.") for key in header.metadata):
        raise Unavailable(
            f"There is no tokenizer in {file}: it has no tokenizer.* key, like an adapter or a vision projector. "
            "Give the GGUF file of the language model."
        )
    note = FAULT_NOTE + header.fault.encode() if header.fault and header.raw else b""
    try:
        (snapshot.folder / name).write_bytes(header.without_tensors() + note)
    except OSError as error:
        raise Unavailable(f"{file} could not be copied: {error.strerror}. Check TMPDIR and its free room.") from error
    try:
        snapshot = replace(snapshot, tensors={**snapshot.tensors, **_token_table(source, file, header)})
    except Unavailable as error:
        # Beside its source's files, the rows that would be called unknown are the source's.
        if snapshot.hashes or isinstance(error, Refused):
            raise
        snapshot = with_unread_weights(snapshot, error)
    return replace(
        snapshot,
        hashes=dict(sorted({**snapshot.hashes, **hash_files(snapshot.folder, [name])}.items())),
        gguf=GgufCopy(name, replace(target, file=file, revision=source.commit), len(header.raw), header.blanks),
    )


def with_conversion(snapshot: Snapshot, options: Options) -> Snapshot:
    """The snapshot with the file that --gguf names, if any."""
    if options.gguf is None:
        return snapshot
    if snapshot.gguf:
        raise UsageError("--gguf compares a GGUF file with its source. For two GGUF files, use `tokaudit diff`.")
    try:
        target = parse_target(options.gguf, Options(follow_symlinks=options.follow_symlinks))
        if target.encoding or target.named:
            raise UsageError(f"--gguf takes a GGUF file, and {options.gguf} is none. Give the converted model.")
        with open_source(target, offline=options.offline) as source:
            return with_gguf(snapshot, source, target)
    except Unavailable as error:
        raise Unavailable(f"The file that --gguf names could not be had. {error}") from error


def _first_part(name: str) -> str:
    return _PART.sub("-00001", name)


def _read(source: Source, file: str) -> Header:
    try:
        return read_header(partial(source.read, file), source.files[file] or None)
    except OversizedGguf as error:
        raise Refused(f"{file} is too large to audit: {error}. Download or convert it again.") from error


def _chosen(source: Source, target: Target) -> str:
    models = models_among(source.files)
    if target.file is None and len(models) != 1:
        count = f"{len(models)} GGUF files" if models else "no GGUF file"
        raise Unavailable(f"{target.name} holds {count}. {_choices(target, models)}")
    named = target.file or models[0]
    if target.repo_id and named.startswith(":"):
        if len(tagged := _tagged(named[1:], models)) != 1:
            count = f"{len(tagged)} GGUF files" if tagged else "no GGUF file"
            raise Unavailable(f"{target.repo_id} has {count} for {named[1:]}. {_choices(target, tagged or models)}")
        named = tagged[0]
    if (file := _first_part(named)) in source.files:
        return file
    if file != named or target.file is None:
        raise Unavailable(f"{file} is missing. The first part of a split model holds its tokenizer, so fetch that.")
    raise Unavailable(f"There is no file {file} in {target.repo_id or target.path}. {_choices(target, models)}")


def _tagged(tag: str, models: list[str]) -> list[str]:
    """The files of one quantization. Q4_K is not Q4_K_M, nor F16 BF16. Ollama's `latest` is Q4_K_M."""
    if tag.lower() == "latest":
        return _tagged("Q4_K_M", models) or models
    return [name for name in models if re.search(rf"(?<![^-._/]){re.escape(tag)}[-./]", name, re.IGNORECASE)]


def _choices(target: Target, models: list[str]) -> str:
    if not models:
        return "Give the path of one, or org/name/FILE.gguf for one on the Hub."
    place = target.repo_id or (posixpath.dirname(target.name) if target.file else target.name)
    paths = [shlex.quote(posixpath.join(place, target.subfolder or "", name)) for name in models[:_LISTED]]
    more = f" and {len(models) - _LISTED} more" if len(models) > _LISTED else ""
    return f"Name one of these: {', '.join(paths)}{more}."


def _token_table(source: Source, file: str, header: Header) -> dict[str, Tensor]:
    """The first part of a split model may hold nothing but the metadata."""
    parts = sorted(name for name in source.files if _first_part(name) == file) if header.metadata else []
    require(f"{file} has", len(parts), "parts", FILES, "Merge them with llama-gguf-split.")
    damage = None
    for part in parts:
        try:
            shape = (header if part == file else _read(source, part)).shapes.get(TOKEN_TABLE, ())
        except NotCached:
            continue
        except BrokenGguf as error:
            if source.read(part, 0, 4) == b"GGUF":  # A Git LFS pointer stands for weights that were not fetched.
                damage = f"{part} cannot be read ({error}), and may hold the token table. Download it again."
            continue
        if len(shape) == 2 and all(shape):
            require_rows(f"{TOKEN_TABLE} in {part}", shape[0])
            return {TOKEN_TABLE: Tensor(shape, posixpath.basename(part))}
    if damage:
        raise Unavailable(damage)
    return {}
