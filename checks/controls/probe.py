"""Finds the control ids that a user's text adds to a path's result."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tokaudit import Conversation, EncodePath, Failure, Token, Witness, show, shrink

Minted = dict[Token, str]
"""Token -> a text that mints it."""
Place = Callable[[str], str | Conversation]

HARMLESS = "a"
SPELLINGS_PER_INPUT = 128
MOST_RETRIED = 300


@dataclass(frozen=True)
class Probe:
    """A path, and the place in its input where a user's text goes."""

    path: EncodePath
    place: Place = str
    may_fail: bool = False

    @property
    def baseline(self) -> list[int] | Failure:
        """The ids around a harmless text: BOS, EOS and the template's own markers."""
        return self.path.encode([self.place(HARMLESS)], may_fail=self.may_fail)[0]

    @property
    def works(self) -> bool:
        return not isinstance(self.baseline, Failure)

    def added(self, texts: Sequence[str]) -> list[set[int]]:
        """For each text, the ids that it gives more often than a harmless text does."""
        if isinstance(baseline := self.baseline, Failure):
            return [set() for _ in texts]
        usual = Counter(baseline)
        results = self.path.encode([self.place(text) for text in texts], may_fail=self.may_fail)
        return [set() if isinstance(ids, Failure) else set(Counter(ids) - usual) for ids in results]

    def mints_any(self, texts: Sequence[str], tokens: Iterable[Token]) -> bool:
        wanted = {token.id for token in tokens}
        return any(ids & wanted for ids in self.added(texts))

    def minted(self, spellings: dict[Token, str], pack: int = SPELLINGS_PER_INPUT) -> Minted:
        """The tokens that these spellings mint. `pack` of them share one input, between harmless words."""
        tokens = list(spellings)
        groups = [tokens[start : start + pack] for start in range(0, len(tokens), pack)]
        words = [[spellings[token] for token in group] for group in groups]
        texts = [each[0] if pack == 1 else " ".join([HARMLESS, *each, HARMLESS]) for each in words]
        rows = zip(groups, texts, self.added(texts), strict=True)
        return {token: text for group, text, ids in rows for token in group if token.id in ids}

    def minted_as_spelled(self, tokens: Sequence[Token], deep: bool) -> Minted:
        """Those that their own spelling mints. One refused token spoils a shared input, so the rest go again alone."""
        found = self.minted({token: token.text for token in tokens})
        rest = [token for token in tokens if token not in found][: None if deep else MOST_RETRIED]
        return found | self.minted({token: token.text for token in rest}, pack=1)

    def shortest(self, token: Token, text: str, spelling: str) -> str:
        def mints(texts: Sequence[str]) -> list[bool]:
            return [token.id in ids for ids in self.added(texts)]

        return spelling if mints([spelling])[0] else shrink(text, mints)

    def witness(self, token: Token, text: str, *others: EncodePath) -> Witness:
        return show(self.place(self.shortest(token, text, token.text)), self.path, *others)
