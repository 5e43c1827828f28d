"""Writes a file so that a reader sees the old content or the new, and never a part."""

import os
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, content: str | bytes) -> None:
    """Raises OSError, and then leaves the file as it was."""
    draft = path.with_name(f".tokaudit-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
