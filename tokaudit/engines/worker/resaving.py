"""Saves a tokenizer into the worker's scratch folder and loads it from there, as a fine-tuning run does."""

import shutil
import tempfile
from pathlib import Path
from typing import Any


def saved_and_reloaded(tokenizer: Any, source: str, keywords: dict[str, Any]) -> Any:
    import transformers

    saved = tempfile.mkdtemp()
    # A checkpoint holds the model's config too, and AutoTokenizer picks the class by it.
    for config in [*Path(source).glob("config.json"), *Path(source).glob("config.*.json")]:
        shutil.copyfile(config, Path(saved, config.name))
    tokenizer.save_pretrained(saved)
    return transformers.AutoTokenizer.from_pretrained(saved, **keywords)
