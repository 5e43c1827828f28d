"""Equal inputs give equal outputs: a null and an absent key, a dict and its JSON string, a string and its one part."""

from collections.abc import Iterator

from tokaudit import Kind, Severity
from tokaudit.facts.chat.proofs import parting
from tokaudit_corpora.requests import NULLS, ONE_PART, OTHER_FORM

from .failures import KEEPS_NULLS
from .faults import Fault, Rendered
from .reading_back import ARGUMENTS_MALFORMED

SPELLING_MATTERS = Kind(
    "equal-requests-differ",
    Severity.WARNING,
    "Two ways of sending one conversation give different prompts, so the model's input depends on the client.",
    "Treat a null, an empty list and an absent key alike, and a string like its one text part.",
    detail=f"{KEEPS_NULLS} vLLM turns each string into one text part where a template loops over content. A note "
    "where the prompts differ only in whitespace.",
)


def equal_inputs(rendered: Rendered) -> Iterator[Fault]:
    chat_format, request, text, _ = rendered
    if not request.like or not (usual := chat_format.as_given(request.like)) or usual == text:
        return
    only_spaces = "".join(text.split()) == "".join(usual.split())
    mark, beside = parting(chat_format, text, usual), ("sent as usual", request.like)
    if OTHER_FORM in request.traits:
        says = "writes a call otherwise when its arguments come in the other form, a dict or a JSON string, and the "
        says += "model imitates that in its next call. It shows on {}"
        if not only_spaces:  # The client chose the spaces of its JSON.
            yield Fault(ARGUMENTS_MALFORMED, request, "call form", says, mark=mark, beside=beside, about="arguments")
        return
    who = "vLLM sends text so" if ONE_PART in request.traits else "Datasets and OpenAI clients send that"
    yield Fault(
        SPELLING_MATTERS,
        request,
        "nulls" if NULLS in request.traits else "one part",
        f"writes another prompt for {{}} than for the same conversation without. {who}",
        severity=Severity.NOTE if only_spaces else Severity.WARNING,
        mark=mark,
        beside=beside,
        about="tool_calls" if NULLS in request.traits else r"\bcontent\b",
    )
