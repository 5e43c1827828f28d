"""The three kinds of vector: a text, a list of ids and a conversation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import tokaudit_corpora
from tokaudit.commands.vectors.other_paths import OtherPath, can_split, with_flags
from tokaudit.compare.probes import around
from tokaudit.core.errors import Blocked
from tokaudit.facts.audit import Audit
from tokaudit.programs.failure import Failure
from tokaudit.programs.paths import Ids
from tokaudit.programs.tokenizer import Tokenizer

Record = dict[str, Any]

MOST_EMPTY_ROWS = 4096
"""A config may claim a table of any size."""


def text_vectors(audit: Audit, others: Sequence[OtherPath]) -> Iterator[Record]:
    sources = _sources(audit)
    reads_controls = audit.tokenizer.traits.reads_controls
    rounds = [(list(sources), framed, not reads_controls) for framed in (False, True)]
    if reads_controls and can_split(audit, audit.tokenizer.path):
        special = [token.text for token in audit.controls if token.special]
        rounds.append(([text for text in sources if any(token in text for token in special)], False, True))
    for texts, framed, split in rounds:
        flags = {"add_special_tokens": framed, "split_special_tokens": split}
        results = with_flags(audit.tokenizer.path, flags).encode(texts, may_fail=True)
        if 2 * len(failures := [each for each in results if isinstance(each, Failure)]) > len(results):
            raise Blocked(f"The tokenizer fails on most texts: {failures[0]}. `tokaudit check` says what to mend.")
        answers_of = {other.name: other.answers(texts, flags) for other in others}
        for text, ids, outcome in zip(texts, results, _outcomes(audit.tokenizer, results), strict=True):
            said = {name: answers[text] for name, answers in answers_of.items() if text in answers}
            record: Record = {"type": "text", "source": sources[text], "text": text, "flags": flags}
            yield record | outcome | _disagreements(ids, said)


def id_vectors(audit: Audit) -> Iterator[Record]:
    """Each added, control and reserved id, and each embedding row without a token: alone, then between letters."""
    tokenizer = audit.tokenizer
    sources = {token.id: "added" for token in audit.added} | {token.id: "control" for token in audit.controls}
    empty = (id for id in range(audit.rows.count if audit.rows else 0) if id not in tokenizer.pieces)
    sources |= dict.fromkeys(islice(empty, MOST_EMPTY_ROWS), "empty-row")
    (letter,) = tokenizer.path.bare.encode(["a"], may_fail=True)
    contexts = [[], letter] if isinstance(letter, list) and letter else [[]]
    asked = [(sources[id], [*context, id, *context]) for id in sorted(sources) for context in contexts]
    for (source, _), outcome in zip(asked, _outcomes(tokenizer, [ids for _, ids in asked]), strict=True):
        yield {"type": "ids", "source": source} | outcome


def chat_vectors(audit: Audit) -> Iterator[Record]:
    tokenizer = audit.tokenizer
    if not tokenizer.has_chat:
        return
    for source, conversation in audit.conversations.items():
        for prompt in (False, True):
            flags = {"add_generation_prompt": prompt}
            asked = {**conversation, **flags}
            record = {"type": "chat", "source": source, **conversation, "flags": flags}
            (text,) = tokenizer.render_undated([asked])
            if isinstance(text, Failure):
                yield record | {"errors": {"text": _reason(text)}}
                continue
            (from_text,) = tokenizer.path.bare.encode([text], may_fail=True)
            # `chat` reads the real clock, so a template that writes the date has ids only through its text.
            dated = tokenizer.render([asked], may_fail=True) != [text]
            (ids,) = [from_text] if dated else tokenizer.paths["chat"].encode([asked], may_fail=True)
            (outcome,) = _outcomes(tokenizer, [ids])
            yield record | {"text": text} | outcome | _disagreements(ids, {"chat-text": from_text})


def _sources(audit: Audit) -> dict[str, str]:
    """Text -> the first of the places that it comes from."""
    own = audit.options.corpus_content
    groups: dict[str, Iterable[str]] = {name: audit.corpus(name) for name in tokaudit_corpora.NAMES}
    added = around(token.text for token in (*audit.added, *audit.controls) if token.text)
    groups |= {"empty": [""], "added": added, "corpus": own.texts if own else (), "random": audit.texts}
    sources: dict[str, str] = {}
    for name, texts in groups.items():
        for text in texts:
            sources.setdefault(text, name)
    return sources


def _outcomes(tokenizer: Tokenizer, results: Sequence[Ids | Failure]) -> list[Record]:
    """`ids`, `decoded` and `chunks`, with an entry in `errors` for each that could not be had."""
    lists = [ids for ids in results if not isinstance(ids, Failure)]
    cleans = tokenizer.settings.get("clean_up_tokenization_spaces")
    keywords: dict[str, Any] = {"clean_up_tokenization_spaces": False} if cleans else {}
    decodings = zip(tokenizer.decode(lists, may_fail=True, **keywords), tokenizer.stream(lists), strict=True)
    outcomes = []
    for ids in results:
        fields: Record = {"ids": ids}
        if not isinstance(ids, Failure):
            decoded, stream = next(decodings)
            fields |= {"decoded": decoded, "chunks": stream if isinstance(stream, Failure) else list(stream.chunks)}
        errors = {key: _reason(value) for key, value in fields.items() if isinstance(value, Failure)}
        outcomes.append(
            {key: fields[key] for key in fields if key not in errors} | ({"errors": errors} if errors else {})
        )
    return outcomes


def _disagreements(ids: Ids | Failure, others: Mapping[str, Ids | Failure]) -> Record:
    """What the paths that disagree with the reference gave."""
    differing = {
        name: {"error": _reason(got)} if isinstance(got, Failure) else {"ids": got}
        for name, got in others.items()
        if got != ids and not (isinstance(got, Failure) and isinstance(ids, Failure))
    }
    return {"disagree": differing} if differing else {}


def _reason(failure: Failure) -> str:
    if failure.kind == "untried":
        raise Blocked("The tokenizer crashed, hung or raised too often to go on. `tokaudit check` shows on what.")
    return str(failure)
