"""ExecuTorch's C++ tokenizers."""

from pathlib import Path

from ..runtime import Repository, served
from .declaration import InferenceRuntime, Reading, Wheel, require_tokenizer_file


class ExecuTorch:
    def __init__(self, folder: Path, file: str) -> None:
        from pytorch_tokenizers import CppHFTokenizer, CppSPTokenizer

        self.tokenizer = CppHFTokenizer() if file.endswith(".json") else CppSPTokenizer()
        self.tokenizer.load(str(folder / file))

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, 0, 0))

    def decode(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode_batch(ids, skip_special_tokens=False))


def _plan(repository: Repository) -> Reading:
    pieces = None if "tokenizer.json" in repository.files else repository.declared.sentencepiece_file
    file = pieces or require_tokenizer_file(repository)
    return Reading(file=file, arguments={"file": file})


EXECUTORCH = InferenceRuntime(
    name="executorch",
    source=Wheel("pytorch-tokenizers", "1.5.0", 2),
    tracker="github.com/meta-pytorch/tokenizers",
    plan=_plan,
    driver=ExecuTorch,
    traits=served(joins_pieces=True),
)
