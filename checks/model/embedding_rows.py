from collections.abc import Iterator

from tokaudit import Audit, Finding, Need, Skip, check


@check("embedding-rows", needs=[Need.TOKENIZER], group="catalogue")
def embedding_rows(audit: Audit) -> Iterator[Finding]:
    """To be written."""
    raise Skip("To be written.")
