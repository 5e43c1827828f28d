from collections.abc import Iterator

from tokaudit import Audit, Finding, Need, Skip, check


@check("offsets", needs=[Need.TOKENIZER], group="catalogue")
def offsets(audit: Audit) -> Iterator[Finding]:
    """To be written."""
    raise Skip("To be written.")
