"""Compares ids across releases of transformers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tokaudit.auditing.audit import Audit
from tokaudit.auditing.findings import finding
from tokaudit.auditing.search import Ordinary, find
from tokaudit.auditing.witnesses import show, show_decoded
from tokaudit.engines.failure import Failure
from tokaudit.engines.paths import Conversation, EncodePath, Ids
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.report.finding import Finding, Severity, Witness
from tokaudit.versions.referee import Referee, Ruling
from tokaudit.wording import counted, listed

MOST_TRIED = 200
PLAIN_TEXT = "Hello"

Through = Callable[[Tokenizer], EncodePath | None]


def _bare(tokenizer: Tokenizer) -> EncodePath:
    return tokenizer.path.bare


def _framed(tokenizer: Tokenizer) -> EncodePath:
    return tokenizer.path


def _chat(tokenizer: Tokenizer) -> EncodePath | None:
    return tokenizer.paths.get("chat")


class Comparison:
    """What is to be held against one release."""

    def __init__(self, audit: Audit, release: str, tokenizers: Mapping[str, Tokenizer]) -> None:
        self._audit, self._release, self._all, self._own = audit, release, tokenizers, tokenizers[release]
        self._referee = Referee(audit, tokenizers)
        self.rulings: dict[str, Ruling] = {}
        """For each kind of finding that was made."""
        self._added = sorted({token.text for each in tokenizers.values() for token in each.added if token.text})
        self._is_ordinary = Ordinary([*self._added, *(token.text for token in audit.controls)])

    def findings(self) -> Iterator[Finding]:
        moved = self._moved_ids()
        different = self._different_ids()
        if moved and different and different.severity is not Severity.ERROR:
            different = None  # Text that spells the moved tokens, or their neighbours.
        yield from filter(None, [moved, different, self._framing()])

    def _moved_ids(self) -> Finding | None:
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
        result = self._finding("version-moved-ids", ruling, True, what, harm, moved, self._show_moved(moved, ruling))
        return replace(result, location=self._audit.declared.locate(moved[0]) or result.location)

    def _show_moved(self, moved: Sequence[str], ruling: Ruling) -> Witness:
        """A moved token's own text, or else its id decoded: not every token can be reached from text."""
        ids = [self._own.vocabulary[piece] for piece in moved[:MOST_TRIED]]
        texts = [self._own.spelling(id).replace("▁", " ") for id in ids]
        for id, text, got in zip(ids, texts, self._encode(texts, _bare), strict=True):
            if id in (ours := got.get(self._release, [])) and got.get(ruling.others[0], ours) != ours:
                return self._show(text, _bare, ruling)
        witnesses = {each: show_decoded(ids[:1], self._all[each]) for each in (self._release, *ruling.others)}
        return _joined(witnesses)

    def _different_ids(self) -> Finding | None:
        around = (shape.format(text) for text in self._added for shape in ("{}", "a{}b", "a {} b", "{}\nHi"))
        texts = list(dict.fromkeys([*self._audit.texts, *around]))
        edge = None
        for decided in (True, False):

            def fails(batch: Sequence[str], decided: bool = decided) -> list[bool]:
                return [bool(each and bool(each.source) == decided) for each in self._rulings(batch, _bare)]

            found = find(fails, texts, self._is_ordinary)
            if found and found.ordinary:
                return self._on_input(found.text, _bare, "ordinary text", True)
            conversations = self._conversations()
            for conversation, ruling in zip(conversations, self._rulings(conversations, _chat), strict=True):
                if ruling and bool(ruling.source) == decided:
                    return self._on_input(conversation, _chat, "a chat prompt", True)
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
            return self._on_input(unshared[0], _bare, f"text that spells {listed(unshared)}", False, unshared)
        return self._on_input(edge.text, _bare, "unusual text", False)

    def _on_input(
        self, given: str | Conversation, through: Through, what: str, severe: bool, subjects: Sequence[str] = ()
    ) -> Finding | None:
        if not (ruling := self._rulings([given], through)[0]):
            return None
        harm = "the model gets input that it was not trained on" if severe else "such input reaches the model changed"
        witness = self._show(given, through, ruling)
        what = f"encodes {what} differently from"
        return self._finding("version-different-ids", ruling, severe, what, harm, subjects, witness)

    def _framing(self) -> Finding | None:
        ((framed,), (bare,)) = (self._encode([PLAIN_TEXT], through) for through in (_framed, _bare))
        frames = {
            release: _frame([self._all[release].pieces.get(id, "") for id in ids], ids, bare[release])
            for release, ids in framed.items()
            if release in bare
        }
        if not (ruling := self._referee.rule(self._release, frames, self._referee.on_framing(PLAIN_TEXT, framed))):
            return None
        what, harm = "puts other tokens around a text than", "the model gets input that it was not trained on"
        return self._finding("version-framing", ruling, True, what, harm, (), self._show(PLAIN_TEXT, _framed, ruling))

    def _conversations(self) -> list[Conversation]:
        return [
            {**each, "add_generation_prompt": each["messages"][-1]["role"] != "assistant"}
            for each in self._audit.conversations.values()
            if each["messages"]
            and all(
                self._is_ordinary(text) for turn in each["messages"] if isinstance(text := turn.get("content"), str)
            )
        ]

    def _encode(self, inputs: Sequence[str | Conversation], through: Through) -> list[dict[str, Ids]]:
        """For each input, the ids under each release. A crash is left to that release's own checks."""
        table: list[dict[str, Ids]] = [{} for _ in inputs]
        for release, tokenizer in self._all.items():
            if path := through(tokenizer):
                for row, ids in zip(table, path.encode(inputs, may_fail=True), strict=True):
                    if not isinstance(ids, Failure):
                        row[release] = ids
        return table

    def _rulings(self, inputs: Sequence[str | Conversation], through: Through) -> list[Ruling | None]:
        return [self._rule(given, ids) for given, ids in zip(inputs, self._encode(inputs, through), strict=True)]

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

    def _show(self, given: str | Conversation, through: Through, ruling: Ruling) -> Witness:
        paths = {release: through(self._all[release]) for release in (self._release, *ruling.others)}
        return _joined({release: show(given, path) for release, path in paths.items() if path})

    def _finding(
        self, kind: str, ruling: Ruling, severe: bool, what: str, harm: str, subjects: Sequence[str], witness: Witness
    ) -> Finding:
        release, others, used = self._release, listed(ruling.others), self._own.class_name
        self.rulings[kind] = ruling
        if ruling.source:
            follow = "follows" if len(ruling.others) == 1 else "follow"
            message = f"transformers {release} {what} {others}, which {follow} {ruling.source}, so {harm}"
            fix = f"Serve with transformers {ruling.others[-1]}, and require transformers!={release}."
        else:
            message = f"transformers {release} {what} {others}, and the files do not say which is right. "
            message += f"Under one of them {harm}"
            fix = "Require the release of transformers that the model was trained with."
        if (theirs := self._all[ruling.others[0]].class_name).removesuffix("Fast") != used.removesuffix("Fast"):
            message += f". It loads {used}, not {theirs}"
        severity = Severity.ERROR if severe and ruling.source else Severity.WARNING
        at = declared[1] if (declared := self._audit.declared.tokenizer_class) else None
        return finding(severity, kind, message, fix=fix, subjects=subjects or [used], at=at, witness=witness)


def _frame(pieces: Sequence[str], framed: Ids, bare: Ids) -> tuple[tuple[str, ...], ...]:
    """The pieces before the text and after it."""
    with suppress(StopIteration):
        start = next(at for at in range(len(framed) + 1) if framed[at : at + len(bare)] == bare)
        return tuple(pieces[:start]), tuple(pieces[start + len(bare) :])
    return (tuple(pieces),)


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
