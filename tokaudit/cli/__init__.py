"""The command line."""

from tokaudit.cli.exits import clean_exit, unwind_on_signals


def main() -> None:
    unwind_on_signals()
    with clean_exit():
        from tokaudit.cli.app import app
        from tokaudit.cli.streams import escape_unencodable

        escape_unencodable()
        app(prog_name="tokaudit")
