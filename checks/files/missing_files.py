"""The files that a tokenizer needs and its folder lacks."""

import ast
import re
from collections.abc import Iterator

from tokaudit import Audit, Finding, Kind, Location, Severity, listed

from .broken_files import BROKEN_FILE

_VOCABULARY = re.compile(
    r"tokenizer(\..+)?\.json|tekken.*\.json|vocab.*|byte_maps\.json|.+\.(model(\.v\w+)?|spm|tiktoken|tokenizer|gguf)"
)
_COMPUTED = re.compile(r"byt5|canine|perceiver|dia(tokenizer|$)", re.IGNORECASE)
"""transformers' classes whose ids are bytes or code points, so that they read no vocabulary."""


MISSING_FILE = Kind(
    "missing-file",
    Severity.ERROR,
    "A file that the tokenizer needs is absent, so it cannot load or cannot build its tokens.",
    "Add the file to the repository.",
    detail="There is no vocabulary, `vocab.json` lacks its `merges.txt`, or a module of the repository's class is "
    "absent.",
)


def missing_files(audit: Audit, works: bool) -> Iterator[Finding]:
    """`works` says that the tokenizer loaded with a vocabulary, from wherever it took that."""
    files, code = audit.files, audit.code
    if code.missing:
        yield _missing(list(code.missing), f"auto_map names the class {code.reference}, which needs", code.location)
    if not any(map(_VOCABULARY.fullmatch, files.names)):
        if not works:
            yield from _no_vocabulary(audit)
    elif not works and _lacks_a_model(audit):
        yield BROKEN_FILE(
            'tokenizer.json has no "model" object, which holds the vocabulary, so the tokenizer cannot load.',
            fix="Restore tokenizer.json from the original, or save the tokenizer again.",
            subjects=["tokenizer.json"],
            at=files.locate("tokenizer.json", "model"),
        )
    elif not code.reference and needs_merges(audit) and not files.bytes("merges.txt").strip():
        yield MISSING_FILE(
            f"merges.txt is {'empty' if 'merges.txt' in files else 'missing'}, and vocab.json is a BPE vocabulary, "
            "which cannot join characters into tokens without it.",
            fix="Add the merges.txt that was saved with vocab.json, or a tokenizer.json.",
            subjects=["merges.txt"],
            at=Location("merges.txt"),
        )


def _no_vocabulary(audit: Audit) -> Iterator[Finding]:
    name, at = audit.declared.tokenizer_class or (audit.model.type, None)
    if audit.code.reference:
        if (names := files_in_code(audit)) and not any(name in audit.files for name in names):
            yield _missing(names, f"{audit.code.reference} reads its vocabulary from", audit.code.location)
    elif "merges.txt" in audit.files:
        yield _missing(["vocab.json"], "merges.txt is only half of a tokenizer without", Location("merges.txt"))
    elif not _COMPUTED.match(str(name)):
        yield MISSING_FILE(
            "There is no vocabulary file (tokenizer.json, tokenizer.model, vocab.json or vocab.txt), "
            "so no text can be encoded.",
            fix="Add the files that tokenizer.save_pretrained writes, and check that .gitignore does not hide them.",
            subjects=["tokenizer.json"],
            at=at,
            script="print(sorted(path.name for path in folder.iterdir()))",
        )


def _missing(names: list[str], who_needs: str, at: Location | None) -> Finding:
    return MISSING_FILE(
        f"{who_needs} {listed(names)}, and the repository lacks {'that' if len(names) == 1 else 'those'}, "
        "so the tokenizer cannot load.",
        fix=f"Add {listed(names)} to the repository.",
        subjects=names,
        at=at,
        also=[Location(name) for name in names],
    )


def _lacks_a_model(audit: Audit) -> bool:
    """A repository's class may keep a format of its own under this name."""
    files = audit.files
    if audit.code.reference or "tokenizer.json" not in files or files.problem("tokenizer.json"):
        return False
    return not isinstance(files.get("tokenizer.json", "model"), dict)


def needs_merges(audit: Audit) -> bool:
    """Character and SentencePiece tokenizers have a vocab.json too, but no marks of BPE in it."""
    if "tokenizer.json" in audit.files or audit.declared.base_file != "vocab.json":
        return False
    return any(len(piece) > 4 and (piece[0] == "Ġ" or piece.endswith("</w>")) for piece in audit.declared.base)


def files_in_code(audit: Audit) -> list[str]:
    """The values of `vocab_files_names`, by which a class tells transformers what to fetch."""
    names = []
    for node in (node for tree in audit.code.trees.values() for node in ast.walk(tree)):
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Dict(values=values))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Dict(values=values))
            ) if name.lower() == "vocab_files_names":
                names += [each.value for each in values if isinstance(each, ast.Constant)]
    return [name for name in dict.fromkeys(names) if isinstance(name, str)]
