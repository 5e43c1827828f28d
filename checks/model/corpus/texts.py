"""Tells whether a text of the user's holds control tokens that it should not, or loses part of itself."""

import re
import unicodedata
from itertools import pairwise

from tokaudit import Audit, Failure, Use
from tokaudit.facts.alphabet import skeleton
from tokaudit.facts.markers import CONTROL_SHAPE
from tokaudit.facts.training import framing
from tokaudit.source.files.spellings import Spellings
from tokaudit_corpora.chats import TWO_EXCHANGES

from .figures import Ids, Translation, encoded, unknowns

_WRITTEN_IN_ANSWERS = re.compile(r"think|thought|reason|tool_?call", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"image|img|video|vision|audio", re.IGNORECASE)
_OPENING = 4


class Controls:
    def __init__(self, audit: Audit) -> None:
        tokenizer = audit.tokenizer
        takes_media = bool(audit.uses & {Use.SEE, Use.HEAR})
        # New tokens have no embedding row until the table is resized.
        new = (token for token in audit.added if token.special or CONTROL_SHAPE.fullmatch(token.text))
        self._texts = {
            token.id: token.text
            for token in (*new, *audit.controls)
            if token.text.strip() and not token.text.isalnum() and not (takes_media and _PLACEHOLDER.search(token.text))
        }
        self.spellings = Spellings(self._texts.values())
        self._before, self._after = framing(tokenizer)
        roles = tokenizer.roles
        self._bos, self._eos = roles.get("bos_token") or roles.get("cls_token"), roles.get("eos_token")
        self._unk = roles.get("unk_token")
        prompts = [self._unframed(prompt) for prompt in audit.plain_prompts]
        self._openings = tuple({prompt[:_OPENING] for prompt in prompts if prompt})
        turns = (each.turns for each in audit.chat.formats)
        self._headers = {"".join(each.before_answer.split()) for each in turns if each} - {""}
        longer = (each.text(TWO_EXCHANGES) or "" for each in audit.chat.formats)
        rendered = encoded(tokenizer, [*audit.plain_prompts, *longer]).items()
        self._repeated = {id for text, ids in rendered if isinstance(ids, list) for id in self._repeats(text, ids)}

    def in_message(self, text: str, ids: Ids, is_answer: bool = False) -> list[str]:
        found = dict.fromkeys(self._texts[id] for id in self._among(text, ids))
        return [each for each in found if not (is_answer and _WRITTEN_IN_ANSWERS.search(each))]

    def in_document(self, text: str, ids: Ids) -> list[str]:
        """Trainers' data may start with BOS and end with EOS, or be a whole chat that is formatted already."""
        if self._texts.keys().isdisjoint(ids):
            return []
        while self._bos and ids[:1] == [self._bos.id]:
            ids = ids[1:]
        if self._eos and self._eos.id not in self._after and text.rstrip().endswith(self._eos.text):
            ids = ids[: len(ids) - 1 - ids[::-1].index(self._eos.id)] if self._eos.id in ids else ids
            closed = [*ids, self._eos.id]
        else:
            closed = ids
        if not self._is_formatted(text, self._among(text, ids)):
            return self.in_message(text, ids, is_answer=True)
        # A marker that a message held shows as a turn that is opened or closed twice.
        twice = (id for id in self._repeats(text, closed) if id not in self._repeated)
        return [each for id in dict.fromkeys(twice) if not _WRITTEN_IN_ANSWERS.search(each := self._texts[id])]

    def has_second_bos(self, ids: Ids, is_rendered: bool) -> bool:
        start = ids[:2] if is_rendered else [*self._before, *ids[:2]]
        return bool(self._bos and start[:2] == [self._bos.id] * 2)

    def _among(self, text: str, ids: Ids) -> Ids:
        if self._texts.keys().isdisjoint(ids):
            return []
        unknown = self._unk.id if self._unk and self._unk.text not in text else None
        return [id for id in ids if id in self._texts and id != unknown]

    def _repeats(self, text: str, ids: Ids) -> Ids:
        return [id for id, following in pairwise(self._among(text, ids)) if id == following]

    def _unframed(self, text: str) -> str:
        return text.lstrip().removeprefix(self._bos.text if self._bos else "").lstrip()

    def _is_formatted(self, text: str, controls: Ids) -> bool:
        squeezed = "".join(text.split())
        if self._unframed(text).startswith(self._openings) and any(header in squeezed for header in self._headers):
            return True
        # A base model has the markers, but no template that shows their use.
        markers = [self._texts[id] for id in {*controls}]
        opens = squeezed.startswith((*markers, *([self._bos.text] if self._bos else [])))
        return opens and any(f"{marker}{role}" in squeezed for marker in markers for role in ("assistant", "model"))


class Losses:
    """Case, accents and spacing don't count, nor punctuation where the tokenizer drops all of it by design."""

    def __init__(self, audit: Audit) -> None:
        self._tokenizer = audit.tokenizer
        self._merges_repeats = audit.vocab.alphabet.is_ctc
        (back,) = self._tokenizer.roundtrip(["a, b."], may_fail=True)
        self._drops_punctuation = isinstance(back, str) and not {",", "."} & {*back}
        self._kept = Translation(self._keep)

    def among(self, ids: dict[str, Ids]) -> set[str]:
        """The texts that these ids do not hold whole."""
        decoded = self._tokenizer.decode(list(ids.values()), may_fail=True)
        return {text for text, back in zip(ids, decoded, strict=True) if self.is_lost(text, ids[text], back)}

    def is_lost(self, text: str, ids: Ids, back: str | Failure) -> bool:
        return back != text and bool(unknowns(self._tokenizer, text, ids) or self._is_shorter(back, text))

    def _is_shorter(self, back: str | Failure, text: str) -> bool:
        if isinstance(back, Failure):  # Only decoding is at fault, which training does not need.
            return False
        back, text = back.translate(self._kept), text.translate(self._kept)
        return len({*back}) < len({*text}) if self._merges_repeats else len(back) < len(text)

    def _keep(self, character: str) -> str:
        is_dropped = self._drops_punctuation and (
            unicodedata.category(character)[0] == "P" or (character.isascii() and not character.isalnum())
        )
        return "" if is_dropped else skeleton(character)
