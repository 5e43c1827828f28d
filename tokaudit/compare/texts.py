"""The texts that two sides are sent, from cheap ones to exhaustive ones. They are made from what differs."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import zip_longest

from tokaudit.compare import probes
from tokaudit.compare.side import Side
from tokaudit.compare.tables import Change, Tokens, changes, merge_changes, score_changes
from tokaudit.facts.infilling import fill_token, without_infilling

MOST_CHANGED, MOST_OVERLAPS, MOST_WHERE_ALIKE = 200, 20_000, 400
DEEP_FACTOR = 10
MOST_SERVED, MOST_SERVED_AROUND_ADDED, LONGEST_SERVED, SERVED_DEEP_FACTOR = 1_200, 200, 4_000, 5
LONG_TEXTS, LAST_USUAL_CHARACTER = (9_000, 70_000), 0x1FFFF
PACK_LENGTH, MOST_PACKS, MOST_FOR_A_SLOW_PROGRAM = 1_000, 12, 2
_TABLES_AND_CONFIGS = (".json", ".txt", ".jinja")
_CONFIGS = ("config.json", "special_tokens_map.json", ".jinja")
_LEAVES_IDS = ("decoder", "post_processor", "truncation", "padding", "model_max_length", "clean_up")
_CUTS_TEXT = ("normalizer", "pre_tokenizer", "split pattern")


class Texts:
    def __init__(self, first: Side, second: Side, tokens: Tokens, unshared: Collection[str]) -> None:
        self._sides, self._tokens, self._unshared = (first, second), tokens, unshared
        self._audit, self._traits = first.audit, second.program.traits
        self._effort = DEEP_FACTOR if first.audit.options.deep else 1
        self._same_files = first.audit is second.audit
        self.merges = [] if self._same_files else merge_changes(first, second)
        self.scores = [] if self._same_files else score_changes(first, second)
        self.files = sorted(each.name for each in changes(first.audit.snapshot.hashes, second.audit.snapshot.hashes))
        # Between two formats, what only one of them can store is no change.
        self.steps = changes(first.pipeline, second.pipeline, shared_only=first.format != second.format)

    def stages(self) -> Iterator[Iterable[str]]:
        """A search can end with the first stage that shows what it looks for."""
        yield self.usual
        if self._traits.takes_bulk:
            yield self._bulk
        if self._may_hide_a_change or (self._audit.options.deep and not self._traits.is_served):
            tokens = self._every_token
            few = self._changed_pieces[: 10 * self._effort] if self.files else []
            each = MOST_OVERLAPS * self._effort // max(len(few), 1)
            yield (text for part in few for text in probes.overlaps(part, tokens, each))
            yield self._sendable(probes.token_texts(tokens))
        if self.files and (self._steps_that_cut or self._has_opaque_change):
            yield probes.characters()

    @cached_property
    def usual(self) -> list[str]:
        """The corpora and random texts, added tokens in context, and the text of whatever differs."""
        audit = self._audit
        if self._traits.is_served:
            return self._served
        if self._are_alike and not audit.options.deep:
            return without_infilling(audit, [*spread(audit.texts), *spread(self.around_added)])
        named = (text for change in self._steps_that_cut for text in probes.literals([change.old, change.new]))
        spelled = [text.encode(errors="ignore") for text in dict.fromkeys(named)][: MOST_CHANGED * self._effort]
        made = probes.in_contexts([*self._changed_pieces, *spelled], few=self._same_files)
        # Only one side may have been given the user's corpus.
        more = [] if self._same_files else [*self._sides[1].audit.texts, *probes.boundaries()]
        return without_infilling(
            audit, dict.fromkeys([*audit.texts, *probes.EVERYDAY, *self.around_added, *made, *more])
        )

    @cached_property
    def for_decoding(self) -> Sequence[str]:
        """Where another file has another decoder, also the strings that it names and the text of every token."""
        if not (self.files or self._traits.is_served):
            return spread(self.usual)
        decoders = [[change.old, change.new] for change in self.steps if change.name.startswith("decoder")]
        if not (self.files and decoders):
            return self.usual
        named = [text.encode(errors="ignore") for text in dict.fromkeys(probes.literals(decoders))][:MOST_CHANGED]
        return self._sendable([*self.usual, *probes.in_contexts(named), *probes.token_texts(self._every_token)])

    @cached_property
    def prompts(self) -> list[str]:
        """What each side's chat template makes of ordinary conversations."""
        found = dict.fromkeys(text for side in self._sides for text in side.audit.prompts)
        return self.affordable(text for text in found if not self._traits.is_served or 0 < len(text) <= LONGEST_SERVED)

    @cached_property
    def around_added(self) -> list[str]:
        """A sample of each side's added tokens in context, and every one that only one side has in that form."""
        first, second = ({*side.program.added} for side in self._sides)
        changed = sorted(first ^ second, key=lambda token: token.id) if self.files else []
        sampled = (text for side in self._sides[: 2 - self._same_files] for text in side.audit.around_sample)
        return self._sendable([*sampled, *probes.around(token.text for token in changed if token.text)])

    def affordable(self, texts: Iterable[str]) -> list[str]:
        return list(texts)[: MOST_FOR_A_SLOW_PROGRAM if self._traits.is_slow else None]

    def _sendable(self, texts: Iterable[str]) -> list[str]:
        order = fill_token(self._audit)
        return [text for text in dict.fromkeys(texts) if not (order and order in text)]

    @property
    def _served(self) -> list[str]:
        audit = self._audit
        factor = SERVED_DEEP_FACTOR if audit.options.deep else 1
        texts = [text for text in audit.texts if 0 < len(text) <= LONGEST_SERVED][: MOST_SERVED * factor]
        texts = list(dict.fromkeys([*texts, *self.around_added[: MOST_SERVED_AROUND_ADDED * factor]]))
        if self._traits.takes_bulk:
            texts = self._sendable([*texts, *audit.texts, *self.around_added, *probes.EVERYDAY, *probes.boundaries()])
        if self._traits.is_slow:
            edge = [text for text in texts if not audit.is_ordinary(text)]
            texts = [*_packed(filter(audit.is_ordinary, texts)), *_packed(edge)[: MOST_PACKS // 2]]
        # A server refuses an empty prompt.
        rows = zip(texts, self._sides[0].program.encode(texts), strict=True)
        return [text for text, ids in rows if isinstance(ids, list) and ids]

    @cached_property
    def _bulk(self) -> list[str]:
        """Every token, the characters, and texts past the sizes at which programs cut one or share it out."""
        characters = probes.characters(sys.maxunicode if self._audit.options.deep else LAST_USUAL_CHARACTER)
        prose = " ".join(filter(self._audit.is_ordinary, self._audit.corpus("prose", "code")))
        long = [(prose * (length // len(prose) + 1))[:length].strip() for length in LONG_TEXTS]
        return self._sendable([*probes.token_texts(self._every_token), *characters, *long])

    @property
    def _are_alike(self) -> bool:
        """Whether one class loads the same files to the same tables and steps, which leaves little to search for."""
        first, second = ((side.program.class_name, side.program.added, side.release) for side in self._sides)
        return first == second and self._same_files and not (self.steps or self._tokens.differ)

    @cached_property
    def _every_token(self) -> list[bytes]:
        programs = [side.program for side in self._sides]
        return list(dict.fromkeys(probes.raw(each, piece) for each in programs for piece in each.vocabulary))

    @cached_property
    def _steps_that_cut(self) -> list[Change]:
        return [change for change in self.steps if change.name.startswith(_CUTS_TEXT)]

    @property
    def _has_opaque_change(self) -> bool:
        """Code and binary models can hide any change. Tables and configs cannot."""
        return not all(file.endswith(_TABLES_AND_CONFIGS) for file in self.files)

    @property
    def _may_hide_a_change(self) -> bool:
        """Whether other files may cut some token's text in another way, which no corpus need show."""
        is_python = not all(side.program.pipeline for side in self._sides)
        has_unseen_tables = is_python and not all(file.endswith(_CONFIGS) for file in self.files)
        steps = (each for each in self.steps if not each.name.startswith(_LEAVES_IDS))
        tables = self.merges or self.scores or self._tokens.differ
        return bool(self.files and (tables or any(steps) or self._has_opaque_change or has_unseen_tables))

    @cached_property
    def _changed_pieces(self) -> list[bytes]:
        """The text of what changed, with the shortest of each kind of change first."""
        first, second = (side.program for side in self._sides)
        tokens, merges = self._tokens, self.merges
        kinds = [
            [change.token for change in (*tokens.moved, *tokens.removed) if change.token not in self._unshared],
            [each.left + each.right.removeprefix("##") for each in merges if each.old is not None],
            [
                each.left + each.right
                for each in merges
                if each.old is None and each.left + each.right in first.vocabulary
            ],
            [change.name for change in self.scores],
            [change.token for change in tokens.added if change.new not in tokens.taken_over],
        ]
        pieces = [piece for row in zip_longest(*(sorted(kind, key=len) for kind in kinds)) for piece in row if piece]
        chosen = list(dict.fromkeys(pieces))[: MOST_CHANGED * self._effort]
        return [probes.raw(first if piece in first.vocabulary else second, piece) for piece in chosen]


def spread(texts: Sequence[str], most: int = MOST_WHERE_ALIKE) -> Sequence[str]:
    # An odd step, so that texts which come in fours are sampled in each of their shapes.
    return texts[:: len(texts) // most | 1]


def _packed(texts: Iterable[str]) -> list[str]:
    packs: list[str] = []
    for text in (text for text in texts if len(text) <= PACK_LENGTH):
        if packs and len(packs[-1]) + len(text) < PACK_LENGTH:
            packs[-1] += f"\n{text}"
        else:
            packs.append(text)
    return packs[:MOST_PACKS]
