"""The words that were added to a vocabulary, and whose rows were never trained."""

from collections.abc import Collection, Mapping

from tokaudit import Audit, Table
from tokaudit.facts.markers import RESERVED_NAME
from tokaudit.source.files.spellings import Spellings

from .untrained import EXACT, Sample, Sign

_LAST_IDS, _MOST_ROWS = 64, 2_048


def untrained_words(audit: Audit, table: Table, judged: Collection[int]) -> tuple[Sample | None, dict[int, Sign]]:
    """Those that the base lacks, and those that the corpus uses. It is read only if some row looks untrained."""
    pieces, roles = audit.tokenizer.pieces, {token.id for token in audit.tokenizer.roles.values()}
    controls = {token.id for token in audit.controls}
    known = base.vocabulary if (base := audit.base) else None
    new = (
        {id for id, text in pieces.items() if text not in known and not RESERVED_NAME.fullmatch(text)}
        if known
        else set()
    )
    added = {token.id for token in audit.added}

    def untrained(ids: set[int]) -> tuple[Sample | None, dict[int, Sign]]:
        every = sorted(id for id in ids - roles if id < table.count and id not in judged)
        if len(every) > _MOST_ROWS:
            audit.caveat(f"Read the last {_MOST_ROWS:,} of {len(every):,} new tokens' rows. --scan-weights ranks all.")
        sample = Sample(audit, table, tried) if (tried := every[-_MOST_ROWS:]) else None
        signs = {id: sample.sign(id) for id in tried} if sample else {}
        return sample, {id: sign for id, sign in signs.items() if sign and _is_certain(sign)}

    new -= controls  # Those that the template uses are judged as its markers, and the others may lie idle.
    if not audit.options.corpus:
        return untrained(new)
    sample, signs = untrained(new | added | {*sorted(pieces.keys() - added)[-_LAST_IDS:]})
    if not signs.keys() - new:
        return sample, signs
    used = _used(audit, {id: pieces[id] for id in signs.keys() & added})
    if signs.keys() - new - added:  # The vocabulary itself was extended, and only encoding tells which of it is used.
        encoded = audit.tokenizer.bare_ids(audit.corpus_texts)
        return untrained(new | used.union(*(ids for ids in encoded if isinstance(ids, list))))
    return untrained(new | (used & added))


def _used(audit: Audit, added: Mapping[int, str]) -> set[int]:
    """Those of these tokens that any row spells, and the ids of the rows that are tokenized."""
    spellings, ids = Spellings(added.values()), set[int]()
    for row in audit.corpus_rows():
        ids.update(*(each.ids for each in row.tokenized))
        ids.update(audit.vocabulary[found] for text in row.texts for found in spellings.within(text))
    return ids


def _is_certain(sign: Sign) -> bool:
    """Rare words are alike, and training moves their rows little."""
    return sign.name in ("zero", "mean") or (sign.name == "twin" and sign.distance < EXACT)
