"""The 1.x line of tokenizers, which transformers does not use yet."""

from pathlib import Path

from ..runtime import Repository, served
from .declaration import InferenceRuntime, Reading, Wheel, require_tokenizer_file


class Tokenizers1:
    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return list(
            self.tokenizer.encode(text, add_special_tokens=add_special_tokens, padding=None, truncation=None).ids
        )

    def decode(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=False))


def _plan(repository: Repository) -> Reading:
    return Reading(file=require_tokenizer_file(repository))


TOKENIZERS_1 = InferenceRuntime(
    name="tokenizers-1",
    source=Wheel("tokenizers", "1.0.1", 4),
    tracker="github.com/huggingface/tokenizers",
    plan=_plan,
    driver=Tokenizers1,
    traits=served(adds_framing=True, takes_bulk=True),
)
