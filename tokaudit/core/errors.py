"""The ways in which an audit, or a part of one, cannot go on. Each message names the cause and the remedy."""

from tokaudit.core.masking import masked


class TokauditError(Exception):
    """The base of every error that tokaudit raises on purpose."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(masked(each) if isinstance(each, str) else each for each in args))


class UsageError(TokauditError):
    """The request itself is wrong: an unknown check id, options that exclude each other."""


class Unavailable(TokauditError):
    """The target could not be had: not found, gated, offline, or without a tokenizer."""


class Blocked(TokauditError):
    """A check applies but cannot run. The audit is incomplete, and what the check found so far is kept."""


class Skip(TokauditError):
    """A check does not apply to this tokenizer."""
