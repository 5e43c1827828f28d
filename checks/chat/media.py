from collections.abc import Iterator

from tokaudit import Audit, Finding, Need, Severity, check
from tokaudit.facts.chat.format import Format

from . import placeholders, slots
from .each_format import for_each_format
from .restated_sizes import restated_sizes


@check(
    "media",
    needs=[Need.TOKENIZER],
    group="catalogue",
    on_template=True,
    kinds=[*placeholders.KINDS, *slots.KINDS],
)
def media(audit: Audit) -> Iterator[Finding]:
    """Each image, audio or video part leaves one placeholder of its own kind, and the text beside it stays.

    A processor puts the encoded medium where the placeholder is. A part's placeholder is whatever it adds to the same
    conversation without it. Parts are tried before, after and between texts, alone, in pairs, in later turns and in a
    tool's result. Only the media that the model's config or the template's code names are tried, and a text-only
    model has no finding.

    Where the config reserves a token for images or sound, the real processor is then given one, without torch, and must
    write as many slots as the model makes features. The measure `processor` gives the count. A caveat says where it
    was not tried: for video, for a processor in the repository's own code, and for one that needs torch.
    """
    has_processor = slots.applies(audit)
    sizes = list(restated_sizes(audit, slots.SLOT_COUNT))
    if not (has_processor or sizes) or audit.tokenizer.has_chat or audit.declared.templates:
        yield from for_each_format(audit, _findings)
    counted = list(slots.slots(audit)) if has_processor else []
    yield from counted
    if not any(each.severity is Severity.ERROR for each in counted):
        yield from sizes


def _findings(chat_format: Format) -> Iterator[Finding]:
    if chat_format is chat_format.audit.chat.for_media:
        chat_format.audit.measure(supports=placeholders.supported(chat_format))
    return placeholders.placeholder_findings(chat_format)
