"""`tokaudit fix`."""

import sys
from typing import Annotated

import typer

from tokaudit.cli import flags
from tokaudit.cli.flags import OUTPUT, RUNTIMES, WHAT_RUNS, flag
from tokaudit.cli.streams import complain_wrapped, emit, emit_file, is_terminal, stdout_view
from tokaudit.core.errors import Blocked


def fix(
    context: typer.Context,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A folder, a .jinja file or a Hub id.")],
    write: Annotated[bool, flag(OUTPUT, "--write", "Apply the patch to a local folder.")] = False,
    revision: flags.Revision = None,
    subfolder: flags.Subfolder = None,
    offline: flags.Offline = False,
    base: flags.Base = None,
    vocab_size: flags.VocabSize = None,
    follow_symlinks: flags.FollowSymlinks = False,
    select: Annotated[
        list[str] | None,
        flag(WHAT_RUNS, "--select", "Mend only these: CHECK or CHECK/KIND. All checks verify.", "NAMES"),
    ] = None,
    skip: Annotated[
        list[str] | None, flag(WHAT_RUNS, "--skip", "Neither mend nor verify with these: CHECK or CHECK/KIND.", "NAMES")
    ] = None,
    seed: flags.Seed = None,
    deep: flags.Deep = False,
    corpus: flags.Corpus = None,
    plugin: flags.Plugin = None,
    transformers: Annotated[
        list[str] | None, flag(RUNTIMES, "--transformers", "Audit and verify under this release.", "VERSION")
    ] = None,
    python: Annotated[str | None, flag(RUNTIMES, "--python", "Load the tokenizer in this interpreter.", "PATH")] = None,
    trust_remote_code: flags.TrustRemoteCode = False,
    no_remote_code: flags.NoRemoteCode = False,
    timeout: flags.Timeout = None,
) -> None:
    """Print a patch for the findings that have one safe remedy, after verifying it on a copy.

    A terminal gets the edits by key, and a pipe or a file gets the patch.
    Exits 0 if that worked or there is nothing to mend.
    Exits 2 if the target could not be had, and 3 if a check could not run.
    """
    options = flags.options_from(context.params)

    from tokaudit.cli.progress import Progress

    with Progress("loading the tokenizer") as progress:
        from tokaudit.commands.fix.account import account, summary
        from tokaudit.commands.fix.mender import mend
        from tokaudit.commands.fix.patch import unified
        from tokaudit.commands.fix.preview import preview
        from tokaudit.commands.fix.writing import writable_folder, write_all
        from tokaudit.run.session import Session
        from tokaudit.source.target.spec import parse_target

        parsed = parse_target(target, options)
        folder = writable_folder(parsed) if write else None
        with Session(progress.show, progress.confirm, context.obj) as session:
            outcome = mend(session, parsed, options)
    prefix = f"{parsed.subfolder}/" if parsed.subfolder else ""
    if shown := is_terminal(sys.stdout):
        emit(preview(outcome.changes, outcome.edits, prefix, stdout_view()))
    else:
        changes = outcome.changes.items()
        emit_file("".join(unified(prefix + name, old.decode(), new.decode()) for name, (old, new) in changes))
    for line in account(outcome):
        complain_wrapped(line)
    if any(check.unfinished for check in outcome.state.checks.values()):
        result = "the patch is not fully verified" if outcome.changes else "there may be more to mend"
        raise Blocked(f"Not every check ran, so {result}, and no file was changed. Remove the cause, or use --skip.")
    if folder:
        write_all(folder, outcome.changes)
    complain_wrapped(summary(outcome, written=write, piped=not shown))
