"""What the short name of each way to encode stands for."""

from collections.abc import Iterable

MEANINGS = {
    "encode": "tok.encode(text)",
    "call": "tok(text)",
    "batch": "tok([text])",
    "chat": "tok.apply_chat_template(messages)",
    "chat-text": "tok(the rendered chat)",
    "split": "tok(text, split_special_tokens=True)",
    "tokenizers": "tokenizer.json as it is",
    "reloaded": "a saved copy",
    "declared": "the class that the config names",
}


def explained(labels: Iterable[str]) -> str:
    """Such as "call = tok(text)". Empty where each speaks for itself."""
    return "; ".join(f"{label} = {MEANINGS[label]}" for label in dict.fromkeys(labels) if label in MEANINGS)
