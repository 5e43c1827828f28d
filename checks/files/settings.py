import re
from collections.abc import Iterator
from typing import NamedTuple

from tokaudit import Audit, Edit, Finding, Kind, Location, Severity, Use, Witness, check, show
from tokaudit.catalog import causes
from tokaudit.facts.alphabet import Alphabet
from tokaudit.facts.labels import in_encoding
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

from .class_causes import class_name
from .length_limit import KINDS as LENGTH_KINDS
from .length_limit import length_limit, other_lengths

CLEAN_UP = "clean_up_tokenization_spaces"
SPACED = "a , b"
WORD = re.compile(r"(?:Ġ|▁|##)?([A-Za-zà-öø-ÿ]{2,})(?:</w>)?")
SAMPLE, FEWEST_WORDS = 5000, 20
TRAINED_SHARE = 0.02
"""A vocabulary with more capitalized or accented words than this was trained on such text."""


class Folding(NamedTuple):
    """The names of one way to fold text: in the config, in BERT's normalizer, and as a step of its own."""

    key: str
    flag: str
    step: str


LOWERCASE = Folding("do_lower_case", "lowercase", "Lowercase")
STRIP_ACCENTS = Folding("strip_accents", "strip_accents", "StripAccents")

CASED_LOWERCASED = Kind(
    "cased-lowercased",
    Severity.ERROR,
    "Text loses capitals that the vocabulary has words for, so the model gets other ids than in training.",
    "Turn off `do_lower_case`, or remove that step from the normalizer.",
    detail="The text tower of an image model, such as SigLIP's, borrows a cased vocabulary and is trained on "
    "lower-cased text, so it gets the note `uncased`.",
)
ACCENTS_STRIPPED = Kind(
    "accents-stripped",
    Severity.ERROR,
    "Text loses accents that the vocabulary has words for, so the model gets other ids than in training.",
    "Turn off `strip_accents`, or remove that step from the normalizer.",
)
UNCASED_NOT_LOWERCASED = Kind(
    "uncased-not-lowercased",
    Severity.ERROR,
    "The vocabulary has no capitals and text is not lower-cased, so capitalized words become the unknown token.",
    f'Set "do_lower_case": true in {TOKENIZER_CONFIG}, and lower-case in the normalizer of {TOKENIZER_FILE} if '
    "there is one.",
)
UNCASED = Kind(
    "uncased",
    Severity.NOTE,
    "Text is lower-cased, as in training, so the model never sees case.",
    "None is needed, unless case matters to the task: then use a cased model.",
)
SPACE_CLEAN_UP = Kind(
    "space-clean-up",
    Severity.WARNING,
    f"`{CLEAN_UP}` deletes spaces before punctuation on decoding, which changes what the model wrote.",
    f'Set "{CLEAN_UP}": false in {TOKENIZER_CONFIG}.',
    detail="A warning where the tokenizer is otherwise lossless and some release of transformers applies the setting. "
    "A note for families such as BERT and T5, and for a transcriber.",
    affects=Use.DECODE,
)
KINDS = (CASED_LOWERCASED, ACCENTS_STRIPPED, UNCASED_NOT_LOWERCASED, UNCASED, SPACE_CLEAN_UP, *LENGTH_KINDS)


@check("settings", group="catalogue", kinds=KINDS)
def settings(audit: Audit) -> Iterator[Finding]:
    """Casing, space clean-up and the length limit fit the model.

    These settings are easily copied from another model, and nothing complains when they are wrong. The vocabulary shows
    whether training kept capitals and accents, and `config.json` how many positions the model has. The lengths in
    `sentence_bert_config.json` and `generation_config.json` must fit those too.
    """
    alphabet = audit.vocab.alphabet
    yield from (in_encoding(audit, finding) for finding in _casing(audit, alphabet))
    yield from _clean_up(audit, alphabet)
    yield from length_limit(audit)
    yield from other_lengths(audit)


def _words(audit: Audit, alphabet: Alphabet) -> list[str]:
    """An even sample of the pieces that are made of letters, without their marks."""
    pieces = [*alphabet.vocabulary]
    added = {token.text for token in audit.added}
    sample = (piece for piece in pieces[:: len(pieces) // SAMPLE + 1] if piece not in added)
    words = (match[1] for piece in sample if (match := WORD.fullmatch(piece)))
    return [word for word in words if word.isascii() or not alphabet.is_byte_level]


def _casing(audit: Audit, alphabet: Alphabet) -> Iterator[Finding]:
    words = _words(audit, alphabet)
    if len(words) < FEWEST_WORDS or alphabet.is_ctc:
        return
    capitalized = [word for word in words if word.isascii() and word != word.lower()]
    accented = [word for word in words if re.search("[àáâäçèéêíñóôöúü]", word)]
    is_cased, is_accented = (len(each) > TRAINED_SHARE * len(words) for each in (capitalized, accented))
    titles = (word for word in capitalized if word.istitle() and len(word) > 3)
    word = next(titles, capitalized[0]) if is_cased else "The"
    lowers = _folds(audit, alphabet, word, word.lower(), LOWERCASE)
    if lowers and is_cased and not _is_image_tower(audit):
        setting, fix, at = _folding_setting(audit, alphabet, LOWERCASE)
        yield CASED_LOWERCASED(
            f"Text is lower-cased by {setting}, but {len(capitalized) / len(words):.0%} of the vocabulary's words have "
            "capitals, so the model gets other ids than in training for names and the start of each sentence.",
            fix=fix,
            subjects=[setting],
            at=at,
            witness=_round_trip(audit, word),
        )
    elif is_accented and _folds(audit, alphabet, "café", "cafe", STRIP_ACCENTS):
        setting, fix, at = _folding_setting(audit, alphabet, STRIP_ACCENTS)
        yield ACCENTS_STRIPPED(
            f"Accents are stripped from text, but {len(accented) / len(words):.0%} of known words have them, "
            "so the model gets other ids than in training for such words.",
            fix=fix,
            subjects=[setting],
            at=at,
            witness=_round_trip(audit, "café"),
            stands_at=[causes.ACCENTS_STRIPPED],
        )
    elif lowers:
        why = "image models are trained on such captions" if is_cased else "the vocabulary has no capitalized words"
        yield UNCASED(
            f"Text is lower-cased, by design: {why}.",
            subjects=[LOWERCASE.key],
            at=_folding_setting(audit, alphabet, LOWERCASE)[2],
            witness=_round_trip(audit, word),
        )
    elif not is_cased and not alphabet.has_bytes and _capitals_are_unknown(audit, alphabet):
        yield UNCASED_NOT_LOWERCASED(
            "The vocabulary has no capitals but text is not lower-cased, so words with one become the unknown token.",
            fix=f"Lower-case text in the normalizer of {audit.declared.base_file}." if audit.library else "",
            subjects=[LOWERCASE.key],
            at=_place(audit, alphabet, LOWERCASE.key),
            witness=_round_trip(audit, word),
        )


def _is_image_tower(audit: Audit) -> bool:
    """SigLIP's classes lower-case whatever vocabulary they are given, and may be published without the model."""
    named = (class_name(audit) or "").lower().startswith("siglip")
    return named or (Use.SEE in audit.uses and Use.DECODE not in audit.uses)


def _folds(audit: Audit, alphabet: Alphabet, word: str, plain: str, folding: Folding) -> bool:
    """Whether both words get the same ids. A class may ignore what the files declare, so running it decides."""
    if not (tokenizer := audit.loaded):
        return _bert_setting(audit, alphabet, folding) is True or alphabet.has_step("normalizer", folding.step)
    back, plain_back = tokenizer.roundtrip([word, plain], may_fail=True)
    if not isinstance(back, str) or back != plain_back:
        return False
    # Two unknown tokens are equal too, so the plain word must come back, or the word must lose a token that it has.
    return back.strip() == plain or (word in tokenizer.vocabulary and word not in back)


def _bert_setting(audit: Audit, alphabet: Alphabet, folding: Folding) -> object:
    """BERT's classes put the config's value in place of the file's. Most others ignore the config's."""
    steps = [step for step in alphabet.steps("normalizer") if step.get("type") == "BertNormalizer"]
    # Where no class is named, or the repository has its own, nothing tells what the key does.
    is_bert = audit.declared.base_file == "vocab.txt" and class_name(audit) and not audit.code.reference
    if (steps or is_bert) and folding.key in audit.files.json(TOKENIZER_CONFIG):
        return audit.files.get(TOKENIZER_CONFIG, folding.key)
    return steps[0].get(folding.flag) if steps else None


def _capitals_are_unknown(audit: Audit, alphabet: Alphabet) -> bool:
    if not (tokenizer := audit.loaded):
        return "T" not in alphabet.vocabulary and _bert_setting(audit, alphabet, LOWERCASE) is False
    unk = tokenizer.roles.get("unk_token")
    upper, lower = tokenizer.encode(["The", "the"])
    return bool(unk and isinstance(upper, list) and isinstance(lower, list) and unk.id in {*upper} - {*lower})


def _folding_setting(audit: Audit, alphabet: Alphabet, folding: Folding) -> tuple[str, str, Location | None]:
    """The setting that folds text, how to turn it off, and where it is."""
    key, flag, step = folding
    if remedy := audit.library_remedy:
        return str(audit.library), *remedy
    if (tokenizer := audit.loaded) and tokenizer.is_repository_code and not audit.files.get(TOKENIZER_CONFIG, key):
        return tokenizer.class_name, f"Make {tokenizer.class_name} leave the text as it is.", audit.code.location
    if alphabet.has_step("normalizer", step) and not audit.files.get(TOKENIZER_CONFIG, key):
        fix = f"Remove the {step} step from the normalizer of {TOKENIZER_FILE}."
        return f"the normalizer's {step} step", fix, alphabet.locate("normalizer")
    if audit.library:
        return flag, f'Set "{flag}": false in the normalizer of {TOKENIZER_FILE}.', alphabet.locate("normalizer")
    fix = (
        f'Set "{key}": false in {TOKENIZER_CONFIG}, and "{flag}": false in the normalizer of {TOKENIZER_FILE} if it '
        "has that key."
    )
    return key, fix, _place(audit, alphabet, key)


def _place(audit: Audit, alphabet: Alphabet, key: str) -> Location | None:
    return (
        audit.files.locate(TOKENIZER_CONFIG, key) if TOKENIZER_CONFIG in audit.files else alphabet.locate("normalizer")
    )


def _round_trip(audit: Audit, text: str) -> Witness | None:
    return show(text, tokenizer.path.bare, decode=True) if (tokenizer := audit.loaded) else None


def _clean_up(audit: Audit, alphabet: Alphabet) -> Iterator[Finding]:
    tokenizer = audit.loaded
    is_on = tokenizer and tokenizer.settings.get(CLEAN_UP)
    applies = bool(tokenizer and is_on and "a, b" in str(tokenizer.roundtrip([SPACED], may_fail=True)[0]))
    # transformers 5 spares a BPE model of `tokenizers`. Any other class that ignores the key does so in every release.
    is_spared = alphabet.has_bytes and alphabet.model.get("type", "BPE" * ("merges" in alphabet.model)) == "BPE"
    if not applies and not (audit.files.get(TOKENIZER_CONFIG, CLEAN_UP) and (is_spared or not tokenizer)):
        return
    # A vocabulary that marks the ends of words, as CLIP's does, has lost the spacing before it decodes.
    harms = alphabet.has_bytes and "a</w>" not in alphabet.vocabulary
    if harms and not tokenizer and audit.code.reference:  # Such a class often decodes in its own way.
        return
    usual = "in a transcript" if harms else "in this family"
    harms = harms and Use.TRANSCRIBE not in audit.uses
    message = f"{CLEAN_UP} deletes spaces from decoded text: {SPACED!r} becomes 'a, b'"
    message += ", which changes code and what the model wrote." if harms else f", as usual {usual}."
    if tokenizer and not applies:
        message += f" transformers {audit.transformers_version} ignores it here, but transformers 4 applies it."
    yield SPACE_CLEAN_UP(
        message,
        fix="" if harms else f'Set "{CLEAN_UP}": false in {TOKENIZER_CONFIG}, if spacing matters.',
        severity=Severity.WARNING if harms else Severity.NOTE,
        subjects=[CLEAN_UP],
        at=audit.files.locate(TOKENIZER_CONFIG, CLEAN_UP) if TOKENIZER_CONFIG in audit.files else None,
        witness=_round_trip(audit, SPACED) if applies else None,
        edits=[Edit(TOKENIZER_CONFIG, (CLEAN_UP,), False)],
    )
