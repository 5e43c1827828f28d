import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from textwrap import indent

from tokaudit import (
    Audit,
    Blocked,
    Finding,
    Kind,
    Loader,
    LoadFailure,
    Location,
    Severity,
    Tokenizer,
    check,
    counted,
    printing,
    script,
    show,
)
from tokaudit.catalog import causes
from tokaudit.programs.worker.transformers_internals import CODE_PACKAGE
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

from .broken_files import KINDS as BROKEN_KINDS
from .broken_files import broken_files, stops_a_load
from .class_causes import Cause, class_causes
from .code_causes import code_causes
from .config_causes import config_causes
from .damaged_files import KINDS as DAMAGE_KINDS
from .damaged_files import damaged_files
from .missing_files import MISSING_FILE, missing_files
from .tokenizer_file import file_misfit

_NO_SUCH_CLASS = re.compile(r"Tokenizer class \S+ does not exist")
_NO_BACKEND = "Couldn't instantiate the backend tokenizer"
FEWEST_TOKENS = 16
SAMPLE = "Hello world"

UNKNOWN_CLASS = Kind(
    "unknown-class",
    Severity.ERROR,
    "transformers has no class by the name in `tokenizer_class`, so it fails to load or takes another class.",
    "Name a class that transformers has (PreTrainedTokenizerFast reads any tokenizer.json), "
    "or publish the class's code with an auto_map entry.",
    detail="A warning where transformers takes another class.",
)
LOAD_FAILED = Kind(
    "load-failed",
    Severity.ERROR,
    "Loading raises, exits or hangs, so no program can use the tokenizer.",
    "Mend the code, the setting or the file that the error names.",
    detail="The location is the key or the line of repository code at fault, where that can be told. `--static` finds "
    "a value of the wrong type, and a class that is not named or lacks its files.",
)
EMPTY_VOCABULARY = Kind(
    "empty-vocabulary",
    Severity.ERROR,
    "The tokenizer loads with almost no tokens, so text is dropped or becomes the unknown token.",
    "Give the class the file that it reads.",
)
VOCABULARY_FAILS = Kind(
    "vocabulary-fails",
    Severity.ERROR,
    "The tokenizer loads but `get_vocab` fails, so a server that calls it cannot start.",
    "Make get_vocab return a dict from each token to its id.",
)
FILE_REJECTED = Kind(
    "file-rejected",
    Severity.ERROR,
    "A native library, such as `tokenizers` or llama.cpp, refuses its file, so programs built on it cannot load it.",
    "Mend what the error names, or export the file again.",
    detail="`--static` finds a key of `tokenizer.json` that is missing or has the wrong type.",
)
NOT_COMPARED = Kind(
    "not-compared",
    Severity.NOTE,
    "The repository also has a file for `mistral-common`, which is not installed, so that file is not compared.",
    "Install the library.",
)
KINDS = (
    *BROKEN_KINDS,
    *DAMAGE_KINDS,
    MISSING_FILE,
    UNKNOWN_CLASS,
    LOAD_FAILED,
    EMPTY_VOCABULARY,
    VOCABULARY_FAILS,
    FILE_REJECTED,
    NOT_COMPARED,
)


@check("load", group="core", kinds=KINDS, reads=["gguf"], on_template=True)
def load(audit: Audit) -> Iterator[Finding]:
    """The files parse, and the tokenizer loads with its vocabulary.

    Nothing works without this, and the loaders' own errors seldom name the file at fault. transformers 5 can even load
    a tokenizer that has lost its vocabulary without a word. A broken file and the load error that it causes are one
    finding. Files that load, though a download or an editor has spoiled them, count too. With `--static`, nothing is
    loaded, and the files are held against the keys and types that the loaders require. Of a chat template alone, it
    checks that the file is whole and in UTF-8.
    """
    if audit.declared.lone_template:
        yield from broken_files(audit, failed=False)
        yield from damaged_files(audit, None)
        return
    # These parse the large files, which takes no time from the audit while the workers load.
    audit.files.problems, audit.declared.vocabularies  # noqa: B018
    outcome: Tokenizer | LoadFailure | None = None
    blocked = None
    try:
        outcome = None if audit.options.static else audit.loader.outcome
    except Blocked as why:
        blocked = why
    nearly_empty = isinstance(outcome, Tokenizer) and _is_nearly_empty(audit, outcome)
    failed = isinstance(outcome, LoadFailure) or nearly_empty

    yield from broken_files(audit, failed)
    yield from damaged_files(audit, outcome if isinstance(outcome, Tokenizer) else None)
    if isinstance(outcome, Tokenizer):
        yield from _vocabulary_fails(audit, outcome)
    yield from (missing := list(missing_files(audit, works=outcome is not None and not failed)))
    if missing or any(stops_a_load(audit, problem.file, failed) for problem in audit.files.problems):
        if failed:
            return
    elif isinstance(outcome, LoadFailure):
        yield _failure(audit, outcome)
        return
    elif outcome is None:
        yield from _foreseen_failure(audit)
    elif outcome and nearly_empty:
        yield _empty_vocabulary(audit, outcome)
    yield from _in_other_programs(audit, outcome)
    if blocked:
        raise blocked


def _in_other_programs(audit: Audit, outcome: Tokenizer | LoadFailure | None) -> Iterator[Finding]:
    """What stops another release or a native library, though nothing stopped this load."""
    if isinstance(outcome, Tokenizer) and outcome.declared == "unknown":
        harm = f"this version takes {outcome.class_name} instead, and transformers 4 refuses to load it"
        yield _unknown_class(audit, Severity.WARNING, harm)
    if not audit.options.static:
        yield from (_not_compared(file, command) for file, command in audit.unread_files.items())
        yield from (_rejected(audit, loader, why) for loader, why in _rejections(audit))


def _foreseen_failure(audit: Audit) -> Iterator[Finding]:
    """What the files alone show, where no load was tried."""
    content = audit.files.json(TOKENIZER_FILE)
    # A repository's class may keep a format of its own under this name.
    if "model" in content and (misfit := file_misfit(content)):
        yield FILE_REJECTED(
            f"The tokenizers library cannot load {TOKENIZER_FILE}, since {misfit.name or 'it'} {misfit.what}.",
            fix=f"Correct {misfit.name or 'that'} in {TOKENIZER_FILE}, or export the file again.",
            subjects=[TOKENIZER_FILE],
            at=misfit.locate(audit.files, TOKENIZER_FILE),
        )
    elif not audit.library and (cause := next(chain(config_causes(audit), class_causes(audit)), None)):
        yield _load_failed(f"AutoTokenizer cannot load the tokenizer, since {cause.what}.", cause, _start(audit, []))


def _load_failed(message: str, cause: Cause, at: Location, script: str = "", names_a_merge: bool = False) -> Finding:
    elsewhere = cause.at if cause.at and cause.at.file != at.file else None
    return LOAD_FAILED(
        message,
        fix=f"{cause.fix} See {elsewhere}." if elsewhere else cause.fix,
        subjects=["AutoTokenizer"],
        at=at if elsewhere else cause.at or at,
        also=[elsewhere],
        script=script,
        follows=[causes.BROKEN_MERGES] if names_a_merge else [],
    )


def _failure(audit: Audit, failure: LoadFailure) -> Finding:
    if audit.library:
        return _rejected(audit, audit.loader, failure)
    if _NO_SUCH_CLASS.search(failure.words) and audit.declared.tokenizer_class:
        return _unknown_class(audit, Severity.ERROR, "the tokenizer does not load")
    frames = [Location(file, line) for file, line in failure.frames if file in audit.files]
    if not frames and (rejections := _rejections(audit)):
        return _rejected(audit, *rejections[0], "so the tokenizer does not load")
    said = re.sub(rf"{CODE_PACKAGE}\.(?:\w+\.)*", "", failure.message)  # Where transformers copied the code.
    if failure.exception.endswith("MemoryError"):
        said = f"it ran out of memory ({said.rstrip(': ')})"
    known = chain(code_causes(audit, failure, frames), config_causes(audit), class_causes(audit, _NO_BACKEND in said))
    who = f"AutoTokenizer of transformers {audit.transformers_version}"
    if cause := next(known, None):
        # That error advises installing packages, which does not help.
        error = "" if _NO_BACKEND in said else f" The error is {said}"
        message = f"{who} cannot load the tokenizer, since {cause.what}.{error}"
    else:
        cause, message = _unexplained(audit, said, frames), f"{who} cannot load the tokenizer: {said}"
    cause = replace(cause, fix=f"{cause.fix} {audit.release_advice(failure)}".rstrip())
    names_a_merge = "out of vocabulary" in said
    return _load_failed(message, cause, _start(audit, frames), _load_script(audit.loader), names_a_merge)


def _start(audit: Audit, frames: list[Location]) -> Location:
    """Where a failed load is placed, whatever its cause: the file is part of the fingerprint."""
    if frames or audit.code.reference:
        return frames[-1] if frames else audit.code.location or Location(TOKENIZER_CONFIG)
    return Location(TOKENIZER_CONFIG if TOKENIZER_CONFIG in audit.files else audit.files.names[0])


def _unexplained(audit: Audit, said: str, frames: list[Location]) -> Cause:
    if frames:
        fix = f"Mend the code at {frames[-1]}, or the file or setting that it reads there."
    elif audit.code.reference:
        fix = f"Make {audit.code.reference} load without an error, an exit or a wait."
    else:
        fix = "Correct the setting or the file that the error names, or save the tokenizer again with save_pretrained."
    if "did not finish" in said:
        fix += " If it is only slow, raise --timeout."
    return Cause(said, fix, _start(audit, frames))


def _unknown_class(audit: Audit, severity: Severity, harm: str) -> Finding:
    name, at = audit.declared.tokenizer_class or ("", None)
    return UNKNOWN_CLASS(
        f"tokenizer_class names {name}, which transformers {audit.transformers_version} does not have, so {harm}.",
        severity=severity,
        subjects=[name],
        at=at,
        script=_load_script(audit.loader),
    )


def _vocabulary_fails(audit: Audit, tokenizer: Tokenizer) -> Iterator[Finding]:
    try:
        tokenizer.vocabulary  # noqa: B018
    except Blocked as why:
        yield VOCABULARY_FAILS(
            f"{why}. Servers call get_vocab when they start.",
            subjects=[tokenizer.class_name],
            at=audit.code.location,
            script=script([tokenizer], printing("get_vocab", "len(tok.get_vocab())", raises=True)),
        )


def _is_nearly_empty(audit: Audit, tokenizer: Tokenizer) -> bool:
    """A small vocabulary is sound where the files hold no more, as for DNA or speech."""
    try:
        vocabulary = tokenizer.vocabulary
    except Blocked:
        return False
    special = tokenizer.special_ids | {token.id for token in tokenizer.added if token.special}
    if len(vocabulary) - len(tokenizer.added) >= FEWEST_TOKENS:
        return False
    if tokenizer.is_repository_code:  # Its get_vocab may be a stub beside a working encoder.
        (ids,) = tokenizer.path.encode([SAMPLE], may_fail=True)
        if isinstance(ids, list) and {*ids} - special:
            return False
    if base := audit.declared.base:
        return len(base.keys() & vocabulary.keys()) * 2 < len(base)
    return len({*vocabulary.values()} - special) < FEWEST_TOKENS


def _empty_vocabulary(audit: Audit, tokenizer: Tokenizer) -> Finding:
    declared, name = audit.declared, tokenizer.class_name
    message = f"{name} loads with only {counted(len(tokenizer.vocabulary), 'token')}"
    if file := declared.base_file:
        message += f", though {file} has {len(declared.base):,}"
        fix = f"Set tokenizer_class to a class that reads {file}, or add the file that {name} reads."
    else:
        fix = "Restore the vocabulary from the original tokenizer, and save it again."
    at = audit.class_setting if file else None
    witness = show(SAMPLE, tokenizer.path)
    return EMPTY_VOCABULARY(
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


def _rejected(
    audit: Audit, loader: Loader, failure: LoadFailure, harm: str = "so programs built on it cannot load it"
) -> Finding:
    file = str(loader.file)
    line = re.search(r"at line (\d{1,9}) column", failure.words)
    why, key, at = failure.message, "what the error names", Location(file, int(line[1]) if line else None)
    # The library's own error names a type of its source code, and the line where the whole step ends.
    if loader.traits.is_reference and audit.files.json(file) and (misfit := file_misfit(audit.files.json(file))):
        why = f"{misfit.name or 'it'} {misfit.what}. The error is {why}"
        key, at = misfit.name or key, misfit.locate(audit.files, file)
    return FILE_REJECTED(
        f"The {loader.name} library rejects {file}, {harm}: {why}",
        fix=f"Mend {key} in {file}, or export the file again. If a newer {loader.name} wrote it, upgrade that.",
        subjects=[file],
        at=at,
        script=_load_script(loader),
        stands_at=[causes.merges_refused(file, re.findall(r"`(.+?)` out of vocabulary", failure.message))],
    )


def _not_compared(file: str, command: str) -> Finding:
    return NOT_COMPARED(
        f"{file} was not compared, since its library is not installed. Servers that read it may give other ids.",
        fix=f"Run: {command}",
        subjects=[file],
        at=Location(file),
    )


def _load_script(loader: Loader) -> str:
    """A snippet that prints what loading gives, or its error."""
    steps = indent(f"{loader.recipe.setup}\nprint('loaded', type({loader.recipe.variable}).__name__)", "    ")
    return f"try:\n{steps}\nexcept BaseException as error:\n    print(repr(error))"
