"""The tokenizers library on tokenizer.json, with nothing of transformers in between."""

import json
from typing import Any

from ..backend import Backend
from ..runtime import Plan, Repository, Runtime, Traits
from ..shortcuts import listed_by_id

FILE = "tokenizer.json"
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
        added, unknown = self._added(), self._unknown()
        return {
            "class_name": "tokenizers.Tokenizer",
            "added": added,
            "roles": {"unk_token": unknown} if unknown else {},
            "special_ids": [token["id"] for token in added if token["special"]],
            "pipeline": pipeline(self.tokenizer),
        }

    def token_ids(self) -> dict[str, int]:
        return dict(self.tokenizer.get_vocab())

    def columns(self, _: None) -> tuple[list[str], list[int]]:
        return listed_by_id(self.tokenizer) or super().columns(None)

    def call(self, text: str, add_special_tokens: bool = True, **keywords: Any) -> list[int]:
        if not keywords.get("split_special_tokens"):
            return list(self.tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)
        self.tokenizer.encode_special_tokens = True
        try:
            return self.call(text, add_special_tokens)
        finally:
            self.tokenizer.encode_special_tokens = False

    def split(self, text: str, pattern: str) -> list[str]:
        from tokenizers import Regex, pre_tokenizers

        return [part for part, _ in pre_tokenizers.Split(Regex(pattern), "isolated").pre_tokenize_str(text)]

    def model_inputs(self, texts: list[list[str]], **_: Any) -> dict[str, list[list[int]]]:
        encoded = [self.tokenizer.encode(*row) for row in zip(*texts, strict=True)]
        return {"input_ids": [each.ids for each in encoded], "token_type_ids": [each.type_ids for each in encoded]}

    def decode(self, ids: list[int], skip_special_tokens: bool = False, **_: Any) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=skip_special_tokens))

    def _added(self) -> list[dict[str, Any]]:
        if hasattr(self.tokenizer, "get_added_tokens_decoder"):  # It came with tokenizers 0.14.
            return added_tokens(self.tokenizer.get_added_tokens_decoder())
        return [token | {"text": token["content"]} for token in json.loads(self.tokenizer.to_str())["added_tokens"]]

    def _unknown(self) -> dict[str, Any] | None:
        """The only role that the file names. A Unigram model tells it only in its saved form."""
        model = self.tokenizer.model
        if type(model).__name__ == "Unigram":
            id = json.loads(model.__getstate__())["unk_id"]
        else:
            id = model.token_to_id(model.unk_token) if getattr(model, "unk_token", None) else None
        return None if id is None else {"id": id, "text": model.id_to_token(id)}


def _plan(repository: Repository) -> Plan | None:
    alone = FILE in repository.files and repository.names_no_class
    return plan_for(FILE, "raw", alone) if alone or repository.files.json(FILE) else None


def plan_for(file: str, variable: str, alone: bool = False) -> Plan:
    setup = f"from tokenizers import Tokenizer\n{variable} = Tokenizer.from_file(str(folder / {file!r}))\n"
    setup += f"{variable}.no_padding()\n{variable}.no_truncation()"
    expressions = {
        "call": "{tok}.encode({input}{keywords}).ids",
        "split": "(setattr({tok}, 'encode_special_tokens', True) or {tok}.encode({input}{keywords}).ids)",
        "decode": "{tok}.decode({input}, **dict({{'skip_special_tokens': False}}{keywords}))",
    }
    return Plan(file=file, variable=variable, setup=setup, expressions=expressions, alone=alone)


TOKENIZERS = Runtime(
    name="tokenizers",
    plan=_plan,
    backend=TokenizersFile,
    traits=Traits(is_reference=True, authority=4, split_switch=("set", "encode_special_tokens=True")),
)
