"""What an audit depends on in this machine: source, libraries and the means of confinement."""

import hashlib
import platform
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from tokaudit.catalog.registry import BUILT_IN, ENTRY_POINT
from tokaudit.programs.worker.transformers_internals import hub_id_patterns

_OWN = ("tokaudit", "tokaudit_checks", "tokaudit_corpora")
_LOADERS = ("transformers", "tokenizers", "tiktoken", "sentencepiece", "mistral_common")


@cache
def installation() -> list[object]:
    """Read once, as the code that it describes is imported once."""
    # The source of a checkout changes while its version stays.
    checkouts = [name for name in _LOADERS if not all(each.parent.name.endswith("-packages") for each in _places(name))]
    packages = [*_OWN, *_plugin_packages(), *checkouts]
    return [sys.version, [_source(name) for name in packages], distributions(map(Path, sys.path))]


def _plugin_packages() -> list[str]:
    entries = entry_points(group=ENTRY_POINT)
    return sorted({entry.module.partition(".")[0] for entry in entries if entry.value != BUILT_IN})


def distributions(folders: Iterable[Path]) -> list[str]:
    """Every installed package, since a repository's code may import any. These names hold the versions.

    Installs from git share a version for months, so their record of the commit counts too.
    """
    found = [path for folder in folders for path in folder.glob("*.dist-info")]
    origins = (origin.read_text("utf-8") for path in found if (origin := path / "direct_url.json").is_file())
    return sorted({*(path.name for path in found), *(text for text in origins if "commit_id" in text)})


@cache
def confinement() -> list[object]:
    """What decides whether a worker can confine itself, as far as that shows without starting one."""
    from ctypes.util import find_library

    facts: list[object] = [platform.system(), platform.release(), platform.version(), platform.machine()]
    with suppress(OSError):
        facts.append(re.findall(r"Seccomp.*", Path("/proc/self/status").read_text(errors="replace")))
    with suppress(OSError):
        facts.append(Path("/sys/kernel/security/lsm").read_text())
    return [*facts, find_library("seccomp")]


def matching_id_patterns(hub_id: str) -> list[str]:
    """The patterns that this id matches, of those by which AutoTokenizer picks a class. The id, if none are known."""
    patterns = _id_patterns()
    return [each for each in patterns if fnmatch(hub_id.lower(), each.lower())] if patterns else [hub_id]


@cache
def _id_patterns() -> list[str]:
    """From the source, because this process never imports transformers."""
    return [pattern for folder in _places("transformers") for pattern in hub_id_patterns(folder)]


def _source(package: str) -> str:
    digest = hashlib.sha256()
    for place in _places(package):
        for path in sorted(place.rglob("*")) if place.is_dir() else [place]:
            if "__pycache__" not in path.parts and path.is_file():
                digest.update(bytes(path.relative_to(place)) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _places(package: str) -> list[Path]:
    if not (spec := find_spec(package)):
        return []
    return [Path(place) for place in spec.submodule_search_locations or filter(None, [spec.origin])]
