"""Which control tokens matter, and which of them make the best examples."""

import re
from collections.abc import Iterable

from tokaudit import Audit, Failure, Token, counted
from tokaudit.facts.markers import BRACKETED

from .chat_fields import FIELDS
from .probe import HARMLESS

MEDIA = re.compile(r"(?<![a-z])(?:image|img|video|audio|media|vision)(?![a-z])", re.IGNORECASE)


def steers(audit: Audit, token: Token) -> bool:
    """Whether the id means something that honest text never does, unlike the unknown token."""
    roles = {role for role, holder in audit.tokenizer.roles.items() if holder.id == token.id}
    unknown = "unk_token" in roles or token.text.lower() in ("<unk>", "[unk]")
    return not _is_plain(audit, token) and (not unknown or bool(roles & {"bos_token", "eos_token"}))


def _is_plain(audit: Audit, token: Token) -> bool:
    """Whether it is a character or a word of the vocabulary that was also given a role, such as `!` for padding."""
    return len(token.text.strip()) <= 1 or (not BRACKETED.search(token.text) and token.text in audit.declared.base)


def template_ids(audit: Audit) -> set[int]:
    """The ids of harmless conversations, which hold the chat template's own markers."""
    chat = audit.tokenizer.paths.get("chat")
    results = chat.encode([FIELDS[f](HARMLESS) for f in ("system content", "assistant content")]) if chat else []
    return {id for ids in results if not isinstance(ids, Failure) for id in ids}


def ranked(audit: Audit, tokens: Iterable[Token]) -> list[Token]:
    """The best examples first: what ends a turn, then the template's other markers."""
    used, roles = template_ids(audit), audit.tokenizer.roles
    ends = {roles[role].id for role in ("eos_token", "sep_token") if role in roles}
    marked = (token for token in tokens if not _is_plain(audit, token))
    return sorted(marked, key=lambda t: (not steers(audit, t), t.id not in used, t.id not in ends, t.id))


def counted_controls(audit: Audit, count: int, noun: str = "control token") -> str:
    """For a count among those that were tried."""
    return ("at least " if audit.samples_tokens else "") + counted(count, noun)


def texts_of(tokens: Iterable[Token]) -> list[str]:
    return [token.text for token in tokens]
