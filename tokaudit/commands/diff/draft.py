"""Whether one side can be the other's draft model for speculative decoding. Each rule holds both ways round."""

from tokaudit.commands.diff.model import Draft
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.tables import is_padding
from tokaudit.core.wording import counted

# SPEC_VOCAB_MAX_SIZE_DIFFERENCE and SPEC_VOCAB_CHECK_START_TOKEN_ID in llama.cpp's common/speculative.cpp.
_LLAMA_CPP_ROWS_APART, _LLAMA_CPP_FIRST_ID = 128, 5

_Answer = tuple[bool | None, str]
_UNKNOWN: _Answer = None, "A side does not tell its number of embedding rows."


def drafts(comparison: Comparison) -> list[Draft]:
    tokens, (old, new) = comparison.tokens, comparison.sides
    before = {each.old or 0: each.token for each in (*tokens.removed, *tokens.moved)}
    after = {each.new or 0: each.token for each in (*tokens.added, *tokens.moved)}
    after = {id: token for id, token in after.items() if not is_padding(new.program, token)}
    rows = [side.audit.rows.count for side in comparison.sides if side.audit.rows]
    # A renamed control token costs a few rejected drafts, and another word at an id costs most of them.
    added = {token.text for side in comparison.sides for token in side.program.added}
    clashes = [id for id in before.keys() & after.keys() if not {before[id], after[id]} <= added]
    by_size = _by_size(rows, clashes)
    same_frame = old.frame("a") == new.frame("a")
    return [
        Draft("vLLM", *by_size),
        Draft("transformers", *by_size),
        Draft("llama.cpp", *_in_llama_cpp(rows, [*before.keys() | after.keys()], same_frame)),
    ]


def _by_size(rows: list[int], clashes: list[int]) -> _Answer:
    """vLLM and transformers compare only `vocab_size`, and then take each id to mean the same."""
    if clashes:
        return False, _differing(clashes)
    if len(rows) < 2:
        return _UNKNOWN
    if rows[0] != rows[1]:
        return False, f"The tables must have equal rows, and have {rows[0]:,} and {rows[1]:,}."
    return True, "The tables have equal rows, and no id stands for another ordinary token."


def _in_llama_cpp(rows: list[int], changed: list[int], same_frame: bool) -> _Answer:
    """A GGUF file has a token for each row, so an id that only one side uses differs from the other's filler."""
    if not same_frame:
        return False, "The sides put other tokens around a text, such as BOS."
    if len(rows) < 2:
        return _UNKNOWN
    if (apart := abs(rows[0] - rows[1])) > _LLAMA_CPP_ROWS_APART:
        return False, f"The tables may be {_LLAMA_CPP_ROWS_APART} rows apart, and are {apart:,}."
    if differing := [id for id in changed if _LLAMA_CPP_FIRST_ID <= id < min(rows)]:
        return False, _differing(differing)
    return True, f"The tables are at most {_LLAMA_CPP_ROWS_APART} rows apart, and the tokens that it compares agree."


def _differing(ids: list[int]) -> str:
    return f"The sides have other tokens at {counted(len(ids), 'id')}, first at {min(ids)}."
