"""Where releases of transformers disagree, says which of them follow the tokenizer's own files."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokaudit import Audit, EncodePath, Failure, Spellings, Tokenizer
from tokaudit.compare.loaders import source_libraries
from tokaudit.compare.mismatch import Aspect
from tokaudit.compare.side import Side

Ids = list[int]
Test = tuple[str, Callable[[str], bool]]
"""A source of truth, such as a file, and whether a release follows it."""


@dataclass(frozen=True)
class Ruling:
    """Why one release is taken to be wrong."""

    others: tuple[str, ...]
    """The releases that give another result, and are no further from the files."""
    source: str | None
    """What they follow and this release does not. None where the files cannot tell who is right."""


class Referee:
    def __init__(self, audit: Audit, release: str, tokenizers: Mapping[str, Tokenizer]) -> None:
        """`release` is the one that is judged."""
        self._audit, self.release, self.tokenizers, self.own = audit, release, tokenizers, tokenizers[release]
        self._is_unigram = any(each.is_unigram for each in tokenizers.values())

    def rule_on(self, aspect: Aspect, given: Any) -> Ruling | None:
        """On a token, a text, its frame or a conversation. None where the judged release is right."""
        tokenizers = self.tokenizers
        if aspect is Aspect.VOCABULARY:
            known = {
                release: each.vocabulary[given] for release, each in tokenizers.items() if given in each.vocabulary
            }
            return self._rule(known, self._on_token(given))
        is_chat, is_framed = aspect is Aspect.PROMPT, aspect is Aspect.FRAMING
        paths = {
            release: EncodePath("chat", each, "chat") if is_chat else each.path if is_framed else each.path.bare
            for release, each in tokenizers.items()
        }
        sent = given.conversation if is_chat else given
        # A crash is left to that release's own checks.
        ids = {
            release: got
            for release, path in paths.items()
            if isinstance(got := path.encode([sent], may_fail=True)[0], list)
        }
        if is_framed:
            return self._rule(
                {each: Side(self._audit, tokenizers[each]).frame_by_piece(given) for each in ids},
                self._on_framing(given, ids),
            )

        def text(release: str) -> str | Failure:
            return tokenizers[release].render([sent], may_fail=True)[0] if is_chat else str(given)

        return self._rule({each: self._pieces(tokenizers[each], ids[each]) for each in ids}, self._on_text(text, ids))

    def _rule(self, results: Mapping[str, Hashable], tests: Iterable[Test]) -> Ruling | None:
        """Each test drops the releases that fail it, unless all do."""
        if (release := self.release) not in results:
            return None
        candidates = list(results)
        own_class: Test = "the repository's own class", lambda each: self.tokenizers[each].is_repository_code
        for source, follows in (own_class, *tests):
            if len({results[each] for each in candidates}) == 1:
                break
            candidates = [each for each in candidates if follows(each)] or candidates
            if all(results[each] != results[release] for each in candidates):
                return Ruling(tuple(candidates), source)
        others = tuple(each for each in candidates if results[each] != results[release])
        return Ruling(others, None) if others else None

    def _pieces(self, tokenizer: Tokenizer, ids: Ids) -> Hashable:
        """Ids as they are compared: by piece, so that a moved token is found once, and with Unigram ties alike."""
        pieces = [tokenizer.pieces.get(id, str(id)) for id in ids]
        return ("".join(pieces), *sorted(pieces)) if self._is_unigram else tuple(pieces)

    def _on_token(self, piece: str) -> list[Test]:
        declared = self._declared.get(piece)
        return [("the tokenizer's files", lambda each: self.tokenizers[each].vocabulary.get(piece) == declared)]

    def _on_text(self, text: Callable[[str], str | Failure], ids: Mapping[str, Ids]) -> list[Test]:
        """`text` gives what a release encoded, which for a conversation is its own rendering."""

        def like(native: Tokenizer) -> Callable[[str], bool]:
            def follows(release: str) -> bool:
                if isinstance(given := text(release), Failure) or self._cannot_judge[native.name](given):
                    return False
                (expected,) = native.path.bare.encode([given], may_fail=True)
                ours = self._pieces(self.tokenizers[release], ids[release])
                return not isinstance(expected, Failure) and ours == self._pieces(native, expected)

            return follows

        def keeps_declared(release: str) -> bool:
            given, pieces = str(text(release)), self.tokenizers[release].pieces
            return all(token in map(pieces.get, ids[release]) for token in self._markers if token in given)

        def invents_none(release: str) -> bool:
            return all(self.tokenizers[release].pieces.get(id) in self._declared for id in ids[release])

        natives = [(native.file or native.name, like(native)) for native in self._natives]
        return [*natives, ("the declared added tokens", keeps_declared), ("the declared vocabulary", invents_none)]

    def _on_framing(self, text: str, ids: Mapping[str, Ids]) -> list[Test]:
        config = self._audit.files.json("tokenizer_config.json")

        def as_configured(release: str) -> bool:
            roles, got = self.tokenizers[release].roles, ids[release]
            return all(
                wanted == (role in roles and end == [roles[role].id])
                for role, end in (("bos_token", got[:1]), ("eos_token", got[-1:]))
                if isinstance(wanted := config.get(f"add_{role}"), bool)
            )

        tests: list[Test] = [("tokenizer_config.json", as_configured)]
        if file := self._audit.reference:
            (expected,) = file.path.encode([text], may_fail=True)
            tests.append(("tokenizer.json", lambda release: ids[release] == expected))
        return tests

    @cached_property
    def _natives(self) -> list[Tokenizer]:
        """In the order in which transformers itself prefers their files."""
        return sorted(source_libraries(self._audit), key=lambda native: -native.traits.authority)

    @cached_property
    def _added(self) -> dict[str, int]:
        return {token.text: token.id for table in reversed(self._audit.declared.added.values()) for token in table}

    @cached_property
    def _declared(self) -> dict[str, int]:
        return self._audit.declared.base | self._added

    @cached_property
    def _markers(self) -> set[str]:
        return {text for text in (*self._added, *self._audit.declared.sentencepiece_controls) if text.strip()}

    @cached_property
    def _cannot_judge(self) -> dict[str, Callable[[str], bool]]:
        """For each native library, whether a text spells a declared token that it cannot read from text."""
        tests: dict[str, Callable[[str], bool]] = {}
        for native in self._natives:
            known = {token.text for token in native.added} if native.traits.finds_added else set()
            tests[native.name] = Spellings(self._markers - known).occur_in
        return tests
