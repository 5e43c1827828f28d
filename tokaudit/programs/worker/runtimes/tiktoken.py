"""tiktoken on a file of ranks, with the split pattern that the repository's code or its encoding gives."""

import base64
from pathlib import Path
from typing import Any

from ..backend import Backend, byte_spelling
from ..runtime import Plan, Repository, Runtime, Traits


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


def _plan(repository: Repository) -> Plan | None:
    declared = repository.declared
    if not (file := declared.ranks_file) or not (pattern := repository.code.split_pattern):
        return None
    alone = bool(declared.encoding_file) and repository.lacks_tokenizer_config
    special = {token.text: token.id for table in declared.added.values() for token in table} if alone else None
    named = 'json.loads((folder / "encoding.json").read_bytes())["special_tokens"]' if special else "{}"
    setup = f"""\
import base64, {"json, " * bool(special)}tiktoken
rows = [line.split() for line in (folder / {file!r}).read_bytes().splitlines() if line]
ranks = {{base64.b64decode(token): int(rank) for token, rank in rows}}
encoding = tiktoken.Encoding("audited", pat_str={pattern!r}, mergeable_ranks=ranks, special_tokens={named})"""
    expressions = {"call": "{tok}.encode_ordinary({input})", "decode": "{tok}.decode({input})"}
    if special:
        expressions |= {"call": "{tok}.encode({input}, allowed_special='all')", "split": expressions["call"]}
    arguments = {"pattern": pattern, "special": special}
    return Plan(file=file, variable="encoding", setup=setup, expressions=expressions, arguments=arguments, alone=alone)


TIKTOKEN = Runtime(
    name="tiktoken",
    plan=_plan,
    backend=TiktokenFile,
    traits=Traits(
        adds_framing=False,
        knows_added=False,
        hides_special=False,
        sized_by_highest_id=True,
        leaves_gaps=True,
        authority=1,
        split_switch=("call", "encode_ordinary"),
        remedy="Check the split pattern and the special tokens that go with {}.",
    ),
)
