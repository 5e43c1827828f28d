import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from textwrap import indent

from tokaudit import (
    Audit,
    Blocked,
    Finding,
    Found,
    Kind,
    LoadFailure,
    Need,
    Severity,
    Skip,
    Tokenizer,
    check,
    counted,
    listed,
)

from ..gguf import source_ids, source_roles
from ..gguf.metadata import gguf_loader
from ..serving.infilling import without_infilling
from . import releases
from .across_releases import with_releases
from .causes import EVERYDAY, cause, cause_of_move, class_location, file_location
from .comparison import Comparison, Outcome, described, own_texts
from .pairs import pair, source_libraries, spells_marker
from .plain_class import CONFIG

UNTYPED = ("Cc", "Cn", "Co", "Zl", "Zp")
"""Unicode's categories for control, unassigned and private characters, and its own line breaks."""

DIFFERENT_IDS = Kind(
    "different-ids",
    Severity.ERROR,
    "Two loaders cut a text into different tokens, so under one the model gets input that it was not trained on.",
    "Find out which loader the model was trained with, and make the others follow it.",
    detail="An error on ordinary text or a chat prompt, and a warning on edge text, such as a leading space. It is "
    "also a warning where one of transformers' Python classes prepares text in its own way for sentencepiece. "
    "Where only the declared class departs, and `AutoTokenizer` agrees with the file, it is a warning. It is a note "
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
    accents before sentencepiece sees it. All of sentencepiece's ids may be shifted by one constant.

    With several `--transformers` releases, each is compared with the others too. The one that departs from the files
    gets the `version-` kinds, with a row for each release in the witness.

    With `--gguf FILE`, llama.cpp on that file is compared with `tokenizer.json`, or with `AutoTokenizer` where there is
    none. That gives the `gguf-` kinds.
    """
    yield from with_releases(audit, _across_loaders(audit))


def _across_loaders(audit: Audit) -> Iterator[Finding]:
    yield from _declared_class_failure(audit)
    others = sorted(audit.others.values(), key=lambda other: not other.is_native)
    source = audit.reference or audit.tokenizer
    _block_on_failed_conversion(audit)
    if not others:
        raise Skip("No second library or class loads these files.")
    audit.measure(compared_with=[other.name for other in others])
    loader = gguf_loader(audit)
    llama = next((other for other in others if loader and other.name == loader.name), None)
    # A difference is laid to the first loader that shows it, so the reference leads and conversions come last.
    ranked = sorted(others, key=lambda other: (other.traits.is_conversion, not other.traits.is_reference))
    pairs = [pair(audit, other) for other in ranked if other is not llama]
    yield from _moved_ids(audit, pairs)
    if unsteady := _unsteady(audit, others):
        others = [other for other in others if other not in unsteady]
        if not others:
            raise Skip(
                "The only other loaders apply the BPE dropout that `saved-state` reports, so no text was compared."
            )
        pairs = [each for each in pairs if each.second in others]
        source, llama = audit.tokenizer if source in unsteady else source, llama if llama in others else None
        audit.measure(compared_with=[other.name for other in others])
    audit.require_steady_ids(*others)
    texts = _texts(audit, pairs)
    audit.measure(texts=len(texts), prompts=len(audit.prompts))
    yield from _different_ids(audit, pairs, texts)
    yield from _tie(audit, pairs, texts)
    if llama:
        yield from source_ids.against_source(audit, source, llama, texts)


def _unsteady(audit: Audit, others: Sequence[Tokenizer]) -> list[Tokenizer]:
    """The loaders that apply a dropout which the class ignores, where another check reports that setting."""
    if audit.randomness() or not audit.options.selects("saved-state/dropout"):
        return []
    return [other for other in others if (setting := audit.randomness(other)) and setting.keys[-1] == "dropout"]


def _block_on_failed_conversion(audit: Audit) -> None:
    """The user asked for that comparison, so the check cannot pass without it."""
    for loader in audit.other_loaders:
        with suppress(Blocked):  # `audit.others` has blocked the check for that.
            if loader.traits.is_conversion and isinstance(loader.outcome, LoadFailure):
                audit.block(f"{loader.name} did not load {loader.file}. Mend what `load` reports.")


def _texts(audit: Audit, pairs: Sequence[Comparison]) -> list[str]:
    unmatched = (text for each in pairs for text in each.unmatched_texts)
    texts = [*audit.texts, *EVERYDAY, *audit.around_sample, *unmatched]
    if audit.options.deep:
        texts += own_texts(audit.tokenizer, audit.tokenizer.vocabulary, both=False)
    return without_infilling(audit, dict.fromkeys(texts))


def _declared_class_failure(audit: Audit) -> Iterator[Finding]:
    if (loader := audit.declared_loader) and isinstance(failure := loader.outcome, LoadFailure):
        name, used = loader.recipe.arguments["declared"], audit.tokenizer.class_name
        fix = f'Set "tokenizer_class": "{used}" in {CONFIG}, or add the files that {name} needs.'
        yield DECLARED_CLASS_FAILS(
            f"The declared class {name} cannot load these files, so they work only where AutoTokenizer "
            f"picks {used} instead: {failure.message}",
            fix=f"Mend {name}, or remove it from auto_map." if audit.code.reference else fix,
            subjects=[name],
            at=class_location(audit),
            script=f"try:\n{indent(loader.recipe.setup, '    ')}\nexcept Exception as error:\n    print(repr(error))",
        )


def _moved_ids(audit: Audit, pairs: Sequence[Comparison]) -> Iterator[Finding]:
    reported: set[str] = set()
    for each in pairs:
        if reported.issuperset(each.moved) or not (witness := each.show_moved()):
            continue
        reported.update(each.moved)
        ours, other = each.first, each.second
        only_declared_departs = not other.is_native and any(
            all(ours.vocabulary[piece] == library.vocabulary.get(piece) for piece in each.moved)
            for library in source_libraries(audit)
        )
        why = cause_of_move(audit, other, each.moved[0])
        shifted = f" (all others are shifted by {each.offset})" if each.offset else ""
        ids = [f"{piece} ({ours.vocabulary[piece]} against {other.vocabulary[piece]})" for piece in each.moved[:3]]
        severity = Severity.WARNING if only_declared_departs else Severity.ERROR
        harm = "so the model reads the wrong token under one of them"
        if each.moved == [_idle_unk(ours, other)]:
            severity, harm = Severity.NOTE, "which is harmless, since byte fallback leaves no text unknown"
        yield MOVED_IDS(
            f"{counted(len(each.moved), 'token has', 'tokens have')} one id in {_named(audit, ours)} and another in "
            f"{_named(audit, other)}{shifted}, {harm}: "
            f"{listed(ids) if len(ids) == len(each.moved) else ', '.join(ids) + ' and more'}",
            fix=why.fix,
            severity=severity,
            subjects=each.moved,
            at=why.at,
            witness=witness,
        )


def _idle_unk(ours: Tokenizer, other: Tokenizer) -> str | None:
    unknown = ours.roles.get("unk_token")
    has_bytes = all(f"<0x{byte:02X}>" in each.vocabulary for each in (ours, other) for byte in range(256))
    if not (unknown and has_bytes) or unknown == ours.roles.get("pad_token"):
        return None
    encoded = (each.path.bare.encode(["\U00020000"], may_fail=True)[0] for each in (ours, other))
    spelled = (isinstance(ids, list) and len(ids) >= 4 for ids in encoded)
    return unknown.text if all(spelled) else None


def _different_ids(audit: Audit, pairs: Sequence[Comparison], texts: Sequence[str]) -> Iterator[Finding]:
    named: dict[Tokenizer, Severity] = {}
    for index, this in enumerate(pairs):
        if found := _new_difference(audit, this, pairs[:index], texts):
            also = [each.second for each in pairs[index + 1 :] if any(each.differs([found.text]))]
            finding = _difference(audit, this, found, pairs[:index], also)
            if this.second in named and named[this.second].rank >= finding.severity.rank:
                finding = replace(finding, same_as=("loader-parity/different-ids",))
            elif not finding.upstream:
                named |= dict.fromkeys(also, finding.severity)
            yield finding
        elif (
            this.second.traits.renumbered and not this.first.pipeline and (found := audit.find(this.knows_more, texts))
        ):
            yield DIFFERENT_IDS(
                f"{_named(audit, this.first)} has ids of its own for characters that {_named(audit, this.second)} "
                "calls unknown, which is harmless: the model reads the ids of the class's table",
                fix="None is needed.",
                severity=Severity.NOTE,
                subjects=[this.second.file or this.second.class_name],
                at=cause(audit, this.second, witness := this.show(found.text)).at,
                witness=witness,
            )


def _difference(
    audit: Audit, this: Comparison, found: Found, earlier: Sequence[Comparison], also: Sequence[Tokenizer]
) -> Finding:
    """`also` are the later loaders that depart from the class on the same text."""
    tokenizer, other, severity = this.first, this.second, found.severity
    harm = "so under one of them the model gets input that it was not trained on"
    if not other.is_native and any(each.outcomes([found.text]) == [Outcome.SAME] for each in earlier):
        severity, harm = Severity.WARNING, "which affects code that loads the declared class by name"
    elif other.traits.renumbered and not (tokenizer.pipeline or tokenizer.is_repository_code):
        severity = Severity.WARNING  # Such a class runs this very file, after preparing text as in training.
    elif severity is not Severity.ERROR:
        harm = "so such input reaches the model differently under each"
    if found.severity is not Severity.ERROR and not tokenizer.is_repository_code and _is_untyped(found.text):
        severity, harm = Severity.NOTE, "which is harmless, since nobody types such characters"
    witness = this.show(found.text)
    why = cause(audit, other, witness)
    return DIFFERENT_IDS(
        f"{_named(audit, tokenizer)} encodes {described(found, _edge(audit, found.text))} differently from "
        f"{listed(_named(audit, each) for each in (other, *also))}, {harm}" + (f": {why.why}" if why.why else ""),
        fix=why.fix,
        severity=severity,
        subjects=[other.file or other.class_name],
        at=why.at,
        witness=witness,
        # A difference on edge text alone is seldom worth another class.
        edits=[replace(edit, on_request=severity is not Severity.ERROR) for edit in why.edits],
        upstream=why.upstream,
        same_as=["path-agreement/encode-vs-call"] if _only_call_departs(this, found.text) else [],
    )


def _only_call_departs(this: Comparison, text: str) -> bool:
    """Whether the class's own `encode` sides with the library, so that the fault lies between its two methods."""
    if not (this.first.is_repository_code and (encode := this.first.paths.get("encode"))):
        return False
    ours, called, theirs = (
        path.encode([text], may_fail=True) for path in (encode, this.first.path, this.second.path.bare)
    )
    return ours == theirs != called


def _is_untyped(text: str) -> bool:
    return any(unicodedata.category(each) in UNTYPED and each not in "\t\n\r" for each in text)


def _new_difference(
    audit: Audit, this: Comparison, earlier: Sequence[Comparison], texts: Sequence[str]
) -> Found | None:
    """A text on which this pair differs. One on which an earlier pair differs too is reported already."""

    def differs(batch: Sequence[str]) -> list[bool]:
        failing = set(compress(batch, this.differs(batch)))
        for each in earlier:
            remaining = sorted(failing)
            failing -= set(compress(remaining, each.differs(remaining)))
        return [text in failing for text in batch]

    found = audit.find(differs, texts, audit.prompts)
    if not found or found.prompt:
        return found
    if (is_marked := spells_marker(audit, this.second))(found.text):
        # Among edge texts the marker stays the witness, since it shows the cause.
        worse = audit.find(differs, texts, audit.prompts, is_edge=is_marked)
        return worse if worse and worse.severity is Severity.ERROR else replace(found, ordinary=False)
    if found.ordinary:
        return found
    # The shortest edge text may be one that nobody sends, and hide one that users do.
    likely = [*EVERYDAY, *filter(set(found.failing).__contains__, audit.around_sample)]
    if not (failing := list(compress(likely, differs(likely)))):
        return found
    return replace(found, text=failing[0])


def _tie(audit: Audit, pairs: Sequence[Comparison], texts: Sequence[str]) -> Iterator[Finding]:
    for each in pairs:
        if found := audit.find(each.ties, texts):
            yield UNIGRAM_TIE(
                f"{each.second.name} orders a few equally likely pieces differently, which is harmless: "
                f"{_named(audit, each.first)} and {_named(audit, each.second)} break ties in their own ways",
                subjects=[each.second.file or each.second.class_name],
                at=file_location(each.second),
                witness=each.show(found.text),
            )
            return


def _edge(audit: Audit, text: str) -> str:
    if audit.is_ordinary(text) or any(token.text.strip() and token.text in text for token in audit.added):
        return "text that spells an added token"
    return (
        "text that starts or ends with whitespace" if text != text.strip(" \t\r\n") else "text with unusual characters"
    )


def _named(audit: Audit, tokenizer: Tokenizer) -> str:
    if tokenizer.is_native:
        return f"{tokenizer.file} (read by {tokenizer.name})"
    owner = "AutoTokenizer's" if tokenizer is audit.tokenizer else "the declared"
    return f"{owner} {tokenizer.class_name}"
