"""Which edits the other major release of transformers may read in another way."""

from collections.abc import Iterable

from tokaudit.core.edit import Edit
from tokaudit.core.options import LATEST
from tokaudit.facts.working_release import LAST_OF_4
from tokaudit.source.files.names import is_template

_TOKENIZER_FILES = ("tokenizer", "special_tokens_map", "added_tokens")
_READ_ALIKE = (
    *("model_max_length", "padding_side", "truncation_side", "model_input_names"),
    *("chat_template", "sanitize_control_tokens", "chat_control_tokens", "truncation", "padding"),
)
"""Top-level keys that change the same thing under every release that knows them."""


def other_release(installed: str | None, edits: Iterable[Edit]) -> str | None:
    """The release to verify these edits under as well, if any.

    Under 4 a class runs tokenizer.json and then applies its config to it, and under 5 it builds its own pipeline.
    """
    if not any(map(_may_be_read_differently, edits)):
        return None
    return LATEST if (installed or "").startswith("4.") else LAST_OF_4


def _may_be_read_differently(edit: Edit) -> bool:
    key = edit.keys[0] if edit.keys else None
    if key == "tokenizer_class":
        return True
    return edit.file.startswith(_TOKENIZER_FILES) and not is_template(edit.file) and key not in _READ_ALIKE
