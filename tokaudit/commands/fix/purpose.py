"""The changes of behaviour that some findings and their edits are about."""

import json
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from tokaudit.compare.mismatch import Aspect
from tokaudit.compare.side import Side, keeps
from tokaudit.core.finding import Finding, Use
from tokaudit.programs.failure import Failure
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.source.files.names import is_template
from tokaudit.source.files.spellings import Spellings
from tokaudit_corpora.chats import Chat

_SETTING_OF = {"model_input_names": "keys"}
"""Where an edit's key is not the name under which the comparison knows that setting."""


class Purpose:
    def __init__(self, findings: Sequence[Finding], before: Side, after: Side, others: Sequence[Tokenizer]) -> None:
        """`others` are all the loaders of the original."""
        self._before, self._after, self._others = before, after, others
        self._edits = [edit for finding in findings for edit in finding.edits if not edit.preserves]
        self._keys = {_SETTING_OF.get(str(key), key) for edit in self._edits for key in edit.keys}
        self._dropped = {text for edit in self._edits for text in edit.drops}
        markers = {token.text for token in before.program.added if not before.audit.is_ordinary(token.text)}
        named = self._dropped | markers.intersection(text for finding in findings for text in finding.subjects)
        self._markers, self._marker_ids = Spellings(named), {before.program.vocabulary.get(text) for text in named}
        self._requested_markers = Spellings(markers if any(edit.on_request for edit in self._edits) else ())

    def covers(self, aspect: Aspect, given: Any) -> bool:
        """Whether the patch may change this aspect of a token, a setting, a text or a conversation."""
        if aspect is Aspect.VOCABULARY:
            return given in self._dropped
        if aspect is Aspect.SETTINGS:
            return given in self._keys
        if aspect is Aspect.FRAMING:
            return any(edit.reframes for edit in self._edits)
        if aspect is Aspect.PROMPT:
            return self._covers_chat(given)
        if aspect is Aspect.IDS:
            return self._has_marker(given) or self._mends_ids(given)
        return aspect is not Aspect.FAILURE and (self._has_marker(given) or self._mends_decoding(given))

    def _has_marker(self, text: str) -> bool:
        """Whether it spells one that the findings name, or gave its id as a look-alike does."""
        (ids,) = self._before.program.path.bare.encode([text], may_fail=True)
        return self._markers.occur_in(text) or (isinstance(ids, list) and not self._marker_ids.isdisjoint(ids))

    def _mends_ids(self, text: str) -> bool:
        """The new ids lose less of the text, or lose no more and are those that another loader gave all along."""
        old, new = (side.roundtrip(text) for side in (self._before, self._after))
        gain = _likeness(text, new) - _likeness(text, old)
        if gain > 0 or _unknowns(self._after, text) < _unknowns(self._before, text):
            return True
        ids = self._after.program.path.bare.encode([text], may_fail=True)
        agrees = any(each.path.bare.encode([text], may_fail=True) == ids for each in self._others)
        audit = self._before.audit
        return agrees and (gain == 0 or Use.DECODE not in audit.uses or not audit.is_ordinary(text))

    def _mends_decoding(self, text: str) -> bool:
        (ids,) = self._before.program.path.bare.encode([text], may_fail=True)
        if isinstance(ids, Failure):
            return True
        old, new = (side.program.decode([ids], may_fail=True)[0] for side in (self._before, self._after))
        was_lost_anyway = not keeps(text, old) and isinstance(new, str) and not self._before.audit.is_ordinary(text)
        return was_lost_anyway or _likeness(text, new) > _likeness(text, old) or self._has_new_ids(text, ids)

    def _has_new_ids(self, text: str, old: list[int]) -> bool:
        """A model no longer gets the old ones for this text, and `_mends_ids` judges how the new ones decode."""
        return self._after.program.path.bare.encode([text], may_fail=True) != [old]

    def _covers_chat(self, chat: Chat) -> bool:
        if any(is_template(edit.file) or "chat_template" in edit.keys for edit in self._edits):
            return True
        return self._requested_markers.occur_in(json.dumps(chat.conversation, ensure_ascii=False))


def _likeness(text: str, decoded: str | Failure) -> float:
    return -1 if isinstance(decoded, Failure) else SequenceMatcher(None, text, decoded, autojunk=False).ratio()


def _unknowns(side: Side, text: str) -> int:
    (ids,), unknown = side.program.path.bare.encode([text], may_fail=True), side.program.roles.get("unk_token")
    return ids.count(unknown.id) if unknown and isinstance(ids, list) else 0
