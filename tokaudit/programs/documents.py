"""The classes that by design take something other than bare text."""

from dataclasses import replace

from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.programs.worker.documents import NOT_TEXT, PLACES


def as_called(tokenizer: Tokenizer) -> Tokenizer:
    """The tokenizer, with snippets that give each text a place where its worker does."""
    if key := next((key for key in PLACES if tokenizer.settings.get(f"takes_{key}")), None):
        places = [PLACES[key]]
        calls = {
            "encode": f"{{tok}}.encode([{{input}}], {key}={places!r}{{keywords}})",
            "call": f'{{tok}}([{{input}}], {key}={places!r}{{keywords}})["input_ids"]',
            "batch": f'{{tok}}([[{{input}}]], {key}=[{places!r}]{{keywords}})["input_ids"][0]',
        }
        tokenizer.recipe = replace(tokenizer.recipe, expressions={**tokenizer.recipe.expressions, **calls})
    return tokenizer


def takes_no_text(tokenizer: Tokenizer) -> str | None:
    """Why it is no defect that this tokenizer refuses text, if that is so."""
    name = next((name for name in NOT_TEXT if tokenizer.settings.get(f"takes_{name}")), None)
    return name and f"{tokenizer.class_name} takes `{name}` by design, and no bare text, so no text was encoded."
