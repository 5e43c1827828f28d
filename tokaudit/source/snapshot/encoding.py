"""An encoding that tiktoken knows by name, written out as the files that a snapshot holds."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from tokaudit.core.errors import Unavailable
from tokaudit.source.files.names import ENCODING_SETTINGS
from tokaudit.source.snapshot.model import Snapshot, hash_files


def ranks_name(encoding: str) -> str:
    return re.sub(r"[^\w.-]", "_", encoding) + ".tiktoken"


def encoding_snapshot(root: Path, name: str, *, offline: bool) -> Snapshot:
    """`name` is an encoding's or an OpenAI model's. Raises Unavailable."""
    import tiktoken

    try:
        name = _encoding_name(name)
        with _downloads(allowed=not offline):
            encoding = tiktoken.get_encoding(name)
    except Unavailable:
        raise
    except Exception as error:  # Any package may register an encoding, and raise what it likes.
        raise Unavailable(_explain(name, error)) from error
    # tiktoken's manual reads these three attributes to extend an encoding.
    settings = {"name": name, "pat_str": encoding._pat_str, "special_tokens": encoding._special_tokens}
    ranks = sorted(encoding._mergeable_ranks.items(), key=lambda entry: entry[1])
    files = {
        ranks_name(name): b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks),
        ENCODING_SETTINGS: json.dumps(settings, indent=2).encode(),
    }
    try:
        (folder := root / "model").mkdir()
        for file, content in files.items():
            (folder / file).write_bytes(content)
    except OSError as error:
        raise Unavailable(f"{name} could not be copied: {error.strerror}. Check TMPDIR and its free room.") from error
    return Snapshot(root, "model", hash_files(folder, files), (), {}, None, encoding=name)


def _encoding_name(name: str) -> str:
    import tiktoken.model

    if name in (encodings := tiktoken.list_encoding_names()):
        return name
    try:
        return tiktoken.model.encoding_name_for_model(name)
    except KeyError:
        near = get_close_matches(name.lower(), [*encodings, *tiktoken.model.MODEL_TO_ENCODING], 1)
        guess = f"Did you mean tiktoken:{near[0]}? " if near else ""
        raise Unavailable(
            f"tiktoken knows no encoding or model named {name}. {guess}"
            f"Give one of {', '.join(encodings)}, or upgrade tiktoken for a newer model."
        ) from None


@contextmanager
def _downloads(*, allowed: bool) -> Iterator[None]:
    """tiktoken has no offline mode. All that its cache lacks comes through `read_file`."""
    import tiktoken.load

    read_file = tiktoken.load.read_file

    def local_only(blobpath: str) -> bytes:
        if "://" in blobpath:
            raise Unavailable(
                f"{blobpath.rpartition('/')[2]} is not in tiktoken's cache. "
                "Run once without --offline, or set TIKTOKEN_CACHE_DIR to a cache that has it."
            )
        return read_file(blobpath)

    tiktoken.load.read_file = read_file if allowed else local_only
    try:
        yield
    finally:
        tiktoken.load.read_file = read_file


def _explain(name: str, error: Exception) -> str:
    from requests import RequestException

    if isinstance(error, RequestException):
        cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
        return (
            f"tiktoken could not download the ranks of {name} ({cause}). "
            "Check the connection, or set TIKTOKEN_CACHE_DIR to a cache that has them."
        )
    said = " ".join(str(error).split()).rstrip(".")
    return (
        f"tiktoken could not load {name} ({type(error).__name__}: {said}). "
        "Check TIKTOKEN_CACHE_DIR, and the package that defines the encoding."
    )
