"""What the chat format supports, merged from every check's `supports` measure. It is not yet safe to show."""

from collections.abc import Mapping
from dataclasses import dataclass

from tokaudit.core.wording import listed
from tokaudit.report.model import AuditResult

_FEATURES = {
    "system": (("system",), "A system message"),
    "tools": (("tools",), "Tool definitions, calls and results"),
    "parallel calls": (("parallel_calls",), "Several calls in one turn"),
    "reasoning": (("reasoning",), "The assistant's reasoning, apart from its answer"),
    "parts": (("parts",), "Content as a list of parts"),
    "media": (("image", "audio", "video"), "Image, audio and video parts"),
    "mask": (("mask",), "An assistant mask, for assistant-only loss"),
}
"""Name -> its keys in the measure, and what it means."""
_WORDS = {"system": "system messages", "parts": "text in parts", "image": "images"}
_PLAIN = "The chat template takes only user and assistant text."
_ANSWERS = {True: "yes", False: "no", None: "not measured"}


@dataclass(frozen=True)
class Feature:
    name: str
    meaning: str
    values: Mapping[str, bool | None]
    """By key. None was not measured."""

    @property
    def answer(self) -> str:
        values = self.values.values()
        return _ANSWERS[True if any(values) else None if None in values else False]

    @property
    def answers(self) -> dict[str, str]:
        """By its name, or by each key where they differ."""
        if len(set(self.values.values())) == 1:
            return {self.name: self.answer}
        return {key: _ANSWERS[value] for key, value in self.values.items()}


def features(audit: AuditResult) -> list[Feature]:
    """Empty where none was measured. A plugin's own keys come last, and where checks disagree, the answer is no."""
    values: dict[str, bool] = {}
    for check in audit.checks:
        if check.ran and isinstance(measure := check.measures.get("supports"), Mapping):
            values |= {str(key): it and values.get(key, True) for key, it in measure.items() if isinstance(it, bool)}
    if not values:
        return []
    known = [
        Feature(name, meaning, {key: values.pop(key, None) for key in keys})
        for name, (keys, meaning) in _FEATURES.items()
    ]
    return known + [Feature(key, "", {key: value}) for key, value in values.items()]


def supports_line(audit: AuditResult) -> str:
    """A sentence or two, or nothing where none was measured."""
    answers = {name: answer for feature in features(audit) for name, answer in feature.answers.items()}
    has_mask = answers.pop("mask", None) == "yes"
    yes, no, unknown = ([_WORDS.get(name, name) for name in answers if answers[name] == it] for it in _ANSWERS.values())
    said = []
    if yes:
        said.append(
            f"The chat template takes {listed(yes)}{f', but not {listed(no)}'.replace(' and ', ' or ') * bool(no)}."
        )
    elif no:
        said.append(f"The chat template takes no {listed(no).replace(' and ', ' or ')}." if unknown else _PLAIN)
    said += ["It marks answers for training."] * has_mask + [f"Not measured: {listed(unknown)}."] * bool(unknown)
    return " ".join(said) if yes or no or has_mask else ""
