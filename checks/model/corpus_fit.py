from collections.abc import Iterator

from tokaudit import Audit, Finding, Need, Skip, check


@check("corpus-fit", needs=[Need.TOKENIZER], group="catalogue")
def corpus_fit(audit: Audit) -> Iterator[Finding]:
    """To be written."""
    raise Skip("To be written.")
