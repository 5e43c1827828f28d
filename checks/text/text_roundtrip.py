import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain

from tokaudit import (
    Audit,
    Finding,
    Found,
    Kind,
    Severity,
    Skip,
    answered,
    check,
    counted,
    listed,
    show,
    spelled_bytes,
    stretches,
)

from .alphabet import Alphabet
from .culprit import Culprit, byte_fallback_off, encoded_bytes, loader_culprit, step_culprit
from .fidelity import UNKNOWN_REMEDY, Fidelity, chunks, skeleton

RUN = 256
SYLLABLE = "한"
MOST_HALVED = 32
SCALARS = (range(0xD800), range(0xE000, 0x110000))
SAMPLE = (range(0x530), range(0x2000, 0x2070), range(0x530, 0xD800, 53), range(0xE000, 0x20000, 211))

TEXT_CHANGED = Kind(
    "text-changed",
    Severity.ERROR,
    "Text is lost or rewritten by encoding and decoding, with no error to tell the user.",
    "Mend the step that the finding names.",
    detail="A warning where only edge text shows it.",
)
ADDED_TOKEN_GARBLED = Kind(
    "added-token-garbled",
    Severity.WARNING,
    "An added token decodes to other text, which users see in the model's output.",
    "Remove such tokens from the added tokens, or rename them in ASCII: the decoder takes them for pieces of "
    "the vocabulary, where a letter such as ü stands for one byte.",
    detail="`Zürich` does so when a byte-level decoder reads its `ü` as one byte. To keep such a token, add it to the "
    "vocabulary with merges. `--static` finds this kind too.",
)
SYLLABLES_CUT = Kind(
    "syllables-cut",
    Severity.WARNING,
    "llama.cpp's WordPiece keeps only the first letter of a Hangul syllable, so the model cannot read Korean.",
    "The fault is llama.cpp's, not the file's. Encode Korean with the source tokenizer, and send the ids.",
)
TEXT_NORMALIZED = Kind(
    "text-normalized",
    Severity.NOTE,
    "A tokenizer with byte tokens applies a Unicode normal form, so some text comes back in other code points.",
    "None is needed if the model was trained so. Otherwise remove that step from `normalizer`.",
)
TEXT_UNKNOWN = Kind(
    "text-unknown",
    Severity.NOTE,
    "Ordinary text becomes the unknown token, in a vocabulary that has no bytes to fall back on.",
    UNKNOWN_REMEDY,
)
KINDS = (TEXT_CHANGED, ADDED_TOKEN_GARBLED, SYLLABLES_CUT, TEXT_NORMALIZED, TEXT_UNKNOWN)


@check("text-roundtrip", group="catalogue", kinds=KINDS)
def text_roundtrip(audit: Audit) -> Iterator[Finding]:
    """Text comes back from encoding and decoding, in every script.

    What a tokenizer drops the model never reads, and what it garbles the user gets. The corpora, random texts, the
    strings that the pipeline replaces and a sample of Unicode are tried; `--deep` tries every Unicode scalar. A
    tokenizer with byte tokens must return text exactly, but for its declared Unicode form and one leading space.
    Others, such as BERT and T5, must keep letters, digits, symbols and the gaps between words. Missing bytes belong to
    `vocabulary`, casing and space clean-up to `settings`, and Chinese to `han-roundtrip`.
    """
    alphabet = Alphabet(audit)
    if not (tokenizer := audit.loaded):
        if audit.options.static and not (alphabet.has_step("decoder", "ByteLevel") and audit.added):
            raise Skip("--static loads no tokenizer, and the files have no added tokens of a byte-level one.")
        yield from _garbled(audit, _misread_as_bytes(audit, alphabet), None)
        return
    fidelity = Fidelity(audit, alphabet, tokenizer)
    yield from _cut_syllables(alphabet, fidelity)
    runs = _runs(audit, alphabet, fidelity)
    fixed = [*audit.corpus(), *_replaced(alphabet)]
    texts = list(dict.fromkeys(filter(None, map(fidelity.in_scope, [*fixed, *audit.texts]))))
    changed = fidelity.changes([*texts, *runs])
    damaged = dict.fromkeys(text for text, back in changed.items() if fidelity.is_damage(text, back))
    audit.measure(texts=len(texts), characters=len({*"".join(runs)}), changed=len(changed), damaged=len(damaged))

    halves = _bisected(fidelity, [run for run in runs if run in damaged])
    # A space or a line break is ordinary only between other characters.
    suspects = [*halves, *(f"a{half}b" for half in halves), *damaged]
    if found := audit.find(fidelity.damages, suspects):
        yield _changed(audit, alphabet, fidelity, found, [half for half in halves if len(half) == 1])
        if found.ordinary:  # What garbles ordinary text garbles added tokens too.
            return
    yield from _garbled(audit, _misdecoded(audit, fidelity), fidelity)
    yield from _by_design(audit, alphabet, fidelity, {text: changed[text] for text in fixed if text in changed})


def _cut_syllables(alphabet: Alphabet, fidelity: Fidelity) -> Iterator[Finding]:
    first = unicodedata.normalize("NFD", SYLLABLE)[0]
    if fidelity.cuts_syllables and fidelity.changes([SYLLABLE]).get(SYLLABLE, "").strip() == first:
        yield SYLLABLES_CUT(
            f"llama.cpp keeps only the first letter of each Korean syllable with this kind of vocabulary, so the model "
            f"cannot read Korean: {SYLLABLE!r} comes back as {first!r}.",
            subjects=["Hangul"],
            at=alphabet.locate(),
            witness=show(SYLLABLE, fidelity.tokenizer.path.bare, decode=True),
        )


def _runs(audit: Audit, alphabet: Alphabet, fidelity: Fidelity) -> list[str]:
    characters = "".join(map(chr, chain(*(SCALARS if audit.options.deep else SAMPLE))))
    if not alphabet.has_bytes:  # An unknown token could stand for any loss beside it, so known characters go apart.
        characters = "".join(sorted(characters, key=lambda character: character not in alphabet.vocabulary))
    return [fidelity.in_scope(run if fidelity.is_exact else " ".join(run)) for run in chunks(characters, RUN)]


def _replaced(alphabet: Alphabet) -> Iterator[str]:
    """A text around each string that a step of the pipeline looks for."""
    for step in (*alphabet.steps("normalizer"), *alphabet.steps("pre_tokenizer"), *alphabet.steps("decoder")):
        if isinstance(pattern := step.get("pattern"), dict) and isinstance(text := pattern.get("String"), str):
            yield f"a {text[:1000]} b"


def _bisected(fidelity: Fidelity, runs: list[str]) -> list[str]:
    """The shortest parts of these runs that halving leaves damaged."""
    shortest = []
    while runs := runs[:MOST_HALVED]:
        pairs = {run: (run[: len(run) // 2], run[len(run) // 2 :]) for run in runs if len(run) > 1}
        halves = [half for pair in pairs.values() for half in pair]
        failing = [half for half, fails in zip(halves, fidelity.damages(halves), strict=True) if fails]
        shortest += [run for run in runs if not {*pairs.get(run, ())} & {*failing}]
        runs = failing
    return shortest


def _changed(audit: Audit, alphabet: Alphabet, fidelity: Fidelity, found: Found, hit: Sequence[str]) -> Finding:
    witness = show(found.text, fidelity.tokenizer.path.bare, decode=True, **fidelity.keywords)
    back = next(iter(witness.decoded.values()), "")
    culprit = _culprit(audit, alphabet, fidelity, found.text)
    characters = stretches(map(ord, hit), "U+{:04X}".format)
    return TEXT_CHANGED(
        f"{'Text' if found.ordinary else 'Unusual text'} is changed by encoding and decoding, with no error: "
        f"{found.text[:60]!r} comes back as {back[:60]!r}."
        + (f" The characters hit include {listed(characters)}." if hit else ""),
        fix=culprit.fix,
        severity=found.severity,
        subjects=[culprit.name, *characters],
        at=culprit.at,
        witness=witness,
    )


def _culprit(audit: Audit, alphabet: Alphabet, fidelity: Fidelity, text: str) -> Culprit:
    if culprit := loader_culprit(audit, alphabet, text, "encode and decode text without changing it"):
        return culprit
    spelled = encoded_bytes(fidelity.tokenizer, text).decode(errors="replace").replace("##", "")
    if not fidelity.is_damage(text, spelled):
        fix = "The ids are right: make `decoder` undo `pre_tokenizer`, with no step that rewrites text."
        return step_culprit(alphabet, fix, "decoder")
    if alphabet.has_bytes and not alphabet.is_byte_level and alphabet.model.get("byte_fallback") is False:
        return byte_fallback_off(alphabet)
    stage = "normalizer" if alphabet.steps("normalizer") else "pre_tokenizer"
    return step_culprit(alphabet, f"The text is changed before it becomes ids: remove that rule from `{stage}`.", stage)


def _misread_as_bytes(audit: Audit, alphabet: Alphabet) -> dict[str, str]:
    tokens = audit.added if alphabet.has_step("decoder", "ByteLevel") else ()
    read = {token.text: raw.decode(errors="replace") for token in tokens if (raw := spelled_bytes(token.text))}
    return {text: back for text, back in read.items() if back != text}


def _misdecoded(audit: Audit, fidelity: Fidelity) -> dict[str, str]:
    """Added token -> what it decodes to. Ids that raise or give nothing are for `decode-coverage`."""
    decoded = fidelity.tokenizer.decode([[token.id] for token in audit.added], may_fail=True, **fidelity.keywords)
    names = {(token.id, token.text) for token in audit.added}  # tiktoken allows an id two names.
    return {
        token.text: back
        for token, back in answered(audit.added, decoded)
        if back and (token.id, back) not in names and (skeleton(back) != skeleton(token.text) or "\ufffd" in back)
    }


def _garbled(audit: Audit, garbled: dict[str, str], fidelity: Fidelity | None) -> Iterator[Finding]:
    if not garbled:
        return
    first = next(iter(garbled))
    yield ADDED_TOKEN_GARBLED(
        f"{counted(len(garbled), 'added token decodes', 'added tokens decode')} to other text, which users see in the "
        f"model's output: {listed(f'{text!r} as {back!r}' for text, back in garbled.items())}.",
        subjects=garbled,
        at=audit.declared.locate(first),
        witness=show(first, fidelity.tokenizer.path.bare, decode=True, **fidelity.keywords) if fidelity else None,
    )


def _by_design(audit: Audit, alphabet: Alphabet, fidelity: Fidelity, changed: dict[str, str]) -> Iterator[Finding]:
    path, unk = fidelity.tokenizer.path.bare, fidelity.unk
    if unknown := [text for text, back in changed.items() if unk and unk in back and audit.is_ordinary(text)]:
        yield TEXT_UNKNOWN(
            f"Characters that the vocabulary lacks become {unk}, by design: it has no bytes to spell them with.",
            subjects=[unk],
            at=audit.declared.locate(unk) or alphabet.locate(),
            witness=show(min(unknown, key=len), path, decode=True, **fidelity.keywords),
        )
    for form in ("NFKC", "NFKD", "NFC", "NFD") if fidelity.is_exact else ():
        folded = [text for text in changed if not unicodedata.is_normalized(form, text)]
        if folded and alphabet.has_step("normalizer", form):
            yield TEXT_NORMALIZED(
                f"Text is put in Unicode form {form}, so some comes back in other code points.",
                fix=f"None is needed if the model was trained so. Otherwise remove {form} from `normalizer`.",
                subjects=[form],
                at=alphabet.locate("normalizer"),
                witness=show(min(folded, key=len), path, decode=True, **fidelity.keywords),
            )
            return
