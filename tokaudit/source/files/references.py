"""The code and the files that a repository's configs point its loaders to."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Keys = tuple[str | int, ...]

PROCESSOR_CONFIGS = ("processor_config.json", "preprocessor_config.json", "video_preprocessor_config.json")
TOKENIZER_CONFIGS = ("tokenizer_config.json", "special_tokens_map.json")
_MODEL_CONFIG = re.compile(r"config(?:\.[^/]*)?\.json")
_NO_MODEL = re.compile(r"Auto\w*(?:Tokenizer|Config|Processor|Extractor)")
_PATH_KEY = re.compile(r"\w+_files?|\w+_spm|vocab|merges|init_inputs")


class Reference(NamedTuple):
    """An entry of `auto_map`: "module.Class" or "org/repo--module.Class"."""

    loader: str
    """The class that imports it, such as `AutoConfig`."""
    text: str
    file: str
    keys: Keys

    @property
    def repo_id(self) -> str | None:
        """The other repository that holds the module."""
        return self.text.partition("--")[0] if "--" in self.text else None

    @property
    def module(self) -> str:
        return self.text.rpartition("--")[2].rpartition(".")[0]


def is_loader_config(name: str) -> bool:
    """Whether AutoTokenizer, AutoConfig or AutoProcessor may take settings from this file."""
    return name in (*TOKENIZER_CONFIGS, *PROCESSOR_CONFIGS) or _MODEL_CONFIG.fullmatch(name) is not None


def references(file: str, config: Mapping[str, Any]) -> Iterator[Reference]:
    """The classes, other than models, that a config names. A processor's config has a section for each of its parts."""
    sections: dict[Keys, Any] = {(): config}
    if file in PROCESSOR_CONFIGS:
        sections |= {(key,): value for key, value in config.items() if isinstance(value, dict)}
    for way, section in sections.items():
        auto_map, keys = section.get("auto_map"), (*way, "auto_map")
        if isinstance(auto_map, list):  # The oldest form is the bare pair of a slow and a fast tokenizer.
            yield from (Reference("AutoTokenizer", text, file, keys) for text in _texts(auto_map))
        for loader, entry in auto_map.items() if isinstance(auto_map, dict) else ():
            if _NO_MODEL.fullmatch(loader):
                yield from (Reference(loader, text, file, (*keys, loader)) for text in _texts(entry))


def path_settings(config: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each setting that holds the path of a file, with that path."""
    for key, value in config.items():
        if _PATH_KEY.fullmatch(key) and not (key in ("vocab", "merges") and not isinstance(value, str)):
            paths = [*value] if isinstance(value, dict) else _texts(value)
            yield from ((key, path) for path in paths if path)


def _texts(value: Any) -> list[str]:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return [each for each in members if isinstance(each, str)]
