"""The one loader that speaks for a target in `vectors` and `diff`."""

from tokaudit.auditing.audit import Audit
from tokaudit.engines.engine import LoadFailure
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.errors import Blocked


def reference(audit: Audit, name: str) -> Tokenizer:
    """Raises Blocked, with the target's name, where there is no tokenizer whose ids could be relied on."""
    try:
        outcome = audit.loader.outcome
    except Blocked as why:
        raise Blocked(f"{name} cannot be run. {why}") from why
    if isinstance(outcome, LoadFailure):
        raise Blocked(f"{name} did not load: {outcome.message.rstrip('.')}. `tokaudit check` says what to mend.")
    if is_random(audit, outcome):
        raise Blocked(f"{name} gives random ids, since dropout or sampling is saved in it. Turn that off.")
    return outcome


def is_random(audit: Audit, tokenizer: Tokenizer) -> bool:
    if tokenizer.pipeline:
        model = tokenizer.pipeline.get("model")
        return isinstance(model, dict) and bool(model.get("dropout"))
    sampling = audit.files.get("tokenizer_config.json", "sp_model_kwargs", "enable_sampling")
    return bool(sampling) and not tokenizer.is_native
