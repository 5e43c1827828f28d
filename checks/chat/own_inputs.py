"""Formats whose usual input is not a string in a user's message: those that need parts, and a reranker's."""

from collections.abc import Iterator

from tokaudit import Failure, Finding, Kind, Severity, listed
from tokaudit.facts.chat.format import Format
from tokaudit_corpora.chats import MEDIA, QUESTION, chat, user

from .losses import MESSAGE_DROPPED

PAIR = chat("a query and a document", user(role="query", content="query_1"), user(role="document", content="passage_1"))

NEEDS_PARTS = Kind(
    "needs-parts",
    Severity.ERROR,
    "The template takes content only as a list of parts, so a message that is a plain string is lost or fails.",
    "Add a branch for content that is a string. "
    "In Jinja: {% if message['content'] is string %}{{ message['content'] }}{% else %}…",
    detail="A note for a processor's template, or one that handles media, since processors are sent parts. A warning "
    "where such a template means to take strings too, or where a text model's refuses them.",
)


def needs_parts(chat_format: Format) -> Iterator[Finding]:
    if not chat_format.needs_parts:
        return
    template, words = chat_format.template, chat_format.words
    as_text, as_parts = chat_format.render([QUESTION, QUESTION.in_parts()])
    severity = Severity.WARNING if isinstance(as_text, Failure) and chat_format.refuses(as_text) else Severity.ERROR
    if template and (template.used_by == ("processor",) or any(map(chat_format.reads, MEDIA))):
        severity = Severity.WARNING if "string" in words.tests or "content" in words.printed else Severity.NOTE
    at = min(str(as_parts).index("question_1"), len(as_text)) if isinstance(as_text, str) else None
    proof = chat_format.proof(QUESTION, None if at is None else (at, at), about=r"\bcontent\b")
    harm = "so a message that is a plain string is lost or fails"
    yield NEEDS_PARTS(
        f"Content has to be a list of parts, as processors send it, {harm}."
        if severity is Severity.NOTE
        else f"{chat_format.name} takes content only as a list of parts, {harm}.",
        severity=severity,
        subjects=[chat_format.label],
        at=chat_format.place(proof),
        witness=proof,
    )


def lost_pair(chat_format: Format) -> Iterator[Finding]:
    """sentence-transformers gives a cross-encoder's template its two texts under roles of their own."""
    tried = [PAIR, PAIR.in_parts()]
    texts = [chat_format.as_given(each) for each in tried]
    if any("query_1" in text and "passage_1" in text for text in texts):
        return
    lost = [each["role"] for each in PAIR.messages if each["content"] not in texts[0]]
    proof = chat_format.proof(PAIR, (len(texts[0]),) * 2, about=r"\brole\b")
    yield MESSAGE_DROPPED(
        f"{chat_format.name} does not write the {listed(lost)} that sentence-transformers sends this reranker, so its "
        "scores say nothing of them.",
        fix="Write the messages whose roles are 'query' and 'document', in the form that the model was trained on.",
        subjects=[f"{chat_format.label}: {role}" for role in lost],
        at=chat_format.place(proof),
        witness=proof,
    )
