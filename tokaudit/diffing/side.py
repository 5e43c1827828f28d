"""One of the two targets: what its loader and its files say, in forms that can be compared."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeGuard

from tokaudit.auditing.audit import Audit
from tokaudit.diffing.model import Described
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.files.models import piece_text
from tokaudit.snapshot.model import Snapshot

Merge = tuple[str, str]

_FILE = "tokenizer.json"
_GGUF = "tokenizer.ggml."
_FLAGS = ("special", "lstrip", "rstrip", "single_word", "normalized")


@dataclass(frozen=True)
class Side:
    name: str
    audit: Audit
    snapshot: Snapshot
    tokenizer: Tokenizer

    @property
    def described(self) -> Described:
        tokenizer = self.tokenizer
        size = len(tokenizer.vocabulary)
        return Described(self.name, self.snapshot.revision, tokenizer.path.name, tokenizer.class_name, size)

    @property
    def is_lone_template(self) -> bool:
        return self.snapshot.is_lone_template

    @cached_property
    def merges(self) -> dict[str, list[Merge]]:
        """File -> its merges, in order of authority."""
        files = self.audit.files
        lines = files.text("merges.txt").replace("\r\n", "\n").split("\n")
        lists = {
            self.audit.declared.gguf_file or "": self._metadata.get(f"{_GGUF}merges"),
            _FILE: files.get(_FILE, "model", "merges"),
            "merges.txt": lines[lines[0].startswith("#version") :],
        }
        return {file: merges for file, rows in lists.items() if (merges := _merges(rows))}

    @cached_property
    def scores(self) -> dict[str, dict[str, float]]:
        """Kind of file -> piece -> score. Scores order a SentencePiece model as ranks order merges."""
        files, metadata = self.audit.files, self._metadata
        model = self.audit.declared.sentencepiece_file
        tokens, scores = metadata.get(f"{_GGUF}tokens"), metadata.get(f"{_GGUF}scores")
        tables = {
            "tokenizers": files.get(_FILE, "model", "vocab"),
            "sentencepiece": [
                (piece_text(piece), getattr(piece, "score", None)) for piece in files.pieces(model or "")
            ],
            "gguf": list(zip(tokens, scores, strict=False)) if _is_list(tokens) and _is_list(scores) else [],
        }
        return {kind: dict(filter(_is_score, rows)) for kind, rows in tables.items() if _is_list(rows)}

    @property
    def roles(self) -> dict[str, Any]:
        return {role: {"token": token.text, "id": token.id} for role, token in self.tokenizer.roles.items()}

    @property
    def stops(self) -> dict[str, Any]:
        files = self.audit.files
        keys = [
            (file, f"{role}_token_id") for file in ("config.json", "generation_config.json") for role in ("bos", "eos")
        ]
        return {f"{key} in {file}": _finite(files.get(file, key)) for file, key in keys if files.json(file)}

    @property
    def flags(self) -> dict[str, list[str]]:
        """Added token -> the flags that are set on it."""
        return {token.text: [flag for flag in _FLAGS if getattr(token, flag)] for token in self.tokenizer.added}

    @cached_property
    def pipeline(self) -> dict[str, Any]:
        """Whatever turns text into ids and back, besides the vocabulary."""
        tokenizer, saved = self.tokenizer, self.audit.files.json(_FILE)
        steps: dict[str, Any] = {"class": tokenizer.class_name, **tokenizer.pipeline, **tokenizer.settings}
        if pattern := self.audit.code.split_pattern:
            steps["split pattern"] = pattern
        # A class may override the file's steps, which servers that read the file still obey.
        for key in ("normalizer", "pre_tokenizer", "post_processor", "decoder", "truncation", "padding"):
            if saved:
                steps[f"{key} in {_FILE}"] = saved.get(key)
        if isinstance(model := saved.get("model"), dict):
            steps[f"model in {_FILE}"] = {key: model[key] for key in model if key not in ("vocab", "merges")}
        for key, value in self._metadata.items():
            if key.startswith(_GGUF) and isinstance(value, str | int) and not key.endswith("_token_id"):
                steps[key] = value
        return {name: _finite(value) for name, value in steps.items()}

    @property
    def templates(self) -> dict[str, str]:
        return {template.name: template.source for template in reversed(self.audit.declared.templates)}

    @property
    def _metadata(self) -> Mapping[str, Any]:
        return self.audit.files.gguf(file) if (file := self.audit.declared.gguf_file) else {}


def _is_list(value: Any) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple)


def _is_score(row: Any) -> bool:
    if not (_is_list(row) and len(row) == 2 and type(row[0]) is str):
        return False
    return type(row[1]) is int or (type(row[1]) is float and math.isfinite(row[1]))


def _merges(rows: Any) -> list[Merge]:
    pairs = (row.split(" ") if isinstance(row, str) else row for row in (rows if _is_list(rows) else ()))
    return [(row[0], row[1]) for row in pairs if _is_list(row) and len(row) > 1 and type(row[0]) is type(row[1]) is str]


def _finite(value: Any, depth: int = 30) -> Any:
    """A value that strict JSON can hold, and that equals itself, as NaN does not."""
    if isinstance(value, dict):
        return {key: _finite(item, depth - 1) for key, item in value.items()} if depth else "..."
    if isinstance(value, list):
        return [_finite(item, depth - 1) for item in value] if depth else "..."
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
