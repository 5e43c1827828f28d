"""`tokaudit cache`."""

from typing import Annotated

import typer

from tokaudit.cli.exits import clean_exit
from tokaudit.cli.streams import emit
from tokaudit.core.errors import TokauditError
from tokaudit.core.wording import counted

cache = typer.Typer(name="cache")


@cache.callback(invoke_without_command=True)
@clean_exit()
def show(context: typer.Context) -> None:
    """Show what the cache holds. `tokaudit cache clear` empties it."""
    from tokaudit.programs.installs.store import cache_folder, environments
    from tokaudit.run.fleet.cache_files import LIMIT_VARIABLE, limit_in_bytes

    if not context.invoked_subcommand:
        emit(
            f"{cache_folder()}\n"
            f"  {_audits()} of at most {limit_in_bytes() / 1e6:,.12g} MB ({LIMIT_VARIABLE})\n"
            f"  {counted(len(environments()), 'environment')} for --transformers and --runtime\n"
        )


@cache.command()
@clean_exit()
def clear(
    everything: Annotated[
        bool, typer.Option("--all", help="Also remove what --transformers and --runtime have installed.")
    ] = False,
) -> None:
    """Remove the stored audits."""
    from tokaudit.programs.installs.store import cache_folder, environments, remove_environment
    from tokaudit.run.fleet.cache_files import trim

    try:
        audits, installed = _audits(), environments()
        trim(0)
        for folder in installed if everything else ():
            remove_environment(folder)
    except OSError as error:
        raise TokauditError(f"Cannot remove {error.filename}: {error.strerror}. Check who may write there.") from error
    emit(f"Removed {audits} from {cache_folder()}.\n")
    if installed:
        named = counted(len(installed), "environment")
        emit(f"Removed {named}.\n" if everything else f"Kept {named}, which --all removes too.\n")


def _audits() -> str:
    from tokaudit.run.fleet.cache_files import entry_sizes

    sizes = [size for path, size in entry_sizes().items() if not path.suffix]
    return f"{counted(len(sizes), 'audit')} ({sum(sizes) / 1e6:,.1f} MB)"
