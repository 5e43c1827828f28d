import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from textwrap import indent

from tokaudit import (
    Audit,
    Blocked,
    Finding,
    Kind,
    LoadFailure,
    Need,
    Severity,
    Skip,
    Spellings,
    Tokenizer,
    Use,
    check,
    counted,
    listed,
)
from tokaudit.catalog import causes
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.encodings import Outcome
from tokaudit.compare.loaders import IDLE_UNK, idle_unk, source_libraries, with_loader
from tokaudit.compare.mismatch import Mismatch
from tokaudit.facts.audit import is_dropout
from tokaudit.facts.gguf import gguf_loader
from tokaudit.programs.program import Program
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

from . import releases, source_ids, source_roles
from .across_releases import with_releases
from .causes import cause, cause_of_move, class_location, file_location, user_defined

Pairs = dict[Tokenizer, Comparison]
"""Each other loader, and its comparison with the class that AutoTokenizer picks."""

UNTYPED = ("Cc", "Cn", "Co", "Zl", "Zp")
"""Unicode's categories for control, unassigned and private characters, and its own line breaks."""

DIFFERENT_IDS = Kind(
    "different-ids",
    Severity.ERROR,
    "Two loaders cut a text into different tokens, so under one the model gets input that it was not trained on.",
    "Find out which loader the model was trained with, and make the others follow it.",
    detail="An error on ordinary text or a chat prompt, and a warning on edge text, such as a leading space. It is "
    "also a warning where one of transformers' Python classes prepares text in its own way for sentencepiece. "
    "It is a note where only the declared class departs and `AutoTokenizer` agrees with the file, "
    "where only control characters show it, where `tokenizers` cannot follow sentencepiece on edge text, or where a "
    "class's own table has an id for a character that sentencepiece calls unknown. Most "
    'often a class rebuilds the pipeline of `tokenizer.json`, and `"tokenizer_class": '
    '"PreTrainedTokenizerFast"` stops that.',
)
MOVED_IDS = Kind(
    "moved-ids",
    Severity.ERROR,
    "A token has different ids in two loaders, so under one the model reads the wrong token.",
    "Give each token its id from training, in every file that lists it.",
    detail="Where only the declared class departs, and `AutoTokenizer` agrees with the file, it is a warning. It is "
    "a note for the unk token of a model with byte fallback, which no text needs.",
)
DIFFERENT_TEXT = Kind(
    "different-text",
    Severity.ERROR,
    "One loader decodes ordinary text wrongly and another does not, so what users read depends on the server.",
    "Give tokenizer.json a decoder that undoes its pre-tokenizer, and make every other file agree with it.",
    detail="It is reported only where one of the two gives the text back. A warning where only the declared class "
    "or a SentencePiece model loses it.",
    affects=Use.DECODE,
)
DECLARED_CLASS_FAILS = Kind(
    "declared-class-fails",
    Severity.WARNING,
    "`AutoTokenizer` loads the files and the declared class cannot, so code that names that class fails.",
    "Declare the class that `AutoTokenizer` picks, or give the declared one what it needs.",
)
UNIGRAM_TIE = Kind(
    "unigram-tie",
    Severity.NOTE,
    "Two loaders give the same pieces in another order, which a Unigram model scores alike.",
    "Nothing, unless you need identical ids: then use one library throughout.",
)
KINDS = (
    DIFFERENT_IDS,
    MOVED_IDS,
    DIFFERENT_TEXT,
    DECLARED_CLASS_FAILS,
    UNIGRAM_TIE,
    *releases.KINDS,
    *source_ids.KINDS,
    *source_roles.KINDS,
)


@check("loader-parity", needs=[Need.TOKENIZER], group="core", kinds=KINDS, reads=["gguf"])
def loader_parity(audit: Audit) -> Iterator[Finding]:
    """Every library that loads these files gives the same ids.

    Trainers and servers load a tokenizer in different ways: with `AutoTokenizer`, with the class that the repository
    declares, or with tokenizers, sentencepiece, tiktoken or mistral-common on one file. Where they disagree, some users
    feed the model ids that it was not trained on, and nothing warns them.

    `AutoTokenizer` is compared with each of the others on every token's id, on the corpora and random texts, around
    each added token and on the chat template's prompts. `--deep` adds the text of every token. BOS and EOS are left
    out, and so is text that spells a token which a library lacks, or that the class is set to lower-case or strip of
    accents before sentencepiece sees it. All of sentencepiece's ids may be shifted by one constant. Where they are
    not, the ids of those texts are decoded too: whole, without special tokens, and id by id.

    With several `--transformers` releases, each is compared with the others too. The one that departs from the files
    gets the `version-` kinds, with a row for each release in the witness.

    With `--gguf FILE`, llama.cpp on that file is compared with `tokenizer.json`, or with `AutoTokenizer` where there is
    none. That gives the `gguf-` kinds.
    """
    yield from with_releases(audit, _across_loaders(audit))


def _across_loaders(audit: Audit) -> Iterator[Finding]:
    yield from _declared_class_failure(audit)
    # A difference is laid to the first loader that shows it, so the reference leads and conversions come last.
    others = sorted(audit.others.values(), key=_rank)
    _block_on_failed_conversion(audit)
    if not others:
        raise Skip("No second library or class loads these files.")
    loader = gguf_loader(audit)
    llama = audit.others.get(loader.name) if loader else None
    pairs = _pairs(audit, [other for other in others if other is not llama])
    yield from _moved_ids(audit, pairs)
    if (steady := _steady(audit, others)) != others:
        pairs = _pairs(audit, [other for other in pairs if other in steady])
    audit.measure(compared_with=[other.name for other in sorted(steady, key=lambda other: not other.is_native)])
    audit.require_steady_ids(*steady)
    yield from _different_ids(audit, pairs)
    yield from _tie(audit, pairs)
    yield from _different_text(audit, pairs)
    audit.measure(texts=max((len(each.texts.usual) for each in pairs.values()), default=0), prompts=len(audit.prompts))
    if llama and llama in steady:
        source = audit.reference if audit.reference in steady else None
        yield from source_ids.against_source(audit, source or audit.tokenizer, llama)


def _rank(other: Tokenizer) -> tuple[bool, bool, bool]:
    return other.traits.is_conversion, not other.traits.is_reference, not other.is_native


def _pairs(audit: Audit, others: Sequence[Tokenizer]) -> Pairs:
    """A text on which an earlier pair differs is left to that pair."""
    pairs: Pairs = {}
    for other in others:
        pairs[other] = with_loader(audit, other, _differs_in(list(pairs.values())))
    return pairs


def _differs_in(comparisons: Sequence[Comparison]) -> Callable[[str], bool]:
    return lambda text: any(each.bare.differs([text])[0] for each in comparisons)


def _steady(audit: Audit, others: list[Tokenizer]) -> list[Tokenizer]:
    """Without the loaders that apply a dropout which the class ignores."""
    unsteady = [other for other in others if (setting := audit.randomness(other)) and is_dropout(setting)]
    if audit.randomness() or not unsteady:
        return others
    if unsteady == others:
        raise Skip("The only other loaders apply the BPE dropout that `saved-state` reports, so no text was compared.")
    audit.caveat(f"No text was compared with {listed(each.name for each in unsteady)}, because of BPE dropout.")
    return [other for other in others if other not in unsteady]


def _block_on_failed_conversion(audit: Audit) -> None:
    """The user asked for that comparison, so the check cannot pass without it."""
    for loader in audit.other_loaders:
        with suppress(Blocked):  # `audit.others` has blocked the check for that.
            if loader.traits.is_conversion and isinstance(loader.outcome, LoadFailure):
                audit.block(f"{loader.name} did not load {loader.file}. Mend what `load` reports.")


def _declared_class_failure(audit: Audit) -> Iterator[Finding]:
    if (loader := audit.declared_loader) and isinstance(failure := loader.outcome, LoadFailure):
        name, used = loader.recipe.arguments["declared"], audit.tokenizer.class_name
        fix = f'Set "tokenizer_class": "{used}" in {TOKENIZER_CONFIG}, or add the files that {name} needs.'
        yield DECLARED_CLASS_FAILS(
            f"The declared class {name} cannot load these files, so they work only where AutoTokenizer "
            f"picks {used} instead: {failure.message}",
            fix=f"Mend {name}, or remove it from auto_map." if audit.code.reference else fix,
            subjects=[name],
            at=class_location(audit),
            script=f"try:\n{indent(loader.recipe.setup, '    ')}\nexcept Exception as error:\n    print(repr(error))",
        )


def _moved_ids(audit: Audit, pairs: Pairs) -> Iterator[Finding]:
    reported: set[str] = set()
    for other, each in pairs.items():
        moved, ours = [change.token for change in each.tokens.moved], audit.tokenizer
        if reported.issuperset(moved) or not (found := each.vocabulary(moved)) or not (witness := found.witness):
            continue
        reported.update(moved)
        only_declared_departs = not other.is_native and any(
            all(ours.vocabulary[piece] == library.vocabulary.get(piece) for piece in moved)
            for library in source_libraries(audit)
        )
        why = cause_of_move(audit, other, moved[0])
        shifted = f" (all others are shifted by {each.tokens.offset})" if each.tokens.offset else ""
        ids = [f"{piece} ({ours.vocabulary[piece]} against {other.vocabulary[piece]})" for piece in moved[:3]]
        severity = Severity.WARNING if only_declared_departs else Severity.ERROR
        harm = "so the model reads the wrong token under one of them"
        if moved == [idle_unk(ours, other)]:
            severity, harm = Severity.NOTE, IDLE_UNK
        yield MOVED_IDS(
            f"{counted(len(moved), 'token has', 'tokens have')} one id in {_named(audit, ours)} and another in "
            f"{_named(audit, other)}{shifted}, {harm}: "
            f"{listed(ids) if len(ids) == len(moved) else ', '.join(ids) + ' and more'}",
            fix=why.fix,
            severity=severity,
            subjects=moved,
            at=why.at,
            witness=witness,
            stands_at=[causes.moved_ids(other.file, moved)],
        )


def _different_ids(audit: Audit, pairs: Pairs) -> Iterator[Finding]:
    for index, (other, this) in enumerate(pairs.items()):
        if (mismatch := this.ids(is_edge=_spells_marker(audit, other))) and mismatch.found:
            text, later = mismatch.found.text, list(pairs)[index + 1 :]
            also = [each for each in later if with_loader(audit, each).bare.differs([text])[0]]
            is_minority = any(each.bare.are(Outcome.SAME, [text])[0] for each in list(pairs.values())[:index])
            yield _difference(audit, other, mismatch, also, is_minority)
        elif other.traits.renumbered and (mismatch := this.ids(Outcome.UNK_IN_LIBRARY)) and mismatch.witness:
            yield DIFFERENT_IDS(
                f"{_named(audit, audit.tokenizer)} has ids of its own for characters that {_named(audit, other)} "
                "calls unknown, which is harmless: the model reads the ids of the class's table",
                fix="None is needed.",
                severity=Severity.NOTE,
                subjects=[other.file or other.class_name],
                at=cause(audit, other, mismatch.witness).at,
                witness=mismatch.witness,
            )


def _difference(
    audit: Audit, other: Tokenizer, mismatch: Mismatch, also: Sequence[Tokenizer], is_minority: bool
) -> Finding:
    """`also` depart from the class on the same text. With `is_minority`, an earlier loader sides with the class."""
    assert mismatch.found and mismatch.witness
    tokenizer, text, severity = audit.tokenizer, mismatch.found.text, mismatch.severity
    harm = "so under one of them the model gets input that it was not trained on"
    if is_minority and not other.is_native:
        severity, harm = Severity.NOTE, "which affects only code that loads the declared class by name"
    elif other.traits.renumbered and not (tokenizer.pipeline or tokenizer.is_repository_code):
        severity = Severity.WARNING  # Such a class runs this very file, after preparing text as in training.
    elif severity is not Severity.ERROR:
        harm = "so such input reaches the model differently under each"
    if mismatch.severity is not Severity.ERROR and not tokenizer.is_repository_code and _is_untyped(text):
        severity, harm = Severity.NOTE, "which is harmless, since nobody types such characters"
    why, name = cause(audit, other, mismatch.witness), other.file or other.class_name
    keeper = f". Only {_named(audit, mismatch.keeper.program)} keeps the text" if mismatch.keeper else ""
    return DIFFERENT_IDS(
        f"{_named(audit, tokenizer)} encodes {mismatch.shown_by(_edge(audit, text))} differently from "
        f"{listed(_named(audit, each) for each in (other, *also))}, {harm}{f': {why.why}' * bool(why.why)}{keeper}",
        fix=why.fix,
        severity=severity,
        subjects=[name, *(f"{name} ({setting})" for setting in why.settings)],
        at=why.at,
        witness=mismatch.witness,
        # A difference on edge text alone is seldom worth another class.
        edits=[replace(edit, on_request=severity is not Severity.ERROR) for edit in why.edits],
        upstream=why.upstream,
        stands_at=[causes.encodes_otherwise(each.file) for each in (other, *([] if why.upstream else also))],
        follows=[
            causes.encodes_otherwise(other.file),  # An earlier finding may have this loader in its `also`.
            *([causes.ENCODE_AND_CALL_DIFFER] if _only_call_departs(tokenizer, other, text) else []),
        ],
    )


def _different_text(audit: Audit, pairs: Pairs) -> Iterator[Finding]:
    for other, this in pairs.items():
        # A class that rebuilds the pipeline rebuilds the decoder too, and that is one cause.
        is_rebuilt = any(map(audit.is_ordinary, compress(this.texts.usual, this.bare.differs(this.texts.usual))))
        for mismatch in () if is_rebuilt else this.decodings():
            if mismatch.keeper and mismatch.found and mismatch.found.ordinary:
                loser = other if mismatch.keeper is this.first else audit.tokenizer
                is_served = loser is audit.tokenizer or loser.traits.is_reference
                yield DIFFERENT_TEXT(
                    f"{_named(audit, loser)} does not give ordinary text back{mismatch.manner}, and "
                    f"{_named(audit, mismatch.keeper.program)} does, so what users read depends on the program",
                    fix=_decoding_fix(audit, loser, other),
                    severity=Severity.ERROR if is_served else Severity.WARNING,
                    subjects=[other.file or other.class_name],
                    at=audit.files.locate(TOKENIZER_FILE, "decoder")
                    if loser.file == TOKENIZER_FILE
                    else file_location(loser) or class_location(audit),
                    witness=mismatch.witness,
                    follows=[causes.DECODING_LOSES_TEXT] if loser is audit.tokenizer else [],
                )
                return


def _decoding_fix(audit: Audit, loser: Tokenizer, other: Tokenizer) -> str:
    if loser.file == TOKENIZER_FILE:
        return f"Write the decoder of tok.backend_tokenizer into {TOKENIZER_FILE}, so that it undoes the pre-tokenizer."
    if loser is audit.tokenizer:
        return f"Make {loser.class_name} decode as {_named(audit, other)} does."
    return f"Decode with AutoTokenizer, and not with {_named(audit, other)}."


def _only_call_departs(tokenizer: Tokenizer, other: Tokenizer, text: str) -> bool:
    """Whether the class's own `encode` sides with the library, so that the fault lies between its two methods."""
    if not (tokenizer.is_repository_code and (encode := tokenizer.paths.get("encode"))):
        return False
    ours, called, theirs = (path.encode([text], may_fail=True) for path in (encode, tokenizer.path, other.path.bare))
    return ours == theirs != called


def _spells_marker(audit: Audit, other: Tokenizer) -> Callable[[str], bool]:
    """Whether a text spells a user-defined piece shaped like `<fim_middle>`, which makes it edge text."""
    markers = (text for text in user_defined(audit, other) if re.fullmatch(r"▁?[<\[].+[>\]]", text))
    return Spellings(text.lstrip("▁") for text in markers).occur_in


def _is_untyped(text: str) -> bool:
    return any(unicodedata.category(each) in UNTYPED and each not in "\t\n\r" for each in text)


def _tie(audit: Audit, pairs: Pairs) -> Iterator[Finding]:
    for other, each in pairs.items():
        if (audit.tokenizer.is_unigram or other.is_unigram) and (mismatch := each.ids(Outcome.TIE)):
            yield UNIGRAM_TIE(
                f"{other.name} orders a few equally likely pieces differently, which is harmless: "
                f"{_named(audit, audit.tokenizer)} and {_named(audit, other)} break ties in their own ways",
                subjects=[other.file or other.class_name],
                at=file_location(other),
                witness=mismatch.witness,
            )
            return


def _edge(audit: Audit, text: str) -> str:
    if audit.is_ordinary(text) or any(token.text.strip() and token.text in text for token in audit.added):
        return "text that spells an added token"
    return (
        "text that starts or ends with whitespace" if text != text.strip(" \t\r\n") else "text with unusual characters"
    )


def _named(audit: Audit, tokenizer: Program) -> str:
    if tokenizer.is_native:
        return f"{tokenizer.file} (read by {tokenizer.name})"
    owner = "AutoTokenizer's" if tokenizer is audit.tokenizer else "the declared"
    return f"{owner} {tokenizer.class_name}"
