"""A text gets the unknown token only where the vocabulary cannot spell it."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from tokaudit import Audit, Finding, Kind, Location, Severity, Tokenizer, answered, counted, listed, show
from tokaudit.catalog import causes
from tokaudit.facts.alphabet import Alphabet
from tokaudit.facts.labels import in_encoding
from tokaudit.facts.pieces import unmarked
from tokaudit.source.files.models import NORMAL_PIECE

from .culprit import class_culprit

MOST_PIECES = 200
_MARKED = ("##{}", "{}</w>", "{}@@")
"""The forms that a letter needs besides its own, where the vocabulary marks the edges of words so."""
_ACCENTED = "àáâäçèéêíñóôöúü"

TEXT_UNKNOWN = Kind(
    "text-unknown",
    Severity.ERROR,
    "Text becomes the unknown token, so the model cannot read it.",
    "None is needed, unless the model must read them: then it needs a vocabulary with byte fallback.",
    detail="An error where the vocabulary has every character of the text. A warning where the text needs a step "
    "that the pipeline lacks, for line breaks or accents, or a piece that has no id. A note where the vocabulary "
    "cannot spell the text, and has no bytes to fall back on.",
)


def needless_unknowns(audit: Audit, alphabet: Alphabet, tokenizer: Tokenizer) -> Iterator[Finding]:
    unk = tokenizer.roles.get("unk_token")
    marks = [mark for mark in _MARKED if mark.format("e") in alphabet.vocabulary]
    has_subwords = bool(marks) or alphabet.spells_spaces
    if not unk or alphabet.has_bytes or alphabet.is_label_set or not has_subwords:
        return

    # A translation model's vocabulary has the target's characters too, which its source never holds.
    source = {each.piece for each in audit.files.pieces("source.spm")}

    @cache
    def is_spelled(character: str) -> bool:
        forms = ("{}", *marks) if character.isalnum() and not _stands_alone(character) else ("{}",)
        is_known = all(form.format(character) in alphabet.vocabulary for form in forms)
        return character == " " or (is_known and (not source or character in source))

    def gets_unk(allowed: Callable[[str], bool]) -> Callable[[Sequence[str]], list[bool]]:
        def fails(texts: Sequence[str]) -> list[bool]:
            fair = [text for text in texts if all(map(allowed, text)) and audit.is_ordinary(text)]
            unknown = {text for text, ids in answered(fair, tokenizer.path.bare.encode(fair)) if unk.id in ids}
            return [text in unknown for text in texts]

        return fails

    def restricted(texts: Sequence[str]) -> list[str]:
        return ["".join(filter(is_spelled, " ".join(text.split()))).strip() for text in texts]

    idless = _idless_pieces(audit, alphabet)
    # An uncased WordPiece vocabulary without accents was learnt from text that had them stripped.
    is_stripped = (
        "##e" in alphabet.vocabulary and alphabet.characters.isdisjoint(_ACCENTED) and not is_spelled("e".upper())
    )
    steps = "\n\t" + _ACCENTED * is_stripped
    searches = (
        (Severity.ERROR, is_spelled, restricted(audit.corpus("prose", "chinese", "code", "numbers"))),
        (Severity.WARNING, is_spelled, restricted([unmarked(piece) for piece in idless])),
        (Severity.WARNING, lambda c: is_spelled(c) or c in steps, [f"a{each}e" for each in steps]),
    )
    for severity, allowed, texts in searches:
        if found := audit.find(gets_unk(allowed), texts):
            level = severity if tokenizer.pipeline else Severity.WARNING
            yield in_encoding(audit, _finding(audit, alphabet, found.text, level, idless))
            return


def _stands_alone(character: str) -> bool:
    """BERT's normalizer makes a word of each Han character."""
    return unicodedata.name(character, "").startswith("CJK")


def _idless_pieces(audit: Audit, alphabet: Alphabet) -> dict[str, str]:
    """Piece -> its file, where a SentencePiece model cuts the text and a table of its own gives the ids."""
    if "vocab.json" not in audit.files or audit.tokenizer.pipeline:
        return {}
    files = [name for name in (audit.declared.sentencepiece_file, "source.spm") if name]
    lacking = []
    for name in files:
        pieces = audit.files.pieces(name)
        # Such a table leaves out what training never gave: rare pieces, and the steps of BPE, whose scores are ranks.
        common = (each for each in pieces[: len(pieces) // 5] if each.type == NORMAL_PIECE)
        scored = (each for each in common if not float(getattr(each, "score", 0)).is_integer())
        lacking += [(str(each.piece), name) for each in scored if each.piece not in alphabet.vocabulary]
    return dict(lacking[:MOST_PIECES])


def _finding(audit: Audit, alphabet: Alphabet, text: str, severity: Severity, idless: dict[str, str]) -> Finding:
    tokenizer, stage = audit.tokenizer, "pre_tokenizer"
    unk, follows = tokenizer.roles["unk_token"].text, [causes.WRONG_WORD_PREFIX]
    if idless:
        file = next(iter(idless.values()))
        fix = f"{file} has {counted(len(idless), 'common piece')} that vocab.json lacks: {listed(idless)}. "
        fix, at = f"{fix}Publish the pair of files that the model was trained with.", Location(file)
    elif cause := class_culprit(audit, alphabet, text):
        fix, at, follows = cause.fix, cause.at or Location(""), [*cause.follows]
    else:
        needed = "BertNormalizer and BertPreTokenizer" if "##e" in alphabet.vocabulary else "Metaspace"
        stage = stage if " " in text and not alphabet.has_step(stage, "Metaspace", "BertPreTokenizer") else "normalizer"
        fix = f"Restore `normalizer` and `pre_tokenizer` as in training. Such a vocabulary is made with {needed}."
        at = alphabet.locate(stage) or Location("")
    return TEXT_UNKNOWN(
        f"{text[:60]!r} becomes {unk}, though the vocabulary has what it takes to spell it, so the model cannot read "
        "such text.",
        fix=fix,
        severity=severity,
        subjects=[unk, *idless],
        at=at if at.file else None,
        witness=show(text, tokenizer.path.bare, decode=True),
        stands_at=[causes.NEEDLESS_UNKNOWNS],
        follows=follows,
    )
