from collections.abc import Iterator

from tokaudit import Audit, Blocked, Failure, Finding, Need, Skip, check
from tokaudit.facts.architectures import table_release
from tokaudit.facts.plain_class import takes_more_than_text

from . import input_keys, pooling, portability
from .input_needs import InputNeeds

KINDS = (*input_keys.KINDS, *pooling.KINDS, *portability.KINDS)


@check("model-inputs", needs=[Need.TOKENIZER], group="catalogue", kinds=KINDS)
def model_inputs(audit: Audit) -> Iterator[Finding]:
    """`tok(...)` gives the keys, the padding and the final token that this architecture and its pooling expect.

    The ids can all be right while the model gets a key that it refuses, or pools a position that holds padding. The
    architecture and its head come from `config.json`, and an embedder's pooling from `1_Pooling/config.json`. Where the
    repository has its own class, the tokenizer is also loaded without `trust_remote_code`, and the two are compared.
    """
    if audit.library:
        raise Skip(f"{audit.library} gives ids alone, and leaves padding and masks to its caller.")
    yield from portability.major_releases(audit)
    tokenizer, needs = audit.tokenizer, InputNeeds(audit)
    if takes_more_than_text(tokenizer):
        raise Skip(f"{tokenizer.class_name} takes more than text, and gives inputs of its own.")
    if audit.model.type and not audit.model.is_known:
        audit.caveat(
            f"The model type {audit.model.type!r} is unknown to transformers {table_release()}, so the inputs that "
            "it needs were judged only by the name of its class."
        )
    # One text at a time: whether a batch agrees with that is for path-agreement to say.
    rows, keys = [], []
    for text in pooling.BATCH:
        if isinstance(inputs := tokenizer.model_inputs([text]), Failure):
            raise Blocked(f"tok(texts) raises {inputs}")
        rows += inputs.get("input_ids", [])
        keys = list(inputs)
    if isinstance(settings := tokenizer.conventions(pooling.BATCH[0]), Failure):
        raise Blocked(f"tok(text) raises {settings}")
    padding_side, truncation_side = (settings.get(name, "").strip("'") for name in portability.SIDES)
    audit.measure(keys=keys, padding_side=padding_side, truncation_side=truncation_side, pooled=needs.pooled)
    yield from input_keys.input_keys(audit, needs, keys)
    yield from pooling.padding(audit, needs, rows, padding_side)
    yield from pooling.pooled_token(audit, needs, rows)
    yield from pooling.truncation(audit, needs, truncation_side)
    yield from portability.trust(audit)
