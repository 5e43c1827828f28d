"""Saves a tokenizer into the worker's scratch folder, to be loaded from there as after a fine-tuning run."""

import shutil
from pathlib import Path
from typing import Any

SAVED = "saved--tokenizer"
"""No Hub id has two hyphens in a row, so it cannot be the name by which the repository is linked there."""


def save_beside_config(tokenizer: Any, source: str) -> str:
    saved = Path(SAVED).absolute()
    saved.mkdir()
    # A checkpoint holds the model's config too, and AutoTokenizer picks the class by it.
    for config in [*Path(source).glob("config.json"), *Path(source).glob("config.*.json")]:
        shutil.copyfile(config, saved / config.name)
    tokenizer.save_pretrained(str(saved))
    return str(saved)
