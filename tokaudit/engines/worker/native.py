"""Each native library on the repository's own file, with nothing of transformers in between."""

import base64
import json
from pathlib import Path
from typing import Any

from .backend import Backend, byte_spelling

FLAGS = ("special", "lstrip", "rstrip", "single_word", "normalized")
STEPS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")


def added_tokens(table: dict[int, Any]) -> list[dict[str, Any]]:
    return [
        {"id": int(id), "text": str(token), **{flag: bool(getattr(token, flag, False)) for flag in FLAGS}}
        for id, token in sorted(table.items())
    ]


def pipeline(tokenizer: Any) -> dict[str, Any]:
    """The steps of a `tokenizers.Tokenizer` as tokenizer.json spells them, without the vocabulary."""
    steps: dict[str, Any] = {}
    for name in STEPS:
        try:
            step = getattr(tokenizer, name)
            steps[name] = None if step is None else json.loads(step.__getstate__())
        except Exception:  # a step written in Python has no such form
            steps[name] = {"type": "Custom"}
    model = tokenizer.model
    settings = {name: getattr(model, name, None) for name in ("unk_token", "byte_fallback", "dropout")}
    return {**steps, "model": {"type": type(model).__name__, **settings}}


class TokenizersFile(Backend):
    def __init__(self, file: str) -> None:
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_file(file)
        # Saved padding and truncation are a defect of their own, and would hide every other difference.
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()

    def describe(self) -> dict[str, Any]:
        added, unknown = added_tokens(self.tokenizer.get_added_tokens_decoder()), self._unknown()
        return {
            "class_name": "tokenizers.Tokenizer",
            "added": added,
            "roles": {"unk_token": unknown} if unknown else {},
            "special_ids": [token["id"] for token in added if token["special"]],
            "pipeline": pipeline(self.tokenizer),
        }

    def token_ids(self) -> dict[str, int]:
        return dict(self.tokenizer.get_vocab())

    def call(self, text: str, add_special_tokens: bool = True, **keywords: Any) -> list[int]:
        if not keywords.get("split_special_tokens"):
            return list(self.tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)
        self.tokenizer.encode_special_tokens = True
        try:
            return self.call(text, add_special_tokens)
        finally:
            self.tokenizer.encode_special_tokens = False

    def decode(self, ids: list[int], skip_special_tokens: bool = False, **_: Any) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=skip_special_tokens))

    def _unknown(self) -> dict[str, Any] | None:
        """The only role that the file names. A Unigram model tells it only in its saved form."""
        model = self.tokenizer.model
        if type(model).__name__ == "Unigram":
            id = json.loads(model.__getstate__())["unk_id"]
        else:
            id = model.token_to_id(model.unk_token) if getattr(model, "unk_token", None) else None
        return None if id is None else {"id": id, "text": model.id_to_token(id)}


class SentencePieceFile(Backend):
    def __init__(self, file: str) -> None:
        from sentencepiece import SentencePieceProcessor

        self.model = SentencePieceProcessor(model_file=file)

    def describe(self) -> dict[str, Any]:
        model = self.model
        roles = {"unk_token": model.unk_id(), "bos_token": model.bos_id(), "eos_token": model.eos_id()}
        roles["pad_token"] = model.pad_id()
        return {
            "class_name": "SentencePieceProcessor",
            "roles": {role: {"id": id, "text": model.id_to_piece(id)} for role, id in roles.items() if id >= 0},
            "special_ids": [id for id in range(model.get_piece_size()) if model.is_control(id) or model.is_unknown(id)],
        }

    def token_ids(self) -> dict[str, int]:
        ids = list(range(self.model.get_piece_size()))
        return dict(zip(self.model.id_to_piece(ids), ids, strict=True))

    def call(self, text: str, **_: Any) -> list[int]:
        return list(self.model.encode(text))

    def decode(self, ids: list[int], **_: Any) -> str:
        return str(self.model.decode(ids))


class TiktokenFile(Backend):
    def __init__(self, file: str, pattern: str, special: dict[str, int] | None = None) -> None:
        from tiktoken import Encoding

        rows = (line.split() for line in Path(file).read_bytes().splitlines() if line)
        self.ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
        self.special = special or {}
        self.encoding = Encoding("audited", pat_str=pattern, mergeable_ranks=self.ranks, special_tokens=self.special)

    def describe(self) -> dict[str, Any]:
        added = [{"id": id, "text": text, "special": True} for text, id in self.special.items()]
        end = next((token for token in added if token["text"] == "<|endoftext|>"), None)
        return {
            "class_name": "tiktoken.Encoding",
            "added": added,
            "roles": {"eos_token": end} if end else {},
            "special_ids": list(self.special.values()),
        }

    def token_ids(self) -> dict[str, int]:
        return {byte_spelling(token): rank for token, rank in self.ranks.items()}

    def call(self, text: str, split_special_tokens: bool = False, **_: Any) -> list[int]:
        if self.special and not split_special_tokens:
            return self.encoding.encode(text, allowed_special="all")
        return self.encoding.encode_ordinary(text)

    def decode(self, ids: list[int], **_: Any) -> str:
        return self.encoding.decode(ids)
