"""What the checks on a tokenizer's life in a server share."""

from tokaudit import Audit, Blocked, Cost, Failure, Location, Tokenizer


def cost(tokenizer: Tokenizer, text: str, operation: str, tries: int = 1) -> Cost:
    """The cheapest of some tries, since noise only adds time. Each has another length, so that no cache answers."""
    costs = []
    for result in tokenizer.cost([text[: len(text) - cut] for cut in range(tries)], operation):
        if isinstance(result, Failure):
            raise Blocked(f"The tokenizer fails on a text of {len(text):,} characters ({result}). Mend that first.")
        costs.append(result)
    return min(costs, key=lambda each: each.seconds)


def class_file(audit: Audit) -> Location | None:
    """Where the tokenizer's class is written, or else named."""
    if file := audit.tokenizer.file:
        return Location(file)
    if not audit.tokenizer.is_repository_code:
        return audit.declared.tokenizer_class[1] if audit.declared.tokenizer_class else None
    file = audit.code.file or ""
    return Location(file) if file in audit.files else audit.code.location
