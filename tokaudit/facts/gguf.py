"""A GGUF file's tokenizer metadata, with values of the wrong type left out, and llama.cpp on that file."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from tokaudit.core.finding import Location
from tokaudit.facts.audit import Audit
from tokaudit.facts.markers import CONTROL_SHAPE, TAG
from tokaudit.programs.loaders import Loader
from tokaudit.programs.probing.snippets import printing
from tokaudit.programs.tokenizer import Tokenizer

PREFIX = "tokenizer.ggml."
UNDEFINED, NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(7)
"""The values of tokenizer.ggml.token_type."""
CONVERT = "Convert the model again with a current convert_hf_to_gguf.py"

CANDIDATES = (
    "gpt-2", "smollm", "qwen2", "llama-bpe", "gpt-4o", "tekken", "deepseek-v3", "falcon", "deepseek-coder",
    "deepseek-llm", "bloom", "kimi-k2",
)  # fmt: skip
"""One name for each common way of splitting. Each costs a load of the vocabulary, so they are tried only on a fault."""


class Gguf:
    """Keys are given without `tokenizer.ggml.`."""

    def __init__(self, audit: Audit, file: str) -> None:
        self.file, self.at = file, Location(file)
        self.metadata = audit.files.gguf(file)
        self.model, self.pre = self.get("model", str), self.get("pre", str)
        self.tokens: Sequence[str] = self.array("tokens", str) or ()
        self.types: Sequence[int] = self.array("token_type", int) or ()
        template = self.metadata.get("tokenizer.chat_template")
        self.template = template if isinstance(template, str) else ""

    def __contains__(self, key: str) -> bool:
        return PREFIX + key in self.metadata

    def get(self, key: str, kind: type) -> Any:
        value = self.metadata.get(PREFIX + key)
        return value if type(value) is kind else None

    def array(self, key: str, *kinds: type) -> Sequence[Any] | None:
        value = self.metadata.get(PREFIX + key)
        is_array = isinstance(value, Sequence) and not isinstance(value, str)
        return value if is_array and all(type(first) in kinds for first in value[:1]) else None  # type: ignore[index]

    def role(self, name: str) -> int | None:
        """The id of `bos`, `eos` or another role, where it is set and names a token."""
        id: int | None = self.get(f"{name}_token_id", int)
        return id if id is not None and 0 <= id < len(self.tokens) else None

    def type_of(self, id: int) -> int:
        return self.types[id] if id < len(self.types) else NORMAL

    @cached_property
    def ids(self) -> dict[str, int]:
        return {text: id for id, text in enumerate(self.tokens)}

    @cached_property
    def merges(self) -> dict[str, int]:
        """Merge -> its rank. Of a repeated one, the first counts."""
        return {merge: rank for rank, merge in reversed(list(enumerate(self.array("merges", str) or ())))}

    def is_merged(self, text: str) -> bool:
        """Whether a merge makes this token, which shows that it was learnt from plain text."""
        return len(text) < 100 and any(f"{text[:cut]} {text[cut:]}" in self.merges for cut in range(1, len(text)))

    def showing(self, *keys: str, **expressions: str) -> str:
        """A snippet that prints these keys, and these expressions, in which `value(key)` reads one."""
        lines = [
            "from gguf import GGUFReader",
            f"fields = GGUFReader(folder / {self.file!r}).fields",
            "def value(key):",
            f"    field = fields.get(key if key.startswith('tokenizer.') else {PREFIX!r} + key)",
            "    return field and field.contents()",
            *(f"print({key!r}, repr(value({key!r}))[:200])" for key in keys),
            *(printing(label, expression) for label, expression in expressions.items()),
        ]
        return "\n".join(lines)


def gguf_loader(audit: Audit) -> Loader | None:
    """llama.cpp on the target itself or on the file beside it. None with `--static`."""
    if audit.options.static:
        return None
    if audit.declared.is_gguf:
        return audit.loader
    conversions = (loader for loader in audit.other_loaders if loader.traits.is_conversion)
    return next((loader for loader in conversions if loader.file == audit.declared.gguf_file), None)


def set_command(file: str, key: str, value: object) -> str:
    """How to change a number or a flag in place, with the script that the gguf package installs."""
    return f"gguf-set-metadata {file} {PREFIX}{key} {value}"


def mistyped(gguf: Gguf) -> dict[str, int]:
    """Control tokens that the file does not mark as such, so that llama.cpp takes their spelling for plain text."""
    roles = {gguf.role(name) for name in ("bos", "eos", "eot", "eom", "seperator")}
    written = set(TAG.findall(gguf.template))
    found = {}
    for id, text in enumerate(gguf.tokens[: len(gguf.types) or None]):  # A short table has its own finding.
        if not text.startswith(("<", "[")) or (kind := gguf.type_of(id)) not in (NORMAL, UNUSED):
            continue
        if CONTROL_SHAPE.fullmatch(text):
            steers = kind == NORMAL or id in roles or text in written
        else:  # Markup that training found in plain text, such as <br>, is an ordinary token.
            is_marker = id in roles or (text in written and ("_" in text or gguf.model == "gpt2"))
            steers = is_marker and bool(TAG.fullmatch(text)) and not gguf.is_merged(text)
        if steers:
            found[text] = id
    return found


def agreeing(llama: Tokenizer, expected: Mapping[str, Sequence[int]]) -> str | None:
    """The first candidate under which these texts have these ids."""
    texts, wanted = list(expected), list(expected.values())
    return next((pre for pre in CANDIDATES if encoded_under(llama, pre, texts) == wanted), None)


def encoded_under(llama: Tokenizer, pre: str | None, texts: Sequence[str]) -> Sequence[object]:
    path = llama.path.bare
    return (path.using(pre=pre) if pre else path).encode(texts, may_fail=True)
