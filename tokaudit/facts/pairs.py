"""How a tokenizer frames a pair of texts, as rerankers and classifiers are given them."""

from tokaudit.core.finding import Witness
from tokaudit.programs.failure import Failure
from tokaudit.programs.probing.snippets import printing
from tokaudit.programs.probing.witnesses import script
from tokaudit.programs.program import Program
from tokaudit.programs.tokenizer import Tokenizer

PAIR = ("a", "the a")
_FIELDS = {"input_ids": "ids", "token_type_ids": "type_ids"}
"""What transformers and the tokenizers library call each row."""


def pair_inputs(program: Program) -> dict[str, list[int]]:
    """The ids of PAIR, and its type ids where the program gives them. Empty for one that takes no pair."""
    if not isinstance(program, Tokenizer) or (program.is_native and not program.traits.is_reference):
        return {}
    got = program.model_inputs(PAIR[:1], PAIR[1:])
    return {} if isinstance(got, Failure) else {key: got[key][0] for key in _FIELDS if got.get(key)}


def differing_input(first: Program, second: Program) -> str | None:
    """The first key of a pair's inputs that both give, with other values."""
    ours, theirs = pair_inputs(first), pair_inputs(second)
    return next((key for key in ours if theirs.get(key, ours[key]) != ours[key]), None)


def show_pair(program: Program, label: str, key: str) -> Witness:
    variable = program.recipe.variable
    call = f"{variable}.encode{PAIR!r}.{_FIELDS[key]}" if program.is_native else f"{variable}{PAIR!r}[{key!r}]"
    results = {label: pair_inputs(program)[key]}
    return Witness(text=" | ".join(PAIR), results=results, script=script([program], printing(label, call)))
