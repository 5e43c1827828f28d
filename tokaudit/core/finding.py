"""A defect, with where it is, the input that proves it and what to change."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from tokaudit.core.edit import Edit

Message = Mapping[str, Any]


class Severity(StrEnum):
    """How much harm a finding does: see the architecture's rule."""

    NOTE = "note"
    WARNING = "warning"
    ERROR = "error"

    @property
    def rank(self) -> int:
        """0 for a note, up to 2 for an error."""
        return list(Severity).index(self)


class Use(StrEnum):
    """One thing that a model is for. A model has several, and an encoder may have none."""

    GENERATE = "generate"
    """It writes text token by token, so it has to stop, and is streamed."""
    DECODE = "decode"
    """Its ids are turned into text: it generates, or labels speech frames."""
    CHAT = "chat"
    """Users' messages are framed by a chat format."""
    EMBED = "embed"
    TRANSCRIBE = "transcribe"
    """It writes down speech or a page, and reads no user's text."""
    SEE = "see"
    HEAR = "hear"
    SPEAK = "speak"


@dataclass(frozen=True)
class Location:
    """A place in one of the target's files. `keys` is the way to it in a JSON file."""

    file: str
    line: int | None = None
    keys: tuple[str | int, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Cause:
    """A fault in a file, by which the findings that show it are folded into one.

    Every finding stands at `Cause(its location's file, subjects=its subjects)`, which any report shows.
    """

    file: str
    key: str = ""
    """The setting or the part of the file."""
    subjects: Sequence[str] = ()
    """The tokens or values at fault."""

    def covers(self, other: "Cause") -> bool:
        """Whether the other is this cause, or a part of it."""
        return (self.file, self.key) == (other.file, other.key) and {*self.subjects} >= {*other.subjects}


def is_among(subject: str, accepted: Container[str]) -> bool:
    """Whether a subject is accepted, or is a narrower case of one that is: `a (b)` and `a: b` are cases of `a`."""
    narrower = (subject[:at] for at in range(1, len(subject)) if subject.startswith((" (", ": "), at))
    return subject in accepted or any(each in accepted for each in narrower)


@dataclass(frozen=True, kw_only=True)
class Witness:
    """One input (`text`, `ids` or `messages`), and what each path makes of it."""

    text: str | None = None
    ids: Sequence[int] | None = None
    messages: Sequence[Message] | None = None
    results: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Path -> ids."""
    pieces: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each path in `results`, the text of each of its ids. Left out for long results."""
    decoded: Mapping[str, str] = field(default_factory=dict)
    """Path -> text."""
    errors: Mapping[str, str] = field(default_factory=dict)
    """Path -> what it raised."""
    script: str = field(default="", compare=False, repr=False)
    """Python that prints these results. It becomes the finding's `reproduce`."""
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """What `messages` are rendered with, such as `tools`."""
    marks: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Path -> the stretch of its text in `decoded` that is at fault. An empty one is where something is missing."""
    source_line: tuple[int, str] | None = None
    """The number and the text of the template's line that causes it."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One defect, with its proof and its remedy."""

    kind: str
    severity: Severity
    message: str
    """What is wrong, and what that does to a user."""
    fix: str
    """What to change."""
    subjects: tuple[str, ...] = ()
    """All the tokens or keys at fault. Baselines compare them."""
    location: Location | None = None
    witness: Witness | None = None
    reproduce: str = ""
    """Python that shows it without tokaudit."""
    fingerprint: str = ""
    """A hash of the check, the kind and the location's file. For a class's chat framing, that is the config's name."""
    ignored: str | None = None
    """The reason for which a config or a baseline accepts it."""
    check: str = field(default="", compare=False)
    """The id of the check that made it."""
    edits: tuple[Edit, ...] = field(default=(), hash=False)
    """Changes to the files that should mend it. `tokaudit fix` verifies them on a copy."""
    affects: Use | None = field(default=None, compare=False)
    """The only use that it harms. For a model without that use it becomes a note."""
    upstream: str = field(default="", compare=False)
    """The library at fault, where no change to the files helps. A warning then becomes a note."""
    stands_at: tuple[Cause, ...] = field(default=(), compare=False)
    """The causes that it reports, besides its location's file with its subjects."""
    follows: tuple[Cause, ...] = field(default=(), compare=False)
    """Causes, any of which explains it. Where a finding that is as grave stands at one, this becomes a note."""
    own_severity: Severity | None = field(default=None, compare=False)
    """The level that its check gave it, where a config sets one."""
    inherited: bool = False
    """Whether the model that `--base` names has it too: the same kind and subjects, and at least as grave."""

    @property
    def is_fixable(self) -> bool:
        """Whether a plain `tokaudit fix` tries its edits. The others wait until `--select` names their kind."""
        return bool(self.edits) and self.severity is not Severity.NOTE and not any(e.on_request for e in self.edits)
