import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from tokaudit import Audit, Edit, Finding, Kind, Location, Severity, Skip, check, counted, listed, show
from tokaudit.catalog import causes
from tokaudit.facts.alphabet import Alphabet
from tokaudit.facts.labels import FOR_TRANSCRIBERS, in_encoding
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

from .culprit import class_culprit
from .reachability import KINDS as REACHABILITY_KINDS
from .reachability import reachability

UNCOMMON = "ᚠᏣ𐐷ஔ☃"
UNK_NAME = re.compile(r"[<\[]\|?unk(?:nown)?\|?[>\]]", re.IGNORECASE)

SHARED_ID = Kind(
    "shared-id",
    Severity.ERROR,
    "Two tokens have one id, so the model cannot tell them apart and one decodes as the other.",
    "Give each token the id that it had in training, and a new token an id of its own.",
)
DUPLICATE_TOKEN = Kind(
    "duplicate-token",
    Severity.WARNING,
    "A token is listed twice, so one of its ids is never used.",
    "Restore the token that the repeat replaced, or rename it to a placeholder. Deleting it shifts later ids.",
)
ID_HOLE = Kind(
    "id-hole",
    Severity.WARNING,
    "Ids below the highest have no token, so `len(tokenizer)` is too small to size the model.",
    "Restore the tokens that had these ids, or give each id a placeholder token.",
    detail="A note for a speech model's table of letters or phonemes, which is often a subset of a larger one.",
)
MISSING_BYTE = Kind(
    "missing-byte",
    Severity.ERROR,
    "A vocabulary of bytes lacks some, so the characters that need them are lost from the text.",
    "Give each byte a token and an embedding row.",
    detail="A warning where only control characters need them, and a note where only unassigned or private ones do.",
)
MISSING_UNK = Kind(
    "missing-unk",
    Severity.ERROR,
    "A vocabulary without bytes has no unknown token, so a new character raises or vanishes.",
    "Name the vocabulary's unknown token as the `unk_token`. If it has none, put one in first.",
    detail="A note for a speech model's table of letters or phonemes that sets none, and so drops other characters. "
    + FOR_TRANSCRIBERS,
)
WRONG_PREFIX = Kind(
    "wrong-prefix",
    Severity.ERROR,
    "WordPiece continues words with a prefix that no token has, so words of several pieces become the unknown token.",
    f'Set "continuing_subword_prefix": "##" under "model" in {TOKENIZER_FILE}.',
)
KINDS = (SHARED_ID, DUPLICATE_TOKEN, ID_HOLE, MISSING_BYTE, MISSING_UNK, WRONG_PREFIX, *REACHABILITY_KINDS)


@check("vocabulary", group="catalogue", kinds=KINDS)
def vocabulary(audit: Audit) -> Iterator[Finding]:
    """The vocabulary is whole, and text can reach its tokens.

    A vocabulary that was edited, pruned or converted often still loads, and then drops characters or cuts words into
    pieces that the model never saw. Every merge is read. A sample of the tokens, most of them among the commonest, is
    also encoded from its own text; `--deep` encodes them all.
    """
    if not audit.vocabulary:
        if audit.options.static:
            raise Skip("The files list no vocabulary, and --static loads no tokenizer.")
        return
    alphabet = audit.vocab.alphabet
    repeats = _repeats(audit)
    yield from _shared_ids(audit)
    if repeats:
        yield _duplicates(audit, repeats)
    if not audit.declared.is_gguf:  # There a token's place is its id, and `gguf-metadata` reports a repeat.
        yield from _holes(audit, alphabet, repeats)
    yield from (in_encoding(audit, each) for each in _missing_bytes(audit, alphabet))
    yield from (in_encoding(audit, each) for each in (*_missing_unk(audit, alphabet), *_wrong_prefix(audit)))
    yield from reachability(audit, alphabet)


def _shared_ids(audit: Audit) -> Iterator[Finding]:
    declared = audit.declared
    added = declared.added.get(declared.base_file or "", ())
    extra = [token.id for token in {token.text: token for token in added}.values() if token.text not in declared.base]
    if len({*declared.base.values(), *extra}) == len(declared.base) + len(extra):
        return
    table = {token.text: token.id for token in added} | declared.base
    uses = Counter(table.values())
    shared: dict[int, list[str]] = {}
    for piece, id in table.items():
        if uses[id] > 1:
            shared.setdefault(id, []).append(piece)
    pieces = [piece for group in shared.values() for piece in group]
    yield SHARED_ID(
        f"{declared.base_file} gives {counted(len(shared), 'id')} to more than one token, so the model cannot tell "
        f"them apart or decode both: {listed(f'{id} ({listed(map(repr, shared[id]))})' for id in shared)}.",
        subjects=pieces,
        at=declared.locate(pieces[1]),
        also=[declared.locate(pieces[0])],
    )


def _repeats(audit: Audit) -> dict[int, str]:
    """In a file where a token's place is its id: the places of tokens that come again later."""
    files, base, file = audit.files, audit.declared.base, audit.declared.base_file
    if not file or len(base) > max(base.values()):
        return {}
    if file == "vocab.txt":
        rows = files.text(file).replace("\r\n", "\n").removesuffix("\n").split("\n")
    elif isinstance(table := files.get(file, "model", "vocab"), list):
        rows = [str(row[0]) if isinstance(row, list) and row else "" for row in table]
    else:
        rows = [str(each.piece) for each in files.pieces(file)] if file == audit.declared.sentencepiece_file else []
    return {id: piece for id, piece in enumerate(rows) if base.get(piece, id) != id}


def _duplicates(audit: Audit, repeats: dict[int, str]) -> Finding:
    named = listed(f"{piece!r} ({id} and {audit.declared.base[piece]})" for id, piece in repeats.items())
    return DUPLICATE_TOKEN(
        f"{audit.declared.base_file} repeats {counted(len(repeats), 'token')}, so text never gives one of the ids, "
        f"and saving may shift those after it: {named}.",
        subjects=repeats.values(),
        at=audit.declared.locate(next(iter(repeats.values()))),
    )


def _holes(audit: Audit, alphabet: Alphabet, repeats: dict[int, str]) -> Iterator[Finding]:
    declared = audit.declared
    used = {-1, *audit.vocabulary.values(), *declared.base.values(), *repeats}
    # Only a loaded tokenizer or tokenizer.json lists every id: a class may reserve some between the added tokens.
    whole = (audit.loaded or declared.base_file == TOKENIZER_FILE) and not audit.traits.leaves_gaps
    top = max(used) if whole else max(declared.base.values(), default=0)
    if min(used) == -1 and len(used) == max(used) + 2:
        return
    # A class may leave tokens out of get_vocab() and still count them.
    if (tokenizer := audit.loaded) and not tokenizer.pipeline and tokenizer.settings.get("length", 0) > top:
        return
    ids = sorted(id for id in used if -1 <= id <= top)
    gaps = [(low + 1, high - 1) for low, high in pairwise(ids) if high - low > 1] if len(ids) < top + 2 else []
    if not gaps:
        return
    names = [str(first) if first == last else f"{first}-{last}" for first, last in gaps]
    after = next((piece for piece, id in (audit.vocabulary | declared.base).items() if id == gaps[0][1] + 1), "")
    yield ID_HOLE(
        f"{counted(sum(last - first + 1 for first, last in gaps), 'id has', 'ids have')} no token though higher ids "
        f"do, so len(tokenizer) is too small to size the model, and a new token may get an id in use: {listed(names)}.",
        severity=Severity.NOTE if alphabet.is_label_set else Severity.WARNING,
        subjects=names,
        at=declared.locate(after) or alphabet.locate("model", "vocab"),
        stands_at=[causes.ID_HOLES],
    )


def _missing_bytes(audit: Audit, alphabet: Alphabet) -> Iterator[Finding]:
    texts = [f"a{character}b" for character in alphabet.unspellable()]
    if not texts:
        return
    assigned = [text for text in texts if unicodedata.category(text[1]) not in ("Cn", "Co")]
    text = next(filter(audit.is_ordinary, texts), (assigned or texts)[0])
    ordinary, tokenizer = audit.is_ordinary(text), audit.loaded
    cause = class_culprit(audit, alphabet, text) if alphabet.is_imposed else None
    needed = [byte for byte in text[1].encode() if byte in alphabet.missing_bytes]
    names = [f"0x{byte:02X}" for byte in dict.fromkeys([*needed, *sorted(alphabet.missing_bytes)])]
    spelling = "as `ByteLevel.alphabet()` spells it" if alphabet.is_byte_level else f"such as <{names[0]}>"
    fix = f"Give each byte a token ({spelling}) at a new id, and a row, or clean such characters out before encoding."
    yield MISSING_BYTE(
        f"{counted(len(names), 'byte has', 'bytes have')} no token, so {'' if ordinary else 'rare '}characters such as "
        f"{text[1]!r} (U+{ord(text[1]):04X}) are lost from the text: {listed(names)}.",
        fix=cause.fix if cause else fix,
        severity=Severity.ERROR if ordinary else Severity.WARNING if assigned else Severity.NOTE,
        subjects=sorted(names),
        at=alphabet.locate("model", "vocab"),
        witness=show(text, tokenizer.path.bare, decode=True) if tokenizer else None,
        script="" if tokenizer else _bytes_script(audit, alphabet),
        stands_at=[causes.missing_bytes(audit.declared.base_file)],
        follows=[
            causes.gguf_key(audit.declared.base_file or TOKENIZER_FILE, "tokens"),
            *(cause.follows if cause else ()),
        ],
    )


def _bytes_script(audit: Audit, alphabet: Alphabet) -> str:
    """A snippet that prints the single bytes of a JSON vocabulary, in place of the whole of it."""
    way = {TOKENIZER_FILE: "['model']['vocab']", "vocab.json": ""}.get(file := audit.declared.base_file or "")
    kept = "len(piece) == 1" if alphabet.is_byte_level else "piece.startswith('<0x')"
    table = f"dict(json.loads((folder / {file!r}).read_bytes()){way})"
    return "" if way is None else f"import json\nprint(sorted(piece for piece in {table} if {kept}))"


def _wrong_prefix(audit: Audit) -> Iterator[Finding]:
    keys, base = ("model", "continuing_subword_prefix"), audit.declared.base
    prefix = audit.files.get(TOKENIZER_FILE, *keys)
    if audit.files.get(TOKENIZER_FILE, "model", "type") != "WordPiece" or not isinstance(prefix, str):
        return
    inner = [piece for piece in base if piece.startswith("##") and piece[2:].isalnum()]
    if inner and not any(piece.startswith(prefix) and piece[len(prefix) :].isalnum() for piece in base):
        word = next((piece for piece in base if piece.isalpha() and piece.isascii()), "") + inner[-1][2:]
        yield WRONG_PREFIX(
            f"{TOKENIZER_FILE} looks for the rest of a word under the prefix {prefix!r}, but the vocabulary marks "
            "it with '##', so every word of several pieces becomes the unknown token.",
            subjects=[keys[-1]],
            at=audit.files.locate(TOKENIZER_FILE, *keys),
            witness=show(word, reference.path.bare, decode=True) if (reference := audit.reference) else None,
            edits=[Edit(TOKENIZER_FILE, keys, "##")],
            stands_at=[causes.WRONG_WORD_PREFIX],
        )


def _missing_unk(audit: Audit, alphabet: Alphabet) -> Iterator[Finding]:
    if not alphabet.missing_unk:
        return
    name, at = alphabet.missing_unk
    text = next((character for character in UNCOMMON if character not in alphabet.characters), UNCOMMON)
    # A class may put an unknown token of its own in place of the file's.
    tokenizer = audit.reference or audit.loaded
    what = f"The unknown token {name!r} is not in the vocabulary of" if name else "No unknown token is set in"
    only_drops = not name and alphabet.model.get("type", "BPE") == "BPE"
    yield MISSING_UNK(
        f"{what} {at.file}, so a character that the vocabulary lacks makes encoding raise, or vanishes.",
        fix=_unk_fix(audit, at),
        severity=Severity.NOTE if only_drops and alphabet.is_label_set else Severity.ERROR,
        subjects=[name or "unk_token"],
        at=at,
        witness=show(text, tokenizer.path.bare) if tokenizer else None,
        stands_at=[causes.NO_UNKNOWN_TOKEN],
    )


def _unk_fix(audit: Audit, at: Location) -> str:
    declared = audit.declared
    if not (own := next(filter(UNK_NAME.fullmatch, declared.base), None)):
        key = (
            f"`model.unk_token` of {TOKENIZER_FILE} (`unk_id` for Unigram)"
            if at.file == TOKENIZER_FILE
            else "`unk_token` of the config"
        )
        return f"Put an unknown token in the vocabulary itself, and name it in {key}."
    if at.file != TOKENIZER_FILE:
        files = [file for file, roles in declared.special.items() if "unk_token" in roles]
        return f'The vocabulary has {own}: set "unk_token": "{own}" in {listed(files or [TOKENIZER_CONFIG])}.'
    is_unigram = isinstance(audit.files.get(TOKENIZER_FILE, "model", "vocab"), list)
    setting = f'"unk_id": {declared.base[own]}' if is_unigram else f'"unk_token": "{own}"'
    return f'The vocabulary has {own}: set {setting} under "model" in {TOKENIZER_FILE}.'
