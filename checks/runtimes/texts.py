"""A runtime's ids for a text, and its text for ids."""

from collections.abc import Sequence
from dataclasses import replace

from tokaudit import Audit, Failure, Finding, Kind, Severity, Use, counted
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.mismatch import Aspect, Mismatch
from tokaudit.programs.served import Served

from .avoiding import advice
from .cells import NOT_COMPARED, Cell, Compared
from .wording import about

_REPORT = "Report the input to the runtime's maintainers. The finding says whether a change to the files avoids it."
_LEVELS = "An error on ordinary text or a chat prompt, and a warning on edge text."

DIFFERENT_IDS = Kind(
    "different-ids",
    Severity.ERROR,
    "A runtime encodes a text differently, so the model gets ids that it was not trained on.",
    _REPORT,
    detail=_LEVELS,
)
DIFFERENT_FRAMING = Kind(
    "different-framing",
    Severity.ERROR,
    "A runtime puts other special tokens around a text, such as no BOS or a second one.",
    _REPORT,
)
ENCODE_FAILS = Kind(
    "encode-fails",
    Severity.ERROR,
    "A runtime raises, crashes or hangs on a text, so a prompt that holds it fails.",
    _REPORT,
    detail=f"{_LEVELS} A crash or a hang is an error on any text.",
)
DIFFERENT_TEXT = Kind(
    "different-text",
    Severity.ERROR,
    "A runtime decodes the ids of a text differently, or not at all, so users read what the model did not write.",
    _REPORT,
    detail="An error on ordinary text. A warning on edge text, and where it only cleans up spaces before punctuation. "
    "A note where the runtime gives the text back and the repository's tokenizer does not.",
    affects=Use.DECODE,
)
FOLLOWS_FILE = Kind(
    "follows-file",
    Severity.NOTE,
    "A runtime agrees with the file that it reads, from which `AutoTokenizer` departs.",
    "Mend what `loader-parity` reports, or for a GGUF file what `gguf-metadata` does.",
)
KINDS = (DIFFERENT_IDS, DIFFERENT_FRAMING, ENCODE_FAILS, DIFFERENT_TEXT, FOLLOWS_FILE)


def ids(audit: Audit, runtime: Served, pair: Comparison) -> Compared:
    if not (runtime.traits.encodes and audit.tokenizer.traits.encodes):
        return NOT_COMPARED
    findings = [_on_text(audit, runtime, each) for each in (pair.ids(), pair.failures(), pair.framing()) if each]
    texts = pair.texts.usual
    if findings:
        other = "other BOS or EOS" if findings[0].kind == DIFFERENT_FRAMING.name else "differs"
        return findings, Cell.of(findings, _share(wrong, texts) if (wrong := sum(pair.bare.changed(texts))) else other)
    if not (found := pair.following()):
        return [], Cell("pass", counted(len(texts), "text"))
    message = (
        f"follows {found.subjects[0]} where AutoTokenizer departs from it, so the two disagree through no fault of the "
        "runtime"
    )
    return [_about(runtime, FOLLOWS_FILE, message, found, "", Severity.NOTE)], Cell("pass", f"as {found.subjects[0]}")


def decoding(audit: Audit, runtime: Served, pair: Comparison) -> Compared:
    if not ((runtime.traits.decodes or runtime.traits.streams) and audit.tokenizer.traits.encodes):
        return NOT_COMPARED
    texts = pair.texts.usual
    passed = Cell("pass", counted(len(texts), "text"))
    if not (found := pair.decoding()) or not found.witness or not (given := found.witness.ids):
        return [], passed
    if found.keeper is pair.second and not found.subjects:  # To keep what was to be skipped is no merit.
        message = (
            "gives back a text that the repository's own tokenizer decodes wrongly, so the two disagree through no "
            "fault of the runtime"
        )
        return [
            _about(runtime, DIFFERENT_TEXT, message, found, "Mend what `text-roundtrip` reports.", Severity.NOTE)
        ], passed
    (right,) = pair.whole.readings([list(given)])
    message = (
        f"decodes the ids of {found.shown_by()} differently{found.manner}, so users read what the model did not write"
    )
    if error := found.witness.errors.get(runtime.name):
        message = f"cannot decode the ids of {found.shown_by()}{found.manner}: {error}"
    fix = advice(audit, runtime, lambda other: other.decode([given])[0] in right, decoding=True)
    finding = _about(runtime, DIFFERENT_TEXT, message, found, fix)
    counts = finding if Use.DECODE in audit.uses else replace(finding, severity=Severity.WARNING)
    detail = f"differs{found.manner}" if found.manner else _share(sum(pair.whole.differs(texts)), texts)
    return [finding], Cell.of([counts], detail)


def _about(
    runtime: Served, kind: Kind, what: str, found: Mismatch, fix: str = "", severity: Severity | None = None
) -> Finding:
    return about(runtime, kind, what, found.witness, fix=fix, severity=severity or found.severity)


def _on_text(audit: Audit, runtime: Served, found: Mismatch) -> Finding:
    texts, is_framed = [(found.witness and found.witness.text) or ""], found.aspect is Aspect.FRAMING
    right = audit.tokenizer.encode(texts, add_special_tokens=is_framed)
    fix = advice(audit, runtime, lambda other: other.encode(texts, add_special_tokens=is_framed) == right)
    if is_framed:
        message = "puts other special tokens around a text, which the model was not trained on"
        return _about(runtime, DIFFERENT_FRAMING, message, found, fix)
    if isinstance(failure := runtime.encode(texts)[0], Failure):
        message = f"fails on {found.shown_by()}, and so does a prompt that holds it: {failure}"
        return _about(runtime, ENCODE_FAILS, message, found, fix, None if failure.kind == "raised" else Severity.ERROR)
    message = f"encodes {found.shown_by()} differently, so the model gets ids that it was not trained on"
    return _about(runtime, DIFFERENT_IDS, message, found, fix)


def _share(count: int, texts: Sequence[str]) -> str:
    return f"{count:,} of {counted(len(texts), 'text')}"
