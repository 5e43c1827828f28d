"""A class for code infilling, such as CodeLlama's, reads one token as an order to rearrange the prompt."""

from collections.abc import Iterable

from tokaudit.facts.audit import Audit

DEFAULT = "<FILL_ME>"


def fill_token(audit: Audit) -> str | None:
    named = audit.files.get("tokenizer_config.json", "fill_token")
    if isinstance(text := named.get("content") if isinstance(named, dict) else named, str) and text:
        return text
    return DEFAULT if any(token.text == DEFAULT for token in audit.added) else None


def without_infilling(audit: Audit, texts: Iterable[str]) -> list[str]:
    """The texts that are no such order.

    An order leaves the class with another normalizer, and an earlier check may have given one. So the tokenizer is
    loaded anew, and the ids that it gave before are forgotten.
    """
    if not (token := fill_token(audit)):
        return list(texts)
    tokenizer = audit.tokenizer
    tokenizer.replay([], fresh=True)
    for path in tokenizer.paths.values():
        for each in (path, path.bare):
            tokenizer.memory(each.operation, each.keywords).clear()
    return [text for text in texts if token not in text]
