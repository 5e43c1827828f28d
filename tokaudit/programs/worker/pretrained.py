"""A tokenizer as transformers loads it."""

import contextlib
import inspect
import json
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from . import inputs, shortcuts, wire
from .backend import Backend, as_ids
from .fast_encoder import FastEncoder
from .resaving import save_beside_config
from .runtimes.tokenizers import added_tokens, pipeline
from .templating import Chatting, time_limit
from .transformers_internals import CODE_PACKAGE, part, prove_code_package, take_code_from

ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
SETTINGS = ("model_max_length", "clean_up_tokenization_spaces", "do_lower_case", "split_special_tokens")
MOST_UNLISTED = 100_000


class Pretrained(Chatting, Backend):
    def __init__(
        self,
        root: str,
        name: str,
        run_code: bool,
        declared: str | None,
        use_declared: bool = False,
        save: bool = False,
        saved: str | None = None,
        extra: dict[str, Any] | None = None,
        foreign: dict[str, str] | None = None,
    ) -> None:
        """`declared` is the class that the repository names: a reference into its code, or a class of transformers.

        `foreign` gives the folder with the code of another repository, by its Hub id. With `save`, the tokenizer is
        saved and loaded again, unless another worker has `saved` it.
        """
        import transformers

        if run_code:
            prove_code_package()
        if foreign:
            take_code_from(foreign)
        self.source = _reachable_as(name, Path(root))
        self.declared = declared
        self.run_code = run_code
        self.extra = extra or {}
        keywords: dict[str, Any] = {"trust_remote_code": run_code, **self.extra}
        if use_declared:
            loader = self._declared_class()
        else:
            loader = transformers.AutoTokenizer
            if run_code and (config := _config_without_code(self.source)) is not None:
                keywords["config"] = config
        if save and not saved:
            saved = save_beside_config(loader.from_pretrained(self.source, **keywords), self.source)
        self.tokenizer = loader.from_pretrained(saved or self.source, **keywords)
        if not callable(self.tokenizer):
            raise TypeError(f"from_pretrained returned {self.tokenizer!r}, not a tokenizer")
        self.template = getattr(self.tokenizer, "chat_template", None)

    def describe(self) -> dict[str, Any]:
        from transformers import PreTrainedTokenizerBase

        tokenizer, kind = self.tokenizer, type(self.tokenizer)
        roles = {role: text for role in ROLES if (text := getattr(tokenizer, role, None)) is not None}
        ids = {role: tokenizer.convert_tokens_to_ids(str(text)) for role, text in roles.items()}
        usual = getattr(PreTrainedTokenizerBase, "apply_chat_template", None)  # It came with 4.34.
        own_framing = getattr(kind, "apply_chat_template", None) is not usual
        settings = {name: getattr(tokenizer, name, None) for name in SETTINGS}
        with contextlib.suppress(Exception):  # a class of the repository's own may have no working __len__
            settings["length"] = len(tokenizer)
            if self.run_code:
                settings["vocab_size"] = tokenizer.vocab_size
        inner = getattr(tokenizer, "backend_tokenizer", None)
        return {
            "class_name": kind.__name__,
            "is_repository_code": kind.__module__.startswith(CODE_PACKAGE),
            "declared": self._how_declared(),
            "added": _added(tokenizer),
            "roles": {role: {"id": id, "text": str(roles[role])} for role, id in ids.items() if isinstance(id, int)},
            "special_ids": [id for id in tokenizer.all_special_ids if isinstance(id, int)],
            "has_chat": bool(getattr(tokenizer, "chat_template", None)) or own_framing,
            "settings": {name: value for name, value in settings.items() if isinstance(value, int | float)},
            "pipeline": pipeline(inner) if hasattr(inner, "pre_tokenizer") else {},
        }

    def token_ids(self) -> dict[str, int]:
        listed = dict(self.tokenizer.get_vocab())
        return self._unlisted(set(listed.values())) | listed if self.run_code else listed

    def _unlisted(self, listed: set[int]) -> dict[str, int]:
        """The tokens that a class leaves out of `get_vocab()`: ids that decode to a text which encodes to them."""
        claimed = set(self.tokenizer.all_special_ids) - {None}
        with contextlib.suppress(Exception):  # a class of the repository's own may have no working __len__
            claimed.update(range(min(len(self.tokenizer), len(listed) + MOST_UNLISTED)))
        found = {}
        for id in sorted(claimed - listed):
            with contextlib.suppress(Exception):  # No token has this id.
                if id in self.bare(text := self.decode([id])):
                    found[text] = id
        return found

    def columns(self, _: None) -> tuple[list[str], list[int]]:
        is_plain = not self.run_code and shortcuts.lists_its_backend(self.tokenizer)
        return (is_plain and shortcuts.listed_by_id(self.tokenizer.backend_tokenizer)) or super().columns(None)

    def save(self, _: None) -> bool:
        """Whether it was saved. A class in Python may change as it saves, and an error is for another try to show."""
        from transformers import PreTrainedTokenizerFast

        with contextlib.suppress(Exception):
            if not self.run_code and isinstance(self.tokenizer, PreTrainedTokenizerFast):
                return bool(save_beside_config(self.tokenizer, self.source))
        return False

    def shortcut(self, operation: str, keywords: dict[str, Any]) -> shortcuts.Operation | None:
        """None for a repository's code, which may have patched anything."""
        return None if self.run_code else shortcuts.shortcut(self.tokenizer, operation, keywords)

    def has_fast_encoder(self, _: None) -> bool:
        return self._fast is not None

    def fast(self, text: str, decode: bool) -> tuple[str, str | None]:
        """What `FastEncoder` gives, or the class where that raises."""
        with contextlib.suppress(Exception):
            if self._fast:
                return self._fast(text, decode)
        ids, back = self.roundtrip_with_ids(text) if decode else (self.bare(text), None)
        return wire.packed(ids), back

    @cached_property
    def _fast(self) -> FastEncoder | None:
        with contextlib.suppress(Exception):
            return None if self.run_code else FastEncoder(self.tokenizer)
        return None

    def encode(self, text: str, **keywords: Any) -> list[int]:
        return as_ids(self.tokenizer.encode(text, **keywords))

    def call(self, text: str, **keywords: Any) -> list[int]:
        return as_ids(self.tokenizer(text, **keywords)["input_ids"])

    def batch(self, texts: list[str], **keywords: Any) -> list[list[int]]:
        rows = [as_ids(row) for row in self.tokenizer(texts, **keywords)["input_ids"]]
        if len(rows) != len(texts):
            raise ValueError(f"a batch of {len(texts)} texts gave {len(rows)} results")
        return rows

    def model_inputs(self, texts: list[list[str]], **keywords: Any) -> dict[str, list[list[int]]]:
        """`texts` are a batch, and perhaps a second one that makes pairs of it."""
        return inputs.columns(self.tokenizer(*texts, **keywords))

    def conventions(self, text: str) -> dict[str, str]:
        return inputs.conventions(self.tokenizer, text)

    def conventions_untrusted(self, text: str) -> dict[str, str]:
        """Those of the class that loads without the repository's code. Empty where none does."""
        import transformers

        try:
            if _needs_code(Path(self.source)):
                return {}
            built_in = transformers.AutoTokenizer.from_pretrained(self.source, trust_remote_code=False, **self.extra)
            found = inputs.conventions(built_in, text)
        except (MemoryError, TimeoutError):
            raise
        except Exception:
            return {}
        if type(built_in).__module__.startswith(CODE_PACKAGE):  # The code has registered its class.
            return {}
        return found | {"class": type(built_in).__name__}

    def spans(self, given: str | list[str]) -> list[list[int]]:
        encoded = self.tokenizer(given, return_offsets_mapping=True, is_split_into_words=isinstance(given, list))
        return inputs.spans(encoded.encodings[0], encoded["offset_mapping"])

    def decode(self, ids: list[int], **keywords: Any) -> str:
        return _as_text(self.tokenizer.decode(ids, **keywords))

    def render(self, conversation: dict[str, Any]) -> str:
        return _as_text(self._apply_template(conversation, tokenize=False))

    def template_tokens(self) -> Mapping[str, Any]:
        return dict(self.tokenizer.special_tokens_map)

    def chat(self, conversation: dict[str, Any]) -> list[int]:
        result = self._apply_template(conversation, tokenize=True)
        return as_ids(result["input_ids"] if isinstance(result, Mapping) else result)

    def parse_response(self, response: str, declared: str, **keywords: Any) -> str:
        if not any(hasattr(self.tokenizer, key) for key in (declared, "response_template")):
            return ""
        parse = self.tokenizer.parse_response
        if "tools" not in inspect.signature(parse).parameters:  # Not every release takes them.
            keywords.pop("tools", None)
        return json.dumps(parse(response, **keywords), default=repr)

    def _apply_template(self, conversation: dict[str, Any], tokenize: bool) -> Any:
        keywords = {key: value for key, value in conversation.items() if key != "messages"}
        with time_limit(keywords.get("chat_template") or getattr(self.tokenizer, "chat_template", None), conversation):
            return self.tokenizer.apply_chat_template(conversation["messages"], tokenize=tokenize, **keywords)

    def _declared_class(self) -> Any:
        if self.run_code:
            return part("get_class_from_dynamic_module")(self.declared, self.source)
        return part("tokenizer_class_from_name")(self.declared)

    def _how_declared(self) -> str:
        """Whether the declared class is the one in use (`same`), `other` than it, or `unknown` to transformers."""
        kind = type(self.tokenizer)
        if self.run_code:
            return "same" if kind.__module__.startswith(CODE_PACKAGE) else "other"
        if not self.declared or self.declared.removesuffix("Fast") == kind.__name__.removesuffix("Fast"):
            return "same"
        declared = self._declared_class()
        if declared is None:
            return "unknown"
        # A base class names no tokenizer, and cannot be loaded by itself.
        return "same" if isinstance(self.tokenizer, declared) or declared.__name__ == "PythonBackend" else "other"


def _needs_code(folder: Path) -> bool:
    """Whether no caller can do without the repository's code: the model needs it, or only it reads the vocabulary."""

    def read(name: str) -> Any:
        return json.loads((folder / name).read_bytes()) if (folder / name).exists() else {}

    model, config = read("config.json"), read("tokenizer_config.json")
    if "auto_map" in model and model.get("model_type") not in part("CONFIG_MAPPING_NAMES"):
        return True
    # For a class that it lacks, transformers 5 spends seconds on a guess at converting the vocabulary.
    named = config.get("tokenizer_class")
    return bool(named) and not (folder / "tokenizer.json").exists() and part("tokenizer_class_from_name")(named) is None


def _added(tokenizer: Any) -> list[dict[str, Any]]:
    from transformers import PreTrainedTokenizer

    if hasattr(PreTrainedTokenizer, "added_tokens_decoder"):
        table = getattr(tokenizer, "added_tokens_decoder", None)
        return added_tokens(table) if isinstance(table, dict) else []
    # Before 4.34 the table holds bare texts, and lacks the special tokens that the vocabulary has.
    special = {str(token): token for token in tokenizer.all_special_tokens_extended}
    ids = {text: tokenizer.convert_tokens_to_ids(text) for text in special} | tokenizer.get_added_vocab()
    unknown = tokenizer.unk_token
    table = {id: special.get(text, text) for text, id in ids.items() if isinstance(id, int)}
    if unknown in special and isinstance(ids[unknown], int):  # A token that the vocabulary lacks has this id too.
        table[ids[unknown]] = special[unknown]
    return [token | {"special": token["text"] in special} for token in added_tokens(table)]


def _as_text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"it returned {type(value).__name__}, not text")
    return value


def _reachable_as(name: str, root: Path) -> str:
    """transformers picks some classes by Hub id, so the copy is loaded by that relative path."""
    try:
        Path(name).parent.mkdir(exist_ok=True)
        os.symlink(root / name, name, target_is_directory=True)  # noqa: PTH211
    except OSError:  # Windows allows links only to some users
        return str(root / name)
    return name


def _config_without_code(source: str) -> Any:
    """A config for AutoTokenizer, which would otherwise import the repository's config class, and torch with it."""
    import transformers

    try:
        values = json.loads(Path(source, "config.json").read_text("utf-8"))
        if "AutoConfig" not in values["auto_map"]:
            return None
    except (OSError, ValueError, LookupError, TypeError):
        return None
    with contextlib.suppress(Exception):
        return transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    config = transformers.PretrainedConfig(name_or_path=source)
    for key in ("model_type", "tokenizer_class", "auto_map"):
        if key in values:
            setattr(config, key, values[key])
    return config
