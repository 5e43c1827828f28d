"""Tells a tokenizer that raises whatever it is given from one that raises on some inputs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tokaudit.core.errors import Blocked
from tokaudit.programs.failure import Failure
from tokaudit.programs.ledger import FailedInput
from tokaudit.programs.paths import EncodePath
from tokaudit.programs.program import Program
from tokaudit.programs.tokenizer import Tokenizer

_PLAIN = ("Hello", "a", "1", "The cat sat.", "中文")
_OWN_TOKENS = 8


def never_encodes(path: EncodePath) -> FailedInput | None:
    """The first failure, if all texts raise. Its own tokens are among them, since one for DNA may refuse words."""
    texts = [*_PLAIN, *filter(None, map(path.tokenizer.spelling, _own_ids(path.tokenizer)))]
    failure = _common(path.encode(texts, may_fail=True))
    return FailedInput(path, path.operation, {}, texts[0], failure) if failure else None


def never_decodes(tokenizer: Tokenizer) -> FailedInput | None:
    """The first failure, if ids from all over the vocabulary raise."""
    rows = [[id] for id in _own_ids(tokenizer)]
    failure = _common(tokenizer.decode(rows, may_fail=True))
    return FailedInput(tokenizer, "decode", {}, rows[0], failure) if failure else None


def _own_ids(tokenizer: Program) -> list[int]:
    with suppress(Blocked):
        ids = sorted(tokenizer.pieces.keys() - tokenizer.special_ids - {token.id for token in tokenizer.added})
        return ids[:: len(ids) // _OWN_TOKENS or 1]
    return []


def _common(results: Sequence[Any]) -> Failure | None:
    raised = [each for each in results if isinstance(each, Failure) and each.kind in ("raised", "untried")]
    return raised[0] if raised and len(raised) == len(results) else None
