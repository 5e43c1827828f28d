"""Added tokens that decode to other text than their own."""

import re
from collections.abc import Iterator
from typing import Any

from tokaudit import (
    Audit,
    Edit,
    Finding,
    Kind,
    Severity,
    Use,
    answered,
    byte_spelling,
    counted,
    listed,
    show,
    spelled_bytes,
)
from tokaudit.catalog import causes
from tokaudit.facts.alphabet import Alphabet, skeleton
from tokaudit.facts.plain_class import PLAIN_CLASSES, use_the_file
from tokaudit.source.files.names import TOKENIZER_FILE

from .fidelity import Fidelity

MOST_LETTERS = 40
MOST_RESPELLED = 100
"""Each is a step that every decoded token passes through."""

ADDED_TOKEN_GARBLED = Kind(
    "added-token-garbled",
    Severity.ERROR,
    "An added token decodes to other text, which users see in the model's output.",
    "Make the decoder give each added token's own text. Removing a token would shift the ids after it.",
    detail="`Zürich` does so when a byte-level decoder reads its `ü` as one byte. An error where a letter or a word "
    "comes back with U+FFFD, and otherwise a warning. `--static` finds this kind too.",
)


def garbled_tokens(audit: Audit, alphabet: Alphabet, fidelity: Fidelity | None) -> Iterator[Finding]:
    if not (garbled := _misdecoded(audit, fidelity) if fidelity else _misread_as_bytes(audit, alphabet)):
        return
    ordinary = [text for text, back in garbled.items() if "\ufffd" in back and audit.is_ordinary(text)]
    words = re.findall(r"\w{3,}", " ".join(audit.corpus("prose"))) if ordinary else []
    # Those that real words hold lead, and the shortest such word is the example.
    in_words = [(text, word) for word in sorted(words, key=len) for text in ordinary[:MOST_RESPELLED] if text in word]
    first, example = in_words[0] if in_words else ((ordinary or [*garbled])[0],) * 2
    garbled = {text: garbled[text] for text in (first, *dict(in_words))} | garbled
    # Such a token has the id of the bytes that it spells, so the model reads those.
    taken = [text for text in garbled if alphabet.is_byte_level and text in audit.declared.base]
    fix, edits = _remedy(audit, alphabet, [*garbled], taken)
    # Letters take little room, and a reader looks for those of their own language.
    named = ", ".join(garbled) if len("".join(garbled)) <= MOST_LETTERS else listed(map(repr, garbled))
    yield ADDED_TOKEN_GARBLED(
        f"{counted(len(garbled), 'added token decodes', 'added tokens decode')} to other text, so the model's output "
        f"has {example.replace(first, garbled[first])!r} for {example!r}"
        + (f": {named}." if len(garbled) > 1 else "."),
        fix=fix,
        severity=Severity.ERROR if ordinary else Severity.WARNING,
        subjects=garbled,
        at=audit.declared.locate(first),
        witness=show(example, fidelity.tokenizer.path.bare, decode=True, **fidelity.keywords) if fidelity else None,
        edits=edits,
        affects=None if taken else Use.DECODE,
        stands_at=[causes.DECODING_LOSES_TEXT],
    )


def _misread_as_bytes(audit: Audit, alphabet: Alphabet) -> dict[str, str]:
    steps = alphabet.steps("decoder")
    tokens = audit.added if alphabet.has_step("decoder", "ByteLevel") else ()
    read = {token.text: raw.decode(errors="replace") for token in tokens if (raw := spelled_bytes(token.text))}
    return {text: back for text, back in read.items() if back != text and _respelling(text) not in steps}


def _misdecoded(audit: Audit, fidelity: Fidelity) -> dict[str, str]:
    """Added token -> what it decodes to. Ids that raise or give nothing are for `decode-coverage`."""
    decoded = fidelity.tokenizer.decode([[token.id] for token in audit.added], may_fail=True, **fidelity.keywords)
    names = {(token.id, token.text) for token in audit.added}  # tiktoken allows an id two names.
    return {
        token.text: back
        for token, back in answered(audit.added, decoded)
        if back and (token.id, back) not in names and (skeleton(back) != skeleton(token.text) or "\ufffd" in back)
    }


def _remedy(audit: Audit, alphabet: Alphabet, texts: list[str], taken: list[str]) -> tuple[str, list[Edit]]:
    if TOKENIZER_FILE not in audit.files or not alphabet.has_step("decoder", "ByteLevel"):
        return "", []
    fixes = [f"Take {listed(map(repr, taken))} out of the added tokens, which frees no id."] if taken else []
    if not (own := [text for text in texts if text not in taken]):
        return fixes[0], []
    fixes.append(
        f"The ByteLevel decoder reads such letters as bytes. Put a `Replace` step before it in {TOKENIZER_FILE} for "
        f"each token, from the whole token to its bytes' spelling ({own[0]} to {byte_spelling(own[0].encode())}). "
        "Removing the tokens would shift the ids after them."
    )
    if (tokenizer := audit.loaded) and tokenizer.class_name not in PLAIN_CLASSES:
        fixes.append(f"{tokenizer.class_name} may build its own decoder, so also {use_the_file(audit)}.")
    decoder = {"type": "Sequence", "decoders": [*map(_respelling, own), *alphabet.steps("decoder")]}
    return " ".join(fixes), [] if taken or len(own) > MOST_RESPELLED else [Edit(TOKENIZER_FILE, ("decoder",), decoder)]


def _respelling(text: str) -> dict[str, Any]:
    """A decoder's step sees one token at a time, so the anchors keep it off every other."""
    pattern = {"Regex": rf"\A{re.escape(text)}\z"}
    return {"type": "Replace", "pattern": pattern, "content": byte_spelling(text.encode())}
