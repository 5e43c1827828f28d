"""The built-in checks. They use only tokaudit's public API, and load through the same entry point as any plugin."""

from .chat_template import chat_template
from .decode_coverage import decode_coverage
from .determinism import determinism
from .encode_speed import encode_speed
from .framing import framing
from .gguf_metadata import gguf_metadata
from .han_roundtrip import han_roundtrip
from .id_range import id_range
from .load import load
from .loader_parity import loader_parity
from .long_input import long_input
from .path_agreement import path_agreement
from .prefix_stability import prefix_stability
from .repo_code import repo_code
from .save_reload import save_reload
from .saved_state import saved_state
from .server_parity import server_parity
from .settings import settings
from .special_atomicity import special_atomicity
from .special_minting import special_minting
from .stop_tokens import stop_tokens
from .stream_decode import stream_decode
from .template_safety import template_safety
from .text_rewrite import text_rewrite
from .text_roundtrip import text_roundtrip
from .token_ids import token_ids
from .vocabulary import vocabulary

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
    text_roundtrip,
    settings,
    chat_template,
    stream_decode,
    determinism,
    prefix_stability,
    save_reload,
    long_input,
    encode_speed,
    gguf_metadata,
    server_parity,
    repo_code,
    template_safety,
    text_rewrite,
)
