"""What a comparison finds."""

from dataclasses import dataclass
from enum import StrEnum

from tokaudit.compare.side import Side
from tokaudit.core.finding import Severity, Witness
from tokaudit.programs.probing.search import Found
from tokaudit_corpora.chats import Chat

OWN_PROMPT = "the chat template's own prompt"


class Aspect(StrEnum):
    """One way in which two programs can differ."""

    VOCABULARY = "vocabulary"
    """A token has another id, or none."""
    SETTINGS = "settings"
    """A role such as `eos_token`, the padding side, the length limit or the keys of a model's inputs."""
    IDS = "ids"
    """A text is cut into other tokens."""
    FAILURE = "failure"
    """The second program fails on a text that the first encodes."""
    FRAMING = "framing"
    """Other ids are put around a text."""
    TEXT = "text"
    """The same ids decode to other text."""
    STREAM = "stream"
    """They do so only when they are decoded id by id."""
    PROMPT = "prompt"
    """A conversation gives another prompt, as text or as ids."""


@dataclass(frozen=True)
class Mismatch:
    aspect: Aspect
    witness: Witness | None = None
    subjects: tuple[str, ...] = ()
    """The tokens or settings that differ, the keywords of a decoding, or the template that writes a prompt."""
    found: Found | None = None
    """The text that shows it, where a search of texts found it."""
    chat: Chat | None = None
    """The conversation that shows it."""
    keeper: Side | None = None
    """The side that gives the text back, where only one does."""

    @property
    def severity(self) -> Severity:
        """A warning where only edge text shows it."""
        return self.found.severity if self.found else Severity.ERROR

    def shown_by(self, edge: str = "some unusual text") -> str:
        """What sort of input shows it, for a message."""
        if not self.found:
            return self.chat.shape if self.chat else "every text"
        return OWN_PROMPT if self.found.prompt else "ordinary text" if self.found.ordinary else edge

    @property
    def manner(self) -> str:
        """How the ids were decoded, as words that follow a verb."""
        skips = self.aspect is Aspect.TEXT and bool(self.subjects)
        return " when it streams" if self.aspect is Aspect.STREAM else " when special tokens are skipped" * skips

    @property
    def framed(self) -> str:
        """What has another frame."""
        return f"a pair of texts (in {self.subjects[0]})" if self.subjects else "a text"
