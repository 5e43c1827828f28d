"""The kinds that any check can report, when the tokenizer fails on one of its inputs."""

from tokaudit.catalog.kinds import Kind
from tokaudit.core.finding import Severity

CRASH = Kind(
    "crash",
    Severity.ERROR,
    "An input makes the tokenizer raise or kills its process, so one request can bring a server down.",
    "Mend what the error names in the tokenizer's files. Until then, refuse such input before encoding.",
    detail="An exception is named in the kind, as in `crash:KeyError`. Where a native library fails on edge text "
    "only, it is a warning, or a note if transformers does not use that library. A tokenizer that raises on every text "
    "has one such error. Where there is evidence of a release of transformers that runs it, the fix names that.",
)
HANG = Kind(
    "hang",
    Severity.ERROR,
    "The tokenizer does not finish on an input, so one request can stall a server.",
    "The usual cause is a regex that backtracks, such as one with a repeat inside a repeat.",
)
BACKTRACKING = Kind(
    "regex-backtracking",
    Severity.ERROR,
    "A regex backtracks until its engine gives up, so a short text crashes the tokenizer.",
    "Restore the pattern that the model was trained with, or rewrite it with no repeat inside a repeat, as in (a+)+. "
    "If only very long runs fail, cut them up before matching.",
)
FAILURE_KINDS = (CRASH, HANG, BACKTRACKING)
