"""Whether the files name a class of transformers, and hold what that class reads."""

from collections.abc import Iterator
from dataclasses import dataclass

from tokaudit import Audit, Location, listed
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

_GENERIC = ("PreTrainedTokenizer", "TokenizersBackend")
_PLAIN = ("vocab.txt", "vocab.json")
_BPE = ("vocab.json", "merges.txt")
_WITH_PIECES = ("vocab.json", "sentencepiece.bpe.model")
NEEDED = {
    "MarianTokenizer": ("source.spm", "target.spm", "vocab.json"),
    "FSMTTokenizer": ("vocab-src.json", "vocab-tgt.json", "merges.txt"),
    "BartphoTokenizer": ("sentencepiece.bpe.model", "dict.txt"),
    "SpeechT5Tokenizer": ("spm_char.model",),
    "RoCBertTokenizer": ("vocab.txt", "word_shape.json", "word_pronunciation.json"),
    **dict.fromkeys(("M2M100Tokenizer", "Speech2TextTokenizer"), _WITH_PIECES),
    **dict.fromkeys(("BertweetTokenizer", "PhobertTokenizer"), ("vocab.txt", "bpe.codes")),
    **dict.fromkeys(("BioGptTokenizer", "CTRLTokenizer", "FlaubertTokenizer", "XLMTokenizer"), _BPE),
    **dict.fromkeys(("Wav2Vec2CTCTokenizer", "VitsTokenizer", "MgpstrTokenizer"), ("vocab.json",)),
    **dict.fromkeys(("EsmTokenizer", "TapasTokenizer"), ("vocab.txt",)),
    **dict.fromkeys(("BertGenerationTokenizer", "GPTSw3Tokenizer"), ("spiece.model",)),
}
"""The classes that cannot read tokenizer.json, and the files that they read instead."""
_DOES_MORE = ("Wav2Vec2CTC", "Vits", "Mgpstr", "Tapas", "RoCBert")
"""Those of them whose decoding or inputs the plain class would lose."""


@dataclass(frozen=True)
class Cause:
    """Why a tokenizer does not load, in the terms of its own files."""

    what: str
    """A clause, to which ", so the tokenizer does not load" can be joined."""
    fix: str
    at: Location


def class_name(audit: Audit) -> str | None:
    """The class that the files name, else the type of model, which implies one."""
    if named := audit.declared.tokenizer_class:
        return named[0].removesuffix("Fast")
    return audit.model.type or None


def class_causes(audit: Audit, found_no_file: bool = False) -> Iterator[Cause]:
    """`found_no_file` says that a load has ended in the generic class, with nothing for it to read."""
    if audit.code.reference:
        return
    name, file = class_name(audit), audit.declared.base_file
    if lacking := [each for each in NEEDED.get(name or "", ()) if each not in audit.files]:
        what = f"{name} reads {listed(lacking)}, which the repository lacks"
        fix = f"Add {listed(lacking)}, under exactly {'that name' if len(lacking) == 1 else 'those names'}"
        can_swap = TOKENIZER_FILE in audit.files and not str(name).startswith(_DOES_MORE)
        other = f', or set "tokenizer_class" to "PreTrainedTokenizerFast", which reads {TOKENIZER_FILE}' * can_swap
        yield Cause(what, f"{fix}{other}.", audit.class_setting or Location(TOKENIZER_CONFIG))
    elif file in _PLAIN and TOKENIZER_FILE not in audit.files and (found_no_file or name is None or name in _GENERIC):
        yield _no_reader(audit, file, name)


def _no_reader(audit: Audit, file: str, name: str | None) -> Cause:
    if name:
        what = f"transformers has no class for {name} that reads {file}, and there is no {TOKENIZER_FILE}"
    else:
        what = (
            f"no tokenizer_class in {TOKENIZER_CONFIG} and no model_type in config.json says which class reads {file}"
        )
    is_bert = file == "vocab.txt" and {"[CLS]", "[SEP]", "[UNK]"} <= audit.declared.base.keys()
    reader = '"BertTokenizer"' if is_bert else f"the class that wrote {file}"
    fix = f'Set "tokenizer_class" to {reader} in {TOKENIZER_CONFIG}, or add a {TOKENIZER_FILE}.'
    if is_bert and audit.files.get(TOKENIZER_CONFIG, "do_lower_case") is not False and _is_cased(audit):
        fix = (
            f'Set "tokenizer_class" to {reader} and "do_lower_case" to false in {TOKENIZER_CONFIG}, or add a '
            f"{TOKENIZER_FILE}. "
            f"Otherwise that class lower-cases text, and never finds the tokens of {file} that have capitals."
        )
    return Cause(
        what, fix, audit.class_setting or Location(TOKENIZER_CONFIG if TOKENIZER_CONFIG in audit.files else file)
    )


def _is_cased(audit: Audit) -> bool:
    """An uncased vocabulary has capitals too, in its markers and in a few strays."""
    words = [piece for piece in audit.declared.base if piece.lower() != piece.upper() and piece[0] not in "[<"]
    return sum(word != word.lower() for word in words) * 20 > len(words)
