"""Stdout for the report, and stderr for everything else."""

import io
import os
import shutil
import sys
import textwrap
from contextlib import suppress
from typing import TextIO

from tokaudit.core.errors import TokauditError
from tokaudit.report.formats.view import View
from tokaudit.report.formats.visible import defused, visible

_WIDEST = 120


def escape_unencodable() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def stdout_view() -> View:
    from rich.console import Console

    console = Console()
    return View(
        width=min(shutil.get_terminal_size((View.width, 24)).columns, _WIDEST),
        color=console.color_system is not None and not (console.no_color or console.legacy_windows),
        encoding=console.encoding,
    )


def emit(report: str) -> None:
    """A reader that leaves early, as `head` does, changes no exit code."""
    try:
        _write(sys.stdout, report)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise TokauditError(f"Cannot write to stdout: {error.strerror}. Send the output elsewhere.") from error


def complain(message: str) -> None:
    """One line, not wrapped, so that a command in it can be copied."""
    with suppress(OSError):
        _write(sys.stderr, defused(f"tokaudit: {visible(message)}\n"))


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # Python flushes again as it exits, and would turn that second failure into exit code 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def emit_file(text: str) -> None:
    """A file's own bytes, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    emit(text)


def complain_wrapped(message: str) -> None:
    """For prose. What is indented stays so, and further lines hang below the first."""
    indent = " " * (len(message) - len(message.lstrip()))
    width = min(shutil.get_terminal_size((View.width, 24)).columns, _WIDEST)
    wrapper = textwrap.TextWrapper(width, "", indent or "  ", break_long_words=False, break_on_hyphens=False)
    lines = wrapper.wrap(visible(message if indent else f"tokaudit: {message}"))
    with suppress(OSError):
        _write(sys.stderr, "".join(f"{defused(line)}\n" for line in lines))
