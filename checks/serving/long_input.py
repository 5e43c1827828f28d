import string
from collections.abc import Iterator
from dataclasses import dataclass

from tokaudit import Audit, Blocked, Cost, Failure, Finding, Kind, Need, Severity, Tokenizer, Witness, check, script

PROSE = "The dog ran 12 miles, and then it slept. "
RUNS = ("a", " ", "1", "\n", "!", "ab ", "A", "中", "e\u0301", "a1.", " \n")
DEEP_RUNS = ("\t", "\r\n", "aA", "'s", "_", "<", "<|", "\u0301", "я", "ก", "😀", "\u200d", "\u3000", "\0")
STEP = 8
LENGTH, DEEP_LENGTH, LONGEST_TIMED = 4_000, 64_000, 128_000
TEXT_LENGTH, DEEP_TEXT_LENGTH = 100_000, 1_000_000
SUSPECT_GROWTH, SUPERLINEAR_GROWTH = 20, 32
"""STEP times the text takes up to 23 times as long on healthy tokenizers, and 64 times on a quadratic one."""
MEASURABLE, SLOW = 0.002, 0.25
"""CPU seconds: below the first a ratio is noise, and below the second it harms nobody."""

SUPERLINEAR = Kind(
    "superlinear",
    Severity.WARNING,
    "Time grows with the square of a run's length or faster, so one long request can stall a server.",
    "Rewrite what rescans the text from every position, or cut long runs into pieces before it sees them.",
    detail="Eight times the text takes over 32 times as long, and at least a quarter of a second.",
    repeats=False,
)
TEXT_DROPPED = Kind(
    "text-dropped",
    Severity.ERROR,
    "A long text gets far fewer ids than its parts though no truncation was asked for, so the model misses some of it.",
    "Encode the whole text, and truncate only when the caller asks for it.",
    detail="An error within 10,000 characters, and a warning beyond.",
)


@dataclass(frozen=True)
class Run:
    """A text that repeats `unit`, and the operation to time on it."""

    unit: str
    operation: str = "call"

    def text(self, length: int) -> str:
        """It begins and ends with something else, since a regex backtracks where a run fails to match."""
        return self.start + self.unit * (length // len(self.unit)) + self.end

    def source(self, length: str) -> str:
        return f"{self.start!r} + {self.unit!r} * ({length} // {len(self.unit)}) + {self.end!r}"

    @property
    def start(self) -> str:
        return "x" if self.unit.isspace() else ""

    @property
    def end(self) -> str:
        # A regex engine does not even start on a text that lacks a character which the pattern requires.
        others = "" if self.unit == PROSE else f" {string.punctuation} 1 Az"
        return ("?!?" if self.unit.strip()[-1:].isalnum() else "xyz") + others


@check("long-input", needs=[Need.TOKENIZER], group="catalogue", kinds=[SUPERLINEAR, TEXT_DROPPED])
def long_input(audit: Audit) -> Iterator[Finding]:
    """Long runs and long texts neither crash nor take superlinear time.

    A server tokenizes a request before it can refuse it as too long, so one pasted log or one row of spaces can stall
    everyone. This encodes runs of letters, digits, spaces, punctuation and Han of 4,000 characters, and longer ones
    where time grows fast. A repository's own class also gets 100,000 characters, and `--deep` goes to a million. Time
    is CPU time, and is measured again before anything is reported.

    A regex that backtracks until its engine gives up, a crash and a hang appear under the first check that meets them,
    and this one is then blocked.
    """
    tokenizer, deep = audit.tokenizer, audit.options.deep
    length = DEEP_LENGTH if deep else LENGTH
    units = [PROSE, *RUNS, *(token.text for token in audit.controls[:1]), *(DEEP_RUNS if deep else ())]
    runs = [*map(Run, units), Run(PROSE, "roundtrip"), Run(" ", "roundtrip")]
    if tokenizer.is_repository_code:  # Only there can `encode` be other code.
        runs += [Run(unit, "encode") for unit in (PROSE, *RUNS[:3])]
    longest = DEEP_TEXT_LENGTH if deep else TEXT_LENGTH if tokenizer.is_repository_code else length
    audit.measure(runs=len(runs), longest=longest)
    for run in runs:
        if growth := _growth(tokenizer, run, length):
            audit.measure(growth=round(growth))
            yield _superlinear(audit, run)
            return  # Longer text would only turn the same fault into a hang.
    for operation in ("call", "encode") if tokenizer.is_repository_code else ("call",):
        if dropped := _dropped(audit, Run(PROSE, operation), longest):
            yield dropped
            return
        cost(tokenizer, Run(" ").text(longest), operation)


def cost(tokenizer: Tokenizer, text: str, operation: str, tries: int = 1) -> Cost:
    """The cheapest of some tries, since noise only adds time. Each has another length, so that no cache answers."""
    costs = []
    for result in tokenizer.cost([text[: len(text) - cut] for cut in range(tries)], operation):
        if isinstance(result, Failure):
            raise Blocked(f"The tokenizer fails on a text of {len(text):,} characters ({result}). Mend that first.")
        costs.append(result)
    return min(costs, key=lambda each: each.seconds)


def _growth(tokenizer: Tokenizer, run: Run, length: int) -> float | None:
    """How many times longer STEP times the text takes, where that is superlinear and slow enough to matter."""

    def seconds(size: int, tries: int = 1) -> float:
        return max(cost(tokenizer, run.text(size), run.operation, tries).seconds, 1e-6)

    # Small steps, so that slow growth is measured before it becomes a hang.
    size = LENGTH // STEP
    times = {size: seconds(size)}
    while size < LONGEST_TIMED:
        size *= STEP if size < LENGTH and times[size] < MEASURABLE else 2
        times[size] = took = seconds(size)
        if size // STEP not in times:
            times[size // STEP] = seconds(size // STEP)
        if took >= SLOW:
            took = seconds(size - 16, tries=2)
            growth = took / seconds(size // STEP - 2, tries=2)
            return growth if growth > SUPERLINEAR_GROWTH and took >= SLOW / 2 else None
        if size >= length and (took < MEASURABLE or took / times[size // STEP] < SUSPECT_GROWTH):
            break
    return None


def _superlinear(audit: Audit, run: Run) -> Finding:
    tokenizer = audit.tokenizer
    at, culprit = audit.locate_class(), f"the regexes and loops of {tokenizer.class_name}"
    order = ("decoder",) if run.operation == "roundtrip" else ("pre_tokenizer", "normalizer")
    if steps := [step for step in order if "'Regex'" in str(audit.files.get("tokenizer.json", step))]:
        at, culprit = audit.files.locate("tokenizer.json", steps[0]), f"the regex of the {' and the '.join(steps)}"
    timing = script(
        [tokenizer],
        "import time",
        f"for length in ({LENGTH // 2}, {LENGTH}, {LENGTH * 2}):",
        f"    text, started = {run.source('length')}, time.process_time()",
        f"    {tokenizer.recipe.expression(run.operation, 'text')}",
        "    print(length, 'characters:', time.process_time() - started, 's')",
    )
    fix = ""
    if audit.declared.is_gguf:  # It only names its split pattern, so there is nothing in it to rewrite.
        fix = f"The time is spent in {audit.library}, not in the file. "
        fix += "Limit the size of requests before they are tokenized."
    return SUPERLINEAR(
        f"{'Decoding' if run.operation == 'roundtrip' else 'Encoding'} {run.unit!r} repeated takes time that grows "
        f"with the square of its length or faster, so one long request can stall a server. Suspect {culprit}.",
        fix=fix,
        subjects=[run.operation],
        at=at,
        witness=Witness(text=run.text(LENGTH * 2), script=timing),
    )


def _dropped(audit: Audit, run: Run, longest: int) -> Finding | None:
    tokenizer, short = audit.tokenizer, LENGTH // STEP
    rate = cost(tokenizer, run.text(short), run.operation).length / short
    for length in sorted({LENGTH, min(9_900, longest), longest}):
        text = run.text(length)
        if rate > 0.1 and cost(tokenizer, text, run.operation).length < 0.7 * rate * length:
            encoded = tokenizer.recipe.expression(run.operation, run.source("length"))
            lines = f"for length in ({short}, {length}):", f"    print(length, 'characters:', len({encoded}), 'ids')"
            return TEXT_DROPPED(
                f"{tokenizer.class_name} silently drops part of a text of {len(text):,} characters, though no "
                "truncation was asked for, so the model never reads it.",
                severity=Severity.ERROR if audit.is_ordinary(text) else Severity.WARNING,
                subjects=[run.operation],
                at=audit.locate_class(),
                witness=Witness(text=text, script=script([tokenizer], *lines)),
            )
    return None
