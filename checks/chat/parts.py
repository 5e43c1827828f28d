"""Whether a template that takes lists of parts takes them in every role, and strings too."""

from collections.abc import Iterator, Sequence

from tokaudit import Finding, Kind, Severity, listed
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.parts import Fate, PartsOutcome
from tokaudit_corpora.chats import MEDIA, QUESTION

_BOTH_WAYS = (
    "Take both a string and a list of parts in every role. In Jinja: {% if content is string %}{{ content }}"
    "{% else %}{% for part in content %}{{ part.text }}{% endfor %}{% endif %}"
)

NEEDS_PARTS = Kind(
    "needs-parts",
    Severity.WARNING,
    "The template takes content only as a list of parts, so a message that is a plain string is lost or fails.",
    "Add a branch for content that is a string. "
    "In Jinja: {% if message['content'] is string %}{{ message['content'] }}{% else %}…",
    detail="A note for a processor's template, or one that handles media, since processors are sent parts.",
)
PARTS_AS_REPR = Kind(
    "parts-as-repr",
    Severity.WARNING,
    "Content parts are printed as a Python list, so the model reads brackets and keys around the text.",
    _BOTH_WAYS,
    detail="A warning where a user's parts render well and another role's do not. A note where a user's are printed "
    "so too, as is usual for text models: servers join the parts for such a template.",
)
PARTS_FAIL = Kind(
    "parts-fail",
    Severity.WARNING,
    "The template takes a user's content parts and crashes on another role's, so such a request gets no answer.",
    _BOTH_WAYS,
    detail="A template that fails on a user's parts too, or refuses parts with `raise_exception`, is not at fault.",
)
KINDS = (NEEDS_PARTS, PARTS_AS_REPR, PARTS_FAIL)


def writer(chat_format: Format, outcome: PartsOutcome) -> tuple[int, str] | None:
    """The line that writes this role's text where it is kept."""
    return chat_format.proof(outcome.control, outcome.chat.said_by(outcome.role)[0]).source_line


def mishandled(chat_format: Format, found: Sequence[PartsOutcome]) -> Iterator[Finding]:
    means_to = bool(found) and chat_format.takes_parts
    if chat_format.needs_parts:
        yield _needs_parts(chat_format)
    if printed := [each for each in found if each.fate is Fate.AS_REPR]:
        if means_to:
            message = (
                f"{chat_format.name} takes a user's content parts, but prints those of {_messages(printed)} as a "
                "Python list, so the model reads brackets and keys around the text."
            )
            yield _finding(chat_format, PARTS_AS_REPR, message, Severity.WARNING, printed)
        elif printed[0].role == "user":
            message = "Content parts are printed as a Python list, so callers have to join them into a string first."
            yield _finding(chat_format, PARTS_AS_REPR, message, Severity.NOTE, printed[:1])
    if means_to and (crashed := [each for each in found if each.fate is Fate.CRASHED]):
        (why,) = chat_format.render([crashed[0].chat])
        message = (
            f"{chat_format.name} takes a user's content parts, but crashes on those of {_messages(crashed)}, "
            f"so such a request gets no answer: {why}"
        )
        yield _finding(chat_format, PARTS_FAIL, message, Severity.WARNING, crashed)


def _messages(found: Sequence[PartsOutcome]) -> str:
    return listed("tool results" if each.role == "tool" else f"{each.role} messages" for each in found)


def _finding(
    chat_format: Format, kind: Kind, message: str, severity: Severity, found: Sequence[PartsOutcome]
) -> Finding:
    return kind(
        message,
        severity=severity,
        subjects=[f"{chat_format.label}: {each.role}" for each in found],
        witness=(proof := chat_format.proof(found[0].chat, found[0].mark, about=r"\bcontent\b")),
        at=chat_format.place(proof),
    )


def _needs_parts(chat_format: Format) -> Finding:
    template = chat_format.template
    by_design = template and (template.used_by == ("processor",) or any(map(chat_format.mentions, MEDIA)))
    as_text, as_parts = chat_format.render([QUESTION, QUESTION.in_parts()])
    at = min(str(as_parts).index("question_1"), len(as_text)) if isinstance(as_text, str) else None
    proof = chat_format.proof(QUESTION, None if at is None else (at, at), about=r"\bcontent\b")
    harm = "so a message that is a plain string is lost or fails"
    return NEEDS_PARTS(
        f"Content has to be a list of parts, as processors send it, {harm}."
        if by_design
        else f"{chat_format.name} takes content only as a list of parts, {harm}.",
        severity=Severity.NOTE if by_design else Severity.WARNING,
        subjects=[chat_format.label],
        at=chat_format.place(proof),
        witness=proof,
    )
