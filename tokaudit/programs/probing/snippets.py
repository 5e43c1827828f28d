"""The Python snippets that reproduce findings without tokaudit. Whatever comes from the target is a literal there."""

import ast
import posixpath
import re
from collections.abc import Iterable
from dataclasses import replace

from tokaudit.core.finding import Location
from tokaudit.source.files.names import ENCODING_SETTINGS
from tokaudit.source.snapshot.encoding import ranks_name
from tokaudit.source.snapshot.model import GgufCopy, GivenTemplate, Snapshot
from tokaudit.source.target.commit import CommitSource
from tokaudit.source.target.source import opening
from tokaudit.source.target.spec import Target

_REPEAT = re.compile(r"(.{1,12}?)\1{40,}", re.DOTALL)
_IMPORT = re.compile(r"(?:import|from) \w")


def literal(text: str) -> str:
    """An expression for this text, with long repeats as products."""
    parts, done = [], 0
    for run in _REPEAT.finditer(text):
        parts += [repr(text[done : run.start()]), f"{run[1]!r} * {len(run[0]) // len(run[1])}"]
        done = run.end()
    return " + ".join(part for part in [*parts, repr(text[done:])] if part != "''") or "''"


def printing(label: str, expression: str, raises: bool = False) -> str:
    """A statement that prints a value, or the exception that it is expected to raise."""
    if not raises:
        return f"print({label!r}, repr({expression}))"
    return f"try:\n    {printing(label, expression)}\nexcept BaseException as error:\n    print({label!r}, repr(error))"


def show_places(places: Iterable[Location]) -> str:
    lines = []
    for place in places:
        file = f"(folder / {place.file!r})"
        if place.file.endswith(".gguf"):
            lines += _show_gguf(file, place)
        elif place.keys:
            way = "".join(f"[{key!r}]" for key in place.keys)
            lines += ["import json", printing(place.file + way, f"json.loads({file}.read_bytes()){way}")]
        elif place.line:
            lines.append(printing(str(place), f"{file}.read_bytes().split(b'\\n')[{place.line - 1}][:200]"))
        else:
            lines.append(printing(place.file, f"{file}.exists() and {file}.read_bytes()[:200]"))
    return "\n".join(lines)


def _show_gguf(file: str, place: Location) -> list[str]:
    """The file may have many gigabytes, so it is never read whole."""
    if not place.keys:
        return [printing(place.file, f"{file}.open('rb').read(200)")]
    key, *way = place.keys
    value = f"GGUFReader({file}).fields[{key!r}].contents({way[0] if way else 'slice(20)'})"
    return ["from gguf import GGUFReader", printing(f"{key}{way or ''}", value)]


def standalone(script: str, target: Target, snapshot: Snapshot) -> str:
    """The script with its imports on top, and with `repo`, `pin` and `folder` set for this target."""
    if not script:
        return ""
    try:
        used = {node.id for node in ast.walk(ast.parse(script)) if isinstance(node, ast.Name)}
    except (SyntaxError, ValueError):  # A plugin's own text.
        return script
    prelude = _prelude(script, used, replace(target, revision=snapshot.revision), snapshot)
    lines = [*prelude, *script.split("\n")]
    imports = sorted({line for line in lines if _IMPORT.match(line)}, key=lambda line: (line[0] == "f", line))
    return "\n".join([*imports, "", *(line for line in lines if line not in imports)]).lstrip() + "\n"


def _prelude(script: str, used: set[str], target: Target, snapshot: Snapshot) -> list[str]:
    """Lines that set those of `repo`, `pin` and `folder` that are among the `used` names."""
    files, copy = _plain_files(snapshot), snapshot.gguf
    if copy and not (snapshot.is_gguf or repr(copy.name)[1:-1] in script):
        copy = None
    if foreign := _foreign_code(script, snapshot):
        return [*_gathered(target, snapshot, files, copy), *foreign]
    if snapshot.origins or snapshot.encoding or snapshot.template or not _loads_in_place(copy, target):
        return _gathered(target, snapshot, files, copy) if used & {"repo", "pin", "folder"} else []
    repo, folder = _on_hub(target, files) if target.repo_id else _on_disk(target)
    return [*(repo if used & {"repo", "pin"} else ()), *(folder if "folder" in used else ())]


def _plain_files(snapshot: Snapshot) -> list[str]:
    """Those that are copied as they are: no GGUF file, given template or code of another repository."""
    made = [each.name for each in (snapshot.gguf, snapshot.template) if each]
    foreign = tuple(f"{code.folder}/" for code in snapshot.all_foreign)
    return [name for name in snapshot.hashes if name not in made and not name.startswith(foreign)]


def _foreign_code(script: str, snapshot: Snapshot) -> list[str]:
    """Lines that download the code of each other repository that the script names."""
    lines = []
    for code in snapshot.all_foreign:
        if code.folder in script:
            home = f"{code.folder}/"
            modules = [name.removeprefix(home) for name in snapshot.hashes if name.startswith(home)]
            pinned = f"revision={code.commit!r}, local_dir=folder / {code.folder!r}"
            lines += ["from huggingface_hub import hf_hub_download", f"for name in {modules!r}:"]
            lines.append(f"    hf_hub_download({code.repo_id!r}, name, {pinned})")
    return lines


def _on_hub(target: Target, files: list[str]) -> tuple[list[str], list[str]]:
    """Lines that set `repo` and `pin`, and lines that set `folder`."""
    pin = {key: value for key, value in (("revision", target.revision), ("subfolder", target.subfolder)) if value}
    inside = f"{target.subfolder}/" if target.subfolder else ""
    download = f"snapshot_download({target.repo_id!r}, revision={target.revision!r}, allow_patterns=files)"
    return [f"repo, pin = {target.repo_id!r}, {pin!r}"], [
        "from huggingface_hub import snapshot_download",
        "from pathlib import Path",
        f"files = {[inside + name for name in files]!r}",
        f"folder = Path({download}{f', {target.subfolder!r}' if inside else ''})",
    ]


def _on_disk(target: Target) -> tuple[list[str], list[str]]:
    """As `_on_hub`."""
    if not target.path:
        return [], []
    path = str(target.path / (target.subfolder or ""))
    return [f"repo, pin = {path!r}, {{}}"], ["from pathlib import Path", f"folder = Path({path!r})"]


def _loads_in_place(copy: GgufCopy | None, target: Target) -> bool:
    """Whether the target's folder has the files under those names. llama.cpp would want every part of a split one."""
    if target.is_commit or not copy:
        return not target.is_commit
    original = copy.original
    here = target.path is not None and (original.path, original.subfolder) == (target.path, target.subfolder)
    return here and original.file == copy.name and len(copy.blanks) <= 1


def _gathered(target: Target, snapshot: Snapshot, files: list[str], copy: GgufCopy | None) -> list[str]:
    """Lines that put the files of several places into one folder, as the audit did."""
    places: dict[Target, list[str]] = {}
    for name in files:
        places.setdefault(snapshot.origins[name].target if name in snapshot.origins else target, []).append(name)
    lines = ["import shutil, tempfile", "from pathlib import Path"]
    lines.append(f"folder = Path(tempfile.mkdtemp(), {snapshot.name!r})")
    for place, names in places.items():
        if snapshot.encoding:
            lines += _encoding_files(snapshot.encoding)
            continue
        if place.is_commit:
            lines.append("import io, subprocess")
            for name, file in _from_git(place, names).items():
                lines.append(f"(folder / {name!r}).parent.mkdir(parents=True, exist_ok=True)")
                lines.append(f"(folder / {name!r}).write_bytes({file}.read())")
            continue
        if place.path:
            original = f"Path({str(place.path / (place.subfolder or ''))!r}, name)"
        else:
            lines.append("from huggingface_hub import hf_hub_download")
            pin = f"subfolder={place.subfolder!r}, revision={place.revision!r}"
            original = f"hf_hub_download({place.repo_id!r}, name, {pin})"
        lines += [f"for name in {names!r}:", "    (folder / name).parent.mkdir(parents=True, exist_ok=True)"]
        lines.append(f"    shutil.copyfile({original}, folder / name)")
    lines += _gguf_metadata(copy) if copy else ()
    lines += _given_template(snapshot.template, copy) if snapshot.template else ()
    return [*lines, "repo, pin = str(folder), {}"]


def _from_git(target: Target, names: list[str]) -> dict[str, str]:
    """For each name, an expression for the open file."""
    source = CommitSource(target, offline=True)
    return {name: opening(source.address(name)) for name in names}


def _given_template(template: GivenTemplate, copy: GgufCopy | None) -> list[str]:
    file = template.file
    lines = ["# This chat template takes the place of the target's own.", "folder.mkdir(parents=True, exist_ok=True)"]
    lines.append(f"given = Path({file.path!r}).read_bytes()" if file.path else f"given = {file.content!r}")
    lines.append(f"(folder / {template.name!r}).write_bytes(given)")
    if template.configs:
        lines += ["import json", f"for name in {list(template.configs)!r}:"]
        lines += ["    config = json.loads((folder / name).read_bytes())", "    del config['chat_template']"]
        lines.append("    (folder / name).write_text(json.dumps(config, indent=2))")
    if copy and template.splices:
        *cuts, (start, end, opening) = template.splices
        lines += [f"del head[{start}:{end}]" for start, end, _ in cuts]
        lines += ["import re", r"given = re.sub(rb'\r\n?', b'\n', given)"]
        lines.append(f"head[{start}:{end}] = {opening!r} + len(given).to_bytes(8, 'little') + given")
        lines.append(f"(folder / {copy.name!r}).write_bytes(head)")
    return lines


def _encoding_files(name: str) -> list[str]:
    return f"""\
import base64, json, tiktoken
known = tiktoken.get_encoding({name!r})
folder.mkdir()
lines = [b"%s %d\\n" % (base64.b64encode(token), rank) for token, rank in known._mergeable_ranks.items()]
(folder / {ranks_name(name)!r}).write_bytes(b"".join(sorted(lines, key=lambda line: int(line.split()[1]))))
settings = dict(name={name!r}, pat_str=known._pat_str, special_tokens=known._special_tokens)
(folder / {ENCODING_SETTINGS!r}).write_text(json.dumps(settings, indent=2))""".split("\n")


def _gguf_metadata(copy: GgufCopy) -> list[str]:
    original = copy.original
    file = posixpath.join(original.subfolder or "", original.file or "")
    lines = ["# The GGUF file's metadata, without its tensors."]
    if original.is_commit:
        (opened,) = _from_git(original, [original.file or ""]).values()
        lines += ["import io, subprocess", f"head = bytearray({opened}.read({copy.length}))"]
    elif original.path:
        lines.append(f"head = bytearray(Path({str(original.path / file)!r}).open('rb').read({copy.length}))")
    else:
        lines += [
            "from huggingface_hub import get_session, hf_hub_url",
            "from huggingface_hub.utils import build_hf_headers",
            f"url = hf_hub_url({original.repo_id!r}, {file!r}, revision={original.revision!r})",
            f"headers = {{**build_hf_headers(), 'Range': 'bytes=0-{max(copy.length - 1, 0)}'}}",
            "answer = get_session().get(url, headers=headers)",
            "answer.raise_for_status()",
            f"head = bytearray(answer.content[:{copy.length}])",
        ]
    lines += [f"head[{start}:{end}] = bytes({end - start})" for start, end in copy.blanks]
    return [*lines, "folder.mkdir(parents=True, exist_ok=True)", f"(folder / {copy.name!r}).write_bytes(head)"]
