"""Puts a patch into a local folder: every file, or none."""

import os
import stat
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from tokaudit.core.errors import TokauditError, UsageError
from tokaudit.source.target.spec import Target

_COPY = "Download a copy with `hf download --local-dir DIR`, and fix that."


def writable_folder(target: Target) -> Path:
    """The tokenizer's folder, or UsageError if `--write` may not touch it."""
    if target.path is None or target.file or target.is_commit:
        raise UsageError(
            f"--write needs a tokenizer's folder on this machine, and {target.name} is none. "
            "Leave out --write to get the patch, or give a clone."
        )
    folder = target.path / (target.subfolder or "")
    if _in_hub_cache(Path(os.path.realpath(folder))):
        raise UsageError(f"{folder} is in the Hub cache, whose files other revisions share. {_COPY}")
    if Path(os.path.realpath(folder)) != folder:
        raise UsageError(f"{folder} is reached through a link, and --write follows none. Give the real folder.")
    return folder


def write_all(folder: Path, changes: Mapping[str, tuple[bytes, bytes]]) -> None:
    """Replace files, given as name -> (content that was read, new content)."""
    with ExitStack() as drafts:
        try:
            for name, (old, _) in changes.items():
                _require_unchanged(folder / name, old)
            # The old content is staged as well, so that undoing needs no room on the disk.
            staged = {
                folder / name: [_draft(folder / name, content, drafts) for content in contents]
                for name, contents in changes.items()
            }
            with ExitStack() as undo:
                for path, (backup, draft) in staged.items():
                    undo.callback(_restore, path, backup, draft)
                    draft.replace(path)
                undo.pop_all()
        except OSError as error:
            raise TokauditError(
                f"Cannot write to {folder}: {error.strerror}. No file was changed. Check its permissions and free room."
            ) from error


def _restore(path: Path, backup: Path, draft: Path) -> None:
    try:
        if not draft.exists():
            backup.replace(path)
    except OSError as error:
        raise TokauditError(
            f"Writing stopped halfway, and {path} could not be put back: {error.strerror}. "
            "It has its part of the patch. Run the command again to finish."
        ) from error


def _in_hub_cache(folder: Path) -> bool:
    from huggingface_hub.constants import HF_HUB_CACHE

    # Any cache has this layout, also one that `cache_dir` named.
    laid_out = any(each.name == "snapshots" and each.parent.name.startswith("models--") for each in folder.parents)
    return laid_out or folder.is_relative_to(os.path.realpath(HF_HUB_CACHE))


def _require_unchanged(path: Path, content: bytes) -> None:
    if Path(os.path.realpath(path)) != path:
        raise UsageError(
            f"{path} is a link, and --write follows none. No file was changed. Replace it with a copy of the file."
        )
    if not path.is_file() or path.stat().st_size != len(content) or path.read_bytes() != content:
        raise TokauditError(f"{path} changed while it was audited, so nothing was written. Run the command again.")


def _draft(path: Path, content: bytes, drafts: ExitStack) -> Path:
    status, draft = path.stat(), path.with_name(f".tokaudit-{os.urandom(6).hex()}.tmp")
    drafts.callback(draft.unlink, missing_ok=True)
    draft.touch(0o600, exist_ok=False)
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if hasattr(os, "chown"):
        with suppress(OSError):  # Only root may give a file away.
            os.chown(draft, status.st_uid, status.st_gid)
    draft.chmod(stat.S_IMODE(status.st_mode))
    return draft
