"""Compares ids across releases of transformers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from tokaudit import (
    Audit,
    Conversation,
    EncodePath,
    Failure,
    Finding,
    Kind,
    Severity,
    Spellings,
    Tokenizer,
    Witness,
    counted,
    listed,
    show,
    show_decoded,
)

from .comparison import MOST_TRIED, frame_around
from .referee import Ids, Referee, Ruling

PLAIN_TEXT = "Hello"
UNTRAINED = "the model gets input that it was not trained on"
_UNDECIDED = "A warning where the files do not say which release is right."
_PIN = "Require the release of transformers that the model was trained with."

PathOf = Callable[[Tokenizer], EncodePath | None]
Ruled = tuple[Finding, Ruling]

VERSION_MOVED_IDS = Kind(
    "version-moved-ids",
    Severity.ERROR,
    "A token has another id under this release of transformers, so the model reads the wrong token.",
    _PIN,
    detail=_UNDECIDED,
)
VERSION_DIFFERENT_IDS = Kind(
    "version-different-ids",
    Severity.ERROR,
    "This release of transformers cuts a text into other tokens than another release does.",
    _PIN,
    detail=f"An error on ordinary text or a chat prompt, and a warning on edge text. {_UNDECIDED}",
)
VERSION_FRAMING = Kind(
    "version-framing",
    Severity.ERROR,
    "This release of transformers puts another BOS or EOS around every text than another release does.",
    _PIN,
    detail=_UNDECIDED,
)
KINDS = (VERSION_MOVED_IDS, VERSION_DIFFERENT_IDS, VERSION_FRAMING)


def _bare(tokenizer: Tokenizer) -> EncodePath:
    return tokenizer.path.bare


def _framed(tokenizer: Tokenizer) -> EncodePath:
    return tokenizer.path


def _chat(tokenizer: Tokenizer) -> EncodePath | None:
    return tokenizer.paths.get("chat")


class ReleaseComparison:
    """Finds where one release departs from the others."""

    def __init__(self, audit: Audit, release: str, tokenizers: Mapping[str, Tokenizer]) -> None:
        self._audit, self._release, self._all, self._own = audit, release, tokenizers, tokenizers[release]
        self._referee = Referee(audit, tokenizers)
        self._added = sorted({token.text for each in tokenizers.values() for token in each.added if token.text})
        # Another release may add tokens that this one lacks.
        self._spells_added = Spellings(text for text in self._added if text.strip()).occur_in

    def findings(self) -> Iterator[Ruled]:
        moved = self._moved_ids()
        different = self._different_ids()
        if moved and different and different[0].severity is not Severity.ERROR:
            different = None  # Text that spells the moved tokens, or their neighbours.
        yield from filter(None, [moved, different, self._framing()])

    def _moved_ids(self) -> Ruled | None:
        ours, tables = self._own.vocabulary, {release: each.vocabulary for release, each in self._all.items()}
        displaced = {piece for table in tables.values() for piece, id in table.items() if ours.get(piece, id) != id}
        rulings = {}
        for piece in sorted(displaced, key=lambda piece: (ours[piece], piece)):
            ids = {release: table[piece] for release, table in tables.items() if piece in table}
            if ruling := self._referee.rule(self._release, ids, self._referee.on_token(piece)):
                rulings[piece] = ruling
        moved = [piece for piece, ruling in rulings.items() if ruling.source] or list(rulings)
        if not moved:
            return None
        ruling = rulings[moved[0]]
        theirs = tables[ruling.others[0]]
        shown = listed(f"{piece} ({ours[piece]} against {theirs.get(piece, 'none')})" for piece in moved)
        what = f"gives {counted(len(moved), 'token another id', 'tokens other ids')} than"
        harm = f"the model reads the wrong token: {shown}"
        result = self._finding(VERSION_MOVED_IDS, ruling, what, harm, self._show_moved(moved, ruling), moved)
        return replace(result, location=self._audit.declared.locate(moved[0]) or result.location), ruling

    def _show_moved(self, moved: Sequence[str], ruling: Ruling) -> Witness:
        """A moved token's own text, or else its id decoded: not every token can be reached from text."""
        ids = [self._own.vocabulary[piece] for piece in moved[:MOST_TRIED]]
        texts = [self._own.spelling(id).replace("▁", " ") for id in ids]
        for id, text, got in zip(ids, texts, self._encode(texts, _bare), strict=True):
            if id in (ours := got.get(self._release, [])) and got.get(ruling.others[0], ours) != ours:
                return self._show(text, _bare, ruling)
        witnesses = {each: show_decoded(ids[:1], self._all[each]) for each in (self._release, *ruling.others)}
        return _joined(witnesses)

    def _different_ids(self) -> Ruled | None:
        around = (shape.format(text) for text in self._added for shape in ("{}", "a{}b", "a {} b", "{}\nHi"))
        texts = list(dict.fromkeys([*self._audit.texts, *around]))
        conversations, edge = self._conversations(), None
        for decided in (True, False):  # First a difference on which the files take a side.

            def fails(batch: Sequence[str], decided: bool = decided) -> list[bool]:
                return [bool(each and bool(each.source) == decided) for each in self._rulings(batch, _bare)]

            found = self._audit.find(fails, texts, is_edge=self._spells_added)
            if found and found.ordinary:
                return self._on_input(found.text, _bare, "ordinary text", Severity.ERROR)
            for conversation, ruling in zip(conversations, self._rulings(conversations, _chat), strict=True):
                if ruling and bool(ruling.source) == decided:
                    return self._on_input(conversation, _chat, "a chat prompt", Severity.ERROR)
            edge = edge or found
        if not edge:
            return None
        ours = self._own.vocabulary
        unshared = [
            text
            for text in self._added
            if text in edge.failing and any((text in each.vocabulary) != (text in ours) for each in self._all.values())
        ]
        if unshared:
            return self._on_input(
                unshared[0], _bare, f"text that spells {listed(unshared)}", Severity.WARNING, unshared
            )
        return self._on_input(edge.text, _bare, "unusual text", Severity.WARNING)

    def _on_input(
        self, given: str | Conversation, path_of: PathOf, what: str, severity: Severity, subjects: Sequence[str] = ()
    ) -> Ruled | None:
        if not (ruling := self._rulings([given], path_of)[0]):
            return None
        harm = UNTRAINED if severity is Severity.ERROR else "such input reaches the model changed"
        witness = self._show(given, path_of, ruling)
        what = f"encodes {what} differently from"
        return self._finding(VERSION_DIFFERENT_IDS, ruling, what, harm, witness, subjects, severity), ruling

    def _framing(self) -> Ruled | None:
        ((framed,), (bare,)) = (self._encode([PLAIN_TEXT], path_of) for path_of in (_framed, _bare))
        frames = {each: _frame(self._all[each], bare[each], ids) for each, ids in framed.items() if each in bare}
        if not (ruling := self._referee.rule(self._release, frames, self._referee.on_framing(PLAIN_TEXT, framed))):
            return None
        witness = self._show(PLAIN_TEXT, _framed, ruling)
        return self._finding(
            VERSION_FRAMING, ruling, "puts other tokens around a text than", UNTRAINED, witness
        ), ruling

    def _conversations(self) -> list[Conversation]:
        def spells_added(conversation: Conversation) -> bool:
            contents = (turn.get("content") for turn in conversation["messages"])
            return any(self._spells_added(text) for text in contents if isinstance(text, str))

        return [each for each in self._audit.ordinary_conversations if not spells_added(each)]

    def _encode(self, inputs: Sequence[str | Conversation], path_of: PathOf) -> list[dict[str, Ids]]:
        """For each input, the ids under each release. A crash is left to that release's own checks."""
        table: list[dict[str, Ids]] = [{} for _ in inputs]
        for release, tokenizer in self._all.items():
            if path := path_of(tokenizer):
                for row, ids in zip(table, path.encode(inputs, may_fail=True), strict=True):
                    if not isinstance(ids, Failure):
                        row[release] = ids
        return table

    def _rulings(self, inputs: Sequence[str | Conversation], path_of: PathOf) -> list[Ruling | None]:
        return [self._rule(given, ids) for given, ids in zip(inputs, self._encode(inputs, path_of), strict=True)]

    def _rule(self, given: str | Conversation, ids: Mapping[str, Ids]) -> Ruling | None:
        if len(set(map(tuple, ids.values()))) < 2:
            return None

        def text(release: str) -> str | Failure:
            return given if isinstance(given, str) else self._all[release].render([given], may_fail=True)[0]

        if not isinstance(given, str) and self._prints_the_time(given, list(ids)):
            return None
        results = {release: self._referee.pieces(self._all[release], each) for release, each in ids.items()}
        return self._referee.rule(self._release, results, self._referee.on_text(text, ids))

    def _prints_the_time(self, conversation: Conversation, releases: Sequence[str]) -> bool:
        """Then the releases differ by the moment at which each was asked."""
        tokenizer = self._all[releases[0]]
        return tokenizer.render([conversation], may_fail=True) != tokenizer.render_undated([conversation])

    def _show(self, given: str | Conversation, path_of: PathOf, ruling: Ruling) -> Witness:
        paths = {release: path_of(self._all[release]) for release in (self._release, *ruling.others)}
        return _joined({release: show(given, path) for release, path in paths.items() if path})

    def _finding(
        self,
        kind: Kind,
        ruling: Ruling,
        what: str,
        harm: str,
        witness: Witness,
        subjects: Sequence[str] = (),
        severity: Severity = Severity.ERROR,
    ) -> Finding:
        release, others, used = self._release, listed(ruling.others), self._own.class_name
        if ruling.source:
            follow = "follows" if len(ruling.others) == 1 else "follow"
            message = f"transformers {release} {what} {others}, which {follow} {ruling.source}, so {harm}"
            fix = f"Serve with transformers {ruling.others[-1]}, and require transformers!={release}."
        else:
            message = f"transformers {release} {what} {others}, and the files do not say which is right. "
            message += f"Under one of them {harm}"
            fix, severity = kind.remedy, Severity.WARNING
        if (theirs := self._all[ruling.others[0]].class_name).removesuffix("Fast") != used.removesuffix("Fast"):
            message += f". It loads {used}, not {theirs}"
        at = self._audit.class_setting
        return kind(message, fix=fix, severity=severity, subjects=subjects or [used], at=at, witness=witness)


def _frame(tokenizer: Tokenizer, bare: Ids, framed: Ids) -> tuple[tuple[str, ...], ...]:
    """The pieces before the text and after it, or all of them where the text cannot be told apart."""
    return tuple(tuple(tokenizer.pieces.get(id, "") for id in ids) for ids in frame_around(bare, framed) or [framed])


def _joined(witnesses: Mapping[str, Witness]) -> Witness:
    """One witness with a row such as `call@5.5.3` for each release. Its snippet prints the installed one's."""
    first = next(iter(witnesses.values()))
    rows = {
        part: {
            f"{path}@{release}": got for release, each in witnesses.items() for path, got in vars(each)[part].items()
        }
        for part in ("results", "pieces", "decoded", "errors")
    }
    script = f"# Compare the output under transformers {listed(witnesses)}.\n{first.script}"
    return replace(first, script=script, **rows)  # type: ignore[arg-type]
