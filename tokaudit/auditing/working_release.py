"""Which release of transformers runs a tokenizer that fails under this one."""

from collections.abc import Mapping

from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.files.folder import Files


def release_advice(error: str, files: Files, installed: str | None, loaded: Mapping[str, Tokenizer]) -> str:
    working = [release for release in loaded if release != installed]
    return f"It loads under transformers {working[-1]}: require that release." if working else ""
