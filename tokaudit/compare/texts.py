"""The texts that two sides are sent, from cheap ones to exhaustive ones. They are made from what differs."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import zip_longest

from tokaudit.compare import probes
from tokaudit.compare.side import Side
from tokaudit.compare.tables import Tokens, changes, merge_changes, score_changes

MOST_CHANGED, MOST_OVERLAPS, MOST_WHERE_ALIKE = 200, 20_000, 400
DEEP_FACTOR = 10
_TABLES_AND_CONFIGS = (".json", ".txt", ".jinja")


class Texts:
    def __init__(self, first: Side, second: Side, tokens: Tokens) -> None:
        self._sides, self._tokens = (first, second), tokens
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
        if self._may_hide_a_change or self._sides[0].audit.options.deep:
            programs = [side.program for side in self._sides]
            tokens = list(dict.fromkeys(probes.raw(each, piece) for each in programs for piece in each.vocabulary))
            few = self._changed_pieces[: 10 * self._effort]
            each = MOST_OVERLAPS * self._effort // max(len(few), 1)
            yield (text for part in few for text in probes.overlaps(part, tokens, each))
            yield probes.token_texts(tokens)
        if self.files and (self.steps or self._has_opaque_change):
            yield probes.characters()

    @cached_property
    def usual(self) -> list[str]:
        """The corpora and random texts, added tokens in context, and the text of whatever differs."""
        audit = self._sides[0].audit
        if self.are_alike and not audit.options.deep:
            return [*spread(audit.texts), *spread(audit.around_sample)]
        named = dict.fromkeys(text for change in self.steps for text in probes.literals([change.old, change.new]))
        spelled = [text.encode(errors="ignore") for text in named][: MOST_CHANGED * self._effort]
        made = probes.in_contexts([*self._changed_pieces, *spelled])
        boundaries = [] if self._same_files else probes.boundaries()
        return list(dict.fromkeys([*audit.texts, *probes.EVERYDAY, *self.around_added, *made, *boundaries]))

    @cached_property
    def around_added(self) -> list[str]:
        """A sample of each side's added tokens in context, and every one that only one side has in that form."""
        first, second = ({*side.program.added} for side in self._sides)
        changed = sorted(first ^ second, key=lambda token: token.id) if not self._same_files else []
        sampled = (text for side in self._sides for text in side.audit.around_sample)
        return list(dict.fromkeys([*sampled, *probes.around(token.text for token in changed if token.text)]))

    @cached_property
    def are_alike(self) -> bool:
        """Whether one class loads the same files to the same tables and steps, which leaves little to search for."""
        first, second = (side.program for side in self._sides)
        same = (first.class_name, first.added) == (second.class_name, second.added)
        return same and self._same_files and not (self.steps or self._tokens.differ)

    @property
    def _has_opaque_change(self) -> bool:
        """Code and binary models can hide any change. Tables and configs cannot."""
        return not all(file.endswith(_TABLES_AND_CONFIGS) for file in self.files)

    @property
    def _may_hide_a_change(self) -> bool:
        """Whether other files may cut some token's text in another way, which no corpus need show."""
        is_python = not all(side.program.pipeline for side in self._sides)
        tables = self.merges or self.scores or self._tokens.differ
        return bool(self.files and (tables or self.steps or self._has_opaque_change or is_python))

    @cached_property
    def _changed_pieces(self) -> list[bytes]:
        """The text of what changed, with the shortest of each kind of change first."""
        first, second = (side.program for side in self._sides)
        tokens, merges = self._tokens, self.merges
        kinds = [
            [change.token for change in (*tokens.moved, *tokens.removed)],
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
