"""The flags of added tokens, such as `lstrip`, in each file that holds them."""

from collections.abc import Iterable, Iterator

from tokaudit import Audit, Edit, Location, Token, listed
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE


def copies(audit: Audit) -> Iterator[tuple[str, Token]]:
    """Each added token, once for each file that gives it flags."""
    for file in (TOKENIZER_FILE, TOKENIZER_CONFIG):
        yield from ((file, token) for token in audit.declared.added.get(file, ()))


def files_of(tokens: Iterable[tuple[str, Token]]) -> str:
    return listed(dict.fromkeys(file for file, _ in tokens))


def flag_place(audit: Audit, file: str, token: Token, flag: str) -> Location:
    return audit.files.locate(file, *_entry(audit, file, token), flag)


def flag_edits(audit: Audit, tokens: Iterable[tuple[str, Token]], flag: str, value: bool) -> list[Edit]:
    """Sets a flag on each of these `copies`."""
    entries = [(file, _entry(audit, file, token)) for file, token in tokens]
    return [Edit(file, (*keys, flag), value) for file, keys in entries if audit.files.get(file, *keys[:1])]


def _entry(audit: Audit, file: str, token: Token) -> tuple[str | int, ...]:
    if file == TOKENIZER_CONFIG:
        return "added_tokens_decoder", str(token.id)
    entries = audit.files.get(file, "added_tokens")
    index = next((n for n, e in enumerate(entries) if isinstance(e, dict) and e.get("content") == token.text), 0)
    return "added_tokens", index
