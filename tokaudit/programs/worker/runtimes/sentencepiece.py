"""The sentencepiece library on a repository's model file."""

from typing import Any

from ..backend import Backend
from ..runtime import Plan, Repository, Runtime, Traits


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


def _plan(repository: Repository) -> Plan | None:
    file = repository.declared.sentencepiece_file
    if not file or file == repository.declared.mistral_file:
        return None
    return Plan(
        file=file,
        variable="spm",
        setup="from sentencepiece import SentencePieceProcessor\n"
        f"spm = SentencePieceProcessor(model_file=str(folder / {file!r}))",
        expressions={"call": "{tok}.encode({input})", "decode": "{tok}.decode({input})"},
        alone=repository.names_no_class and "tokenizer.json" not in repository.files,
    )


SENTENCEPIECE = Runtime(
    name="sentencepiece",
    plan=_plan,
    backend=SentencePieceFile,
    traits=Traits(
        reads_controls=False,
        adds_framing=False,
        knows_added=False,
        renumbered=True,
        authority=2,
        remedy="Check the normalization rule and the byte fallback that {} was trained with, or restore it.",
    ),
)
