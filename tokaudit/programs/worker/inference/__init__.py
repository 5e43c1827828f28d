"""The runtimes that `--runtime` names, which serve a model with a tokenizer of their own. Each is one module."""

from .declaration import InferenceRuntime
from .executorch import EXECUTORCH
from .llama_server import LLAMA_SERVER
from .mistral_rs import MISTRAL_RS
from .ollama import OLLAMA
from .onnxruntime import ONNXRUNTIME
from .sglang import SGLANG
from .tokenizers_1 import TOKENIZERS_1
from .tokenizers_js import TOKENIZERS_JS
from .vllm import VLLM
from .vllm_rs import VLLM_RS

INFERENCE_RUNTIMES: dict[str, InferenceRuntime] = {
    runtime.name: runtime
    for runtime in (
        LLAMA_SERVER,
        VLLM,
        VLLM_RS,
        SGLANG,
        MISTRAL_RS,
        TOKENIZERS_1,
        TOKENIZERS_JS,
        EXECUTORCH,
        ONNXRUNTIME,
        OLLAMA,
    )
}
