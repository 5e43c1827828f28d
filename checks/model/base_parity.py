from collections.abc import Iterator

from tokaudit import Audit, Finding, Need, Skip, check


@check("base-parity", needs=[Need.TOKENIZER], group="catalogue")
def base_parity(audit: Audit) -> Iterator[Finding]:
    """To be written."""
    raise Skip("To be written.")
