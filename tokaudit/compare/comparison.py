"""Compares two programs: their vocabularies, settings, ids, framing, decoded text, streams and prompts."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress

from tokaudit.compare import probes
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.decodings import Decodings, cleaned_up
from tokaudit.compare.encodings import Encodings, Outcome
from tokaudit.compare.mismatch import Aspect, Mismatch
from tokaudit.compare.prompts import Prompts
from tokaudit.compare.side import Side, keeps, side_by_side
from tokaudit.compare.tables import Tokens, changes, token_changes
from tokaudit.compare.texts import Texts, spread
from tokaudit.core.errors import Blocked
from tokaudit.core.finding import Use, Witness
from tokaudit.facts.pairs import PAIR, differing_input, show_pair
from tokaudit.programs.failure import Failure
from tokaudit.programs.paths import EncodePath
from tokaudit.programs.probing import search
from tokaudit.programs.probing.witnesses import decoded_by, show, streamed_by
from tokaudit.programs.program import Program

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
        if not any(side.is_random for side in self.sides):
            yield from filter(None, (aspect() for aspect in (self.ids, self.failures, self.framing)))
            yield from self.decodings()
            yield from filter(None, [self.prompts.mismatch()])

    @cached_property
    def tokens(self) -> Tokens:
        return token_changes(self.first.program, self.second.program, self.allowed.renumbered)

    @cached_property
    def texts(self) -> Texts:
        return Texts(self.first, self.second, self.tokens, self.allowed.unshared)

    @cached_property
    def bare(self) -> Encodings:
        """Texts without BOS and EOS."""
        return self._encodings(lambda program: program.path.bare)

    @cached_property
    def framed(self) -> Encodings:
        return self._encodings(lambda program: program.path)

    @cached_property
    def whole(self) -> Decodings:
        """Ids that are decoded all at once, with special tokens kept."""
        return Decodings(self.first.program, self.second.program, self.tokens, self.allowed)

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
        texts = [*_PLAIN, *(spread(self.texts.around_added, 100) if self.texts.files else [])]
        agreeing = list(compress(texts, self.bare.are(Outcome.SAME, texts)))
        text = next(compress(agreeing, self.framed.changed(agreeing)), None)
        if {*_PLAIN}.isdisjoint(agreeing) and self._frames_differ(_PLAIN[0]):
            text = _PLAIN[0]
        return self._pair_framing() if text is None else Mismatch(Aspect.FRAMING, self.show(text, self.framed))

    def decoding(self) -> Mismatch | None:
        return next(self.decodings(), None)

    def decodings(self) -> Iterator[Mismatch]:
        """Whole, then without special tokens, then id by id. The later ways get only the texts that decode alike."""
        first, second = self.first.program, self.second.program
        if self.tokens.offset != 0 or not (second.traits.decodes or second.traits.streams):
            return
        whole = self.whole
        texts = [text for text in self.texts.for_decoding if not self.bare.spells_unshared(text)]
        differing = set(compress(texts, whole.differs(texts) if second.traits.decodes else ()))
        rest = [
            text
            for text in (*spread(texts), *self.texts.around_added[::4])
            if text not in differing and not self.bare.spells_unshared(text)
        ]
        ways: list[tuple[Decodings, Sequence[str]]] = [(whole, sorted(differing))]
        if first.traits.hides_special and second.traits.hides_special and second.traits.decodes:
            ways.append((replace(whole, skips_special=True), rest))
        if second.traits.streams and second.traits.is_served:
            # A stream cannot tell a final U+FFFD from a character that is not whole yet.
            complete = [text for text in rest if "\ufffd" not in text]
            ways += [(replace(whole, streams=True, skips_special=skips), complete) for skips in (False, True)]
        elif first.traits.streams and second.traits.streams:
            ways.append((replace(whole, streams=True), spread(rest, MOST_STREAMED)))
        yield from filter(None, (self._decoded_differently(way, given) for way, given in ways))

    def following(self) -> Mismatch | None:
        """The shortest text on which the second side departs from the first only to follow one of its readings."""
        framed = [(self.framed, _PLAIN[:1])] if self.second.program.traits.adds_framing else []
        for encodings, texts in [(self.bare, self.texts.usual), *framed]:
            if following := list(compress(texts, encodings.are(Outcome.OTHER_READING, texts))):
                text = min(following, key=len)
                files = (each.file or each.name for each in self.allowed.readings if encodings.following(each, [text]))
                return Mismatch(Aspect.IDS, self.show(text, encodings), (next(files),))
        return None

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
        if self.first.audit is self.second.audit and not self.second.program.traits.is_served:
            return show(text, *paths)
        return side_by_side(self.sides, *(show(text, path) for path in paths))

    def show_decoded(self, ids: Sequence[int], **keywords: object) -> Witness:
        shown = (decoded_by(ids, side.program, side.title, keywords) for side in self.sides)
        return side_by_side(self.sides, *shown)

    def is_ordinary(self, text: str) -> bool:
        return all(side.audit.is_ordinary(text) for side in self.sides)

    def _encodings(self, path_of: Callable[[Program], EncodePath]) -> Encodings:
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
            found = self._find(fails, texts, is_ordinary, () if edge else self.texts.prompts)
            if found and not (found.ordinary or found.prompt):
                found = self._most_ordinary(found, fails, is_ordinary)
            if found and (found.ordinary or found.prompt):
                return found
            edge = edge or found
        return edge

    def _find(
        self,
        fails: search.Fails[str],
        texts: Sequence[str],
        is_ordinary: Callable[[str], bool],
        prompts: Sequence[str] = (),
    ) -> search.Found | None:
        shrink = search.shrink_thriftily if self.second.program.traits.is_slow else search.shrink
        return search.find(fails, texts, is_ordinary, prompts, shrink)

    def _most_ordinary(
        self, found: search.Found, fails: search.Fails[str], is_ordinary: Callable[[str], bool]
    ) -> search.Found:
        """The shortest edge text may be one that nobody sends, and hide one that people do."""
        between_words = [f"a{text}a" for text in (found.text, *sorted(found.failing, key=len)[:MOST_SHOWN])]
        if better := self._find(fails, self.texts.affordable(filter(is_ordinary, between_words)), is_ordinary):
            return replace(better, failing=found.failing)
        failing = set(found.failing)
        decomposed = [text for text in self.first.audit.corpus("prose") if not unicodedata.is_normalized("NFC", text)]
        likely = (text for text in (*probes.EVERYDAY, *self.texts.around_added, *decomposed) if text in failing)
        return replace(found, text=next(likely, found.text))

    def _keeper(self, text: str) -> Side | None:
        return self._only(keeps(text, side.roundtrip(text)) for side in self.sides)

    def _only(self, holds: Iterable[bool]) -> Side | None:
        sides = list(compress(self.sides, holds))
        return sides[0] if len(sides) == 1 else None

    def _pair_framing(self) -> Mismatch | None:
        """Only between other files of a model that writes no text. Its subject is the input that differs."""
        if not self.texts.files or Use.GENERATE in self.second.audit.uses or not all(self.bare.are(Outcome.SAME, PAIR)):
            return None
        second = self.second.program
        keys = [differing_input(each, second) for each in (self.first.program, *self.allowed.readings)]
        if not (key := keys[0]) or not all(keys) or self.allowed.excused(Aspect.FRAMING, PAIR[0]):
            return None
        shown = (show_pair(side.program, side.label, key) for side in self.sides)
        return Mismatch(Aspect.FRAMING, side_by_side(self.sides, *shown), (key,))

    def _frames_differ(self, text: str) -> bool:
        frame = Side.frame_by_piece if self.allowed.by_piece else Side.frame
        theirs = frame(self.second, text)
        right = [
            frame(replace(self.first, program=each), text) for each in (self.first.program, *self.allowed.readings)
        ]
        return bool(theirs and right[0]) and theirs not in right and not self.allowed.excused(Aspect.FRAMING, text)

    def _decoded_differently(self, way: Decodings, texts: Sequence[str]) -> Mismatch | None:
        if not (failing := list(compress(texts, way.differs(texts)))):
            return None

        def keepers(batch: Sequence[str]) -> list[Side | None]:
            lists = [ids if isinstance(ids, list) else [] for ids in way.first.path.bare.encode(batch, may_fail=True)]
            decoded = zip(batch, *(way.decoded(side.program, lists) for side in self.sides), strict=True)
            return [self._only(keeps(text, each) for each in results) for text, *results in decoded]

        def loses(batch: Sequence[str], keeper: Side | None) -> list[bool]:
            rows = zip(way.differs(batch, cleaned_up), keepers(batch), strict=True)
            return [differs and side is keeper for differs, side in rows]

        # Among ordinary texts the worst comes first: one that the first side keeps and the second loses.
        searches = (partial(loses, keeper=self.first), partial(loses, keeper=None), partial(loses, keeper=self.second))
        each = [found for fails in searches if (found := self._find(fails, failing, self.is_ordinary))]
        harmful = min(each, key=lambda found: not found.ordinary, default=None)
        # Where only the spaces before punctuation differ, no text counts as ordinary.
        found = harmful or self._find(way.differs, failing, lambda text: False)
        if not found or isinstance(ids := way.first.path.bare.encode([found.text], may_fail=True)[0], Failure):
            return None
        if way.streams and way.second.traits.is_served:
            ours = decoded_by(ids, way.first, self.first.title, way.keywords)
            witness = side_by_side(self.sides, ours, streamed_by(ids, way.second, self.second.title, **way.keywords))
        elif way.streams:
            witness = side_by_side(self.sides, *(streamed_by(ids, side.program, side.title) for side in self.sides))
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
