import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from tokaudit import Audit, Finding, Found, Kind, Severity, Skip, Use, check, listed, show, stretches
from tokaudit.catalog import causes
from tokaudit.facts.alphabet import Alphabet, skeleton
from tokaudit.facts.labels import encodes_only_labels, in_encoding

from .culprit import culprit
from .fidelity import CLEANED, SPACED, Fidelity, chunks
from .garbled_tokens import ADDED_TOKEN_GARBLED, garbled_tokens
from .hidden_words import hidden_words
from .unknowns import TEXT_UNKNOWN, needless_unknowns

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
    detail="A warning where only edge text shows it, or only a transcriber's fine-tuning labels. A note where the ids "
    "are right and the model never decodes.",
)
CLEAN_UP_FORCED = Kind(
    "clean-up-forced",
    Severity.WARNING,
    "Decoding deletes spaces before punctuation even with `clean_up_tokenization_spaces=False`, which changes code.",
    "Take the clean-up out of the class's `convert_tokens_to_string` or `decode`, or out of the decoder.",
    detail="Only for a vocabulary with bytes, which could return text exactly. A note for a transcriber.",
    affects=Use.DECODE,
)
SYLLABLES_CUT = Kind(
    "syllables-cut",
    Severity.NOTE,
    "llama.cpp's WordPiece keeps only the first letter of a Hangul syllable, so the model cannot read Korean.",
    "The fault is llama.cpp's, not the file's. Encode Korean with the source tokenizer, and send the ids.",
)
TEXT_NORMALIZED = Kind(
    "text-normalized",
    Severity.NOTE,
    "A tokenizer applies a Unicode normal form, or strips or folds punctuation by design, so some text is changed.",
    "None is needed if the model was trained so. Otherwise remove that step from `normalizer`.",
    detail="Punctuation may become other punctuation in a model that never decodes, and two backticks or apostrophes "
    "a double quote in any family that does not keep text exactly.",
)
KINDS = (TEXT_CHANGED, ADDED_TOKEN_GARBLED, CLEAN_UP_FORCED, SYLLABLES_CUT, TEXT_NORMALIZED, TEXT_UNKNOWN)


@check("text-roundtrip", group="catalogue", kinds=KINDS)
def text_roundtrip(audit: Audit) -> Iterator[Finding]:
    """Text comes back from encoding and decoding, in every script.

    What a tokenizer drops the model never reads, and what it garbles the user gets. The corpora, random texts, the
    strings that the pipeline replaces and a sample of Unicode are tried; `--deep` tries every Unicode scalar. A
    tokenizer with byte tokens must return text exactly, but for its declared Unicode form and one leading space.
    Others, such as BERT and T5, must keep letters, digits, symbols and the gaps between words, and a speech model's
    alphabet its own letters. Anything else may be lost only if no learnt piece holds it, and may become the unknown
    token only if the vocabulary cannot spell it. Added words are tried in running text, also with special tokens
    skipped. Missing bytes belong to `vocabulary`, casing and the setting for space clean-up to `settings`, and
    Chinese to `han-roundtrip`.
    """
    alphabet = audit.vocab.alphabet
    if not (tokenizer := audit.loaded):
        if audit.options.static and not (alphabet.has_step("decoder", "ByteLevel") and audit.added):
            raise Skip("--static loads no tokenizer, and the files have no added tokens of a byte-level one.")
        yield from garbled_tokens(audit, alphabet, None)
        return
    fidelity = Fidelity(audit, alphabet, tokenizer)
    yield from _cut_syllables(alphabet, fidelity)
    runs = _runs(audit, alphabet, fidelity)
    words = (token.text for token in audit.sample(audit.added) if token.text in fidelity.words)
    fixed = [*audit.corpus(), *_replaced(alphabet), *(f"a {word.strip('▁ ')}, b" for word in words)]
    texts = list(dict.fromkeys(filter(None, map(fidelity.in_scope, [*fixed, *audit.texts]))))
    changed = fidelity.changes([*texts, *runs])
    damaged = dict.fromkeys(text for text, back in changed.items() if fidelity.is_damage(text, back))
    if fidelity.answered:
        characters = {*"".join(fidelity.answered.intersection(runs))}
        tried = len(fidelity.answered.intersection(texts))
        audit.measure(texts=tried, characters=len(characters), changed=len(changed), damaged=len(damaged))

    halves = _bisected(fidelity, [run for run in runs if run in damaged])
    # A space or a line break is ordinary only between other characters.
    suspects = [*halves, *(f"a{half}b" for half in halves), *damaged]
    # What a model that never decodes loses in its ids must not hide behind a fault of the decoder.
    found = None if Use.DECODE in audit.uses else audit.find(fidelity.damages_ids, suspects)
    if encodes_only_labels(audit):  # Nor must a transcriber's decoder hide behind a fault of its labels.
        found = audit.find(fidelity.damages_in_decoding, suspects)
        found = found if found and found.ordinary else None
    if found := found or audit.find(fidelity.damages, suspects):
        yield _changed(audit, alphabet, fidelity, found, [half for half in halves if len(half) == 1])
    yield from hidden_words(audit, TEXT_CHANGED)
    yield from (unknown := list(needless_unknowns(audit, alphabet, tokenizer)))
    is_broken = bool(found and found.ordinary)
    for each in garbled_tokens(audit, alphabet, fidelity):  # A decoder that garbles ordinary text garbles them too.
        yield replace(each, follows=(causes.DECODING_LOSES_TEXT,)) if is_broken else each
    yield from _forced_clean_up(audit, alphabet, fidelity)
    if not (is_broken or unknown):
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
    return (f"a {text[:1000]} b" for text in alphabet.patterns("normalizer", "pre_tokenizer", "decoder"))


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
    cause = culprit(audit, alphabet, found.text, ids_are_right=not fidelity.damages_ids([found.text])[0])
    only_accents = not found.text.isascii() and skeleton(found.text) == skeleton(back)
    characters = stretches(map(ord, hit), "U+{:04X}".format)
    finding = TEXT_CHANGED(
        f"{'Text' if found.ordinary else 'Unusual text'} is changed by encoding and decoding, with no error: "
        f"{found.text[:60]!r} comes back as {back[:60]!r}."
        + (f" The characters hit include {listed(characters)}." if hit else ""),
        fix=cause.fix,
        severity=found.severity,
        subjects=[cause.name, *characters],
        at=cause.at,
        witness=witness,
        edits=cause.edits,
        affects=cause.affects,
        stands_at=cause.loss_in_decoding,
        follows=[*cause.follows, *cause.loss_at_large, *[causes.ACCENTS_STRIPPED] * only_accents],
    )
    return in_encoding(audit, finding) if cause.only_encodes else finding


def _forced_clean_up(audit: Audit, alphabet: Alphabet, fidelity: Fidelity) -> Iterator[Finding]:
    tokenizer = fidelity.tokenizer
    if fidelity.cleans_up and alphabet.has_bytes and (fidelity.is_exact or tokenizer.is_repository_code):
        in_code = tokenizer.is_repository_code and not tokenizer.pipeline
        yield CLEAN_UP_FORCED(
            f"{tokenizer.class_name} deletes spaces before punctuation when it decodes, and no setting turns that "
            f"off: {SPACED!r} comes back as {CLEANED!r}, which changes code that the model writes.",
            severity=Severity.NOTE if Use.TRANSCRIBE in audit.uses else Severity.WARNING,
            subjects=[tokenizer.class_name],
            at=audit.code.locate("clean_up_tokenization(") if in_code else alphabet.locate("decoder"),
            witness=show(SPACED, tokenizer.path.bare, decode=True, **fidelity.keywords),
            upstream=audit.library or "",
        )


def _by_design(audit: Audit, alphabet: Alphabet, fidelity: Fidelity, changed: dict[str, str]) -> Iterator[Finding]:
    path, unk = fidelity.tokenizer.path.bare, fidelity.unk
    if unknown := [text for text, back in changed.items() if unk and unk in back and audit.is_ordinary(text)]:
        yield TEXT_UNKNOWN(
            f"Characters that the vocabulary lacks become {unk}, by design: it has no bytes to spell them with.",
            severity=Severity.NOTE,
            subjects=[unk],
            at=audit.declared.locate(unk) or alphabet.locate(),
            witness=show(min(unknown, key=len), path, decode=True, **fidelity.keywords),
        )
    if fidelity.drops_punctuation:
        yield TEXT_NORMALIZED(
            f"{fidelity.tokenizer.class_name} strips punctuation before it encodes, by design.",
            fix="None is needed if the model was trained so.",
            subjects=["punctuation"],
            at=audit.class_setting or alphabet.locate(),
            witness=show("a, b", path, decode=True, **fidelity.keywords),
        )
    if fidelity.folds:
        yield TEXT_NORMALIZED(
            "Some punctuation is folded before encoding, by design: "
            f"{listed(f'{mark!r} becomes {to!r}' for mark, to in fidelity.folds.items())}.",
            fix="None is needed. Keep the rule if the model was trained with it: without it, the ids change.",
            subjects=fidelity.folds,
            at=alphabet.locate("normalizer") if alphabet.pipeline else audit.locate_class(),
            witness=show(f"a{next(iter(fidelity.folds))}b", path, decode=True, **fidelity.keywords),
        )
    for form in ("NFKC", "NFKD", "NFC", "NFD") if fidelity.is_exact else ():
        folded = [text for text in changed if not unicodedata.is_normalized(form, text)]
        if folded and form in fidelity.forms:
            where = "`normalizer`" if alphabet.pipeline else fidelity.tokenizer.class_name
            yield TEXT_NORMALIZED(
                f"Text is put in Unicode form {form}, so some comes back in other code points.",
                fix=f"None is needed if the model was trained so. Otherwise remove {form} from {where}.",
                subjects=[form],
                at=alphabet.locate("normalizer") if alphabet.pipeline else audit.locate_class(form),
                witness=show(min(folded, key=len), path, decode=True, **fidelity.keywords),
            )
            return
