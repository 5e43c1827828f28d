"""The files that cannot be parsed, and whether a tokenizer reads them."""

import re
from collections.abc import Iterator
from functools import partial

from tokaudit import Audit, Edit, Finding, Kind, Location, Severity, listed
from tokaudit.catalog import causes

_LOADED = re.compile(
    r"(tokenizer|tokenizer_config|config|special_tokens_map|added_tokens|vocab)\.json|(vocab|merges)\.txt"
    r"|tekken.*\.json|.+\.(py|(?i:jinja2?|j2)|model(\.v\w+)?|spm|tiktoken|gguf)"
)
_AUDITED = ("generation_config.json", "chat_template.json", "model_index.json")
_FOR_OTHERS = re.compile(r".*(processor|adapter)_config\.json")

_unreadable = partial(Kind, detail="A warning in a file that neither a tokenizer nor the audit reads.")
LFS_POINTER = _unreadable(
    "lfs-pointer",
    Severity.ERROR,
    "A Git LFS or git-annex pointer stands in for a file, so whatever reads it fails.",
    "Run `git lfs pull` or `git annex get`. If a pointer was uploaded, upload the real file over it.",
)
BROKEN_JSON = _unreadable(
    "broken-json",
    Severity.ERROR,
    "A JSON file does not parse or holds no object, so whatever reads it fails.",
    "Mend the file, or restore it.",
)
BROKEN_FILE = _unreadable(
    "broken-file",
    Severity.ERROR,
    "A file is damaged or is not what its name says, so whatever reads it fails or gets the wrong content.",
    "Mend the file, or restore it.",
)
EMPTY = _unreadable(
    "empty",
    Severity.ERROR,
    "A file that needs content is empty, so whatever reads it fails.",
    "Restore the file from the original, or delete it if nothing needs it.",
)
ENCODING = _unreadable(
    "encoding",
    Severity.ERROR,
    "A text file is not UTF-8, so whatever reads it fails.",
    "Save the file as UTF-8.",
)
BYTE_ORDER_MARK = _unreadable(
    "byte-order-mark",
    Severity.ERROR,
    "A file starts with a byte order mark, which breaks JSON and becomes part of a prompt or a token.",
    "Save the file as UTF-8 without a byte order mark.",
)
KINDS = (LFS_POINTER, BROKEN_JSON, BROKEN_FILE, EMPTY, ENCODING, BYTE_ORDER_MARK)
_BY_NAME = {kind.name: kind for kind in KINDS}
_FIXES = {
    EMPTY: "Restore {} from the original, or delete it if nothing needs it.",
    ENCODING: "Save {} as UTF-8.",
    BYTE_ORDER_MARK: "Save {} as UTF-8 without a byte order mark.",
}


def stops_a_load(audit: Audit, file: str, failed: bool) -> bool:
    """A repository's class may read a file of any name."""
    if file in _AUDITED or _FOR_OTHERS.fullmatch(file):
        return False
    return bool(_LOADED.fullmatch(file) or (failed and audit.code.reference))


def broken_files(audit: Audit, failed: bool) -> Iterator[Finding]:
    """`failed` says that the tokenizer did not load, or loaded without its vocabulary."""

    def severity(*names: str) -> Severity:
        read = any(name in _AUDITED or stops_a_load(audit, name, failed) for name in names)
        return Severity.ERROR if read else Severity.WARNING

    def harm(*names: str) -> str:
        if failed and any(stops_a_load(audit, name, failed) for name in names):
            return "so the tokenizer does not load"
        return f"so every program that reads {'it' if len(names) == 1 else 'them'} fails"

    problems = audit.files.problems
    for tool, command in (("Git LFS", "git lfs pull"), ("git-annex", "git annex get")):
        if names := [each.file for each in problems if each.kind == LFS_POINTER.name and tool in each.detail]:
            are = f"is a {tool} pointer, not the file" if len(names) == 1 else f"are {tool} pointers, not the files"
            yield LFS_POINTER(
                f"{listed(names)} {are}, {harm(*names)}.",
                fix=f"Run `{command}` in the checkout. If a pointer was uploaded, upload the real file over it.",
                severity=severity(*names),
                subjects=names,
                at=Location(names[0], 1),
                stands_at=map(causes.damaged_file, names),
            )
    for problem in problems:
        if (kind := _BY_NAME[problem.kind]) is not LFS_POINTER:
            at = Location(problem.file, problem.line)
            mend = f"Mend {{}}{' at that line' * bool(at.line)}, or restore it."
            mend = "Download or convert {} again." if problem.file.endswith(".gguf") else mend
            if problem.is_reply:
                mend = "Download {} again with a tool that stops at an error, or delete it if the original has none."
            is_config = problem.is_reply and problem.file.endswith("config.json")
            state = "is damaged" if problem.harm else "cannot be read"
            effect = f"so {problem.harm}" if problem.harm and not failed else harm(problem.file)
            yield kind(
                f"{problem.file} {state} ({problem.detail}), {effect}.",
                fix=_FIXES.get(kind, mend).format(problem.file),
                severity=Severity.ERROR if is_config else severity(problem.file),
                subjects=[problem.file],
                at=at,
                edits=_without_mark(audit, problem.file) if kind is BYTE_ORDER_MARK else (),
                stands_at=[causes.damaged_file(problem.file)],
            )


def _without_mark(audit: Audit, file: str) -> list[Edit]:
    text = audit.files.text(file)
    # `fix` keeps no edit that changes what loads, and the model's own configs take edits only by key.
    if stops_a_load(audit, file, False) or file == "generation_config.json" or text.encode() != audit.files.bytes(file):
        return []
    return [Edit(file, (), text.removeprefix("\ufeff"))]
