"""The libraries that load a repository's own files, besides transformers. Each is one module, listed here."""

from ..runtime import Runtime
from .llama_cpp import LLAMA_CPP
from .mistral_common import MISTRAL_COMMON
from .sentencepiece import SENTENCEPIECE
from .template import TEMPLATE
from .tiktoken import TIKTOKEN
from .tokenizers import TOKENIZERS

RUNTIMES: dict[str, Runtime] = {
    runtime.name: runtime for runtime in (TOKENIZERS, SENTENCEPIECE, TIKTOKEN, MISTRAL_COMMON, LLAMA_CPP, TEMPLATE)
}
