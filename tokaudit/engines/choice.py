"""Which native libraries have a file in a snapshot, and when one of them stands in for `AutoTokenizer`."""

from tokaudit.engines import llama, recipes
from tokaudit.engines.recipes import Recipe
from tokaudit.files.code import Code
from tokaudit.files.declared import Declared
from tokaudit.files.folder import Files
from tokaudit.snapshot.model import Snapshot

_FAST, _CONFIG = "tokenizer.json", "config.json"
_FOR_TRANSFORMERS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja")


def native_recipes(snapshot: Snapshot, files: Files, declared: Declared, code: Code) -> list[Recipe]:
    """Each native library that has a readable file here."""
    found = [recipes.tokenizers(snapshot, _FAST)] if files.json(_FAST) else []
    if (file := declared.sentencepiece_file) and file != declared.mistral_file:
        found.append(recipes.sentencepiece(snapshot, file))
    if (file := declared.ranks_file) and (pattern := code.split_pattern):
        found.append(recipes.tiktoken(snapshot, file, pattern))
    if file := declared.mistral_file:
        found.append(recipes.mistral(snapshot, file))
    if file := declared.gguf_file:
        found.append(llama.recipe(snapshot, file, files.gguf(file)))
    return found


def sole_recipe(snapshot: Snapshot, files: Files, declared: Declared, code: Code) -> Recipe | None:
    """The library that reads a target in which `AutoTokenizer` has nothing to go on."""
    if (file := declared.gguf_file) and declared.is_gguf:
        return llama.recipe(snapshot, file, files.gguf(file))
    if code.reference or any(name in files for name in _FOR_TRANSFORMERS):
        return None
    if declared.encoding_file and (file := declared.ranks_file) and (pattern := code.split_pattern):
        special = {token.text: token.id for table in declared.added.values() for token in table}
        return recipes.tiktoken(snapshot, file, pattern, special)
    if (file := declared.mistral_file) and _FAST not in files and declared.sentencepiece_file in (None, file):
        return recipes.mistral(snapshot, file)
    if files.get(_CONFIG, "model_type") or declared.tokenizer_class or files.problem(_CONFIG):
        return None
    if _FAST in files:
        return recipes.tokenizers(snapshot, _FAST)
    return recipes.sentencepiece(snapshot, file) if (file := declared.sentencepiece_file) else None
