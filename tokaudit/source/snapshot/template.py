"""A chat template as a snapshot of its own, or in the place of all those that a snapshot has."""

import json
import re
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.options import Options, TemplateFile
from tokaudit.core.tempdirs import private_root
from tokaudit.core.userfiles import expanded
from tokaudit.source.files import gguf
from tokaudit.source.files.folder import Files
from tokaudit.source.files.gguf_copy import read_copy
from tokaudit.source.files.jsonspan import Spans
from tokaudit.source.files.names import (
    DEFAULT_TEMPLATE,
    GGUF_TEMPLATE,
    is_template,
    is_wanted,
    is_weights,
    marks_a_tokenizer,
)
from tokaudit.source.snapshot.copying import copy
from tokaudit.source.snapshot.model import GivenTemplate, Snapshot, hash_files
from tokaudit.source.target.source import Source
from tokaudit.source.target.spec import Target

KEY = "chat_template"
MOST_BYTES = 16 * 2**20
_OWN_FILE = re.compile(r"chat_template\.(?:jinja|json)|additional_chat_templates/.*")
_HOLDER = re.compile(r"(?:tokenizer_config|special_tokens_map|\w*processor_config)\.json")
_FOR_TRANSFORMERS = ("tokenizer_config.json", "tokenizer.json", "config.json")
_KEY_COUNT, _STRING = (16, 24), 8


def given_template(options: Options) -> TemplateFile | None:
    """The file that --template names. Its bytes stay as they are, since what is wrong with them is a finding."""
    if options.template_content or options.template is None:
        return options.template_content
    name, path = options.template, expanded(options.template)
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        raise UsageError(f"The template {name} does not exist. Check the path.") from None
    except OSError as error:
        raise UsageError(f"The template {name} cannot be read: {error.strerror}. Give a Jinja file.") from None
    if len(content) > MOST_BYTES:
        raise UsageError(f"The template {name} has over {MOST_BYTES:,} bytes. Give a Jinja file.")
    with suppress(ValueError, RecursionError):
        if isinstance(config := json.loads(content), dict) and KEY in config:
            raise UsageError(f"{name} is JSON, and --template takes Jinja. Save its {KEY} in a file of its own.")
    return TemplateFile(name, content, str(path.absolute()) if path.is_file() else None)


def named_template(target: Target) -> str | None:
    return target.named if target.named and is_template(target.named) else None


def may_be_lone(target: Target) -> bool:
    """Whether the target looks like a template alone, before anything is fetched."""
    with suppress(OSError):
        names = [each.name for each in (target.path / (target.subfolder or "")).iterdir()] if target.path else []
        return bool(named_template(target) or DEFAULT_TEMPLATE in names) and not any(map(marks_a_tokenizer, names))
    return False


def only_template(source: Source) -> str | None:
    """The template of a folder that has nothing else of a model. With a config or weights, its tokenizer is lost."""
    others = source.files.keys() - {DEFAULT_TEMPLATE}
    of_a_model = any(is_wanted(name) or is_weights(name) or marks_a_tokenizer(Path(name).name) for name in others)
    return DEFAULT_TEMPLATE if DEFAULT_TEMPLATE in source.files and not of_a_model else None


def copy_template(source: Source, target: Target, name: str, folder: Path) -> None:
    if not copy(source, name, folder):
        raise Unavailable(f"{target.name} could not be had: its folder has no file {name}. Check the path.")


def other_template(source: Source, target: Target, snapshot: Snapshot) -> TemplateFile | None:
    """The template by which a tokenizer's folder was named, unless it is the one that transformers loads there."""
    if not (name := named_template(target)) or name == DEFAULT_TEMPLATE or snapshot.is_lone_template:
        return None
    with private_root() as scratch:
        copy_template(source, target, name, scratch)
        path = str(target.path / (target.subfolder or "") / name) if target.path and not target.is_commit else None
        return TemplateFile(name, (scratch / name).read_bytes(), path)


def with_template(snapshot: Snapshot, target: Target, file: TemplateFile | None) -> Snapshot:
    """The snapshot as it would be if this were the target's only template."""
    if file is None:
        return snapshot
    folder, names = snapshot.folder, [*snapshot.hashes]
    alone = snapshot.is_lone_template
    if not (alone or snapshot.gguf or any(name in names for name in _FOR_TRANSFORMERS)):
        raise Unavailable(unused_template(target.name, "its library renders no Jinja", file))
    name = GGUF_TEMPLATE if snapshot.gguf else DEFAULT_TEMPLATE
    dropped = [each for each in names if alone or _OWN_FILE.fullmatch(each)]
    configs = _remove_templates(folder, names, dropped)
    (folder / name).write_bytes(file.content)
    splices = _put_into_gguf(folder / snapshot.gguf.name, file.content) if snapshot.gguf else ()
    changed = [*configs, *([snapshot.gguf.name] if snapshot.gguf else [])]
    kept = {each: digest for each, digest in snapshot.hashes.items() if each not in dropped}
    originals = {each: snapshot.hashes[each] for each in (*dropped, *changed)}
    return replace(
        snapshot,
        hashes=dict(sorted((kept | hash_files(folder, [name, *changed])).items())),
        # A loader asks for these, and must not be given them.
        unread=tuple(each for each in snapshot.unread if not _OWN_FILE.fullmatch(each)),
        unfetched={each: why for each, why in snapshot.unfetched.items() if not _OWN_FILE.fullmatch(each)},
        origins={each: origin for each, origin in snapshot.origins.items() if each not in dropped},
        template=GivenTemplate(file, name, originals, tuple(configs), splices),
    )


def unused_template(target: str, why: str, file: TemplateFile) -> str:
    return f"{target} cannot be audited with {file.name}, since {why}. Audit the template with no tokenizer beside it."


def _remove_templates(folder: Path, names: list[str], dropped: list[str]) -> list[str]:
    """Deletes the `dropped` files, and the template in any config among `names`. Returns those configs."""
    files = Files(folder)
    configs = [each for each in names if _HOLDER.fullmatch(each) and KEY in files.json(each)]
    for each in dropped:
        (folder / each).unlink()
    with suppress(OSError):
        (folder / "additional_chat_templates").rmdir()
    for each in configs:
        (folder / each).write_bytes(_without_template(files.text(each)).encode())
    return configs


def _without_template(text: str) -> str:
    """Every other key stays on its line, so that findings point into the original."""
    while member := Spans(text).at((KEY,)):
        start, end = member.key_start, member.end
        if comma := re.match(r"\s*,", text[end:]):
            end += comma.end()
        elif (before := text[:start].rstrip()).endswith(","):
            start = len(before) - 1
        text = text[:start] + "\n" * text.count("\n", start, end) + text[end:]
    return text


def _put_into_gguf(path: Path, content: bytes) -> tuple[tuple[int, int, bytes], ...]:
    raw = bytearray(path.read_bytes())
    if not (entries := read_copy(bytes(raw)).entries):
        return ()
    cuts = [(*span, b"") for key, span in reversed(entries.items()) if key.startswith(gguf.TEMPLATE)]
    key = gguf.TEMPLATE.encode()
    opening = struct.pack(f"<QQ{len(key)}sI", len(entries) - len(cuts) + 1, len(key), key, _STRING)
    for start, end, _ in cuts:
        del raw[start:end]
    # transformers, and so every check, reads a template with LF for each line end.
    source = re.sub(rb"\r\n?", b"\n", content)
    raw[slice(*_KEY_COUNT)] = opening + struct.pack("<Q", len(source)) + source
    path.write_bytes(raw)
    return (*cuts, (*_KEY_COUNT, opening))
