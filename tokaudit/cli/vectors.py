"""`tokaudit vectors`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tokaudit.cli import flags
from tokaudit.cli.flags import OUTPUT, TARGET, WHAT_RUNS, flag
from tokaudit.cli.streams import complain, emit
from tokaudit.core.atomic import write_atomically
from tokaudit.core.errors import UsageError

Base = Annotated[str | None, flag(TARGET, "--base", "The base model of an adapter.", "TARGET")]
Seed = Annotated[int | None, flag(WHAT_RUNS, "--seed", "Seeds the random texts. Default: 0.", "N")]
Deep = Annotated[bool, flag(WHAT_RUNS, "--deep", "Use many more texts.")]
Corpus = Annotated[
    list[str] | None, flag(WHAT_RUNS, "--corpus", "Your own texts or conversations as well. Repeatable.", "FILE")
]

_BEGINNING = b'{"type":"header","format":"tokaudit-vectors"'


def vectors(
    context: typer.Context,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A Hub id, a folder, a GGUF file or tiktoken:NAME.")],
    revision: flags.Revision = None,
    subfolder: flags.Subfolder = None,
    offline: flags.Offline = False,
    follow_symlinks: flags.FollowSymlinks = False,
    base: Base = None,
    vocab_size: Annotated[int | None, flag(TARGET, "--vocab-size", "The number of embedding rows.", "N")] = None,
    seed: Seed = None,
    deep: Deep = False,
    corpus: Corpus = None,
    output: Annotated[str | None, flag(OUTPUT, "--output -o", "Write to this file, not to stdout.", "FILE")] = None,
    trust_remote_code: flags.TrustRemoteCode = False,
    no_remote_code: flags.NoRemoteCode = False,
    timeout: flags.Timeout = None,
) -> None:
    """Write reference test vectors as JSON Lines, for people who implement a tokenizer.

    Exits 0 whether or not the paths agree, 2 if the target could not be had, and 3 if a path could not run.
    """
    options = flags.options_from(context.params)
    path = None if output is None else _writable(output)

    from tokaudit.cli.progress import Progress

    with Progress("loading the tokenizer") as progress:
        from tokaudit.commands.vectors.document import make_vectors
        from tokaudit.run.session import Session

        with Session(progress.show, progress.confirm) as session:
            made = make_vectors(target, options, session)
    if path is None:
        emit(made.lines())
    else:
        try:
            write_atomically(path, made.lines())
        except OSError as error:
            raise _refusal(path, f"{error.strerror}. Choose another path") from error
    for name, why in made.missing.items():
        complain(f"The vectors were not compared with {name}: {why}")
    raise SystemExit(3 if made.missing else 0)


def _writable(name: str) -> Path:
    """Refuses before the wait. Only earlier vectors are replaced, so a slip cannot cost a tokenizer or a corpus."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - unlike Path's, it does not raise on an unknown user
    try:
        if not path.parent.is_dir():
            raise _refusal(path, f"there is no folder {path.parent}. Create it first")
        if not os.access(path.parent, os.W_OK | os.X_OK):
            raise _refusal(path, "its folder is not writable. Choose another folder")
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise _refusal(path, "it is not a regular file. Choose another name, or leave out --output")
        if path.exists():
            with path.open("rb") as file:
                if file.read(len(_BEGINNING)) not in (b"", _BEGINNING):
                    raise _refusal(path, "it holds something other than vectors. Remove it, or choose another name")
    except OSError as error:
        raise _refusal(path, f"{error.strerror}. Choose another path") from error
    return path


def _refusal(path: Path, why: str) -> UsageError:
    return UsageError(f"Cannot write the vectors to {path}: {why}.")
