"""What to blame, and what to do, where a text does not come back from encoding and decoding."""

from typing import NamedTuple

from tokaudit import Audit, Cause, Edit, Location, Spellings, Tokenizer, Use, listed
from tokaudit.catalog import causes
from tokaudit.facts.alphabet import Alphabet, skeleton
from tokaudit.facts.pieces import byte_piece
from tokaudit.facts.plain_class import PLAIN_CLASSES, use_the_file
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

from .fidelity import decoded_unk

_ENCODING = ("normalizer", "pre_tokenizer")
BYTE_LEVEL_DECODER = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True, "use_regex": True}


class Culprit(NamedTuple):
    name: str
    """A class, a step of the pipeline or a setting."""
    fix: str
    at: Location | None
    affects: Use | None = None
    follows: tuple[Cause, ...] = ()
    edits: tuple[Edit, ...] = ()

    @property
    def only_encodes(self) -> bool:
        """Whether decoding never runs it."""
        return self.name in ("normalizer", "pre_tokenizer", "model")

    @property
    def loss_at_large(self) -> tuple[Cause, ...]:
        """A normalizer has many rules, so two losses that it causes need not be one."""
        has_rules = self.name in ("normalizer", "pre_tokenizer")
        return () if has_rules else (causes.lossy_step(self.name, in_decoding=self.affects is Use.DECODE),)

    @property
    def loss_in_decoding(self) -> tuple[Cause, ...]:
        return () if self.only_encodes else (causes.DECODING_LOSES_TEXT,)


def culprit(audit: Audit, alphabet: Alphabet, text: str, ids_are_right: bool) -> Culprit:
    """Where the ids are right, only a model that decodes is harmed."""
    found = _loader(audit, alphabet, text) or (_decoder(alphabet) if ids_are_right else _encoder(audit, alphabet, text))
    return found._replace(affects=Use.DECODE) if ids_are_right else found


def class_culprit(audit: Audit, alphabet: Alphabet, text: str) -> Culprit | None:
    """A class that gives a text other ids than tokenizer.json, which does the text no harm."""
    if not (reference := audit.reference):
        return None
    tokenizer = audit.tokenizer
    differs = reference.path.bare.encode([text], may_fail=True) != tokenizer.path.bare.encode([text], may_fail=True)
    if not alphabet.is_imposed and not (differs and _keeps(reference, text)):
        return None
    if tokenizer.is_repository_code:
        fix, at = f"Make {tokenizer.class_name} encode text as {TOKENIZER_FILE} does.", audit.code.location
    else:
        fix = f"{tokenizer.class_name} departs from {TOKENIZER_FILE} here: {use_the_file(audit)}."
        at = audit.class_setting
    return Culprit(
        tokenizer.class_name, fix, at or alphabet.locate(), follows=(causes.encodes_otherwise(TOKENIZER_FILE),)
    )


def _keeps(reference: Tokenizer, text: str) -> bool:
    (back,) = reference.roundtrip([text], may_fail=True)
    if not isinstance(back, str) or reference.is_byte_level or "<0x80>" in reference.vocabulary:
        return back == text
    return skeleton(back) in (skeleton(text), skeleton(decoded_unk(reference)) or None)


def _loader(audit: Audit, alphabet: Alphabet, text: str) -> Culprit | None:
    """The library or the class, where no step of tokenizer.json is at fault."""
    tokenizer = audit.tokenizer
    name = tokenizer.class_name
    if remedy := audit.library_remedy:
        return Culprit(name, *remedy)
    if departing := class_culprit(audit, alphabet, text):
        return departing
    if tokenizer.is_repository_code:
        fix = f"Make {name} keep every character when it encodes, and join bytes before it decodes them."
        return Culprit(name, fix, audit.code.location)
    at = audit.class_setting or alphabet.locate()
    if (reference := audit.reference) and reference.roundtrip([text], may_fail=True) == [text]:
        return Culprit(name, f"{TOKENIZER_FILE} keeps this text and {name} does not: {use_the_file(audit)}.", at)
    if TOKENIZER_FILE not in audit.files and not alphabet.missing_bytes:
        return Culprit(name, f"Check that {name} and its settings in {TOKENIZER_CONFIG} are those of training.", at)
    return None


def _decoder(alphabet: Alphabet) -> Culprit:
    wanted = "a decoder that undoes `pre_tokenizer`"
    if alphabet.has_bytes:
        wanted = "a `ByteLevel` decoder" if alphabet.is_byte_level else "a decoder with `ByteFallback` and `Fuse`"
    fix = f"The ids are right and decoding is not: use {wanted}, with no step that rewrites text."
    is_absent = alphabet.is_byte_level and not alphabet.steps("decoder")
    edits = (Edit(TOKENIZER_FILE, ("decoder",), BYTE_LEVEL_DECODER),) if is_absent else ()
    return Culprit("decoder", fix, alphabet.locate("decoder"), edits=edits)


def _encoder(audit: Audit, alphabet: Alphabet, text: str) -> Culprit:
    tokenizer = audit.tokenizer
    is_byte_level = alphabet.is_byte_level
    if is_byte_level and alphabet.pipeline and not any(alphabet.has_step(each, "ByteLevel") for each in _ENCODING):
        fix = f"The vocabulary spells bytes, so {TOKENIZER_FILE} needs a ByteLevel `pre_tokenizer` and `decoder`."
        return Culprit("pre_tokenizer", fix, alphabet.locate("pre_tokenizer"))
    if alphabet.has_bytes:
        pieces = {f"0x{byte:02X}": byte_piece(byte, is_byte_level) for byte in sorted(text.encode())}
        if absent := [name for name, piece in pieces.items() if piece not in alphabet.vocabulary]:
            fix = f"Give every byte a token: the vocabulary lacks {listed(absent)}."
            return Culprit(
                "vocab",
                fix,
                alphabet.locate("model", "vocab"),
                follows=(causes.missing_bytes(audit.declared.base_file),),
            )
        if not is_byte_level and not alphabet.model.get("byte_fallback") and not {*text} <= alphabet.characters:
            return _byte_fallback(audit, alphabet)
    elif (alphabet.missing_unk or not decoded_unk(tokenizer)) and not {*text} <= alphabet.characters:
        fix = "Give the model an `unk_token` or byte fallback, so that nothing is dropped unseen."
        return Culprit("model", fix, alphabet.locate("model"), follows=(causes.NO_UNKNOWN_TOKEN,))
    stage = "normalizer" if alphabet.steps("normalizer") else "pre_tokenizer"
    if words := _cutting_words(audit, text):
        fix = f"The added token {words[0]!r} cuts the text in two, and each part is then treated as a text of its own. "
        fix += "Unless the model was trained that way, list it only in the vocabulary, and not as an added token."
        return Culprit(stage, fix, alphabet.locate("added_tokens"))
    if TOKENIZER_FILE in audit.files and not audit.files.get(TOKENIZER_FILE, stage):
        fix = f"{tokenizer.class_name} changes the text with a `{stage}` of its own, which {TOKENIZER_FILE} lacks. "
        return Culprit(
            stage, f"{fix}Check its settings in {TOKENIZER_CONFIG} against those of training.", alphabet.locate()
        )
    fix = f"The text is changed before it becomes ids: look for the rule in `{stage}`, and remove it"
    return Culprit(stage, f"{fix} unless the model was trained with it.", alphabet.locate(stage))


def _cutting_words(audit: Audit, text: str) -> list[str]:
    """The added tokens in a text, if the stretches between them come back by themselves."""
    added = Spellings(token.text for token in audit.added)
    parts = [part.strip() for part in added.split(text)]
    return added.within(text) if audit.tokenizer.roundtrip(parts, may_fail=True) == parts else []


def _byte_fallback(audit: Audit, alphabet: Alphabet) -> Culprit:
    tokenizer = audit.tokenizer
    keys, decodes = ("model", "byte_fallback"), alphabet.has_step("decoder", "ByteFallback")
    fix = (
        'The vocabulary has byte tokens and nothing uses them: set "byte_fallback": true under "model" in '
        f"{TOKENIZER_FILE}"
    )
    if not decodes:
        fix += ", and put a `ByteFallback` step first in a `Sequence` decoder"
    if tokenizer.class_name not in PLAIN_CLASSES:
        fix += f". {tokenizer.class_name} builds its own model and may drop that, so also {use_the_file(audit)}"
    edits = (Edit(TOKENIZER_FILE, keys, True),) if decodes and tokenizer.class_name in PLAIN_CLASSES else ()
    return Culprit(keys[-1], f"{fix}.", alphabet.locate(*keys), edits=edits)
