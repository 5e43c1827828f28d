"""Whether text can reach the tokens: by the merges for all, and by encoding for each shape of token."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokaudit import Audit, Finding, Kind, Severity, Tokenizer, Witness, answered, counted, listed, show
from tokaudit.catalog import causes
from tokaudit.facts.alphabet import Alphabet
from tokaudit.facts.pieces import piece_text

from .culprit import class_culprit
from .merges import Merges, merge_lists

SAMPLE, RUN, FEWEST = 100, 500, 5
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
PIECE_SHAPES = {WORDS: r"▁[^\W\d_]{2,}"}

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
    "Most words, numbers or other tokens of one shape are cut up, so the model gets pieces that it was not trained on.",
    "Restore the split pattern and the order of the merges that the vocabulary was trained with.",
)
KINDS = (BROKEN_MERGE, UNREACHABLE_TOKEN, WRONG_SPLIT)


@dataclass(frozen=True)
class Trial:
    """How many tokens of one shape were encoded from their own text, and which came out in pieces."""

    shape: str
    tried: int
    cut: list[str]

    @property
    def mostly_cut(self) -> bool:
        return len(self.cut) >= FEWEST and 2 * len(self.cut) > self.tried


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
    trials = []
    if (tokenizer := audit.loaded) and not audit.randomness() and len(unmade) <= MANY_UNMADE * len(audit.vocabulary):
        trials = list(_trials(audit, alphabet, tokenizer, exempt | unmade.keys()))
        audit.measure(encoded=sum(trial.tried for trial in trials))
    audit.measure(without_merge=len(unmade))
    by_score = alphabet.model.get("type") == "Unigram"  # It may rightly prefer two likely pieces to one.
    cut = [] if by_score else [piece for trial in trials for piece in trial.cut]
    if wrong := [trial for trial in trials if trial.mostly_cut]:
        yield _wrong_split(audit, alphabet, wrong)
        cut = []
    if unmade or cut:
        yield _unreachable(audit, alphabet, unmade, cut)


def _target_only(audit: Audit) -> set[str]:
    """A translation model's vocabulary joins two languages, and plain encoding reaches only the source's pieces."""
    source, target = ({str(each.piece) for each in audit.files.pieces(name)} for name in ("source.spm", "target.spm"))
    return target - source


def _trials(audit: Audit, alphabet: Alphabet, tokenizer: Tokenizer, exempt: set[str]) -> Iterator[Trial]:
    vocab, vocabulary, deep = audit.vocab, tokenizer.vocabulary, audit.options.deep
    shapes = BYTE_SHAPES if alphabet.is_byte_level else PIECE_SHAPES
    # Short tokens have low ids, and some shapes have only a few of them.
    pieces = [*vocabulary]
    listing = "\n".join(["", *(pieces if deep else pieces[:3000] + pieces[3000 :: len(pieces) // 12_000 + 1]), ""])
    groups = {shape: re.findall(f"\n({pattern})(?=\n)", listing) for shape, pattern in shapes.items()}
    if deep and alphabet.is_byte_level:
        grouped = {piece for group in groups.values() for piece in group}
        groups["other tokens"] = [piece for piece in pieces if piece not in grouped]
    for shape, group in groups.items():
        sample = group if deep else group[:: len(group) // SAMPLE + 1]
        texts = {
            p: text for p in sample if p in vocabulary and p not in exempt and (text := vocab.text_of(vocabulary[p]))
        }
        spelled = [*texts.values()]
        gap = "\n" if alphabet.is_byte_level else ""
        runs = [gap.join(spelled[start : start + RUN]) for start in range(0, len(spelled), RUN)]
        encoded = dict(answered(runs, tokenizer.path.bare.encode(runs, may_fail=True)))
        if runs and not encoded:
            audit.block(f"The tokenizer failed on the text of its own tokens ({shape}). Mend that first.")
            continue
        seen = {id for ids in encoded.values() for id in ids}
        # A neighbour in the run may have taken part of a token, so the few that did not show are tried alone.
        missed = [piece for piece in texts if vocabulary[piece] not in seen]
        yield Trial(shape, len(texts), [*_cut(alphabet, tokenizer, missed)])


def _cut(alphabet: Alphabet, tokenizer: Tokenizer, pieces: Sequence[str]) -> dict[str, str]:
    """Token -> its text, where that gives several tokens which spell it. Text that is normalized says nothing."""
    tries = [(piece, piece_text(piece, alphabet.is_byte_level) or "") for piece in pieces]
    if not alphabet.is_byte_level:
        tries += [(piece, text.lstrip()) for piece, text in tries]
    results = answered(tries, tokenizer.path.bare.encode([text for _, text in tries], may_fail=True))
    return {
        piece: text
        for (piece, text), ids in results
        if len(ids) > 1 and "".join(tokenizer.pieces.get(id, "") for id in ids) == piece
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


def _wrong_split(audit: Audit, alphabet: Alphabet, trials: Sequence[Trial]) -> Finding:
    shares = listed(f"{trial.shape} ({len(trial.cut):,} of {trial.tried:,} tried)" for trial in trials)
    in_code = audit.tokenizer.is_repository_code
    step = f"the split pattern of {audit.tokenizer.class_name}" if in_code else "`pre_tokenizer`"
    fix = f"Restore {step} as it was in training. If it is, check `tokenizer_class` and the order of the merges."
    if audit.library:
        fix = remedy[0] if (remedy := audit.library_remedy) else f"Restore {step} and the merges as in training."
    witness = _witness(audit, alphabet, trials[0].cut)
    cause = class_culprit(audit, alphabet, witness.text) if witness and witness.text else None
    return WRONG_SPLIT(
        f"Text is cut inside the vocabulary's own tokens, so they are unreachable and the model gets pieces that it "
        f"was not trained on. This hits {shares}.",
        fix=cause.fix if cause else fix,
        subjects=[trial.shape for trial in trials],
        at=audit.code.location if in_code else alphabet.locate("pre_tokenizer"),
        witness=witness,
        follows=cause.follows if cause else (),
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
