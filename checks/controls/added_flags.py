"""The flags of added tokens, such as `lstrip`, in each file that holds them."""

from collections.abc import Iterator

from tokaudit import Audit, Location, Token

FILE, CONFIG = "tokenizer.json", "tokenizer_config.json"


def copies(audit: Audit) -> Iterator[tuple[str, Token]]:
    """Each added token, once for each file that gives it flags."""
    for file in (FILE, CONFIG):
        yield from ((file, token) for token in audit.declared.added.get(file, ()))


def flag_place(audit: Audit, file: str, token: Token, flag: str) -> Location:
    if file == CONFIG:
        return audit.files.locate(file, "added_tokens_decoder", str(token.id), flag)
    entries = audit.files.get(file, "added_tokens")
    index = next((n for n, e in enumerate(entries) if isinstance(e, dict) and e.get("content") == token.text), 0)
    return audit.files.locate(file, "added_tokens", index, flag)
