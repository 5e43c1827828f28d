"""Compares two programs: their vocabularies, settings, ids, framing, decoded text, streams and prompts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress

from tokaudit.auditing import search
from tokaudit.auditing.witnesses import show, show_decoded, show_streamed
from tokaudit.compare import probes
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.decodings import Decodings, cleaned_up, keeps
from tokaudit.compare.encodings import Encodings, Outcome
from tokaudit.compare.mismatch import Aspect, Mismatch
from tokaudit.compare.prompts import Prompts
from tokaudit.compare.side import Side, side_by_side
from tokaudit.compare.tables import Tokens, changes, token_changes
from tokaudit.compare.texts import Texts, spread
from tokaudit.engines.failure import Failure
from tokaudit.engines.paths import EncodePath
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.errors import Blocked
from tokaudit.report.finding import Witness

MOST_SHOWN, MOST_STREAMED = 200, 40
_PLAIN = ("a", "Hello", "the", "1")


class Comparison:
    """The first side is the one that the second is held to. Each aspect gives its most telling mismatch, or None."""

    def __init__(self, first: Side, second: Side, allowed: Allowances | None = None, *, may_fail: bool = True) -> None:
        """Without `may_fail`, the audit reports the texts on which either side fails as crashes."""
        self.first, self.second, self.sides = first, second, (first, second)
        self.allowed, self._may_fail = allowed or Allowances(), may_fail
        self.prompts = Prompts(first, second, self.allowed)

    def mismatches(self) -> Iterator[Mismatch]:
        """One for each aspect that differs. Random ids, as under BPE dropout, are not compared."""
        yield from filter(None, (aspect() for aspect in (self.vocabulary, self.settings)))
        if not any(side.audit.randomness(side.program) for side in self.sides):
            yield from filter(None, (aspect() for aspect in (self.ids, self.failures, self.framing)))
            yield from self.decodings()
            yield from filter(None, [self.prompts.mismatch()])

    @cached_property
    def tokens(self) -> Tokens:
        return token_changes(self.first.program, self.second.program, self.allowed.renumbered)

    @cached_property
    def texts(self) -> Texts:
        return Texts(self.first, self.second, self.tokens)

    @cached_property
    def bare(self) -> Encodings:
        """Texts without BOS and EOS."""
        return self._encodings(lambda program: program.path.bare)

    @cached_property
    def framed(self) -> Encodings:
        return self._encodings(lambda program: program.path)

    # The aspects

    def vocabulary(self, pieces: Iterable[str] | None = None) -> Mismatch | None:
        """Of these pieces, by default those that moved or went. A model emits ids that no text encodes to."""
        given = (each.token for each in (*self.tokens.moved, *self.tokens.removed)) if pieces is None else pieces
        if not (lost := tuple(piece for piece in given if not self.allowed.excused(Aspect.VOCABULARY, piece))):
            return None
        return Mismatch(Aspect.VOCABULARY, self._show_pieces(lost[:MOST_SHOWN]), lost)

    def settings(self) -> Mismatch | None:
        first, second = (side.settings for side in self.sides)
        changed = changes(first, second, shared_only=self.first.format != self.second.format)
        if not (names := tuple(each.name for each in changed if not self.allowed.excused(Aspect.SETTINGS, each.name))):
            return None
        return Mismatch(Aspect.SETTINGS, subjects=names)

    def ids(
        self,
        outcome: Outcome = Outcome.DIFFERENT,
        *,
        is_edge: Callable[[str], bool] | None = None,
    ) -> Mismatch | None:
        """An ordinary text with this outcome, else a chat prompt, else edge text."""
        encodings, found = self.bare, self._search(self.bare, outcome, is_edge)
        if not found and self._may_encode_apart:
            encodings = self._encodings(lambda program: program.paths.get("encode", program.path))
            found = None if self.framing() else self._search(encodings, outcome, is_edge)
        if not found:
            return None
        aspect = Aspect.FAILURE if outcome is Outcome.FAILS else Aspect.IDS
        return Mismatch(aspect, self.show(found.text, encodings), found=found, keeper=self._keeper(found.text))

    def failures(self) -> Mismatch | None:
        return self.ids(Outcome.FAILS)

    def framing(self) -> Mismatch | None:
        """Judged on texts whose own ids agree. Where none does, the frames are cut out and compared."""
        if not all(side.program.traits.adds_framing for side in self.sides):
            return None
        texts = [*_PLAIN, *([] if self.texts.are_alike else spread(self.texts.around_added, 100))]
        agreeing = list(compress(texts, self.bare.are(Outcome.SAME, texts)))
        text = next(compress(agreeing, self.framed.changed(agreeing)), None)
        if {*_PLAIN}.isdisjoint(agreeing) and self._frames_differ(_PLAIN[0]):
            text = _PLAIN[0]
        return None if text is None else Mismatch(Aspect.FRAMING, self.show(text, self.framed))

    def decoding(self) -> Mismatch | None:
        return next(self.decodings(), None)

    def decodings(self) -> Iterator[Mismatch]:
        """Whole, then without special tokens, then id by id. The later ways get only the texts that decode alike."""
        first, second = self.first.program, self.second.program
        if self.tokens.offset != 0:
            return
        whole = Decodings(first, second, self.tokens, self.allowed)
        texts = self.texts.usual
        differing = set(compress(texts, whole.differs(texts)))
        rest = [text for text in (*spread(texts), *self.texts.around_added[::4]) if text not in differing]
        ways: list[tuple[Decodings, Sequence[str]]] = [(whole, sorted(differing))]
        if first.traits.hides_special and second.traits.hides_special:
            ways.append((replace(whole, skips_special=True), rest))
        if first.traits.streams and second.traits.streams:
            ways.append((replace(whole, streams=True), spread(rest, MOST_STREAMED)))
        yield from filter(None, (self._decoded_differently(way, given) for way, given in ways))

    # Searching and showing

    def require_running(self) -> None:
        """Two sides that fail alike do not agree."""
        texts = self.first.audit.corpus("prose")
        for path in self.bare.paths:
            failures = [each for each in path.encode(texts, may_fail=True) if isinstance(each, Failure)]
            if 2 * len(failures) > len(texts):
                raise Blocked(f"The {path.name} tokenizer fails on most texts: {failures[0]}.")

    def show(self, text: str, encodings: Encodings | None = None) -> Witness:
        paths = (encodings or self.bare).paths
        if self.first.audit is self.second.audit:
            return show(text, *paths)
        return side_by_side(self.sides, *(show(text, path) for path in paths))

    def show_decoded(self, ids: Sequence[int], **keywords: object) -> Witness:
        shown = (show_decoded(ids, side.program, **keywords) for side in self.sides)
        return side_by_side(self.sides, *shown)

    def is_ordinary(self, text: str) -> bool:
        return all(side.audit.is_ordinary(text) for side in self.sides)

    def _encodings(self, path_of: Callable[[Tokenizer], EncodePath]) -> Encodings:
        first, second = (path_of(side.program).using(side.label) for side in self.sides)
        return Encodings(first, second, self.tokens, self.allowed, self._may_fail)

    @property
    def _may_encode_apart(self) -> bool:
        """Whether a repository's class changed, which may run other code for `encode` than for a call."""
        return bool(self.texts.files) and any(side.program.is_repository_code for side in self.sides)

    def _search(
        self, encodings: Encodings, outcome: Outcome, is_edge: Callable[[str], bool] | None
    ) -> search.Found | None:
        fails, edge = partial(encodings.are, outcome), None

        def is_ordinary(text: str) -> bool:
            return self.is_ordinary(text) and not (is_edge and is_edge(text))

        for stage in self.texts.stages():
            texts = list(dict.fromkeys(stage))
            texts += encodings.beside_new_tokens(texts)
            found = search.find(fails, texts, is_ordinary, () if edge else self.first.audit.prompts)
            if found and not (found.ordinary or found.prompt):
                found = self._most_ordinary(found, fails, is_ordinary)
            if found and (found.ordinary or found.prompt):
                return found
            edge = edge or found
        return edge

    def _most_ordinary(
        self, found: search.Found, fails: search.Fails[str], is_ordinary: Callable[[str], bool]
    ) -> search.Found:
        """The shortest edge text may be one that nobody sends, and hide one that people do."""
        between_words = [f"a{text}a" for text in (found.text, *sorted(found.failing, key=len)[:MOST_SHOWN])]
        if better := search.find(fails, list(filter(is_ordinary, between_words)), is_ordinary):
            return replace(better, failing=found.failing)
        failing = set(found.failing)
        likely = (text for text in (*probes.EVERYDAY, *self.texts.around_added) if text in failing)
        return replace(found, text=next(likely, found.text))

    def _keeper(self, text: str) -> Side | None:
        return self._only(keeps(text, side.program.roundtrip([text], may_fail=True)[0]) for side in self.sides)

    def _only(self, holds: Iterable[bool]) -> Side | None:
        sides = list(compress(self.sides, holds))
        return sides[0] if len(sides) == 1 else None

    def _frames_differ(self, text: str) -> bool:
        frames = {side.frame(text) for side in self.sides} - {None}
        frames_of_readings = {replace(self.first, program=each).frame(text) for each in self.allowed.readings}
        is_excused = self.second.frame(text) in frames_of_readings or self.allowed.excused(Aspect.FRAMING, text)
        return len(frames) > 1 and not is_excused

    def _decoded_differently(self, way: Decodings, texts: Sequence[str]) -> Mismatch | None:
        if not (failing := list(compress(texts, way.differs(texts)))):
            return None

        def keepers(batch: Sequence[str]) -> list[Side | None]:
            lists = [ids if isinstance(ids, list) else [] for ids in way.first.path.bare.encode(batch, may_fail=True)]
            decoded = zip(batch, *(way.decoded(side.program, lists) for side in self.sides), strict=True)
            return [self._only(keeps(text, each) for each in results) for text, *results in decoded]

        def loses(batch: Sequence[str]) -> list[bool]:
            return [all(row) for row in zip(way.differs(batch, cleaned_up), keepers(batch), strict=True)]

        harmful = search.find(loses, failing, self.is_ordinary)
        harmful = harmful or search.find(partial(way.differs, compared=cleaned_up), failing, self.is_ordinary)
        # Where only the spaces before punctuation differ, no text counts as ordinary.
        found = harmful or search.find(way.differs, failing, lambda text: False)
        if not found or isinstance(ids := way.first.path.bare.encode([found.text], may_fail=True)[0], Failure):
            return None
        if way.streams:
            witness = side_by_side(self.sides, *(show_streamed(ids, side.program) for side in self.sides))
        else:
            witness = self.show_decoded(ids, **way.keywords)
        return Mismatch(way.aspect, witness, tuple(way.keywords), found=found, keeper=keepers([found.text])[0])

    def _show_pieces(self, pieces: Sequence[str]) -> Witness | None:
        """A token's own text, or else its id decoded: not every token can be reached from text."""
        first, offset = self.first.program, self.tokens.offset or 0
        ids = {first.vocabulary[piece] for piece in pieces}
        texts = sorted(probes.own_texts(first, pieces), key=lambda text: text != text.strip())
        for text, ours, theirs in zip(
            texts, *(path.encode(texts, may_fail=True) for path in self.bare.paths), strict=True
        ):
            if isinstance(ours, list) and isinstance(theirs, list) and ids & {*ours} - {id + offset for id in theirs}:
                return self.show(text)
        singles = [] if offset else [[id] for id in sorted(ids)]
        decoded = (side.program.decode(singles, may_fail=True) for side in self.sides)
        for single, one, other in zip(singles, *decoded, strict=True):
            if str(one).strip() != str(other).strip():
                return self.show_decoded(single)
        return None
