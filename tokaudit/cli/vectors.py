"""`tokaudit vectors`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tokaudit.cli import flags
from tokaudit.cli.flags import OUTPUT, flag
from tokaudit.cli.streams import complain, emit
from tokaudit.core.output_files import checking_output, refusal, write_output

_BEGINNING = b'{"type":"header","format":"tokaudit-vectors"'


def vectors(
    context: typer.Context,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A Hub id, a folder, a GGUF file or tiktoken:NAME.")],
    revision: flags.Revision = None,
    subfolder: flags.Subfolder = None,
    offline: flags.Offline = False,
    follow_symlinks: flags.FollowSymlinks = False,
    base: flags.Base = None,
    vocab_size: flags.VocabSize = None,
    seed: flags.Seed = None,
    deep: flags.Deep = False,
    corpus: flags.Corpus = None,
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
        write_output("vectors", path, made.lines())
    for name, why in made.missing.items():
        complain(f"The vectors were not compared with {name}: {why}")
    raise SystemExit(3 if made.missing else 0)


def _writable(name: str) -> Path:
    """Refuses before the wait. Only earlier vectors are replaced, so a slip cannot cost a tokenizer or a corpus."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - unlike Path's, it does not raise on an unknown user
    with checking_output("vectors", path):
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise refusal("vectors", path, "it is not a regular file. Choose another name, or leave out --output")
        if path.exists():
            with path.open("rb") as file:
                if file.read(len(_BEGINNING)) not in (b"", _BEGINNING):
                    raise refusal(
                        "vectors", path, "it holds something other than vectors. Remove it, or choose another name"
                    )
    return path
