"""Holds rows that are already tokenized to the tokenizer and its template."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from tokaudit import Audit, Kind, Tokenizer, Use
from tokaudit.core.wording import shared_length
from tokaudit.facts.training import Training
from tokaudit.source.corpus.tokenized import IGNORED, Tokenized

from . import faults
from .chats import has_media
from .figures import Ids
from .verdict import Verdict

_TRIED_IDS, _FEWEST_STRAYS, _STRAY_SHARE = 256, 5, 0.04
"""Trainers encode a row in parts, so a few of its own ids differ from those of its text too."""
_PADDING = 3
"""Fewer pad tokens at the end may be the end of a turn and an EOS."""
_BLANKS = " \nĠĊ▁"

_Found = tuple[Kind, str, int]
"""With the words for it, and its place among the ids."""


class Labels:
    def __init__(self, audit: Audit, training: Training) -> None:
        self._tokenizer = tokenizer = audit.tokenizer
        self._pieces = tokenizer.pieces
        self._count = audit.rows.count if audit.rows else max(self._pieces, default=0) + 1
        self._predicts_next = Use.GENERATE in audit.uses and not audit.model.is_encoder_decoder
        roles = {role: token.id for role, token in tokenizer.roles.items()}
        self._bos, self._pad = roles.get("bos_token", roles.get("cls_token")), roles.get("pad_token")
        self._added = {token.id for token in (*audit.added, *audit.controls)}
        answers, turns = training.answers, training.format.turns if training.format else None
        closers = answers.closers if answers else ()
        self._closers = {tokenizer.vocabulary[text] for text in closers if text in tokenizer.vocabulary}
        self._stops = self._closers | {roles[role] for role in ["eos_token"] if role in roles}
        self._trailing = self._stops | {self._pad}
        self._header = self._spelled(answers.headers[0]) if answers and answers.headers else ""
        opener = turns.before_question.rpartition(closers[0])[2] if turns and closers else ""
        self._opener = self._spelled(opener if opener.strip() else closers[0]) if turns and closers else ""

    def judge(self, tokenizer: Tokenizer, verdicts: Sequence[Verdict]) -> None:
        rows = [(verdict, each) for verdict in verdicts for each in verdict.row.tokenized]
        are_foreign = self._foreign(tokenizer, [each for _, each in rows])
        for (verdict, each), is_foreign in zip(rows, are_foreign, strict=True):
            # A processor, and not the template alone, makes the ids for an image or a sound.
            expected = [] if any(map(has_media, filter(None, verdict.row.as_stored))) else verdict.ids
            found = list(self._of_ids(each, expected, is_foreign))
            if self._predicts_next:
                found += self._of_labels(each) or ([] if found and not verdict.ids else self._of_turns(each, verdict))
            for kind, words, at in found:
                verdict.add(kind, words, script=_script(each, at))

    # Ids

    def _of_ids(self, row: Tokenized, expected: Sequence[Ids], is_foreign: bool) -> Iterator[_Found]:
        ids = row.ids
        if not 0 <= min(ids) <= max(ids) < self._count:
            at = next(at for at, id in enumerate(ids) if not 0 <= id < self._count)
            yield faults.ID_RANGE, f"{ids[at]} (the table has {self._count:,} rows)", at
        elif is_foreign:
            yield faults.FOREIGN, "", 0
        elif (doubled := self._second_bos(row)) is not None:
            yield faults.SECOND_BOS, "", doubled
        elif expected and len(row.sequences) == 1:
            yield from self._departure(row, expected)

    def _second_bos(self, row: Tokenized) -> int | None:
        if self._bos is None:
            return None
        # A BOS that also ends or pads an example may rightly stand before the next one.
        is_shared = self._bos in self._trailing
        places = [each.start for each in row.sequences] if is_shared else _places(row.ids, self._bos)
        doubled = (at for at in places if row.ids[at : at + 2] == [self._bos] * 2)
        return next((at for at in doubled if not (is_shared and row.ids[at + 2 : at + 3] == [self._bos])), None)

    def _departure(self, row: Tokenized, expected: Sequence[Ids]) -> Iterator[_Found]:
        """A row may be cut short, and may go on with an EOS or padding."""
        start = row.sequences[0].start
        ids = row.ids[start : row.sequences[0].stop]
        at, nearest = max((shared_length(ids, each), each) for each in expected)
        if any(id not in self._trailing and not self._is_blank(id) for id in ids[at:]):
            due = self._name(nearest[at]) if at < len(nearest) else "nothing more"
            yield faults.DEPARTS, f"at place {start + at} it has {self._name(ids[at])} for {due}", start + at

    def _foreign(self, tokenizer: Tokenizer, rows: Sequence[Tokenized]) -> list[bool]:
        """Another tokenizer's ids decode to scraps of words, which this one would encode differently."""
        heads = [row.ids[row.sequences[0].start :][:_TRIED_IDS] if row.sequences else [] for row in rows]
        heads = [[id for id in ids if id in self._pieces] for ids in heads]
        texts = tokenizer.decode(heads, may_fail=True, clean_up_tokenization_spaces=False)
        again = tokenizer.bare_ids([text if isinstance(text, str) else "" for text in texts])

        def is_foreign(ids: Ids, own: Ids) -> bool:
            inner = [id for at, id in enumerate(ids) if at and self._added.isdisjoint(ids[max(at - 3, 0) : at + 1])]
            strays = Counter(id for id in inner if not self._is_blank(id)) - Counter(own)
            return strays.total() >= max(_FEWEST_STRAYS, _STRAY_SHARE * len(inner))

        pairs = zip(heads, again, strict=True)
        return [isinstance(own, list) and bool(own) and own != ids and is_foreign(ids, own) for ids, own in pairs]

    # Labels

    def _of_labels(self, row: Tokenized) -> list[_Found]:
        """A label is ignored, or is the id in its own place: the model does the shifting."""
        ids, labels, learnt = row.ids, row.labels, row.learnt
        if labels is not None and len(labels) != len(ids):
            # A single label is a class.
            return (
                []
                if len(labels) == 1
                else [(faults.LABELS_WRONG if labels else faults.NO_LABELS, "are not as many as the ids", 0)]
            )
        if wrong := [at for at, label in enumerate(labels or ()) if label not in (IGNORED, ids[at])]:
            is_shifted = labels and any(
                all(ids[at + step : at + step + 1] == [labels[at]] for at in wrong[1:-1] or wrong) for step in (1, -1)
            )
            # LlamaFactory teaches the turn end that a format leaves out by the label of the next turn's first token.
            if is_shifted or any(labels and labels[at] not in self._stops for at in wrong):
                how = "are shifted by one place (the model does that itself)" if is_shifted else "are other ids"
                return [(faults.LABELS_WRONG, how, wrong[0])]
        if learnt is None:
            return []
        if silent := [each for each in row.sequences or [range(0)] if not any(learnt[each.start + 1 : each.stop])]:
            return [(faults.NO_LABELS, "", silent[0].start)]
        if sum(learnt) > sum(sum(learnt[each.start : each.stop]) for each in row.sequences):
            at = next(at for at, flag in enumerate(learnt) if flag and not any(at in each for each in row.sequences))
            return [(faults.LABELS_WRONG, "cover the padding", at)]
        if ids[-_PADDING:] == [self._pad] * _PADDING and all(learnt[-_PADDING:]):
            return [(faults.LABELS_WRONG, "cover the padding", len(ids) - 1)]
        return []

    def _of_turns(self, row: Tokenized, verdict: Verdict) -> list[_Found]:
        if not (row.learnt and self._header):
            return []
        found: list[_Found] = []
        for sequence in row.sequences:
            pieces = [self._pieces.get(id, "") for id in row.ids[sequence.start : sequence.stop]]
            if self._header in (spelled := "".join(pieces)):
                is_whole = all(row.learnt[sequence.start + 1 : sequence.stop])
                verdict.counts["masked"] |= not is_whole
                starts = dict(zip(accumulate(map(len, pieces), initial=0), sequence, strict=False))
                if (at := self._learnt_prompt(row, spelled, starts)) is not None:
                    found.append((faults.PROMPT_LEARNT, "", at))
                found += self._open_ends(row, sequence, is_cut=bool(verdict.row.conversations) or not is_whole)
        return found

    def _learnt_prompt(self, row: Tokenized, spelled: str, starts: dict[int, int]) -> int | None:
        """The place of a learnt word between the start of a user's turn and the assistant's header."""
        end = 0
        while self._opener and (start := spelled.find(self._opener, end)) >= 0:
            if (end := spelled.find(self._header, start := start + len(self._opener))) < 0:
                break
            for at in filter(None, map(starts.get, range(start, end))):
                if row.learnt and row.learnt[at] and row.ids[at] not in self._added and not self._is_blank(row.ids[at]):
                    return at
        return None

    def _open_ends(self, row: Tokenized, sequence: range, is_cut: bool) -> Iterator[_Found]:
        """Each stretch that is learnt has to end with the token at which the model stops."""
        labels = row.labels or row.ids
        for run in (each for each in row.learnt_runs if each.start in sequence and self._closers):
            words = [at for at in run if at in sequence and not self._is_blank(labels[at])]
            if not words or labels[words[-1]] in self._stops or self._is_header(row, words):
                continue
            following = next((at for at in range(run.stop, sequence.stop) if not self._is_blank(row.ids[at])), None)
            if following is not None and row.ids[following] in self._stops:
                yield faults.END_NOT_LEARNT, self._name(row.ids[following]), following
            elif following is None and is_cut and row.ids[sequence.start] in self._added:
                yield faults.END_LOST, "", words[-1]

    def _is_header(self, row: Tokenized, places: Sequence[int]) -> bool:
        return "".join(self._pieces.get(row.ids[at], "") for at in places[-3:]).endswith(self._header)

    def _spelled(self, text: str) -> str:
        """As pieces spell it, so that it is found however the text beside it was split."""
        (ids,) = self._tokenizer.bare_ids([text.strip()])
        return "".join(self._pieces.get(id, "") for id in ids).strip(_BLANKS) if isinstance(ids, list) else ""

    def _is_blank(self, id: int) -> bool:
        return not (piece := self._pieces.get(id, "?")).strip(_BLANKS) or piece == "<0x0A>"

    def _name(self, id: int) -> str:
        return f"{self._tokenizer.spelling(id)!r} ({id})"


def _places(ids: Ids, id: int) -> Iterator[int]:
    at = -1
    for _ in range(ids.count(id)):
        yield (at := ids.index(id, at + 1))


def _script(row: Tokenized, at: int) -> str:
    near = f"[{max(at - 3, 0)}:{at + 5}]"
    ids = " + ".join(f"row[{column!r}]" for column in row.columns)
    marks = "{key: value%s for key, value in row.items() if key.endswith(('labels', 'mask', 'masks')) and value}" % near  # noqa: UP031
    return f"print('ids{near}', ({ids}){near})\nprint({marks})"
