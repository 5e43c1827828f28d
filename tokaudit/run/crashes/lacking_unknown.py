"""Recognizes a crash on a character that the vocabulary lacks, where no unknown token can stand for it."""

import re
from contextlib import suppress

from tokaudit.core.errors import Blocked
from tokaudit.facts.audit import Audit
from tokaudit.programs.failure import Failure
from tokaudit.programs.tokenizer import Tokenizer

_SAYS_SO = re.compile(r"Missing \[UNK\] token|Unk token .* not found|`unk_id` is missing")
_NONE = re.compile(r"\bNone")


def lacks_unknown(audit: Audit, tokenizer: Tokenizer, given: object, failure: Failure) -> bool:
    """`tokenizers` says so itself. A class in Python only stumbles over the id that it did not find."""
    if failure.kind != "raised" or not isinstance(given, str):
        return False
    if _SAYS_SO.search(failure.words):
        return True
    base, unknown = audit.declared.base, tokenizer.roles.get("unk_token")
    found_no_id = failure.exception == "KeyError" or _NONE.search(failure.words)
    if not base or (unknown and unknown.text in base) or not found_no_id:
        return False
    with suppress(Blocked):
        if not tokenizer.is_byte_level and "<0x41>" not in base:
            lacking = sorted(set(given) - tokenizer.vocabulary.keys())
            return any(isinstance(ids, Failure) for ids in tokenizer.path.encode(lacking, may_fail=True))
    return False
