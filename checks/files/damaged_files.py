"""Files that load, though a download or an editor has spoiled them."""

import re
from collections.abc import Iterable, Iterator

from tokaudit import Audit, Edit, Finding, Kind, Location, Severity, Template, Tokenizer
from tokaudit.catalog import causes

from .broken_files import BYTE_ORDER_MARK
from .missing_files import needs_merges

_BOM = "\ufeff"
# Windows-1252 puts letters where Latin-1 has control codes.
_WINDOWS = {ord(letter): byte for byte in range(0x80, 0xA0) if (letter := bytes([byte]).decode("cp1252", "ignore"))}
_NEVER_MISREAD = re.compile(f"[^\0-\xff{''.join(map(chr, _WINDOWS))}]")
SPARE_ROWS, MOST_PADDING = 128, 2048
"""Any table may have the first many rows to spare, and one of a round size up to the second."""
FEWEST_LOST = 32

MOJIBAKE = Kind(
    "mojibake",
    Severity.ERROR,
    "A file was read as Windows-1252 or Latin-1 and saved again, so its tokens or prompts are not the model's.",
    'Restore the file, and open it with encoding="utf-8" in the script that edits it.',
)
CUT_SHORT = Kind(
    "cut-short",
    Severity.ERROR,
    "A list of tokens or merges has lost its end, so text gets other ids than in training.",
    "Compare the file with the original, and restore it.",
    detail="A warning for a vocabulary, since only the size of the model's table shows the loss. A table that is "
    "padded to a round size is healthy.",
)
KINDS = (MOJIBAKE, CUT_SHORT)


def damaged_files(audit: Audit, tokenizer: Tokenizer | None) -> Iterator[Finding]:
    """`tokenizer` is None where none has loaded."""
    for template in audit.declared.templates:
        yield from _spoiled_template(audit, template)
    yield from _misread_tokens(audit)
    yield from _cut_short(audit, tokenizer)
    yield from _merges_cut_short(audit)


def _spoiled_template(audit: Audit, template: Template) -> Iterator[Finding]:
    at = template.location
    name = f"The chat template in {at.file}" if at.keys else at.file
    source = template.source if at.keys else audit.files.text(at.file)

    def edits(mended: str) -> list[Edit]:
        return [] if at.file.endswith(".gguf") else [Edit(at.file, at.keys, mended)]

    if source.startswith(_BOM):
        yield BYTE_ORDER_MARK(
            f"{name} starts with a byte order mark, so every prompt that it renders starts with the stray "
            "character U+FEFF.",
            fix=f"Delete U+FEFF from the start of the template in {at.file}." if at.keys else "",
            subjects=[at.file],
            at=at,
            edits=edits(source.lstrip(_BOM)),
        )
    elif (meant := _meant(source)) and not audit.files.problem(at.file):
        yield _mojibake(name, "prompts have", source.split(), at, edits(meant))


def _misread_tokens(audit: Audit) -> Iterator[Finding]:
    declared = audit.declared
    tokens = {file: [*table] for file, table in declared.vocabularies.items() if file.endswith((".json", ".txt"))}
    for file, added in declared.added.items():
        tokens.setdefault(file, []).extend(token.text for token in added)
    for file, roles in declared.special.items():
        tokens.setdefault(file, []).extend([*roles.values(), *declared.listed_special.get(file, ())])
    for file, texts in tokens.items():
        # A byte-level vocabulary spells "é" as "Ã©" on purpose, and so may a file that lists some of its tokens.
        suspects = (text for text in texts if file == declared.base_file or text not in declared.base)
        if _meant("\n".join(texts)) and not all(map(str.isascii, suspects)):
            yield _mojibake(file, "its tokens have", texts, Location(file))
    if "merges.txt" in audit.files and _meant(merges := audit.files.text("merges.txt")):
        yield _mojibake("merges.txt", "its merges have", merges.split("\n"), Location("merges.txt"))


def _mojibake(name: str, holder: str, texts: Iterable[str], at: Location, edits: Iterable[Edit] = ()) -> Finding:
    wrong = next((text for text in texts if _meant(text)), None)
    example = f"{wrong[:40]!r} for {(_meant(wrong) or '')[:40]!r}" if wrong else "other characters than were meant"
    return MOJIBAKE(
        f"{name} was read in a wrong encoding and saved again, so {holder} {example}.",
        subjects=[at.file],
        at=at,
        edits=edits,
    )


def _meant(text: str) -> str | None:
    """What `text` was before its UTF-8 was misread. One sound character outside ASCII shows that it never was."""
    if text.isascii() or _NEVER_MISREAD.search(text):
        return None
    try:
        return text.translate(_WINDOWS).encode("latin-1").decode()
    except UnicodeError:
        return None


def _cut_short(audit: Audit, tokenizer: Tokenizer | None) -> Iterator[Finding]:
    """JSON that is cut short does not parse. A list of lines does, and only the model's table shows the loss."""
    declared, rows = audit.declared, audit.rows
    file = declared.base_file
    if not (file and rows and file in ("vocab.txt", declared.ranks_file)) or (audit.code.reference and not tokenizer):
        return
    added = tokenizer.added if tokenizer else [token for table in declared.added.values() for token in table]
    lines = max(len(declared.base), max(declared.base.values()) + 1)
    size = lines + len({token.id for token in added if token.id >= lines})
    roundness = max(step for base in (2, 10) for power in range(12) if not rows.count % (step := base**power))
    # Beside ranks, a class may keep a block of ids that it does not list.
    share = 0.01 if file == "vocab.txt" else 0.1
    if rows.count - size <= max(SPARE_ROWS, min(2 * roundness, MOST_PADDING), share * rows.count):
        return
    # A small alphabet, as for proteins, is often trained with the default table of its architecture.
    if 10 * size >= rows.count or not audit.files.bytes(file).endswith(b"\n"):
        yield CUT_SHORT(
            f"{file} seems cut short: it has {lines:,} tokens for {rows.count:,} embedding rows, which padding does "
            "not explain. A word whose token is lost gets other ids than in training.",
            fix=f"Compare {file} with the original, and restore it. If the table is larger on purpose, ignore this.",
            severity=Severity.WARNING,
            subjects=[file],
            at=Location(file, len(declared.base)),
        )


def _merges_cut_short(audit: Audit) -> Iterator[Finding]:
    """Tokens that were appended by hand have no merge either, but few of them are two other tokens joined."""
    files, vocabulary = audit.files, audit.declared.base
    if not needs_merges(audit) or not files.bytes("merges.txt").strip() or files.problem("merges.txt"):
        return
    lines = files.text("merges.txt").rstrip().split("\n")
    made = {"".join(line.rstrip("\r").split(" ")[:2]) for line in lines}
    unmade = [piece for piece in vocabulary.keys() - made if len(piece.removesuffix("</w>")) > 1]
    lost = sum(_is_joined(piece, vocabulary) for piece in unmade)
    if lost > max(FEWEST_LOST, 0.01 * len(vocabulary), 0.9 * len(unmade)):
        yield CUT_SHORT(
            f"merges.txt is cut short: {lost:,} tokens of vocab.json have lost their merge, so their text is "
            "encoded in smaller pieces than in training.",
            subjects=["merges.txt"],
            at=Location("merges.txt", len(lines)),
            stands_at=[causes.damaged_file("merges.txt")],
        )


def _is_joined(piece: str, vocabulary: dict[str, int]) -> bool:
    cuts = range(1, min(len(piece), 256))  # A token may be of any length, and each cut copies it.
    return any(piece[:at] in vocabulary and piece[at:] in vocabulary for at in cuts)
