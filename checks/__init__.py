"""The built-in checks. They load through the same entry point as any plugin."""

from .chat.chat_template import chat_template
from .chat.media import media
from .chat.reasoning import reasoning
from .chat.stop_tokens import stop_tokens
from .chat.tool_calling import tool_calling
from .chat.training_mask import training_mask
from .controls.prefix_stability import prefix_stability
from .controls.special_atomicity import special_atomicity
from .controls.special_minting import special_minting
from .files.load import load
from .files.loaded_files import loaded_files
from .files.saved_state import saved_state
from .files.settings import settings
from .gguf.gguf_metadata import gguf_metadata
from .ids.decode_coverage import decode_coverage
from .ids.framing import framing
from .ids.id_range import id_range
from .ids.token_ids import token_ids
from .model.base_parity import base_parity
from .model.corpus.corpus_fit import corpus_fit
from .model.embedding_rows import embedding_rows
from .model.model_inputs import model_inputs
from .model.offsets import offsets
from .parity.loader_parity import loader_parity
from .parity.save_reload import save_reload
from .runtimes.runtime_parity import runtime_parity
from .runtimes.server_parity import server_parity
from .security.repo_code import repo_code
from .security.template_safety import template_safety
from .security.text_rewrite import text_rewrite
from .serving.determinism import determinism
from .serving.encode_speed import encode_speed
from .serving.long_input import long_input
from .serving.path_agreement import path_agreement
from .serving.stream_decode import stream_decode
from .text.han_roundtrip import han_roundtrip
from .text.text_roundtrip import text_roundtrip
from .text.vocabulary import vocabulary

CHECKS = (
    load,
    id_range,
    path_agreement,
    decode_coverage,
    special_minting,
    han_roundtrip,
    loader_parity,
    token_ids,
    vocabulary,
    special_atomicity,
    stop_tokens,
    framing,
    saved_state,
    loaded_files,
    text_roundtrip,
    settings,
    chat_template,
    tool_calling,
    reasoning,
    training_mask,
    media,
    embedding_rows,
    model_inputs,
    offsets,
    base_parity,
    corpus_fit,
    stream_decode,
    determinism,
    prefix_stability,
    save_reload,
    long_input,
    encode_speed,
    gguf_metadata,
    server_parity,
    runtime_parity,
    repo_code,
    template_safety,
    text_rewrite,
)
