"""The token ids that the model's configs hold."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tokaudit.core.finding import Location, Use
from tokaudit.source.files.names import GENERATION_CONFIG, MODEL_CONFIG, TOKENIZER_CONFIG
from tokaudit.source.files.restating import ID_KEY, id_values, restating_files
from tokaudit.source.files.sections import text_sections

if TYPE_CHECKING:
    from tokaudit.facts.audit import Audit

_RESTATED = {"bos": "bos", "pad": "pad", "eos": "eos", "stop": "eos"}
_OTHER_MODEL = re.compile(r"vision|audio|speech|codec|talker|train|eval|result")


@dataclass(frozen=True)
class Setting:
    """One key, such as `eos_token_id`, with its id or list of ids."""

    file: str
    keys: tuple[str, ...]
    role: str
    ids: tuple[int, ...]
    is_list: bool = False
    is_restated: bool = False
    """Whether it is for another runtime, in a file that transformers does not read."""

    def at(self, audit: Audit) -> Location:
        return audit.files.locate(self.file, *self.keys)

    def __str__(self) -> str:
        return f"{'.'.join(self.keys)} in {self.file}"


def id_settings(audit: Audit) -> list[Setting]:
    """Every id that is meant for this tokenizer, outermost first. Image and sound codecs have ids of their own."""
    files = audit.files
    size = files.get(MODEL_CONFIG, "decoder", "vocab_size")
    writes_codes = type(size) is int and size < len(audit.vocabulary) / 2
    names = [MODEL_CONFIG, TOKENIZER_CONFIG] if writes_codes else [GENERATION_CONFIG, MODEL_CONFIG, TOKENIZER_CONFIG]
    found = [each for name in names for each in _settings(audit, name)]
    if MODEL_CONFIG in audit.inherited and GENERATION_CONFIG not in audit.inherited:  # An adapter overrules its base.
        own = {each.role for each in found if each.file == GENERATION_CONFIG}
        found = [each for each in found if each.file != MODEL_CONFIG or each.role not in own]
    return [each for each in (*found, *_restated(audit)) if not writes_codes or each.keys[0].startswith("text")]


def _restated(audit: Audit) -> Iterator[Setting]:
    """The stops and frame of an export. One that gives another size of vocabulary is another model, such as a codec."""
    files, size = audit.files, audit.model.get("vocab_size").value
    for file in restating_files(files.names):
        for keys, role, value in id_values(files.json(file)):
            is_same = size is None or files.get(file, *keys[:-1], "vocab_size") in (None, size)
            if is_same and role in _RESTATED and not _OTHER_MODEL.search(".".join((file, *keys))):
                ids = value if isinstance(value, list) else [value]
                yield Setting(file, keys, _RESTATED[role], tuple(ids), isinstance(value, list), is_restated=True)


def _settings(audit: Audit, file: str) -> Iterator[Setting]:
    for keys, section in sorted(text_sections(audit.files.json(file)), key=lambda each: len(each[0])):
        # CLIP's text model takes this eos id to mean "the highest id", and its first configs' other ids are as unused.
        if section.get("model_type") == "clip_text_model" and section.get("eos_token_id") == 2:
            continue
        for key, value in section.items():
            ids = value if isinstance(value, list) else [value]
            if (match := ID_KEY.fullmatch(key)) and key[-1] != "s" and ids and all(type(id) is int for id in ids):
                yield Setting(file, (*keys, key), match[1], tuple(ids), isinstance(value, list))
            # Under such a name a number may be a count, so only a marker's id is taken for an id.
            elif key.endswith(("_start_token", "_end_token")) and type(value) is int and audit.vocab.is_marker(value):
                yield Setting(file, (*keys, key), key.removesuffix("_token"), (value,))


def overriding(audit: Audit, setting: Setting, value: object) -> str | None:
    """The fix for a setting that the target inherits, since the base's file is not its publisher's to change."""
    if setting.file not in audit.inherited:
        return None
    if "adapter_config.json" not in audit.files:
        owner = "generation_config" if setting.file == GENERATION_CONFIG else "config"
        return f"Set model.{owner}.{'.'.join(setting.keys)} to {value}, and audit the saved model."
    if Use.GENERATE not in audit.uses:
        return f"Set model.config.{'.'.join(setting.keys)} to {value} wherever the adapter is loaded."
    entry = f'"{setting.keys[-1]}": {value}'
    if GENERATION_CONFIG in audit.files and GENERATION_CONFIG not in audit.inherited:
        step = f"Put {entry} in the adapter's {GENERATION_CONFIG}."
    else:
        step = f"Add a {GENERATION_CONFIG} to the adapter's folder, with the base's settings and {entry}."
    return f"{step} A loader may still take the base's, so also load it into model.generation_config before use."
