"""mistral-common on a Tekken file, or on one of Mistral's versioned SentencePiece models."""

from typing import Any

from ..backend import Backend, byte_spelling
from ..runtime import Plan, Repository, Runtime, Traits

ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}


class MistralFile(Backend):
    """Text never becomes a control token here, so they are special and not added tokens."""

    def __init__(self, file: str) -> None:
        from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy
        from mistral_common.tokens.tokenizers.sentencepiece import SentencePieceTokenizer
        from mistral_common.tokens.tokenizers.tekken import Tekkenizer

        self.is_tekken = file.endswith(".json")
        self.model: Any = Tekkenizer.from_file(file) if self.is_tekken else SentencePieceTokenizer(file)
        self.hiding = SpecialTokenPolicy.IGNORE
        # Asked to keep control tokens, the SentencePiece class returns raw pieces in place of text.
        self.showing = SpecialTokenPolicy.KEEP if self.is_tekken else self.hiding

    def describe(self) -> dict[str, Any]:
        special = sorted(self.model.special_ids if self.is_tekken else {*self.model.special_ids, self.model.unk_id})
        ids = {self.model.id_to_piece(id): id for id in special}
        return {
            "class_name": type(self.model).__name__,
            "roles": {role: {"id": ids[text], "text": text} for role, text in ROLES.items() if text in ids},
            "special_ids": special,
        }

    def token_ids(self) -> dict[str, int]:
        model = self.model
        if not self.is_tekken:
            return {piece: id for id, piece in enumerate(model.vocab())}
        controls = range(model.num_special_tokens)
        pieces = {byte_spelling(model.id_to_byte_piece(id)): id for id in range(len(controls), model.n_words)}
        return {model.id_to_piece(id): id for id in controls} | pieces

    def call(self, text: str, add_special_tokens: bool = True, **_: Any) -> list[int]:
        return list(self.model.encode(text, bos=add_special_tokens, eos=False))

    def decode(self, ids: list[int], skip_special_tokens: bool = False, **_: Any) -> str:
        return str(self.model.decode(ids, self.hiding if skip_special_tokens else self.showing))


def _plan(repository: Repository) -> Plan | None:
    if not (file := repository.declared.mistral_file):
        return None
    is_tekken = file.endswith(".json")
    module, name = ("tekken", "Tekkenizer") if is_tekken else ("sentencepiece", "SentencePieceTokenizer")
    setup = f"""\
from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy
from mistral_common.tokens.tokenizers.{module} import {name}
def mistral_encode(text, add_special_tokens=True, **_):
    return mistral.encode(text, bos=add_special_tokens, eos=False)
def mistral_decode(ids, skip_special_tokens={not is_tekken}, **_):
    return mistral.decode(ids, SpecialTokenPolicy.IGNORE if skip_special_tokens else SpecialTokenPolicy.KEEP)
mistral = {name}{".from_file" * is_tekken}(folder / {file!r})"""
    expressions = {"call": "mistral_encode({input}{keywords})", "decode": "mistral_decode({input}{keywords})"}
    has_rival = "tokenizer.json" in repository.files or repository.declared.sentencepiece_file not in (None, file)
    alone = repository.lacks_tokenizer_config and not has_rival
    return Plan(file=file, variable="mistral", setup=setup, expressions=expressions, alone=alone)


MISTRAL_COMMON = Runtime(
    name="mistral-common",
    plan=_plan,
    backend=MistralFile,
    traits=Traits(
        reads_controls=False,
        knows_added=False,
        authority=3,
        remedy="Restore {} from the original: its vocabulary and its rules for cutting text do not fit.",
    ),
    extra="mistral",
    package="mistral-common",
    optional=True,
)
