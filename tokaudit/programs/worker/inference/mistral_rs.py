"""mistral.rs on the vocabulary of a GGUF file."""

from functools import partial
from pathlib import Path
from typing import Any

from ..runtime import served
from .declaration import InferenceRuntime, Wheel
from .stand_in import around_vocabulary, gguf_reading, saved


class MistralRs:
    def __init__(self, folder: Path, file: str, **vocabulary: Any) -> None:
        from mistralrs import Runner, Which

        model = saved(around_vocabulary(folder / file, **vocabulary))
        which = Which.GGUF(quantized_model_id=str(model.parent), quantized_filename=model.name)
        self.runner = Runner(which, token_source="none", no_paged_attn=True)

    def encode(self, text: str) -> list[int]:
        return list(self.runner.tokenize_text(text, False, None))

    def decode(self, ids: list[int]) -> str:
        return str(self.runner.detokenize_text(ids, False))


MISTRAL_RS = InferenceRuntime(
    name="mistral.rs",
    source=Wheel("mistralrs", "0.9.5", 25),
    tracker="github.com/EricLBuehler/mistral.rs",
    plan=partial(gguf_reading, renders=False),
    driver=MistralRs,
    grants=("pairs",),
    environment={"TOKIO_WORKER_THREADS": "2", "RUST_LOG": "error", "NO_COLOR": "1"},
    traits=served(joins_pieces=True),
)
