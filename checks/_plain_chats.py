"""The text that a chat template writes around ordinary messages, and the ids that it has to come out as."""

from tokaudit import Audit, Blocked, Tokenizer

_TURNS = [{"role": role, "content": text} for role, text in (("user", "Hi"), ("assistant", "Hello"), ("user", "Why?"))]
PLAIN_CHATS = (
    {"messages": _TURNS[:1], "add_generation_prompt": True},
    {"messages": _TURNS[:2]},
    {"messages": _TURNS, "add_generation_prompt": True},
    {"messages": [{"role": "system", "content": "Be brief."}, *_TURNS[:2]]},
)


def plain_prompts(tokenizer: Tokenizer) -> list[str]:
    """Those of PLAIN_CHATS that the template accepts, rendered."""
    rendered = tokenizer.render(PLAIN_CHATS, may_fail=True) if tokenizer.has_chat else []
    return [text for text in rendered if isinstance(text, str)]


def require_steady_ids(audit: Audit) -> None:
    """Block a check that compares two encodings where no two need be alike."""
    if audit.tokenizer.pipeline.get("model", {}).get("dropout") or (
        not audit.tokenizer.pipeline and audit.files.get("tokenizer_config.json", "sp_model_kwargs", "enable_sampling")
    ):
        raise Blocked("The ids are random. Mend what `saved-state` reports.")
