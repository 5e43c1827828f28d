"""Special tokens that a repository's class adds by default, when the config's own list does not reach it."""

from collections.abc import Mapping
from dataclasses import dataclass

from tokaudit.core.edit import Edit
from tokaudit.core.finding import Location, Severity
from tokaudit.facts.audit import Audit
from tokaudit.facts.working_release import release_numbers
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.source.files.names import TOKENIZER_CONFIG

LIST, TRIGGER = "additional_special_tokens", "extra_special_tokens"
FIRST_HIT, LAST_HIT = (5, 1), (5, 17)
"""Beside an empty TRIGGER, these releases of transformers drop the config's LIST."""
HIT = "transformers 5.1.0 to 5.17.0"


@dataclass(frozen=True)
class Defaults:
    ids: Mapping[str, int]
    """The default tokens that the vocabulary lacks. Where the code did not run, the lowest ids that they can get."""
    tokenizer: Tokenizer | None
    """The load that has them."""
    severity: Severity
    when: str
    """Who gets them, as words that end a sentence."""
    cause: str
    fix: str
    at: Location | None
    edits: tuple[Edit, ...] = ()
    """What keeps them out of the vocabulary, where a key of the config lets them in."""


def _ids(audit: Audit) -> dict[str, int]:
    """From the fallback load, else from the main load where they are live, else from the code's syntax tree."""
    in_code = dict(audit.code.default_special_tokens)
    if fallback := audit.fallback:
        return {token.text: token.id for token in fallback.added if audit.vocabulary.get(token.text) != token.id}
    if main := audit.loaded:
        declared = {token.text for table in audit.declared.added.values() for token in table}
        declared.update(*audit.declared.listed_special.values())
        return {token.text: token.id for token in main.added if token.text in in_code and token.text not in declared}
    if not audit.declared.base:
        return {}
    new = [text for text in in_code if text not in audit.vocabulary]
    return {text: id for id, text in enumerate(new, max(audit.vocabulary.values()) + 1)}


def defaults(audit: Audit) -> Defaults | None:
    if not audit.code.reference or not (ids := _ids(audit)):
        return None
    main, fallback, places = audit.loaded, audit.fallback, dict(audit.code.default_special_tokens)
    listing = next((places[text] for text in ids if text in places), None)
    the_list = f"the default list of special tokens in {listing or audit.code.reference}"
    replace = f"replace {the_list} with tokens that the vocabulary has"
    shown, live = fallback or main, bool(main and not fallback)
    has_list = any(audit.declared.listed_special.values())
    is_triggered = has_list and audit.files.get(TOKENIZER_CONFIG, TRIGGER) == {}
    if is_triggered and (not live or _is_hit(audit.transformers_version)):
        key = audit.files.locate(TOKENIZER_CONFIG, TRIGGER)
        cause = f'Given "{TRIGGER}": {{}}, those versions drop the config\'s {LIST}, so the class adds its defaults.'
        fix = f'Delete "{TRIGGER}": {{}} at {key}, and {replace}.'
        # A default that has a row may have been trained, so only those past the table may go.
        past = tuple(text for text, id in ids.items() if not audit.rows or id >= audit.rows.count)
        edit = Edit(TOKENIZER_CONFIG, (TRIGGER,), drops=past)
        return Defaults(ids, shown, Severity.ERROR, f"on {HIT}{_installed(audit)}", cause, fix, key, (edit,))
    cause, fix = "They are the class's default special tokens.", f"R{replace[1:]}."
    at = listing or audit.code.location
    if live or not (main or has_list):
        return Defaults(ids, shown, Severity.ERROR, "whenever the class loads", cause, fix, at)
    cause += f' {HIT} drop that list as soon as the config gains "{TRIGGER}": {{}}, which saving it can add.'
    return Defaults(ids, shown, Severity.WARNING, f"if the config's {LIST} is ever lost", cause, fix, at)


def _is_hit(version: str | None) -> bool:
    return FIRST_HIT <= release_numbers(version or "")[:2] <= LAST_HIT


def _installed(audit: Audit) -> str:
    if not (version := audit.transformers_version):
        return ""
    return f" (the installed {version} is {'hit' if _is_hit(version) else 'not hit'})"
