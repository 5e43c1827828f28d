"""The search for a text that changes its ids under one pair of loaders, from cheap texts to exhaustive ones."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, zip_longest

from tokaudit.auditing.search import Ordinary
from tokaudit.diffing import probes
from tokaudit.diffing.model import Diff, Difference
from tokaudit.diffing.path_comparison import NewTokens, PathComparison
from tokaudit.diffing.side import Side
from tokaudit.diffing.tables import token_changes
from tokaudit.engines.paths import EncodePath
from tokaudit.engines.tokenizer import Tokenizer

MOST_CHANGED, MOST_OVERLAPS = 200, 20_000
DEEP_FACTOR = 10


class BreakSearch:
    def __init__(self, sides: tuple[Side, Side], old: Tokenizer, new: Tokenizer, listed: Diff) -> None:
        """`listed` has the changes that the tables and files show."""
        self._sides, self._old, self._new, self._listed = sides, old, new, listed
        self._tokens = token_changes(old, new)
        self._new_tokens = NewTokens(new, self._tokens.added)
        self._effort = DEEP_FACTOR if sides[0].audit.options.deep else 1
        self._under = "" if old is sides[0].tokenizer else f" under {old.name}"
        self.comparisons: list[PathComparison] = []

    def breaks(self) -> Iterator[Difference]:
        plain = [*self._sides[0].audit.corpus("prose"), "a"]
        bare = self._comparison(self._old.path.bare, self._new.path.bare)
        bare.require_running(plain)
        failing = next(filter(None, map(bare.failing, self._stages())), [])
        yield from self._text_breaks(bare, failing, self._under)

        framed = self._comparison(self._old.path, self._new.path)
        unbroken = [text for text, broken in zip(plain, bare.breaks(plain), strict=True) if not broken]
        if reframed := framed.failing([*unbroken, *([] if failing else ["", *self._around_added])]):
            text = framed.shortest(
                [text for text in reframed if text] or reframed, lambda t: bare.breaks([t]) == [False] and bool(t)
            )
            message = f"The ids added around a text, such as BOS and EOS, changed{self._under}."
            yield Difference("framing", message, framed.witness(text))
        elif not failing and any(each.is_repository_code for each in (self._old, self._new)):
            # A class of the repository's own may run other code for `encode` than for a call.
            own = self._comparison(*(each.paths.get("encode", each.path) for each in (self._old, self._new)))
            yield from self._text_breaks(
                own, next(filter(None, map(own.failing, self._stages())), []), " through encode()"
            )

    def _comparison(self, old: EncodePath, new: EncodePath) -> PathComparison:
        self.comparisons.append(PathComparison(old, new, self._new_tokens))
        return self.comparisons[-1]

    def _text_breaks(self, comparison: PathComparison, failing: Sequence[str], where: str) -> Iterator[Difference]:
        if not failing:
            return
        text = comparison.shortest(failing)
        yield Difference("text", f"A text encodes differently{where}.", comparison.witness(text))
        # A control character alone would hide that everyday text changes too.
        is_ordinary = self._sides[0].audit.is_ordinary
        if not (text.strip() and Ordinary(())(text.strip())) and (ordinary := list(filter(is_ordinary, failing))):
            text = comparison.shortest(ordinary, lambda text: bool(text) and is_ordinary(text))
            yield Difference("ordinary-text", f"So does ordinary text{where}.", comparison.witness(text))

    def _stages(self) -> Iterator[Iterable[str]]:
        """Batches of texts, cheapest first. The search ends with the first batch that shows a break."""
        old = self._sides[0]
        named = (text for change in self._listed.pipeline for text in probes.literals([change.old, change.new]))
        spelled = [text.encode(errors="ignore") for text in dict.fromkeys(named)][: MOST_CHANGED * self._effort]
        yield chain(
            old.audit.texts,
            self._around_added,
            probes.boundaries(),
            probes.in_contexts([*self._changed_texts, *spelled]),
        )
        # The same files, read by the same class, leave nothing to search for.
        if not self._listed.files and self._old.class_name == self._new.class_name:
            return
        tokens = list(
            dict.fromkeys(probes.raw(each, piece) for each in (self._old, self._new) for piece in each.vocabulary)
        )
        few = self._changed_texts[: 10 * self._effort]
        yield (text for part in few for text in probes.overlaps(part, tokens, MOST_OVERLAPS * self._effort // len(few)))
        yield probes.token_texts(tokens)
        # Code and binary models may hide a change to the pipeline. Tables and configs cannot.
        if self._listed.pipeline or not all(file.endswith((".json", ".txt", ".jinja")) for file in self._listed.files):
            yield probes.characters()

    @cached_property
    def _around_added(self) -> list[str]:
        return [text for side in self._sides for text in side.audit.around_added]

    @cached_property
    def _changed_texts(self) -> list[bytes]:
        """The text of what changed, with the shortest of each kind of change first."""
        merges = self._listed.merges
        kinds = [
            [change.token for change in (*self._tokens.moved, *self._tokens.removed)],
            [each.left + each.right.removeprefix("##") for each in merges if each.old is not None],
            [
                each.left + each.right
                for each in merges
                if each.old is None and each.left + each.right in self._old.vocabulary
            ],
            [change.name for change in self._listed.scores],
        ]
        pieces = [piece for row in zip_longest(*(sorted(kind, key=len) for kind in kinds)) for piece in row if piece]
        return [probes.raw(self._old, piece) for piece in list(dict.fromkeys(pieces))[: MOST_CHANGED * self._effort]]
