"""Which source serves a target."""

from collections.abc import Iterator
from contextlib import contextmanager

from tokaudit.target.cache import CacheSource
from tokaudit.target.folder import FolderSource
from tokaudit.target.links import Boundary
from tokaudit.target.source import Source
from tokaudit.target.spec import Target


def boundary_of(target: Target) -> Boundary | None:
    """What a local target's links may not cross, unless the user allows it."""
    return None if target.path is None or target.follow_symlinks else Boundary(target.path)


@contextmanager
def open_source(target: Target, *, offline: bool) -> Iterator[Source]:
    """What is read from the Hub inside a block that succeeds can be read offline afterwards."""
    if target.path is not None:
        yield FolderSource(target.path / (target.subfolder or ""), boundary_of(target))
        return
    assert target.repo_id is not None

    from huggingface_hub import constants

    if offline or constants.HF_HUB_OFFLINE:
        yield CacheSource(target, target.repo_id)
        return

    from tokaudit.target.hub import HubSource

    source = HubSource(target, target.repo_id)
    yield source
    source.keep_for_offline()
