"""Sweeps on a class's own Rust backend, where transformers' Python around it would cost more than the work."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

from .transformers_internals import DECODING, ENCODING, inherits

FEWEST_INPUTS, EVERY = 64, 32
_SKIPPED = {
    "bare": ENCODING,
    "decode": DECODING,
    "roundtrip": ENCODING + DECODING,
    "roundtrip_with_ids": ENCODING + DECODING,
}
"""The methods of the class that each shortcut passes by."""

Operation = Callable[..., Any]


class Disagreed(BaseException):
    """The backend gave another result than the class, so no result of this sweep can be kept."""


def shortcut(tokenizer: Any, operation: str, keywords: dict[str, Any]) -> Operation | None:
    """The backend's own way to do this, unless the class adds anything to it."""
    methods = _SKIPPED.get(operation)
    if not methods or keywords.keys() - {"skip_special_tokens"} or not inherits(tokenizer, methods):
        return None
    if "decode" in methods and tokenizer.clean_up_tokenization_spaces:
        return None
    backend = tokenizer.backend_tokenizer
    encode_batch = getattr(backend, "encode_batch_fast", backend.encode_batch)  # It came with tokenizers 0.20.

    def bare(text: str) -> Any:
        return encode_batch([text], add_special_tokens=False)[0].ids

    def decode(ids: list[int], skip_special_tokens: bool = False) -> Any:
        return backend.decode(ids, skip_special_tokens)

    def roundtrip(text: str, skip_special_tokens: bool = False) -> Any:
        return decode(bare(text), skip_special_tokens)

    def roundtrip_with_ids(text: str) -> Any:
        return (ids := bare(text)), decode(ids)

    direct: tuple[Operation, ...] = bare, decode, roundtrip, roundtrip_with_ids
    return next(each for each in direct if each.__name__ == operation)


def sampled(direct: Operation, through_class: Operation) -> Operation:
    """`direct`, with a sample of its inputs also sent through the class, and every one on which it raises.

    The first is in the sample, since a call through the class resets the backend's padding and truncation.
    """
    calls = count()

    def run(item: Any, **keywords: Any) -> Any:
        if next(calls) % EVERY:
            try:
                return direct(item, **keywords)
            except Exception:
                return through_class(item, **keywords)
        try:
            if (result := through_class(item, **keywords)) == direct(item, **keywords):
                return result
        except Exception as error:
            raise Disagreed from error
        raise Disagreed

    return run


def single_ids(tokenizer: Any, inputs: list[list[int]], through_class: Operation) -> list[str] | None:
    """Each decoded in one call, where the inputs are lone ids, on which no decoder hangs. None where that differs."""
    if {*map(len, inputs)} != {1}:
        return None
    with suppress(BaseException):  # A Rust panic is no Exception. The caller finds the id, one by one.
        texts: list[str] = tokenizer.backend_tokenizer.decode_batch(inputs, False)
        if list(map(through_class, inputs[:: EVERY * 4])) == texts[:: EVERY * 4]:
            return texts
    return None


def listed_by_id(tokenizer: Any) -> tuple[list[str], list[int]] | None:
    """The pieces of a `tokenizers.Tokenizer` and their ids. None where an id has no piece or several, or the reverse.

    `get_vocab` copies the table twice, and gives it in another order in each process.
    """
    size = tokenizer.get_vocab_size(with_added_tokens=False)
    if not hasattr(tokenizer, "get_added_tokens_decoder"):  # It came with tokenizers 0.14.
        return None
    pieces, ids = list(map(tokenizer.model.id_to_token, range(size))), list(range(size))
    for id, token in sorted(tokenizer.get_added_tokens_decoder().items()):
        if id >= size:
            pieces.append(token.content)
            ids.append(id)
        elif pieces[id] != token.content:
            return None
    distinct = set(pieces)
    return (pieces, ids) if len(distinct) == len(pieces) and None not in distinct else None


def lists_its_backend(tokenizer: Any) -> bool:
    return inherits(tokenizer, ("get_vocab",))
