import re
from collections.abc import Iterator
from textwrap import indent

from tokaudit import (
    Audit,
    Blocked,
    Finding,
    Loader,
    LoadFailure,
    Location,
    Severity,
    Tokenizer,
    check,
    counted,
    error,
    finding,
    listed,
    note,
    printing,
    script,
    show,
)

from .missing_files import missing_files

_LOADED = re.compile(
    r"(tokenizer|tokenizer_config|config|special_tokens_map|added_tokens|vocab)\.json|(vocab|merges)\.txt"
    r"|tekken.*\.json|.+\.(py|jinja|model(\.v\w+)?|spm|tiktoken|gguf)"
)
_AUDITED = ("generation_config.json", "chat_template.json", "model_index.json")
_FOR_OTHERS = re.compile(r".*(processor|adapter)_config\.json")
_UNKNOWN_CLASS = re.compile(r"Tokenizer class \S+ does not exist")
_REMEDIES = {
    "byte-order-mark": "Save {} as UTF-8 without a byte order mark.",
    "encoding": "Save {} as UTF-8.",
    "empty": "Restore {} from the original, or delete it if nothing needs it.",
}
FEWEST_TOKENS = 16
SAMPLE = "Hello world"


@check("load", group="core")
def load(audit: Audit) -> Iterator[Finding]:
    """The files parse, and the tokenizer loads with its vocabulary.

    Nothing works without this, and the loaders' own errors seldom name the file at fault. transformers 5 can even load
    a tokenizer that has lost its vocabulary without a word. A broken file and the load error that it causes are one
    finding. With `--static`, only the files are checked.

    - `lfs-pointer`: a Git LFS pointer stands in for a file. Run `git lfs pull`.
    - `broken-json`, `broken-file`, `empty`, `encoding` and `byte-order-mark`: a file cannot be parsed. Mend or restore
      it. These five and `lfs-pointer` are errors, or warnings in a file that neither a tokenizer nor the audit reads.
    - `missing-file` (error): there is no vocabulary, `vocab.json` lacks its `merges.txt`, or a module of the
      repository's class is absent. Add it.
    - `unknown-class`: transformers has no class by the name in `tokenizer_class`. It is an error where the load fails,
      and a warning where transformers takes another class. Name one that exists.
    - `load-failed` (error): loading raises, exits or hangs. The location is the line of repository code, if any.
    - `empty-vocabulary` (error): it loads, but with almost no tokens. Give the class the file that it reads.
    - `vocabulary-fails` (error): it loads, but `get_vocab` fails. Mend that method.
    - `file-rejected` (error): a native library, such as `tokenizers` or llama.cpp, refuses its file. Export it again.
    - `not-compared` (note): the repository also has a file for `mistral-common`, which is not installed. Install it.
    """
    outcome: Tokenizer | LoadFailure | None = None
    blocked = None
    try:
        outcome = None if audit.options.static else audit.loader.outcome
    except Blocked as why:
        blocked = why
    hollow = isinstance(outcome, Tokenizer) and _is_hollow(audit, outcome)
    failed = isinstance(outcome, LoadFailure) or hollow

    yield from _broken_files(audit, failed)
    if isinstance(outcome, Tokenizer):
        yield from _unlisted(audit, outcome)
    yield from (missing := list(missing_files(audit, works=outcome is not None and not failed)))
    if missing or any(_stops_a_load(audit, problem.file, failed) for problem in audit.files.problems):
        if failed:
            return
    elif isinstance(outcome, LoadFailure):
        yield _failure(audit, outcome)
        return
    elif outcome and hollow:
        yield _hollow(audit, outcome)
    if isinstance(outcome, Tokenizer) and outcome.declared == "unknown":
        harm = f"this version takes {outcome.class_name} instead, and transformers 4 refuses to load it"
        yield _unknown_class(audit, Severity.WARNING, harm)
    if not audit.options.static:
        yield from (_not_compared(file, command) for file, command in audit.unread_files.items())
        yield from (_rejected(loader, why) for loader, why in _rejections(audit))
    if blocked:
        raise blocked


def _stops_a_load(audit: Audit, file: str, failed: bool) -> bool:
    """A repository's class may read a file of any name."""
    if file in _AUDITED or _FOR_OTHERS.fullmatch(file):
        return False
    return bool(_LOADED.fullmatch(file) or (failed and audit.code.reference))


def _broken_files(audit: Audit, failed: bool) -> Iterator[Finding]:
    def severity(*names: str) -> Severity:
        read = any(name in _AUDITED or _stops_a_load(audit, name, failed) for name in names)
        return Severity.ERROR if read else Severity.WARNING

    def harm(*names: str) -> str:
        if failed and any(_stops_a_load(audit, name, failed) for name in names):
            return "so the tokenizer does not load"
        return f"so every program that reads {'it' if len(names) == 1 else 'them'} fails"

    problems = audit.files.problems
    for tool, command in (("Git LFS", "git lfs pull"), ("git-annex", "git annex get")):
        if names := [each.file for each in problems if each.kind == "lfs-pointer" and tool in each.detail]:
            are = f"is a {tool} pointer, not the file" if len(names) == 1 else f"are {tool} pointers, not the files"
            yield finding(
                severity(*names),
                "lfs-pointer",
                f"{listed(names)} {are}, {harm(*names)}.",
                fix=f"Run `{command}` in the checkout. If a pointer was uploaded, upload the real file over it.",
                subjects=names,
                at=Location(names[0], 1),
            )
    for problem in problems:
        if problem.kind != "lfs-pointer":
            at = Location(problem.file, problem.line)
            mend = f"Mend {{}}{' at that line' * bool(at.line)}, or restore it."
            mend = "Download or convert {} again." if problem.file.endswith(".gguf") else mend
            yield finding(
                severity(problem.file),
                problem.kind,
                f"{problem.file} cannot be read ({problem.detail}), {harm(problem.file)}.",
                fix=_REMEDIES.get(problem.kind, mend).format(problem.file),
                subjects=[problem.file],
                at=at,
            )


def _failure(audit: Audit, failure: LoadFailure) -> Finding:
    if audit.library:
        return _rejected(audit.loader, failure)
    if _UNKNOWN_CLASS.search(failure.message) and audit.declared.tokenizer_class:
        return _unknown_class(audit, Severity.ERROR, "the tokenizer does not load")
    frames = [Location(file, line) for file, line in failure.frames if file in audit.files]
    if not frames and (rejections := _rejections(audit)):
        return _rejected(*rejections[0], "so the tokenizer does not load")
    if frames:
        at, fix = frames[-1], f"Mend the code at {frames[-1]}, or the file or setting that it reads there."
    elif audit.code.reference:
        at = audit.code.location or Location("tokenizer_config.json")
        fix = f"Make {audit.code.reference} load without an error, an exit or a wait."
    else:
        at = Location("tokenizer_config.json" if "tokenizer_config.json" in audit.files else audit.files.names[0])
        fix = "Correct the setting or the file that the error names, or save the tokenizer again with save_pretrained."
    if "did not finish" in failure.message:
        fix += " If it is only slow, raise --timeout."
    said = re.sub(r"transformers_modules\.(?:\w+\.)*", "", failure.message)  # Where transformers copied the code.
    if "MemoryError" in said:
        said = f"it ran out of memory ({said.rstrip(': ')})"
    return error(
        "load-failed",
        f"AutoTokenizer of transformers {audit.transformers_version} cannot load the tokenizer: {said}",
        fix=fix,
        subjects=["AutoTokenizer"],
        at=at,
        script=_attempt(audit.loader),
    )


def _unknown_class(audit: Audit, severity: Severity, harm: str) -> Finding:
    name, at = audit.declared.tokenizer_class or ("", None)
    return finding(
        severity,
        "unknown-class",
        f"tokenizer_class names {name}, which transformers {audit.transformers_version} does not have, so {harm}.",
        fix="Name a class that transformers has (PreTrainedTokenizerFast reads any tokenizer.json), "
        "or publish the class's code with an auto_map entry.",
        subjects=[name],
        at=at,
        script=_attempt(audit.loader),
    )


def _unlisted(audit: Audit, tokenizer: Tokenizer) -> Iterator[Finding]:
    try:
        tokenizer.vocabulary  # noqa: B018
    except Blocked as why:
        yield error(
            "vocabulary-fails",
            f"{why}. Servers call get_vocab when they start.",
            fix="Make get_vocab return a dict from each token to its id.",
            subjects=[tokenizer.class_name],
            at=audit.code.location,
            script=script([tokenizer], printing("get_vocab", "len(tok.get_vocab())", raises=True)),
        )


def _is_hollow(audit: Audit, tokenizer: Tokenizer) -> bool:
    """A small vocabulary is sound where the files hold no more, as for DNA or speech."""
    try:
        vocabulary = tokenizer.vocabulary
    except Blocked:
        return False
    marked = tokenizer.special_ids | {token.id for token in tokenizer.added if token.special}
    if len(vocabulary) - len(tokenizer.added) >= FEWEST_TOKENS:
        return False
    if tokenizer.is_repository_code:  # Its get_vocab may be a stub beside a working encoder.
        (ids,) = tokenizer.path.encode([SAMPLE], may_fail=True)
        if isinstance(ids, list) and {*ids} - marked:
            return False
    if base := audit.declared.base:
        return len(base.keys() & vocabulary.keys()) * 2 < len(base)
    return len({*vocabulary.values()} - marked) < FEWEST_TOKENS


def _hollow(audit: Audit, tokenizer: Tokenizer) -> Finding:
    declared, name = audit.declared, tokenizer.class_name
    message = f"{name} loads with only {counted(len(tokenizer.vocabulary), 'token')}"
    if file := declared.base_file:
        message += f", though {file} has {len(declared.base):,}"
        fix = f"Set tokenizer_class to a class that reads {file}, or add the file that {name} reads."
    else:
        fix = "Restore the vocabulary from the original tokenizer, and save it again."
    at = declared.tokenizer_class[1] if file and declared.tokenizer_class else None
    witness = show(SAMPLE, tokenizer.path)
    return error(
        "empty-vocabulary",
        f"{message}, so text is dropped or becomes the unknown token.",
        fix=fix,
        subjects=[name],
        at=at or next((Location(f) for f in (file, "tokenizer.json", "vocab.json") if f and f in audit.files), None),
        witness=witness,
        script=script([], witness.script, *([] if audit.library else ["print('tokens', len(tok.get_vocab()))"])),
    )


def _rejections(audit: Audit) -> list[tuple[Loader, LoadFailure]]:
    natives = [loader for loader in audit.other_loaders if loader.file and not audit.files.problem(loader.file)]
    return [(loader, loader.outcome) for loader in natives if isinstance(loader.outcome, LoadFailure)]


def _rejected(loader: Loader, failure: LoadFailure, harm: str = "so programs built on it cannot load it") -> Finding:
    line = re.search(r"at line (\d{1,9}) column", failure.message)
    return error(
        "file-rejected",
        f"The {loader.name} library rejects {loader.file}, {harm}: {failure.message}",
        fix=f"Mend what the error names in {loader.file}, or export the file again. "
        f"If a newer {loader.name} wrote it, upgrade that.",
        subjects=[loader.file],
        at=Location(str(loader.file), int(line[1]) if line else None),
        script=_attempt(loader),
    )


def _not_compared(file: str, command: str) -> Finding:
    return note(
        "not-compared",
        f"{file} was not compared, since mistral-common is not installed. Servers that read it may give other ids.",
        fix=f"Run: {command}",
        subjects=[file],
        at=Location(file),
    )


def _attempt(loader: Loader) -> str:
    """A snippet that prints what loading gives, or its error."""
    steps = indent(f"{loader.recipe.setup}\nprint('loaded', type({loader.recipe.variable}).__name__)", "    ")
    return f"try:\n{steps}\nexcept BaseException as error:\n    print(repr(error))"
