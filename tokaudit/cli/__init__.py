"""The command line."""

import atexit
import gc
import sys

from tokaudit.cli.exits import clean_exit, unwind_on_signals
from tokaudit.cli.head_start import head_start


def main() -> None:
    unwind_on_signals()
    # Python's last collection would walk and free every vocabulary, just before the system takes all memory back.
    atexit.register(gc.freeze)
    gc.set_threshold(200_000)  # Imports and vocabularies are most of what is allocated, and neither is garbage.
    with clean_exit():
        from tokaudit.cli.streams import escape_unencodable

        escape_unencodable()
        # The first two have no flag to parse, and typer's parser takes a third of their time.
        match sys.argv[1:]:
            case ["checks"]:
                from tokaudit.cli.checks import checks

                checks()
            case ["explain", id] if not id.startswith("-"):
                from tokaudit.cli.explain import explain

                explain(id)
            case _:
                with head_start(sys.argv[1:]) as launcher:
                    from tokaudit.cli.app import app

                    app(prog_name="tokaudit", obj=launcher)
