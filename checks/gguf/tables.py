"""The arrays of a GGUF vocabulary: their types and lengths, duplicates, byte tokens and control tokens."""

from collections import Counter
from collections.abc import Iterator

from tokaudit import Failure, Finding, Kind, Severity, Tokenizer, counted, listed, show
from tokaudit.catalog import causes
from tokaudit.facts.gguf import BYTE, CONTROL, CONVERT, PREFIX, UNDEFINED, Gguf, mistyped
from tokaudit.facts.pieces import byte_piece

ARRAYS = {"tokens": (str,), "token_type": (int,), "scores": (float, int), "merges": (str,)}
SCALARS = {"model": str, "pre": str, "add_bos_token": bool, "add_eos_token": bool, "add_space_prefix": bool}
_NAMES = {str: "a string", bool: "a bool", int: "an integer"}

BAD_KEY = Kind(
    "bad-key",
    Severity.ERROR,
    "A key that the tokenizer needs is missing or has the wrong type, so llama.cpp has no usable tokenizer.",
    f"{CONVERT}. Of a model in several parts, audit the first.",
)
UNDEFINED_TYPE = Kind(
    "undefined-type",
    Severity.ERROR,
    "A token's type is none that llama.cpp knows, so it decodes to nothing.",
    f"{CONVERT}, or give each a type from 1 to 6 in {PREFIX}token_type.",
)
DUPLICATE_TOKEN = Kind(
    "duplicate-token",
    Severity.ERROR,
    "Two ids have one token, on which llama.cpp aborts.",
    "Give each id its own token, such as [PAD123] for a spare one, and convert the model again.",
)
MISSING_BYTE_TOKEN = Kind(
    "missing-byte-token",
    Severity.ERROR,
    "A SentencePiece vocabulary lacks a byte, and llama.cpp aborts on text that needs it.",
    f'{CONVERT}. If the source has no byte fallback, llama.cpp cannot run it as a "llama" vocabulary.',
)
CONTROL_TYPED_NORMAL = Kind(
    "control-typed-normal",
    Severity.ERROR,
    "A token such as `<|im_start|>` is typed as plain text, so the model never sees it in a prompt.",
    'Mark them "special": true in the source\'s added tokens and convert again, so that their '
    f"{PREFIX}token_type is {CONTROL} (control).",
    detail="A warning where llama.cpp repairs it by name.",
)
WRONG_LENGTH = {
    key: Kind(
        name,
        Severity.ERROR,
        f"`{key}` is shorter or longer than `tokens`, so llama.cpp refuses the file or misreads its entries.",
        f"{CONVERT}. Whatever adds or removes a token must change {PREFIX}{key} too.",
    )
    for key, name in (("token_type", "token-type-length"), ("scores", "scores-length"))
}
KINDS = (BAD_KEY, UNDEFINED_TYPE, DUPLICATE_TOKEN, MISSING_BYTE_TOKEN, CONTROL_TYPED_NORMAL, *WRONG_LENGTH.values())


def malformed(gguf: Gguf) -> Iterator[Finding]:
    """Keys that are absent or of the wrong type."""
    needed = ["model", "tokens"] + ["merges"] * (gguf.model == "gpt2" and gguf.pre != "kimi-k2")
    faults = {PREFIX + key: "is missing" for key in needed if key not in gguf}
    for key, kinds in ARRAYS.items():
        if key in gguf and gguf.array(key, *kinds) is None:
            faults[PREFIX + key] = f"is not an array of {'strings' if str in kinds else 'numbers'}"
    if gguf.array("tokens", str) is not None and not gguf.tokens:
        faults[PREFIX + "tokens"] = "is empty"
    ids = {key.removeprefix(PREFIX): int for key in gguf.metadata if key.endswith("_token_id")}
    for key, kind in (SCALARS | ids).items():
        if key in gguf and gguf.get(key, kind) is None:
            faults[PREFIX + key] = f"is not {_NAMES[kind]}"
    if faults:
        yield BAD_KEY(
            f"{listed(f'{key} {fault}' for key, fault in faults.items())}, so llama.cpp has no usable tokenizer.",
            subjects=faults,
            at=gguf.at,
            script=gguf.showing(*faults),
        )


def lengths(gguf: Gguf) -> Iterator[Finding]:
    for key, wrong_length in WRONG_LENGTH.items():
        if (array := gguf.array(key, *ARRAYS[key])) is None or len(array) == len(gguf.tokens):
            continue
        short = len(array) < len(gguf.tokens)
        harm = "llama.cpp refuses the file, or in older builds reads past the array"
        yield wrong_length(
            f"{PREFIX}{key} has {len(array):,} entries for {len(gguf.tokens):,} tokens, so "
            f"{harm if short else 'tokens were lost or the entries belong to other tokens'}.",
            subjects=[PREFIX + key],
            at=gguf.at,
            script=gguf.showing(tokens="len(value('tokens'))", **{key: f"len(value({key!r}))"}),
        )
    if strays := [id for id, kind in enumerate(gguf.types[: len(gguf.tokens)]) if not UNDEFINED < kind <= BYTE]:
        yield UNDEFINED_TYPE(
            f"{counted(len(strays), 'token has', 'tokens have')} no type that llama.cpp knows, and will decode to "
            f"nothing: {listed(f'{gguf.tokens[id]} ({gguf.types[id]})' for id in strays)}",
            subjects=[gguf.tokens[id] for id in strays],
            at=gguf.at,
            script=gguf.showing(types=f"[types[id] for types in [value('token_type')] for id in {strays[:10]}]"),
        )


def duplicates(gguf: Gguf) -> Iterator[Finding]:
    if len(gguf.ids) == len(gguf.tokens):
        return
    # llama.cpp gives each empty token a name of its own.
    repeated: dict[str, list[int]] = {text: [] for text, count in Counter(gguf.tokens).items() if text and count > 1}
    for id, text in enumerate(gguf.tokens):
        repeated.get(text, []).append(id)
    if repeated:
        first = next(iter(repeated))
        yield DUPLICATE_TOKEN(
            f"llama.cpp aborts on loading, because {PREFIX}tokens lists {counted(len(repeated), 'token')} more than "
            f"once: {listed(f'{text} (ids {listed(ids)})' for text, ids in repeated.items())}",
            subjects=repeated,
            at=gguf.at,
            script=gguf.showing(ids=f"[id for id, text in enumerate(value('tokens')) if text == {first!r}]"),
        )


def byte_tokens(gguf: Gguf, llama: Tokenizer | None) -> Iterator[Finding]:
    """llama.cpp spells whatever a SentencePiece vocabulary lacks in bytes, and never falls back on unk."""
    if gguf.model != "llama":
        return
    absent = {byte for byte in range(256) if byte_piece(byte) not in gguf.ids}
    needing = {
        byte: character
        for character in reversed([c for c in _characters() if c not in gguf.ids] if absent else [])
        for byte in absent.intersection(character.encode())
    }
    if not needing:
        return
    names = [byte_piece(byte) for byte in sorted(needing)]
    text = min(needing.values(), key=lambda character: (not character.isprintable(), character))
    witness = show(text, llama.path.bare) if llama else None
    yield MISSING_BYTE_TOKEN(
        f"llama.cpp aborts on text such as U+{ord(text):04X}, so one request can bring a server down: the vocabulary "
        f"lacks {counted(len(names), 'byte token')} that it needs, {listed(names)}",
        subjects=names,
        at=gguf.at,
        witness=witness,
        script="" if witness else gguf.showing(present=f"{names[0]!r} in value('tokens')"),
        stands_at=[causes.gguf_key(gguf.file, "tokens")],
    )


def control_types(gguf: Gguf, llama: Tokenizer | None) -> Iterator[Finding]:
    if not (tokens := mistyped(gguf)):
        return
    split = list(tokens)
    if llama:
        results = zip(tokens, llama.encode(split), strict=True)
        split = [text for text, ids in results if isinstance(ids, Failure) or tokens[text] not in ids]
    harm = "llama.cpp cuts their spelling into pieces, and the model never sees them in a prompt"
    if not split:
        harm = "only programs that know them by name, as this llama.cpp does, keep them whole"
    witness = show(split[0], llama.path.bare) if llama and split else None
    types = f"[types[id] for types in [value('token_type')] for id in {[*tokens.values()][:10]} if types]"
    yield CONTROL_TYPED_NORMAL(
        f"{counted(len(tokens), 'control token is', 'control tokens are')} typed as plain text, so {harm}: "
        f"{listed(f'{text} ({id})' for text, id in tokens.items())}",
        severity=Severity.ERROR if split else Severity.WARNING,
        subjects=tokens,
        at=gguf.at,
        witness=witness,
        script="" if witness else gguf.showing(types=types),
        stands_at=[causes.gguf_key(gguf.file, "token_type", tokens)],
    )


def _characters() -> list[str]:
    """Between them they have every byte of UTF-8, several times over. A space reaches the vocabulary as U+2581."""
    points = [*range(0x800), *range(0x800, 0x10000, 0x3F), *range(0x10000, 0x110000, 0x3FFF)]
    return [chr(point) for point in points if point != 0x20 and not 0xD800 <= point < 0xE000]
