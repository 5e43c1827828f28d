"""The findings that have one safe remedy in a data file. A remedy that yields no edit leaves its finding alone."""

import re
from collections.abc import Callable, Iterator

from tokaudit.auditing.audit import Audit
from tokaudit.fix import stale_ids
from tokaudit.fix.edits import Edit
from tokaudit.fix.stale_ids import CONFIG, FILE, MODEL
from tokaudit.report.finding import Finding, Severity

Remedy = Callable[[Audit, Finding], Iterator[Edit]]

PLAIN_CLASS = "PreTrainedTokenizerFast"
_NEED_THEIR_CLASS = ("processor_class", "src_lang", "tgt_lang", "language", "task")
"""Keys that show that a processor demands the class, or that the class does more than tokenize."""


def _delete_trigger(audit: Audit, finding: Finding) -> Iterator[Edit]:
    keys = ("extra_special_tokens",)
    if (at := finding.location) and (at.file, at.keys) == (CONFIG, keys) and audit.files.get(CONFIG, *keys) == {}:
        yield Edit(CONFIG, keys)


def _use_the_file(audit: Audit, finding: Finding) -> Iterator[Edit]:
    """A difference on edge text alone is not worth another class."""
    tokenizer, config = audit.tokenizer, audit.files.json(CONFIG)
    if finding.severity is not Severity.ERROR or f'"tokenizer_class": "{PLAIN_CLASS}"' not in finding.fix:
        return
    if finding.subjects != (FILE,) or audit.code.reference or any(map(config.get, _NEED_THEIR_CLASS)):
        return
    yield Edit(CONFIG, ("tokenizer_class",), PLAIN_CLASS)
    if audit.files.get(MODEL, "tokenizer_class"):
        yield Edit(MODEL, ("tokenizer_class",), PLAIN_CLASS)
    # What the old class supplied by default now has to be written down.
    named = {role for roles in audit.declared.special.values() for role in roles}
    yield from (Edit(CONFIG, (role,), token.text) for role, token in tokenizer.roles.items() if role not in named)
    if "model_input_names" not in config:
        # The plain class returns token_type_ids under transformers 4, which generate() refuses, and none under 5.
        segments = audit.files.get(MODEL, "type_vocab_size")
        types = ["token_type_ids"] if type(segments) is int and segments > 1 else []
        yield Edit(CONFIG, ("model_input_names",), ["input_ids", *types, "attention_mask"])


def _clear_limits(audit: Audit, finding: Finding) -> Iterator[Edit]:
    yield from (Edit(FILE, (key,), None) for key in finding.subjects)


def _clear_dropout(audit: Audit, finding: Finding) -> Iterator[Edit]:
    yield Edit(FILE, ("model", "dropout"), None)


def _stop_sampling(audit: Audit, finding: Finding) -> Iterator[Edit]:
    yield Edit(CONFIG, ("sp_model_kwargs", "enable_sampling"))


def _keep_spaces(audit: Audit, finding: Finding) -> Iterator[Edit]:
    yield Edit(CONFIG, ("clean_up_tokenization_spaces",), False)


def _fit_length(audit: Audit, finding: Finding) -> Iterator[Edit]:
    # The check knows how each architecture counts its positions, and its advice has the result.
    if advised := re.search(r'"model_max_length": (\d+)', finding.fix):
        yield Edit(CONFIG, ("model_max_length",), int(advised[1]))


REMEDIES: dict[tuple[str, str], Remedy] = {
    ("id-range", "default-past-table"): _delete_trigger,
    ("path-agreement", "one-path-past-table"): _delete_trigger,
    ("loader-parity", "different-ids"): _use_the_file,
    ("saved-state", "saved-limits"): _clear_limits,
    ("saved-state", "dropout"): _clear_dropout,
    ("saved-state", "sampling"): _stop_sampling,
    ("stop-tokens", "turn-end-not-a-stop"): stale_ids.add_stop,
    ("stop-tokens", "eos-not-a-stop"): stale_ids.add_stop,
    ("stop-tokens", "no-stop"): stale_ids.copy_stop,
    **{("token-ids", f"{role}-id"): stale_ids.role_id for role in ("bos", "eos", "pad", "sep", "cls", "unk", "mask")},
    ("token-ids", "placeholder-id"): stale_ids.placeholder_id,
    ("token-ids", "language-id"): stale_ids.language_ids,
    ("token-ids", "post-processor-id"): stale_ids.post_processor_ids,
    ("token-ids", "added-ids-differ"): stale_ids.legacy_table_ids,
    ("settings", "space-clean-up"): _keep_spaces,
    **{("settings", f"length-{fault}"): _fit_length for fault in ("past-positions", "unset", "short")},
}


def edits_for(audit: Audit, check: str, finding: Finding) -> tuple[Edit, ...]:
    """None for a note, which is normal for the family, and none where there is no loaded tokenizer to verify on."""
    remedy = REMEDIES.get((check, finding.kind))
    if not remedy or finding.severity is Severity.NOTE or audit.library or not audit.loaded:
        return ()
    edits = tuple(remedy(audit, finding))
    has_holders = all(_has_holder(audit, edit) for edit in edits)
    return edits if has_holders else ()


def _has_holder(audit: Audit, edit: Edit) -> bool:
    if edit.file not in audit.files or audit.files.problem(edit.file):
        return False
    return isinstance(audit.files.get(edit.file, *edit.keys[:-1]), dict if isinstance(edit.keys[-1], str) else list)
