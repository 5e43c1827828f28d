"""The other paths of a target, and which vectors each can be asked about."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from tokaudit.core.errors import Blocked
from tokaudit.facts.audit import Audit
from tokaudit.programs.failure import Failure, LoadFailure
from tokaudit.programs.paths import EncodePath, Ids
from tokaudit.programs.tokenizer import Tokenizer


def with_flags(path: EncodePath, flags: Mapping[str, bool]) -> EncodePath:
    """Only flags off their default are passed, since any keyword switches some classes to other code."""
    path = path if flags["add_special_tokens"] else path.bare
    return path.using(split_special_tokens=True) if flags["split_special_tokens"] else path


def can_split(audit: Audit, path: EncodePath) -> bool:
    """Whether `split_special_tokens` really makes this path read special tokens as text."""
    special = [token for token in audit.controls if token.special]
    texts = [token.text for token in special]
    split = path.bare.using(split_special_tokens=True).encode(texts, may_fail=True)
    unknown = getattr(audit.tokenizer.roles.get("unk_token"), "id", None)
    stopped = all(
        isinstance(ids, list) and (token.id == unknown or token.id not in ids)
        for token, ids in zip(special, split, strict=True)
    )
    return stopped and split != path.bare.encode(texts, may_fail=True)


class OtherPath:
    """A path whose ids are compared with the reference's."""

    def __init__(self, audit: Audit, path: EncodePath) -> None:
        self.name, self._path, self._audit = path.name, path, audit
        self._traits = path.tokenizer.traits

    def answers(self, texts: Sequence[str], flags: Mapping[str, bool]) -> dict[str, Ids | Failure]:
        """Text -> ids, without the texts and flags that this library has no notion of."""
        if flags["add_special_tokens"] and not self._traits.adds_framing:
            return {}
        if flags["split_special_tokens"] and not can_split(self._audit, self._path):
            return {}
        asked = [text for text in texts if not any(token in text for token in self._unknown_tokens)]
        results = with_flags(self._path, flags).encode(asked, may_fail=True)
        return {text: self._renumbered(ids) for text, ids in zip(asked, results, strict=True)}

    @cached_property
    def _unknown_tokens(self) -> set[str]:
        """The added tokens that a bare model file cannot hold."""
        if self._traits.knows_added:
            return set()
        tokens = {token.text for token in (*self._audit.added, *self._audit.controls) if token.text}
        return tokens - {token.text for token in self._path.tokenizer.added}

    def _renumbered(self, ids: Ids | Failure) -> Ids | Failure:
        """Some families number a SentencePiece model's pieces anew, by design."""
        if isinstance(ids, Failure) or not self._traits.renumbered:
            return ids
        pieces, vocabulary = self._path.tokenizer.pieces, self._audit.vocabulary
        return [vocabulary.get(pieces.get(id, ""), id) for id in ids]


def other_paths(audit: Audit) -> tuple[list[OtherPath], dict[str, str]]:
    """Every path for plain text besides the reference, and the reason for each loader that cannot be compared."""
    tokenizers: list[Tokenizer] = [audit.tokenizer]
    missing = {}
    for loader in audit.other_loaders:
        try:
            outcome = loader.outcome
        except Blocked as why:
            outcome = LoadFailure(str(why))
        if isinstance(outcome, LoadFailure):
            missing[loader.name] = outcome.message
        elif audit.randomness(outcome):
            missing[loader.name] = "it gives random ids, since dropout is saved in its file"
        else:
            tokenizers.append(outcome)
    paths = [path for each in tokenizers for path in each.paths.values() if not path.takes_conversations]
    return [OtherPath(audit, path) for path in paths if path is not audit.tokenizer.path], missing
