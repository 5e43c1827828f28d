"""The tokenizer whose ids `vectors` and `diff` take as a target's own."""

from tokaudit.core.errors import Blocked, UsageError
from tokaudit.facts.audit import Audit
from tokaudit.programs.failure import LoadFailure
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.source.files.names import OTHER_CONFIGS


def require_tokenizer(audit: Audit, name: str) -> None:
    if audit.declared.lone_template:
        raise UsageError(f"{name} is a chat template alone, which encodes nothing. Give a tokenizer.")


def reference(audit: Audit, name: str) -> Tokenizer:
    """Raises Blocked, with the target's name, where there is no tokenizer whose ids could be relied on."""
    try:
        outcome = audit.loader.outcome
    except Blocked as why:
        raise Blocked(f"{name} cannot be run. {why}") from why
    if isinstance(outcome, LoadFailure):
        raise Blocked(f"{name} did not load: {_cause(audit, outcome).rstrip('.')}. `tokaudit check` says what to mend.")
    if outcome.traits.encodes and audit.randomness(outcome):
        raise Blocked(f"{name} gives random ids, since dropout or sampling is saved in it. Turn that off.")
    return outcome


def _cause(audit: Audit, failure: LoadFailure) -> str:
    """A loader's own error seldom names the file at fault, or what is wrong with it."""
    if audit.loader.file:
        problem = audit.files.problem(audit.loader.file)
        return f"{problem.file} cannot be read ({problem.detail})" if problem else failure.message
    # Which files transformers reads depends on the class, so its own words stay.
    if problem := next((each for each in audit.files.problems if each.file not in OTHER_CONFIGS), None):
        return f"{problem.file} cannot be read ({problem.detail}). The loader says: {failure.message}"
    return failure.message
