"""How two programs may differ without a fault."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from tokaudit.compare.mismatch import Aspect
from tokaudit.programs.program import Program


@dataclass(frozen=True, kw_only=True)
class Allowances:
    """The defaults allow nothing."""

    new_tokens: bool = False
    """The second side may add tokens. A text that spells one may change, but the rest of that text may not."""
    unshared: Collection[str] = ()
    """Tokens that only the first side can match. A text that spells or gives one is left out."""
    by_piece: bool = False
    """Texts are compared by piece, so that a token with another id is found once, in the vocabulary."""
    renumbered: Collection[str] | None = None
    """All ids may differ by one constant. If they do, these pieces may have any id."""
    ties: bool = False
    """A Unigram model may give the same pieces in another order, which scores the same."""
    spaced: bool = False
    """The first side is meant to put a space before a text, so the second is given one."""
    readings: Sequence[Program] = ()
    """Other loaders of the first side's files. The second side may follow any of them."""
    excused: Callable[[Aspect, Any], bool] = lambda aspect, given: False
    """Whether the sides may differ on this text, conversation, token or setting. It is asked only where they do."""
