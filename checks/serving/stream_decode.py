from collections.abc import Iterator, Sequence
from typing import Any

from tokaudit import (
    Audit,
    Failure,
    Finding,
    Kind,
    Need,
    Severity,
    Skip,
    Stream,
    Tokenizer,
    Use,
    Witness,
    answered,
    check,
    literal,
    printing,
    script,
)

CONTROLS = 8
STREAMERS = {
    "DecodeStream": """\
from tokenizers.decoders import DecodeStream
def decode(ids):
    return backend.decode(ids, skip_special_tokens=False)
def stream(ids):
    state = DecodeStream(skip_special_tokens=False)
    return "".join(state.step(backend, id) or "" for id in ids)""",
    "prefix-offset": """\
def stream(ids):
    shown, start, read = "", 0, 0
    for end in range(1, len(ids) + 1):
        sent, new = decode(ids[start:read]) if read else "", decode(ids[start:end])
        if len(new) > len(sent) and not new.endswith("\\ufffd"):
            shown, start, read = shown + new[len(sent):], read, end
    return shown""",
}

STREAM_FAILS = Kind(
    "stream-fails",
    Severity.WARNING,
    "Streaming raises though the same ids decode at once, so a streamed answer breaks off.",
    "Remove the decoder step that rewrites text across tokens, such as a Replace after they are joined.",
    detail="Usually a decoder step after the tokens are joined rewrites text across two of them.",
    affects=Use.GENERATE,
)
SPLIT_CHARACTER = Kind(
    "split-character",
    Severity.WARNING,
    "Half a character is sent, so a streamed answer shows garbage in its place.",
    "Decode unfinished UTF-8 to U+FFFD, which servers hold back.",
    affects=Use.GENERATE,
)
STREAM_DIFFERS = Kind(
    "stream-differs",
    Severity.WARNING,
    "The chunks add up to another text, so a streamed answer differs from a whole one.",
    "Make each token's text independent of later tokens.",
    affects=Use.GENERATE,
)
HARMS = {
    STREAM_FAILS: "raises an error, so a streamed answer breaks off",
    SPLIT_CHARACTER: "cuts a character in two, so a streamed answer shows garbage in its place",
    STREAM_DIFFERS: "gives other text than decoding all at once, so a streamed answer differs from a whole one",
}


@check("stream-decode", needs=[Need.TOKENIZER], group="catalogue", kinds=HARMS)
def stream_decode(audit: Audit) -> Iterator[Finding]:
    """Decoding id by id gives the same text, and never splits a character.

    A server sends text as each id arrives and cannot take it back, so a later id must never change earlier text. This
    streams the ids of real text as servers do: with `DecodeStream` where there is a `tokenizers` backend, and else by
    decoding a short window and sending what is new. Space clean-up is off, as it is in servers. CTC decoders and a
    pipeline's tokenizers never stream, and are skipped. Only the first kind that applies is reported, and it is
    a note for a model that does not generate.
    """
    tokenizer = audit.tokenizer
    steps = tokenizer.steps("decoder")
    if "CTC" in tokenizer.class_name or any(step.get("type") == "CTC" for step in steps):
        raise Skip("A CTC decoder reads all frames at once, and is never streamed.")
    if "model_index.json" in audit.files:
        raise Skip("A pipeline's tokenizer only encodes prompts, so nothing is streamed.")
    controls = audit.controls if audit.options.deep else audit.controls[:CONTROLS]
    spellings = [token.text for token in controls] + _rewritten(steps)
    around = [shape.format(text) for text in spellings for shape in ("a{}b", "a {} b", "Hi.{}\n你好")]
    # A U+FFFD of the text's own looks unfinished, and is rightly held back.
    texts = [text for text in dict.fromkeys([*audit.texts, *around]) if "\ufffd" not in text]
    audit.measure(texts=len(texts), method=tokenizer.stream_method)
    faults = _faults(tokenizer, texts)
    if not (kind := next((kind for kind in HARMS if kind in faults.values()), None)):
        return

    def fails(candidates: Sequence[str]) -> list[bool]:
        faults = _faults(tokenizer, candidates)
        return [faults.get(text) is kind for text in candidates]

    found = audit.find(fails, [text for text in faults if faults[text] is kind])
    in_file = steps and "tokenizer.json" in audit.files
    who = f"the decoder ({', '.join(str(step.get('type')) for step in steps)})" if steps else tokenizer.class_name
    yield kind(
        f"Decoding one id at a time with {who} {HARMS[kind]}.",
        fix=_fix(tokenizer, kind),
        subjects=["decoder"],
        at=audit.files.locate("tokenizer.json", "decoder") if in_file else audit.locate_class(),
        witness=_witness(tokenizer, found.text) if found else None,
    )


def _fix(tokenizer: Tokenizer, kind: Kind) -> str:
    if tokenizer.steps("decoder"):
        if suffix := tokenizer.pipeline.get("model", {}).get("end_of_word_suffix"):
            return f"Let a step of the decoder, and not the class, turn {suffix} into a space."
        return STREAM_FAILS.remedy
    if tokenizer.is_native:
        return f"Stream the bytes of each token and decode them as UTF-8, in place of {tokenizer.name}'s decoding."
    if kind is SPLIT_CHARACTER:
        return 'Make decode join the bytes and read them with errors="replace".'
    return "Make decode only append each token's text, with no clean-up and no spaces around special tokens."


def _faults(tokenizer: Tokenizer, texts: Sequence[str]) -> dict[str, Kind]:
    """The kind of fault for each text that has one."""
    encoded = dict(answered(texts, tokenizer.path.bare.encode(texts)))
    faults = {}
    for (text, ids), stream in zip(encoded.items(), tokenizer.stream(list(encoded.values())), strict=True):
        if isinstance(stream, Stream):
            held_back = stream.whole.endswith("\ufffd") and stream.whole.startswith(stream.text)
            if stream.text != stream.whole and not held_back:
                faults[text] = SPLIT_CHARACTER if _splits(stream) else STREAM_DIFFERS
        elif stream.kind != "untried" and isinstance(tokenizer.decode([ids])[0], str):
            faults[text] = STREAM_FAILS
    return faults


def _splits(stream: Stream) -> bool:
    """Whether just the characters of several bytes are damaged."""
    damaged = [character for character in stream.whole if character not in stream.text]
    return bool(damaged) and not any(map(str.isascii, damaged))


def _witness(tokenizer: Tokenizer, text: str) -> Witness | None:
    path = tokenizer.path.bare
    if isinstance(ids := path(text), Failure):
        return None
    (stream,) = tokenizer.stream([ids])
    decoded, errors = {}, {}
    if isinstance(stream, Failure):
        errors["streamed"] = str(stream)
    else:
        decoded = {"at once": stream.whole, "streamed": stream.text}
    lines = [
        _decoder(tokenizer),
        STREAMERS[tokenizer.stream_method],
        f"ids = {tokenizer.recipe.expression('call', literal(text), path.keywords)}",
        printing("call", "ids"),
        printing("at once", "decode(ids)"),
        printing("streamed", "stream(ids)", raises=bool(errors)),
    ]
    return Witness(text=text, results={"call": ids}, decoded=decoded, errors=errors, script=script([tokenizer], *lines))


def _decoder(tokenizer: Tokenizer) -> str:
    """Python that defines what this tokenizer's entry of STREAMERS uses."""
    recipe = tokenizer.recipe
    if tokenizer.stream_method == "DecodeStream":
        return f"backend = {recipe.variable}{'' if tokenizer.is_native else '.backend_tokenizer'}"
    if tokenizer.is_native:
        return f"decode = lambda ids: {recipe.expression('decode', 'ids')}"
    return "tok.clean_up_tokenization_spaces = False\ndecode = tok.decode"


def _rewritten(steps: Sequence[dict[str, Any]]) -> list[str]:
    """What the decoder's Replace steps look for, since no corpus may hold it. A simple regex matches itself."""
    patterns = [step["pattern"] for step in steps if isinstance(step.get("pattern"), dict)]
    return [text for pattern in patterns for text in pattern.values() if isinstance(text, str) and len(text) > 1]
