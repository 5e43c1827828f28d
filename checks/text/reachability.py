"""Whether text can reach the tokens: by the merges for all, and by encoding for a sample."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from tokaudit import Audit, Finding, Kind, Severity, Spellings, Tokenizer, Witness, answered, counted, listed, show
from tokaudit.catalog import causes
from tokaudit.facts.alphabet import Alphabet
from tokaudit.facts.pieces import byte_piece, piece_text

from .culprit import class_culprit
from .merges import Merges, merge_lists

SAMPLE, RUN, FEWEST = 1200, 500, 5
EARLY_SHARE, EARLY_SAMPLE = 5, 2500
"""The first fifth of the tokens were the commonest in training, so the pipeline that made them reaches them all."""
MANY_UNMADE = 0.05
WORDS = "words after a space"
# In GPT-2's alphabet. Each shape is the work of one branch of the usual split patterns.
BYTE_SHAPES = {
    WORDS: "Ġ[A-Za-z]{2,}",
    "lower-case words": "[a-z]{2,}",
    "capitalized words": "Ġ?[A-Z][a-z]+",
    "numbers": "[0-9]{2,3}",
    "long numbers": "[0-9]{4,}",
    "numbers after a space": "Ġ[0-9]+",
    "contractions": "'(?:s|t|re|ve|m|ll|d)",
    "words after punctuation": "[._(/-][A-Za-z]{2,}",
    "runs of punctuation": "[!-/:-@[-`{-~]{2,}",
    "punctuation after a space": "Ġ[!-/:-@[-`{-~]+",
    "punctuation before a line break": "[!-/:-@[-`{-~]+Ċ+",
    "runs of whitespace": "[ĠĊĉč]{2,}",
    "non-ASCII text": "Ġ?[A-Za-z]*[Â-ô].{3,}",
}
OTHER, APART = "other tokens", "neighbours that have a token"
_WORD_PIECE = re.compile(r"▁?[^\W_]{2,}")

BROKEN_MERGE = Kind(
    "broken-merge",
    Severity.ERROR,
    "A merge joins or makes a token that is not there, so loaders refuse the file or lose text.",
    "Restore these tokens, or remove the merges that name them. Take vocabulary and merges from one save.",
)
UNREACHABLE_TOKEN = Kind(
    "unreachable-token",
    Severity.WARNING,
    "No merge makes a token, or its own text gives other tokens, so the model never gets its id.",
    "Restore the merges that make them, in their original order.",
    detail="A few are normal, so it is a note unless over 5% of the tokens have no merge.",
)
WRONG_SPLIT = Kind(
    "wrong-split",
    Severity.WARNING,
    "The commonest tokens are cut up or never joined, so the model gets pieces that it was not trained on.",
    "Restore the split pattern and the order of the merges that the vocabulary was trained with.",
    detail="Given where five tokens from the first fifth of the vocabulary do not come from their own text, or stay "
    "in two pieces in prose.",
)
KINDS = (BROKEN_MERGE, UNREACHABLE_TOKEN, WRONG_SPLIT)


def reachability(audit: Audit, alphabet: Alphabet) -> Iterator[Finding]:
    exempt = {token.text for token in (*audit.added, *audit.controls)}
    exempt |= {token.text for table in audit.declared.added.values() for token in table}
    exempt |= _target_only(audit)
    unmade: dict[str, Merges] = {}
    for merges in merge_lists(audit, alphabet):
        if merges.broken:
            yield _broken(audit, merges)
            return
        if not merges.options.get("ignore_merges"):  # With it, a whole word needs no merge.
            unmade = {piece: merges for piece in merges.unmade if piece not in exempt} | unmade
    cut: list[str] = []
    audit.measure(without_merge=len(unmade))
    if (tokenizer := audit.loaded) and not audit.randomness() and len(unmade) <= MANY_UNMADE * len(audit.vocabulary):
        early_end = max(len(tokenizer.vocabulary) // EARLY_SHARE, 2 * RUN)
        cut = _cut_tokens(audit, alphabet, exempt | unmade.keys(), early_end)
        special = Spellings(token.text for token in audit.added if token.special)  # Each has a finding of its own.
        early = [piece for piece in cut if tokenizer.vocabulary[piece] < early_end and not special.occur_in(piece)]
        if len(early) >= FEWEST:
            found = _wrong_split(audit, alphabet, early, _witness(audit, alphabet, early))
            if roots := [each for each in unmade if 2 * sum(each in piece for piece in early) > len(early)]:
                fix = f"Most are built on {_named(audit, alphabet, roots)}, which no merge makes. Restore that merge."
                found = replace(found, fix=fix)
            yield found
            cut = []
        elif len(apart := _left_apart(audit, exempt | unmade.keys(), early_end)) >= FEWEST:
            text = min(apart.values(), key=lambda text: (" " not in text, len(text)))
            yield _wrong_split(audit, alphabet, [*apart], show(text, tokenizer.path.bare), APART)
        if alphabet.model.get("type") == "Unigram":  # It may rightly prefer two likely pieces to a rare one.
            cut = []
    if unmade or cut:
        yield _unreachable(audit, alphabet, unmade, cut)


def _target_only(audit: Audit) -> set[str]:
    """A translation model's vocabulary joins two languages, and plain encoding reaches only the source's pieces."""
    source, target = ({str(each.piece) for each in audit.files.pieces(name)} for name in ("source.spm", "target.spm"))
    return target - source


def _cut_tokens(audit: Audit, alphabet: Alphabet, exempt: set[str], early_end: int) -> list[str]:
    """Those of a sample whose own text comes out in pieces."""
    tokenizer, vocabulary = audit.tokenizer, audit.tokenizer.vocabulary
    pieces = [*vocabulary]
    if not audit.options.deep:
        early, late = pieces[EARLY_SAMPLE:early_end], pieces[max(early_end, EARLY_SAMPLE) :]
        pieces = pieces[:EARLY_SAMPLE] + early[:: len(early) // EARLY_SAMPLE + 1] + late[:: len(late) // SAMPLE + 1]
    if not alphabet.is_byte_level:  # Only the start of a word can be typed by itself.
        marked = (piece for piece in pieces if piece.startswith("▁") or "##e" in vocabulary)
        pieces = [*filter(_WORD_PIECE.fullmatch, marked)]
    texts = {
        p: text for p in pieces if len(p) > 1 and p not in exempt and (text := piece_text(p, alphabet.is_byte_level))
    }
    spelled, gap = [*texts.values()], "\n" if alphabet.is_byte_level else "" if alphabet.spells_spaces else " "
    runs = [gap.join(spelled[start : start + RUN]) for start in range(0, len(spelled), RUN)]
    encoded = dict(answered(runs, tokenizer.path.bare.encode(runs, may_fail=True)))
    if runs and not encoded:
        audit.block("The tokenizer failed on the text of its own tokens. Mend that first.")
        return []
    audit.measure(encoded=len(texts))
    seen = {id for ids in encoded.values() for id in ids}
    # A neighbour in the run may have taken part of a token, so the few that did not show are tried alone.
    return [*_cut(alphabet, tokenizer, [piece for piece in texts if vocabulary[piece] not in seen])]


def _left_apart(audit: Audit, exempt: set[str], early_end: int) -> dict[str, str]:
    """Early token -> a text in which its two halves stand side by side. Patterns rightly cut runs of whitespace."""
    tokenizer, found = audit.tokenizer, {}
    if not (tokenizer.is_byte_level or audit.vocab.alphabet.spells_spaces):
        return {}
    texts = [text for text in audit.corpus("prose") if audit.is_ordinary(text)]
    for text, ids in answered(texts, tokenizer.path.bare.encode(texts, may_fail=True)):
        # A space that the pipeline did not mark falls back on its byte.
        for pair in pairwise(tokenizer.pieces.get(id, "\0").replace(byte_piece(0x20), "▁") for id in ids):
            piece = "".join(pair)
            if tokenizer.vocabulary.get(piece, early_end) < early_end and piece not in exempt:
                found[piece] = text
    return {piece: text for piece, text in found.items() if (piece_text(piece, tokenizer.is_byte_level) or "x").strip()}


def _cut(alphabet: Alphabet, tokenizer: Tokenizer, pieces: Sequence[str]) -> dict[str, str]:
    """Token -> its text, where that gives several tokens which spell it. Text that is normalized says nothing."""
    tries = [(piece, piece_text(piece, alphabet.is_byte_level) or "") for piece in pieces]
    if not alphabet.is_byte_level:
        tries += [(piece, text.lstrip()) for piece, text in tries]
    inner = "##" if "##e" in alphabet.vocabulary and not alphabet.is_byte_level else ""
    results = answered(tries, tokenizer.path.bare.encode([text for _, text in tries], may_fail=True))
    return {
        piece: text
        for (piece, text), ids in results
        if len(ids) > 1 and "".join(tokenizer.pieces.get(id, "").removeprefix(inner) for id in ids) == piece
    }


def _witness(audit: Audit, alphabet: Alphabet, pieces: Sequence[str]) -> Witness | None:
    if (tokenizer := audit.loaded) and (cut := _cut(alphabet, tokenizer, pieces[:20])):
        return show(next(iter(cut.values())), tokenizer.path.bare)
    return None


def _named(audit: Audit, alphabet: Alphabet, pieces: Sequence[str]) -> str:
    shown = [
        f"{piece_text(piece, alphabet.is_byte_level) or piece!r} ({audit.vocabulary.get(piece, 'no id')})"
        for piece in pieces[:10]
    ]
    return listed([*shown, *pieces[10:]])


def _broken(audit: Audit, merges: Merges) -> Finding:
    absent = list(dict.fromkeys(merges.broken.values()))
    return BROKEN_MERGE(
        f"{counted(len(merges.broken), 'merge')} in {merges.file} cannot apply, so loaders that read the file refuse "
        f"it or lose text. The vocabulary lacks {listed(map(repr, absent))}.",
        subjects=absent,
        at=merges.locate(audit.files, next(iter(merges.broken))),
        stands_at=[causes.BROKEN_MERGES],
        follows=[causes.merges_refused(merges.file, absent)],
    )


def _shape(piece: str) -> str:
    named = (shape for shape, pattern in BYTE_SHAPES.items() if re.fullmatch(pattern, piece.replace("▁", "Ġ")))
    return next(named, OTHER)


def _wrong_split(
    audit: Audit, alphabet: Alphabet, pieces: Sequence[str], witness: Witness | None, shape: str = ""
) -> Finding:
    shapes = Counter(map(_shape, pieces))
    in_code = audit.tokenizer.is_repository_code
    step = f"the split pattern of {audit.tokenizer.class_name}" if in_code else "`pre_tokenizer`"
    fix = f"Restore {step} as it was in training. If it is, check `tokenizer_class` and the order of the merges."
    if audit.library:
        fix = remedy[0] if (remedy := audit.library_remedy) else f"Restore {step} and the merges as in training."
    cause = class_culprit(audit, alphabet, witness.text) if witness and witness.text else None
    return WRONG_SPLIT(
        "Text is cut inside the vocabulary's commonest tokens, so the model gets pieces that it was not trained on. "
        f"This hits at least {len(pieces):,} of them: {_named(audit, alphabet, pieces)}.",
        fix=cause.fix if cause else fix,
        subjects=[shape] if shape else [each for each, count in shapes.items() if count >= FEWEST] or [OTHER],
        at=audit.code.location if in_code else alphabet.locate("pre_tokenizer"),
        witness=witness,
        follows=[*(cause.follows if cause else ()), causes.NEEDLESS_UNKNOWNS],
    )


def _unreachable(audit: Audit, alphabet: Alphabet, unmade: dict[str, Merges], cut: Sequence[str]) -> Finding:
    pieces = list(dict.fromkeys([*unmade, *cut]))
    many = len(unmade) > MANY_UNMADE * len(audit.vocabulary)
    files = listed(sorted({merges.file for merges in unmade.values()}))
    reasons = [f"{counted(len(unmade), 'has', 'have')} no merge in {files}"] if unmade else []
    tried = counted(len(pieces) - len(unmade), "of those tried is", "of those tried are")
    reasons += [f"{tried} cut up"] if cut else []
    some = "At least " if cut and not audit.options.deep else ""
    unless_unused = "None is needed if training never used them. Otherwise restore the merges that make them"
    return UNREACHABLE_TOKEN(
        f"{some}{counted(len(pieces), 'token is', 'tokens are')} unreachable: the model gets other ids for that text "
        f"({listed(reasons)}): {_named(audit, alphabet, pieces)}.",
        fix="" if many else f"{unless_unused}, in their original order.",
        severity=Severity.WARNING if many else Severity.NOTE,
        subjects=pieces,
        at=audit.declared.locate(pieces[0]),
        witness=_witness(audit, alphabet, pieces),
        follows=[causes.damaged_file(file) for file in sorted({merges.file for merges in unmade.values()})],
    )
