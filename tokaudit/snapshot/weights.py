"""Rows of a model's embedding table and head, read by range."""

from tokaudit.options import Options
from tokaudit.snapshot.model import Snapshot


class Weights:
    def __init__(self, snapshot: Snapshot, options: Options) -> None:
        self._snapshot, self._options = snapshot, options
