"""Hands a repository's chat template to a runtime that is given one, and does not look for it."""

import json
from pathlib import Path
from typing import Any

from ..runtime import Repository
from ..runtimes.template import stand_ins
from .declaration import DoesNotApply


def read_template(file: Path, place: list[str | int]) -> str:
    """The whole file, or the value at `place` in its JSON."""
    found: Any = file.read_text("utf-8")
    for depth, key in enumerate(place):
        found = (found if depth else json.loads(found))[key]
    return str(found)


def template_arguments(repository: Repository, reads: str) -> dict[str, Any]:
    """The `file` and `place` of the default template, and the `tokens` that it is rendered with."""
    declared = repository.declared
    held = (each for each in declared.templates if "tokenizer" in each.used_by and each.name == "default")
    if not (template := next(held, None)) or template.location.file.endswith((".gguf", ".py")):
        raise DoesNotApply(f"reads {reads}, and the target has neither")
    tokens = {role: text for roles in declared.special.values() for role, text in roles.items()}
    return {
        "file": template.location.file,
        "place": list(template.location.keys),
        "tokens": stand_ins(template.source) if declared.lone_template else tokens,
    }
