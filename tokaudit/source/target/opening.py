"""Which source serves a target."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from tokaudit.core.errors import Unavailable
from tokaudit.source.target.cache import CacheSource
from tokaudit.source.target.commit import CommitSource
from tokaudit.source.target.folder import FolderSource
from tokaudit.source.target.links import Boundary
from tokaudit.source.target.source import Source
from tokaudit.source.target.spec import Target


def boundary_of(target: Target) -> Boundary | None:
    """What a local target's links may not cross, unless the user allows it."""
    return None if target.path is None or target.follow_symlinks else Boundary(target.path)


@contextmanager
def open_source(target: Target, *, offline: bool) -> Iterator[Source]:
    """What is read from the Hub inside a block that succeeds can be read offline afterwards."""
    if target.is_commit:
        yield CommitSource(target, offline=offline)
        return
    if target.path is not None:
        yield FolderSource(target.path / (target.subfolder or ""), boundary_of(target))
        return
    assert target.repo_id is not None
    # The client would take a piece of such a password for the port or the path, and quote it.
    if re.search(r"://.*[/?#].*@", os.environ.get("HF_ENDPOINT", "")):
        raise Unavailable(
            f"{target.repo_id} cannot be fetched, since HF_ENDPOINT is no valid address. "
            "Percent-encode the / ? and # in its password, as %2F, %3F and %23."
        )

    from huggingface_hub import constants

    if offline or constants.HF_HUB_OFFLINE:
        yield CacheSource(target, target.repo_id)
        return

    from tokaudit.source.target.hub import HubSource

    source = HubSource(target, target.repo_id)
    yield source
    source.keep_for_offline()
