"""How each kind of server names its endpoints and their fields, and how to tell which kind is listening."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokaudit.core.errors import Blocked
from tokaudit.programs.servers.transport import Transport


@dataclass(frozen=True)
class Endpoint:
    route: str
    input: str
    output: str
    fixed: Mapping[str, Any] = field(default_factory=dict)
    in_list: bool = False
    """Whether the reply is a list, with an entry for each prompt."""


@dataclass(frozen=True)
class Dialect:
    name: str
    tokenize: Endpoint
    detokenize: Endpoint | None
    special_flag: str | None
    """The field that asks for BOS and EOS. None where the server never adds them."""
    joins_pieces: bool = False
    """Whether decoding keeps the space that SentencePiece puts before a text."""
    chat: Endpoint | None = None
    """Gives the ids of a conversation."""
    otherwise: "Dialect | None" = None
    """What it may be where it does not serve `tokenize`."""


SMG = Dialect(
    "SMG",
    Endpoint("/v1/tokenize", "prompt", "tokens"),
    Endpoint("/v1/detokenize", "tokens", "text", {"skip_special_tokens": False}),
    special_flag=None,
)
LLAMA_SERVER = Dialect(
    "llama-server",
    Endpoint("/tokenize", "content", "tokens", {"parse_special": True}),
    Endpoint("/detokenize", "tokens", "content"),
    special_flag="add_special",
    joins_pieces=True,
)
VLLM_RENDER = Dialect(
    "vLLM",
    Endpoint("/v1/completions/render", "prompt", "token_ids", in_list=True),
    None,
    special_flag="add_special_tokens",
    chat=Endpoint("/v1/chat/completions/render", "messages", "token_ids"),
)
VLLM = Dialect(
    "vLLM",
    Endpoint("/tokenize", "prompt", "tokens"),
    Endpoint("/detokenize", "tokens", "prompt"),
    special_flag="add_special_tokens",
    chat=Endpoint("/tokenize", "messages", "tokens"),
    otherwise=VLLM_RENDER,
)
SGLANG = Dialect(
    "SGLang",
    Endpoint("/v1/tokenize", "prompt", "tokens"),
    Endpoint("/v1/detokenize", "tokens", "text", {"skip_special_tokens": False}),
    special_flag="add_special_tokens",
)
_BY_OWNER = {"llamacpp": LLAMA_SERVER, "vllm": VLLM, "sglang": SGLANG}


def detect(transport: Transport) -> tuple[Dialect, list[str]]:
    """The server's dialect, and the names of its models."""
    # SMG goes first, since its list of models is that of the servers behind it.
    tokenizers = transport.send("/v1/tokenizers")
    if isinstance(entries := tokenizers.get("tokenizers"), list):
        return SMG, _values(entries, "name")
    models = transport.send("/v1/models")
    entries = models.get("data")
    for owner in _values(entries, "owned_by"):
        if owner in _BY_OWNER:
            return _BY_OWNER[owner], _values(entries, "id")
    for reply in (tokenizers, models):
        transport.require_service(reply)
    raise Blocked(
        f"What listens at {transport.address} is not SMG, llama-server, vLLM or SGLang: /v1/tokenizers and /v1/models "
        "name "
        f"none of them (HTTP {tokenizers.status} and {models.status}). Give --server the base URL of one. "
        "For any other server, put a short script before it and give that to --command."
    )


def _values(entries: object, key: str) -> list[str]:
    found = (entry.get(key) for entry in entries if isinstance(entry, dict)) if isinstance(entries, list) else ()
    return list(dict.fromkeys(value for value in found if isinstance(value, str)))
