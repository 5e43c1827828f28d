"""The time and the number of ids that a text costs a tokenizer."""

from tokaudit import Blocked, Cost, Failure, Tokenizer


def cost(tokenizer: Tokenizer, text: str, operation: str, tries: int = 1) -> Cost:
    """The cheapest of some tries, since noise only adds time. Each has another length, so that no cache answers."""
    costs = []
    for result in tokenizer.cost([text[: len(text) - cut] for cut in range(tries)], operation):
        if isinstance(result, Failure):
            raise Blocked(f"The tokenizer fails on a text of {len(text):,} characters ({result}). Mend that first.")
        costs.append(result)
    return min(costs, key=lambda each: each.seconds)
