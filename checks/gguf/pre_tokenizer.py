"""Whether `tokenizer.ggml.pre` names the way of splitting text that the vocabulary was trained with.

Training merges only within the parts that the pre-tokenizer makes. So the right one leaves every token whole, and one
that cuts tokens apart is another.
"""

import re
import string
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tokaudit import (
    Audit,
    Finding,
    Kind,
    LoadFailure,
    Severity,
    Tokenizer,
    answered,
    counted,
    listed,
    show,
    spelled_bytes,
)
from tokaudit.catalog import causes
from tokaudit.facts.gguf import CANDIDATES, CONVERT, NORMAL, PREFIX, Gguf, encoded_under

KEY = f"{PREFIX}pre"
PER_SHAPE, MOST_PROBES = 6, 1500
FEWEST_CUT = 3
_SHAPES = str.maketrans(
    dict.fromkeys(string.ascii_lowercase, "a")
    | dict.fromkeys(string.ascii_uppercase, "A")
    | dict.fromkeys(string.digits, "1")
    | dict.fromkeys(string.punctuation.replace("'", ""), ".")
)
_RUNS = re.compile(r"([^1])\1\1+")

MISSING_PRE = Kind(
    "missing-pre",
    Severity.ERROR,
    "`pre` is absent, so llama.cpp splits text by a default rule that the model was not trained with.",
    f"{CONVERT}.",
)
UNKNOWN_PRE = Kind(
    "unknown-pre",
    Severity.ERROR,
    "llama.cpp does not know the name in `pre`, so it refuses the file.",
    f"{CONVERT}. If the name is newer than the installed llama.cpp, users of older builds are refused too.",
)
WRONG_PRE = Kind(
    "wrong-pre",
    Severity.ERROR,
    "`pre` cuts apart tokens of the vocabulary that another name keeps whole, so the model gets unfamiliar ids.",
    f"{CONVERT}, or set {KEY} to the source's.",
    detail="A name that only splits too little leaves no trace in the file.",
)
KINDS = (MISSING_PRE, UNKNOWN_PRE, WRONG_PRE)


def unknown(gguf: Gguf, failure: LoadFailure, setup: str) -> Iterator[Finding]:
    if "unknown pre-tokenizer" in failure.words:
        attempt = "".join(f"    {line}\n" for line in setup.splitlines())
        yield UNKNOWN_PRE(
            f'{KEY} is "{gguf.pre}", which this llama.cpp does not know, so it refuses the file.',
            subjects=[KEY],
            at=gguf.at,
            script=f"try:\n{attempt}except AssertionError as error:\n    print(error)",
        )


def missing_or_wrong(audit: Audit, gguf: Gguf, llama: Tokenizer | None) -> Iterator[Finding]:
    """Without `llama`, only a missing name is found."""
    if gguf.model != "gpt2":
        return
    better, cut = _better(audit, gguf, llama) if llama else (None, [])
    if cut and gguf.pre and not audit.declared.is_gguf and (source := audit.reference or audit.loaded):
        # The source may cut them too.
        cut = [text for text, ids in answered(cut, source.encode(cut)) if len(ids) == 1]
    shortest = min(cut, key=lambda text: (text != text.strip(), len(text)), default="")
    witness = show(shortest, llama.path.bare) if llama and cut else None
    evidence = f"at least {counted(len(cut), 'token')} of the vocabulary apart, such as {listed(map(repr, cut[:3]))}"
    fix = f'{CONVERT}, or set {KEY} to the source\'s: "{better}" keeps these tokens whole.' if better else f"{CONVERT}."
    if not gguf.pre:
        yield MISSING_PRE(
            f"{KEY} is missing, so llama.cpp splits text by a default rule, and the model gets ids that it was not "
            f"trained on{': the rule cuts ' + evidence if cut else '.'}",
            fix=fix,
            subjects=[KEY],
            at=gguf.at,
            witness=witness,
            script="" if witness else gguf.showing("model", "pre"),
        )
    elif cut:
        yield WRONG_PRE(
            f'{KEY} is "{gguf.pre}", which is not the splitting that this vocabulary was trained with, so the model '
            f"gets unfamiliar ids: it cuts {evidence}",
            fix=f"{fix} Auditing the source repository with --gguf {gguf.file} confirms the name.",
            subjects=[KEY],
            at=gguf.at,
            witness=witness,
            follows=[causes.encodes_otherwise(gguf.file)],
        )


def _better(audit: Audit, gguf: Gguf, llama: Tokenizer) -> tuple[str | None, list[str]]:
    """A name that cuts far fewer tokens than the file's, and the tokens that only the file's cuts."""
    probes = _probes(gguf)
    audit.measure(probed_tokens=len(probes))

    def cut_by(pre: str | None) -> list[str]:
        results = zip(probes, encoded_under(llama, pre, list(probes)), strict=True)
        return [text for text, ids in results if ids != [probes[text]]]

    # A sound vocabulary may hold a few strays, such as another model's <s>. A wrong name cuts a tenth of the probes.
    if len(cut := _buildable(gguf, probes, cut_by(None))) < max(FEWEST_CUT, len(probes) // 100):
        return None, []
    best, fewest = None, cut
    for pre in CANDIDATES:
        if pre != gguf.pre and len(left := _buildable(gguf, probes, cut_by(pre))) < len(fewest):
            best, fewest = pre, left
            if len(left) * 50 <= len(cut):
                break
    regained = [text for text in cut if text not in fewest]
    return (best, regained) if len(fewest) * 4 <= len(cut) and len(regained) >= FEWEST_CUT else (None, [])


def _probes(gguf: Gguf) -> dict[str, int]:
    """The earliest tokens of each shape. Only ASCII, since tokens for other scripts are often added after training."""
    shapes: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for id, piece in enumerate(gguf.tokens):
        word = piece.removeprefix("Ġ")
        if (word.isascii() and word.isalpha() and word.islower()) or not 1 < len(piece) <= 64:
            continue
        if (raw := spelled_bytes(piece)) and raw.isascii() and gguf.type_of(id) == NORMAL:
            text = raw.decode()
            shapes[_RUNS.sub(r"\1\1", text.translate(_SHAPES))].append((text, id))
    ranked = sorted((rank, id, text) for group in shapes.values() for rank, (text, id) in enumerate(group[:PER_SHAPE]))
    return {text: id for _, id, text in ranked[:MOST_PROBES]}


def _buildable(gguf: Gguf, probes: Mapping[str, int], texts: Sequence[str]) -> list[str]:
    """Those that the merges build from their bytes. The rest are out of reach under any splitting."""

    def builds(piece: str) -> bool:
        parts = list(piece)
        while len(parts) > 1:
            rank, at = min((gguf.merges.get(f"{parts[i]} {parts[i + 1]}", never), i) for i in range(len(parts) - 1))
            if rank == never:
                return False
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        return True

    never = 2**63
    return [text for text in texts if builds(gguf.tokens[probes[text]])]
