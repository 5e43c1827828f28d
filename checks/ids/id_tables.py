"""Compares the files that map tokens to ids: vocabularies, merges, added tokens and the post-processor."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest
from math import inf

from tokaudit import Audit, Cause, Edit, Finding, Kind, Location, Severity, Witness, counted, listed, show
from tokaudit.catalog import causes
from tokaudit.compare.loaders import IDLE_UNK, idle_unk
from tokaudit.facts.vocab import Vocab
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

from .post_processor import WrittenId, written_ids

ADDED = "added_tokens.json"
KEEP_ONE = (
    "Keep the file that the model was trained with and delete the other, then load the tokenizer and save it, so that "
    "every file is written from the same table."
)
LOADED = "the loaded tokenizer"

VOCABULARIES_DIFFER = Kind(
    "vocabularies-differ",
    Severity.ERROR,
    "A token has different ids in two vocabulary files, so some programs give the model wrong ids.",
    KEEP_ONE,
    detail="A note where `loader-parity` shows the same tokens, or only an unknown token that no text gets has moved.",
)
TOKENS_DIFFER = Kind(
    "tokens-differ",
    Severity.ERROR,
    "One vocabulary file lacks tokens of another, so a text's ids depend on which one a program reads.",
    KEEP_ONE,
    detail="An error where it gives their ids to other tokens, and otherwise a warning.",
)
MERGES_DIFFER = Kind(
    "merges-differ",
    Severity.ERROR,
    "merges.txt and tokenizer.json have different merges, or another order, so a text's ids depend on the program.",
    KEEP_ONE,
)
ADDED_IDS_DIFFER = Kind(
    "added-ids-differ",
    Severity.ERROR,
    "The files disagree on an added token's id, so some programs give the model the wrong token.",
    "Give each token the id that the model was trained with, in every table and with no gaps.",
    detail="The tables of added tokens are compared with each other, with the vocabulary, and with the ids that "
    "loading gives. A note where all those ids lie past the embedding table, which `id-range` reports.",
)
ADDED_TOKEN_MISSING = Kind(
    "added-token-missing",
    Severity.WARNING,
    "One table of added tokens lacks a token of another, so a program that reads only that one cuts it into pieces.",
    "List the same added tokens in every table.",
    detail="A note where only added_tokens.json lacks it, since loaders prefer the table in tokenizer_config.json.",
)
POST_PROCESSOR_ID = Kind(
    "post-processor-id",
    Severity.ERROR,
    "The post-processor or the saved padding writes a token with another id than its own, so the model gets "
    "a wrong one.",
    "Use the vocabulary's tokens and ids there.",
)
KINDS = (VOCABULARIES_DIFFER, TOKENS_DIFFER, MERGES_DIFFER, ADDED_IDS_DIFFER, ADDED_TOKEN_MISSING, POST_PROCESSOR_ID)


def vocabulary_files(audit: Audit) -> Iterator[Finding]:
    declared = audit.declared
    files = list(declared.vocabularies)
    if "vocab.json" in files:  # It holds the ids, and a SentencePiece model beside it only cuts the text.
        files = [file for file in files if file != declared.sentencepiece_file]
    for second in files[1:]:
        ours, theirs = declared.vocabularies[files[0]], declared.vocabularies[second]
        if ours == theirs:
            continue
        shift = _shift(ours, theirs) if second == declared.sentencepiece_file else 0
        exempt = set(declared.sentencepiece_controls if shift else ())
        odd = {text: id + shift for text, id in theirs.items() if ours.get(text) != id + shift and text not in exempt}
        if moved := {text: id for text, id in odd.items() if text in ours}:
            yield _moved(audit, files[0], second, moved)
        else:
            yield from _unshared(audit, files[0], second, odd, shift, exempt)


def _shift(ours: dict[str, int], pieces: dict[str, int]) -> int:
    """fairseq's models put their own control tokens first, and shift every piece of the SentencePiece model."""
    sample = islice(pieces.items(), 0, None, len(pieces) // 1000 + 1)
    shifts = Counter(ours[text] - id for text, id in sample if text in ours)
    return shifts.most_common(1)[0][0] if shifts else 0


def _moved(audit: Audit, first: str, second: str, moved: dict[str, int]) -> Finding:
    """`moved` has the ids that the second file gives."""
    ours, theirs, texts = audit.declared.vocabularies[first], audit.declared.vocabularies[second], list(moved)
    is_idle = _is_idle_unk(audit, texts, (first, second))
    harm = IDLE_UNK if is_idle else "so the model gets wrong ids from programs that read one of them"
    return VOCABULARIES_DIFFER(
        f"{counted(len(texts), 'token has', 'tokens have')} one id in {first} and another in {second}, {harm}: "
        f"{listed(f'{text} ({ours[text]} and {id})' for text, id in moved.items())}.",
        severity=Severity.NOTE if is_idle else Severity.ERROR,
        subjects=texts,
        at=_entry(audit, second, texts[0], theirs[texts[0]]),
        also=[_entry(audit, first, texts[0], ours[texts[0]])],
        follows=[causes.moved_ids(file, texts) for file in (first, second)],
    )


def _unshared(
    audit: Audit, first: str, second: str, only_second: dict[str, int], shift: int, exempt: set[str]
) -> Iterator[Finding]:
    """Added tokens take over spare slots, and a class appends its own after a SentencePiece model's pieces."""
    declared = audit.declared
    ours, theirs = declared.vocabularies[first], declared.vocabularies[second]
    added = [token for table in declared.added.values() for token in table]
    exempt, added_ids = exempt | {token.text for token in added}, {token.id for token in added}

    def unexplained(table: dict[str, int]) -> dict[str, int]:
        return {text: id for text, id in table.items() if text not in exempt and id not in added_ids}

    extra, is_model = unexplained(only_second), second == declared.sentencepiece_file
    if is_model and not extra:
        return
    end = len(theirs) + shift if is_model else inf
    lacking = unexplained({text: id for text, id in ours.items() if text not in theirs and id < end})
    if sides := [(file, tokens) for file, tokens in ((first, lacking), (second, extra)) if tokens]:
        file, tokens = sides[0]
        yield TOKENS_DIFFER(
            f"{first} and {second} hold different tokens, so a text's ids depend on which one a program reads: "
            f"{'; '.join(f'only {name} has {listed(texts)}' for name, texts in sides)}.",
            severity=Severity.ERROR if {*extra.values()} & {*lacking.values()} else Severity.WARNING,
            subjects=[*lacking, *extra],
            at=Location(second),
            also=[_entry(audit, file, *min(tokens.items()))],
        )


def _is_idle_unk(audit: Audit, moved: list[str], files: tuple[str, str]) -> bool:
    if len(moved) > 1 or not (tokenizer := audit.loaded):
        return False
    return any(moved == [idle_unk(tokenizer, other)] for other in audit.others.values() if other.file in files)


def _entry(audit: Audit, file: str, text: str, id: int) -> Location:
    if file == TOKENIZER_FILE:
        is_list = isinstance(audit.files.get(TOKENIZER_FILE, "model", "vocab"), list)
        return audit.files.locate(TOKENIZER_FILE, "model", "vocab", id if is_list else text)
    if file == "vocab.json":
        return audit.files.locate(file, text)
    return Location(file, id + 1 if file == "vocab.txt" else None)


def merges(audit: Audit) -> Iterator[Finding]:
    files, rules = audit.files, audit.files.get(TOKENIZER_FILE, "model", "merges")
    if "merges.txt" not in files or not isinstance(rules, list) or files.problem("merges.txt"):
        return
    lines = files.text("merges.txt").replace("\r\n", "\n").rstrip("\n").split("\n")
    header = int(lines[0].startswith("#version"))
    ours = [f"{rule[0]} {rule[1]}" if type(rule) is list and len(rule) == 2 else str(rule) for rule in rules]
    if ours == (theirs := lines[header:]) or "bpe.codes" in files or theirs == [""]:
        return
    theirs = [" ".join(line.split(" ")[:2]) for line in theirs]  # fastBPE's format adds a count.
    for index, (one, other) in enumerate(zip_longest(ours, theirs)):
        if one != other:
            yield MERGES_DIFFER(
                f"{TOKENIZER_FILE} and merges.txt join characters into tokens by different rules, so a text's "
                f"ids depend on which one a program reads: rule {index + 1:,} is {one or 'missing'} in one and "
                f"{other or 'missing'} in the other.",
                subjects=sorted({*ours} ^ {*theirs}) or [one or other],
                at=Location("merges.txt", min(index + header + 1, len(lines))),
                also=[files.locate(TOKENIZER_FILE, "model", "merges", min(index, len(ours) - 1))],
            )
            return


def _claims(audit: Audit) -> list[tuple[str, int, str]]:
    """The text, id and place of each added token, then of the vocabulary's entries that share a text or an id."""
    declared = audit.declared
    claims = [(token.text, token.id, file) for file, table in declared.added.items() for token in table if token.text]
    if declared.base_file == declared.sentencepiece_file:  # A class may renumber it, so its ids prove nothing.
        return claims
    texts, ids = {text for text, _, _ in claims}, {id for _, id, _ in claims}
    where = f"the vocabulary of {TOKENIZER_FILE}" if declared.base_file == TOKENIZER_FILE else str(declared.base_file)
    return claims + [(text, id, where) for text, id in declared.base.items() if id in ids or text in texts]


def added_tables(audit: Audit) -> Iterator[Finding]:
    declared, tokenizer = audit.declared, audit.loaded
    ids_of: dict[str, dict[int, str]] = {}
    texts_of: dict[int, dict[str, str]] = {}
    for text, id, file in _claims(audit):
        ids_of.setdefault(text, {}).setdefault(id, file)
        texts_of.setdefault(id, {}).setdefault(text, file)
    faults = {text: _disagreement(text, places) for text, places in ids_of.items() if len(places) > 1}
    subjects = list(faults)
    for id, holders in texts_of.items():
        # Two holders in one file are a duplicate, which `vocabulary` reports.
        if len({file.removeprefix("the vocabulary of ") for file in holders.values()}) > 1:
            if not holders.keys() & faults.keys():
                faults[str(id)] = _disagreement(f"id {id}", holders)
            subjects += holders
    if faults:
        lead = "The files disagree on the ids of added tokens, so some programs give the model the wrong token"
        fix = f"Give each token the id that the model was trained with in {listed(declared.added)}."
    elif tokenizer:
        now, texts = tokenizer.vocabulary, {token.text for table in declared.added.values() for token in table}
        subjects = [
            text for text, at in ids_of.items() if text and text in texts and text in now and now[text] not in at
        ]
        faults = {text: _disagreement(text, {**ids_of[text], now[text]: LOADED}) for text in subjects}
        lead = "Added tokens get other ids on loading than the files give them, so the model gets the wrong token"
        fix = "Loaders number new tokens in order from the vocabulary's end: fill each gap with a placeholder token."
    if faults:
        yield ADDED_IDS_DIFFER(
            f"{lead}: {listed(faults.values())}.",
            fix=fix,
            subjects=subjects,
            at=_table_entry(audit, subjects, last=True),
            also=[_table_entry(audit, subjects)],
            witness=_witness(audit, subjects[0]),
            edits=_legacy_table_edits(audit, subjects),
            follows=_past_table(audit, subjects),
        )
    yield from _missing(audit, set(subjects))


def _past_table(audit: Audit, texts: list[str]) -> list[Cause]:
    """Which id a token has is of no account while none of them has a row."""
    wanted = set(texts)
    ids = [token.id for table in audit.declared.added.values() for token in table if token.text in wanted]
    ids += [table[text] for table in (audit.vocabulary, audit.declared.base) for text in wanted if text in table]
    return [causes.past_table(texts)] if all(audit.vocab.has_no_row(id) for id in ids) else []


def _legacy_table_edits(audit: Audit, texts: list[str]) -> Iterator[Edit]:
    """added_tokens.json is corrected where both newer tables and the tokenizer agree on another id."""
    tables = {file: {token.text: token.id for token in table} for file, table in audit.declared.added.items()}
    for text in dict.fromkeys(texts):
        id = audit.vocabulary.get(text)
        if id is None or audit.vocab.has_no_row(id):
            continue
        outvoted = all(tables.get(file, {}).get(text) == id for file in (TOKENIZER_FILE, TOKENIZER_CONFIG))
        if outvoted and tables.get(ADDED, {}).get(text, id) != id:
            yield Edit(ADDED, (text,), id)


def _disagreement(what: str, places: dict[int, str] | dict[str, str]) -> str:
    return f"{what} is " + " but ".join(f"{value} in {file}" for value, file in places.items())


def _table_entry(audit: Audit, texts: list[str], last: bool = False) -> Location | None:
    found = [(file, t) for file, table in audit.declared.added.items() for t in table if t.text == texts[0]]
    if not last or not found or found[-1][0] == TOKENIZER_FILE:
        return audit.declared.locate(texts[0])
    file, token = next((pair for pair in found if pair[1].id != found[0][1].id), found[-1])
    keys = ("added_tokens_decoder", str(token.id)) if file == TOKENIZER_CONFIG else (token.text,)
    return audit.files.locate(file, *keys)


def _missing(audit: Audit, reported: set[str]) -> Iterator[Finding]:
    declared = audit.declared
    tables = {file: {token.text for token in table} for file, table in declared.added.items()}
    if declared.base_file == TOKENIZER_FILE:
        tables.setdefault(TOKENIZER_FILE, set())
    everywhere = dict.fromkeys(token.text for table in declared.added.values() for token in table if token.text)
    new = [text for text in everywhere if text not in declared.base and text not in reported]
    gaps = {file: gone for file, table in tables.items() if (gone := [text for text in new if text not in table])}
    if gaps:
        subjects = [text for gone in gaps.values() for text in gone]
        yield ADDED_TOKEN_MISSING(
            f"{'; '.join(f'{file} lacks {listed(gone)}' for file, gone in gaps.items())}, which another file adds, so "
            f"a program that reads only {listed(gaps)} cuts {'it' if len({*subjects}) == 1 else 'them'} into pieces.",
            fix=f"List the same added tokens in {listed(tables)}.",
            severity=Severity.NOTE if [*gaps] == [ADDED] and TOKENIZER_CONFIG in tables else Severity.WARNING,
            subjects=subjects,
            at=declared.locate(subjects[0]),
            witness=_witness(audit, subjects[0]),
            follows=_past_table(audit, subjects),
        )


def post_processor(audit: Audit) -> Iterator[Finding]:
    known = audit.declared.base | {token.text: token.id for token in audit.declared.added.get(TOKENIZER_FILE, ())}
    wrong = [each for each in written_ids(audit) if known and known.get(each.text) != each.id]
    # enable_padding() calls its token [PAD] unless told otherwise, and only the id is used.
    wrong = [each for each in wrong if not each.is_padding or each.text in known]
    if wrong:
        said = (
            f"{each.keys[0]} writes {each.text} as {each.id}, but its id is {known.get(each.text, 'none')}"
            for each in wrong
        )
        yield POST_PROCESSOR_ID(
            f"In {TOKENIZER_FILE}, {listed(said)}, so the model gets a wrong token with every text.",
            fix=f"Use the vocabulary's tokens and ids in {listed(dict.fromkeys(each.keys[0] for each in wrong))}.",
            subjects=[each.text for each in wrong],
            at=audit.files.locate(TOKENIZER_FILE, *wrong[0].keys),
            witness=None if wrong[0].is_padding else _witness(audit, "a", framed=True),
            edits=_post_processor_edits(audit.vocab, wrong),
        )


def _post_processor_edits(vocab: Vocab, wrong: list[WrittenId]) -> Iterator[Edit]:
    for each in wrong:
        if (id := vocab.agreed_id(each.text)) not in (None, each.id):
            yield Edit(TOKENIZER_FILE, (*each.keys, *each.id_keys), id, reframes=not each.is_padding)


def _witness(audit: Audit, text: str, framed: bool = False) -> Witness | None:
    if not (tokenizer := audit.loaded):
        return None
    paths = [each.path for each in (tokenizer, audit.reference) if each]
    return show(text, *(path if framed else path.bare for path in paths))
