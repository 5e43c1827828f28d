"""Holds a batch of rows to the laws, with one tokenizer."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from tokaudit import Audit, Conversation, CorpusRow, Failure, Kind, Tokenizer
from tokaudit.core.wording import shared_length
from tokaudit.facts.chat.answers import ANSWERING, Span
from tokaudit.facts.training import Training, in_tokens, learnt_of_document
from tokaudit.programs.replies import is_text

from . import faults
from .chats import Leaves, altered_role, filled_answers, has_media, said, unpadded
from .figures import Ids
from .labels import Labels
from .texts import Controls, Losses
from .verdict import Verdict

_ROLES = (*ANSWERING, "system", "developer", "user", "tool", "function", "ipython", "observation")


class Judge:
    """What is known of the tokenizer, worked out once for all the rows."""

    def __init__(self, audit: Audit, limit: int | None) -> None:
        self.limit, self.is_cut = limit, bool(audit.options.max_length)
        self.training, self.leaves = Training(audit), Leaves()
        self.controls, self.losses = Controls(audit), Losses(audit)
        words = self.training.format.words.constants if self.training.format else ()
        self.roles = {*_ROLES, *words}
        self._audit = audit

    @cached_property
    def labels(self) -> Labels:
        return Labels(self._audit, self.training)

    def verdicts(self, tokenizer: Tokenizer, rows: Iterable[CorpusRow], *, fast: bool) -> list[Verdict]:
        return _Batch(self, tokenizer, [Verdict(row) for row in rows], fast).judged()

    def length(self, ids: Ids, is_rendered: bool) -> int:
        """A chat template writes its own framing."""
        return len(ids) + (0 if is_rendered else len(self.training.before) + len(self.training.after))


class _Batch:
    def __init__(self, judge: Judge, tokenizer: Tokenizer, verdicts: list[Verdict], fast: bool) -> None:
        self._judge, self._tokenizer, self._verdicts, self._fast = judge, tokenizer, verdicts, fast
        self._ids: dict[str, Ids | Failure] = {}
        self._decoded: dict[str, str | Failure] = {}
        self._learnt: dict[tuple[int, str], Sequence[Span]] = {}
        """By the identity of a verdict, and one of its texts."""
        self._rendered: dict[int, str] = {}
        """By the identity of a row's conversation."""

    def judged(self) -> list[Verdict]:
        spoken = [self._read(verdict) for verdict in self._verdicts]
        self._render()
        self._encode(text for verdict in self._verdicts for text in verdict.sequences)
        pairs = list(zip(self._verdicts, spoken, strict=True))
        self._encode(text for verdict, texts in pairs for text in self._doubtful(texts, verdict))
        for verdict, texts in pairs:
            self._judge_texts(verdict, texts)
            self._judge_pair(verdict)
        if tokenized := [verdict for verdict in self._verdicts if verdict.row.tokenized]:
            self._judge.labels.judge(self._tokenizer, tokenized)
        if self._judge.is_cut:
            self._cut_texts()
        for verdict in self._verdicts:
            self._judge_length(verdict)
        return self._verdicts

    def _read(self, verdict: Verdict) -> dict[str, bool]:
        """What the row's messages hold -> whether only an assistant wrote it."""
        row, spoken = verdict.row, dict[str, bool]()
        verdict.counts["rows"] = 1
        for conversation in row.conversations:
            for text, is_answer in said(conversation):
                spoken[text] = is_answer and spoken.get(text, True)
        # Beside ids, a row's strings are its source or its notes, and the trainer encodes none of them.
        for text in () if row.tokenized else row.documents:
            if text not in spoken:
                verdict.sequences[text], self._learnt[id(verdict), text] = False, learnt_of_document(row, text)
        if row.oversized:
            verdict.add(faults.OVERSIZED, script="print('characters', len(str(row)))")
        if row.malformed:
            verdict.add(
                faults.MALFORMED, row.malformed.partition(". ")[0].rstrip("."), script="print('row', repr(row))"
            )
        if row.is_unanswered and not row.pair:
            verdict.add(faults.EMPTY_ANSWER, script="print('row', repr(row))")
        return spoken

    # Conversations

    def _render(self) -> None:
        chats = [(verdict, each) for verdict in self._verdicts for each in verdict.row.conversations]
        if not self._tokenizer.has_chat:
            for verdict, each in (chat for chat in chats if not chat[0].row.tokenized):
                verdict.add(faults.NO_TEMPLATE)
                verdict.sequences["\n".join(message["content"] for message in each["messages"])] = False
            return
        fitted = [self._judge.training.fitted(each, verdict.row) for verdict, each in chats]
        written = []
        for (verdict, given), each, text in zip(chats, fitted, self._texts(fitted), strict=True):
            if isinstance(text, Failure):
                _fail(verdict, faults.BREAKS_TEMPLATE, text, conversation=each)
            else:
                verdict.sequences[text], self._rendered[id(given)] = True, text
                written.append((verdict, each, text))
        if self._judge.training.has_mask or self._judge.is_cut:
            spans = self._judge.training.learnt(self._tokenizer, [chat[1:] for chat in written])
            self._learnt.update(zip(((id(verdict), text) for verdict, _, text in written), spans, strict=True))
        for chat, lost in zip(written, self._judge.leaves.lost(self._tokenizer, [c[1] for c in written]), strict=True):
            self._judge_chat(*chat, lost)
        self._judge_nulls(written)
        self._judge_stored()

    def _texts(self, chats: Sequence[Conversation]) -> list[Any]:
        source = self._judge.training.sole_template
        if self._fast and source and all(len(each) == 1 and {*map(len, each["messages"])} == {2} for each in chats):
            return self._tokenizer.run("render_plain", [each["messages"] for each in chats], is_text, source=source)
        return self._tokenizer.render_undated(chats)

    def _judge_chat(self, verdict: Verdict, chat: Conversation, text: str, lost: Sequence[tuple[Kind, str]]) -> None:
        if not lost and (role := altered_role(chat, text)):
            lost = [(faults.DROPPED, f"a message (role {role!r})")]
        for kind, what in dict.fromkeys(lost):
            verdict.add(kind, what, text=text, conversation=chat)
        if roles := [each["role"] for each in chat["messages"] if each["role"] not in self._judge.roles]:
            verdict.add(faults.UNKNOWN_ROLE, *(role[:40] for role in roles), text=text, conversation=chat)
        filled = filled_answers(chat)
        verdict.counts["answered"] |= any(filled)
        learnt = self._learnt.get((id(verdict), text), ())
        is_masked = not self._judge.training.has_mask or any(text[slice(*span)].strip() for span in learnt)
        if not (any(filled) and is_masked):
            if not (verdict.row.pair and None in verdict.row.pair):
                verdict.add(faults.EMPTY_MASK, text=text, conversation=chat)
        elif not all(filled):
            verdict.add(faults.EMPTY_ANSWER, text=text, conversation=chat)

    def _judge_nulls(self, written: Sequence[tuple[Verdict, Conversation, str]]) -> None:
        padded = [(chat, clean) for chat in written if (clean := unpadded(chat[1], chat[0].row.is_columnar))]
        rendered = self._tokenizer.render_undated([clean for _, clean in padded])
        for ((verdict, chat, text), _), without in zip(padded, rendered, strict=True):
            if isinstance(without, str) and without != text:
                verdict.add(faults.NULLS, text=text, conversation=chat)

    def _judge_stored(self) -> None:
        """The rows were judged as a careful trainer converts them. TRL hands them to the template as they are."""
        stored = [
            (verdict, self._judge.training.fitted(given, verdict.row), self._rendered[id(tidy)])
            for verdict in self._verdicts
            for tidy, given in zip(verdict.row.conversations, verdict.row.as_stored, strict=True)
            if given and id(tidy) in self._rendered
        ]
        for (verdict, chat, tidy), text in zip(
            stored, self._tokenizer.render_undated([s[1] for s in stored]), strict=True
        ):
            if isinstance(text, Failure):
                _fail(verdict, faults.UNCONVERTED, text, conversation=chat)
            elif not has_media(chat) and "".join(text.split()) != "".join(tidy.split()):
                verdict.add(faults.UNCONVERTED, "it writes another prompt", text=text, conversation=chat)

    # Texts

    def _encode(self, texts: Iterable[str]) -> None:
        new = [text for text in dict.fromkeys(texts) if text not in self._decoded]
        for text, got in zip(new, self._tokenizer.roundtrip_with_ids(new, fast=self._fast), strict=True):
            if isinstance(got, Failure):  # Encoding it alone tells which step failed.
                self._decoded[text] = got
            else:
                self._ids[text], self._decoded[text] = got
        failed = [text for text in new if text not in self._ids]
        self._ids.update(zip(failed, self._tokenizer.bare_ids(failed), strict=True))

    def _doubtful(self, messages: Iterable[str], verdict: Verdict) -> list[str]:
        """A message that comes back whole from its prompt's ids, and spells no token, needs no encoding of its own."""
        changed = [str(back) for text in verdict.sequences if (back := self._decoded[text]) != text]
        is_whole, spells = verdict.sequences and not changed, self._judge.controls.spellings.occur_in
        return [text for text in messages if spells(text) or not (is_whole or any(text in back for back in changed))]

    def _judge_texts(self, verdict: Verdict, spoken: dict[str, bool]) -> None:
        controls = self._judge.controls
        for text in spoken | verdict.sequences:
            if text not in self._ids:
                continue
            if isinstance(ids := self._ids[text], Failure):
                _fail(verdict, faults.NOT_ENCODED, ids, text)
                continue
            is_rendered = verdict.sequences.get(text)
            if text in spoken or text in verdict.row.documents:
                held = (
                    controls.in_message(text, ids, spoken[text]) if text in spoken else controls.in_document(text, ids)
                )
                if held:
                    verdict.add(faults.CONTROL, *held, text=text)
                if self._judge.losses.is_lost(text, ids, self._decoded[text]):
                    verdict.add(faults.LOSES_TEXT, text=text)
            if is_rendered is not None:
                verdict.ids.append(ids)
                if not verdict.row.tokenized and controls.has_second_bos(ids, is_rendered):
                    verdict.add(faults.SECOND_BOS, "rendered" if is_rendered else "text", text=text)

    # Preference pairs

    def _judge_pair(self, verdict: Verdict) -> None:
        row, shown = verdict.row, "print('row', repr(row))"
        if row.pair and None in row.pair:
            verdict.add(faults.PAIR_HALF, "rejected" if row.pair[0] else "chosen", script=shown)
            return
        chosen, rejected = row.pair or (None, None)
        texts = [side if isinstance(side, str) else self._rendered.get(id(side), "") for side in (chosen, rejected)]
        sides: list[object] = [each.ids for each in row.tokenized[-2:]]
        sides = sides or [self._ids.get(text) for text in texts]
        if len(sides) < 2 or not (isinstance(sides[0], list) and isinstance(sides[1], list)):
            return
        verdict.counts["pairs"] = 1
        framed = len(self._judge.training.before) if isinstance(chosen, str) and not row.tokenized else 0
        if sides[0] == sides[1] or (all(texts) and texts[0].strip() == texts[1].strip()):
            verdict.add(faults.PAIR_EQUAL, script=shown)
        elif isinstance(chosen, dict) and isinstance(rejected, dict) and _part_in_the_prompt(chosen, rejected):
            verdict.add(faults.PAIR_PROMPTS, script=shown)
        elif self._judge.limit and framed + shared_length(sides[0], sides[1]) >= self._judge.limit:
            verdict.add(faults.PAIR_CUT, script=shown)

    # Lengths

    def _encoded(self, verdict: Verdict) -> list[tuple[str, Ids, bool]]:
        """The texts that the trainer will encode, with their ids and whether the template wrote each."""
        sequences = () if verdict.row.tokenized else verdict.sequences.items()
        return [(text, ids, flag) for text, flag in sequences if isinstance(ids := self._ids[text], list)]

    def _cut_texts(self) -> None:
        every = [(verdict, *each) for verdict in self._verdicts for each in self._encoded(verdict)]
        texts = [(text, ids, self._learnt.get((id(verdict), text), ())) for verdict, text, ids, _ in every]
        for (verdict, text, _, is_rendered), places in zip(
            every, in_tokens(self._tokenizer, texts, fast=self._fast), strict=True
        ):
            room = (self._judge.limit or 0) - (0 if is_rendered else len(self._judge.training.before))
            _cut(verdict, places, room, is_answer=is_rendered or text.startswith(verdict.row.prompt or "\0"), text=text)

    def _judge_length(self, verdict: Verdict) -> None:
        limit, lengths = self._judge.limit, []
        for text, ids, is_rendered in self._encoded(verdict):
            lengths.append(self._judge.length(ids, is_rendered))
            if limit and lengths[-1] > limit:
                verdict.add(faults.TOO_LONG, "rendered" if is_rendered else "text", text=text)
        for each in verdict.row.tokenized:
            lengths.append(sum(map(len, each.sequences)))
            script = f"print('tokens', {' + '.join(f'len(row[{column!r}])' for column in each.columns)})"
            if limit and lengths[-1] > limit:
                verdict.add(faults.TOO_LONG, script=script)
            if limit and self._judge.is_cut:
                is_answer = bool(each.learnt and not all(each.learnt[1:]))
                _cut(verdict, each.learnt_runs, limit, is_answer=is_answer, script=script)
        verdict.length = max(lengths, default=None)


def _cut(
    verdict: Verdict, learnt: Sequence[range], room: int, *, is_answer: bool, text: str = "", script: str = ""
) -> None:
    total, kept = sum(map(len, learnt)), sum(len(range(each.start, min(each.stop, room))) for each in learnt)
    verdict.counts["learnt"] += total
    verdict.counts["learnt and cut"] += total - kept
    if is_answer and total > kept:
        is_open = any(each.start < room < each.stop for each in learnt)
        if kind := faults.ANSWER_LOST if not kept else faults.END_LOST if is_open else None:
            verdict.add(kind, "rendered" if verdict.sequences.get(text) else "text", text=text, script=script)


def _part_in_the_prompt(chosen: Conversation, rejected: Conversation) -> bool:
    """Once the answers have differed, the conversations may go their own ways."""
    pairs = zip(chosen["messages"], rejected["messages"], strict=False)
    return any(each["role"] not in ANSWERING for each in next((pair for pair in pairs if pair[0] != pair[1]), ()))


def _fail(verdict: Verdict, kind: Kind, why: Failure, text: str = "", conversation: Conversation | None = None) -> None:
    if why.kind == "untried":
        verdict.counts["untried"] = 1
    else:
        verdict.add(kind, str(why).rstrip(".!"), text=text, conversation=conversation)
