"""What a patch changes for those who use the tokenizer, and whether its findings are about that."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tokaudit.commands.fix.purpose import Purpose
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.mismatch import Aspect, Mismatch
from tokaudit.compare.side import Side
from tokaudit.core.errors import Blocked
from tokaudit.core.finding import Finding
from tokaudit.core.wording import listed, shared_length
from tokaudit.facts.audit import Audit
from tokaudit.programs.tokenizer import Tokenizer

_MOST_QUOTED = 80


@dataclass(frozen=True)
class Behaviour:
    changes: Sequence[tuple[str, str]] = ()
    """A loader, and what changes under it, in words."""
    harm: str | None = None
    """A change that no finding is about."""

    @property
    def sentences(self) -> list[str]:
        """Each change once, with all the loaders that show it."""
        loaders: dict[str, dict[str, None]] = {}
        for loader, change in self.changes:
            loaders.setdefault(change, {})[loader] = None
        return [f"{change} (under {listed(names)})" for change, names in loaders.items()]


def behaviour(before: Audit, after: Audit, findings: Sequence[Finding]) -> Behaviour:
    """Compares each loader of the original with the same loader of the patched copy."""
    olds, news = _programs(before), _programs(after)
    changes: list[tuple[str, str]] = []
    for name, old in olds.items():
        loader = _named(before, old)
        if not (new := news.get(name)):
            if name == "declared":  # AutoTokenizer now takes the declared class, so that is what its callers get.
                new = news["transformers"]
            else:
                return Behaviour(harm=f"it no longer loads under {loader}")
        sides = Side(before, old, "before"), Side(after, new, "after")
        if sides[1].is_random:
            if name == "transformers":
                return Behaviour(harm="the ids are still random, so nothing could be compared")
            changes.append((loader, "nothing was compared, since the ids are random"))
        if not (found := list(Comparison(*sides).mismatches())):
            continue
        purpose = Purpose(findings, *sides, others=list(olds.values()))
        unmeant = Comparison(*sides, Allowances(excused=purpose.covers))
        if harm := next(unmeant.mismatches(), None):
            return Behaviour(harm=f"under {loader}, {_in_words(harm, sides)}")
        changes += ((loader, _in_words(each, sides)) for each in found)
    return Behaviour(changes)


def _programs(audit: Audit) -> dict[str, Tokenizer]:
    """Those that load. One that did not load before has no behaviour to keep."""
    loaded = {}
    with suppress(Blocked):
        loaded["transformers"] = audit.tokenizer
        loaded |= audit.others
    return loaded


def _named(audit: Audit, program: Tokenizer) -> str:
    if program.is_native:
        return f"{program.name} on {program.file}"
    return f"{'the declared class in ' * (program.name == 'declared')}transformers {audit.transformers_version}"


def _in_words(mismatch: Mismatch, sides: tuple[Side, Side]) -> str:
    if mismatch.aspect is Aspect.SETTINGS:
        old, new = (side.settings for side in sides)
        return listed(f"{name} goes from {old.get(name)} to {new.get(name)}" for name in mismatch.subjects)
    if mismatch.aspect is Aspect.VOCABULARY or not (witness := mismatch.witness):
        return f"these tokens lose their ids: {listed(mismatch.subjects)}"
    rows = {**witness.results, **witness.decoded, **witness.errors}
    given = mismatch.found.text if mismatch.found else witness.text
    what = {
        Aspect.FRAMING: f"other ids are put around {mismatch.framed}",
        Aspect.TEXT: "some ids decode differently" + "".join(f" with {key}" for key in mismatch.subjects),
        Aspect.STREAM: "some ids stream differently",
        Aspect.PROMPT: "some conversations get another prompt",
        Aspect.FAILURE: "some texts fail",
    }.get(mismatch.aspect, "some texts get other ids")
    if row := sides[0].audit.row_quotes.source(witness):
        return f"{what}, as {row.place} does"
    example = f"{mismatch.shown_by()} ({_last_words(witness.messages)})" if given is None else _quoted(given)
    was, now = _where_they_part(*(rows[side.label] for side in sides))
    return f"{what}: {example} gave {was} and gives {now}"


def _last_words(messages: Sequence[object] | None) -> str:
    last = messages[-1] if messages else None
    return _quoted(last.get("content") if isinstance(last, dict) else last)


def _where_they_part(old: Sequence[object], new: Sequence[object]) -> Iterator[str]:
    start = max(shared_length(old, new) - 5, 0) if max(len(repr(old)), len(repr(new))) > _MOST_QUOTED else 0
    return ("..." * bool(start) + _quoted(each[start:]) for each in (old, new))


def _quoted(value: object) -> str:
    shown = repr(value)
    return shown if len(shown) <= _MOST_QUOTED else f"{shown[:_MOST_QUOTED]}..."
