from collections.abc import Iterator

from tokaudit import Audit, Finding, Need, Skip, check


@check("model-inputs", needs=[Need.TOKENIZER], group="catalogue")
def model_inputs(audit: Audit) -> Iterator[Finding]:
    """To be written."""
    raise Skip("To be written.")
