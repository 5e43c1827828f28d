"""What a chat format writes for an image, audio or video part."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tokaudit import Audit, Finding, Kind, Severity, Use
from tokaudit.facts.chat.format import Format
from tokaudit.source.files.names import MODEL_CONFIG
from tokaudit_corpora.chats import (
    MEDIA,
    Chat,
    Part,
    assistant,
    call,
    calling,
    chat,
    markers,
    media_parts,
    result,
    text_part,
    tool,
    user,
)

DROPPED = Kind(
    "media-dropped",
    Severity.ERROR,
    "An image, audio or video part leaves no placeholder, so the model never gets it.",
    "Write one placeholder for each such part, or refuse it with raise_exception.",
    detail="An error where a question loses the medium that the model is for. A warning for other places in a "
    "conversation, for other spellings of the part, and for video beside images.",
    affects=Use.CHAT,
)
REPEATED = Kind(
    "placeholder-repeated",
    Severity.ERROR,
    "One part leaves two placeholders, so the processor has more slots than inputs and raises.",
    "Write the placeholder once for each part.",
    detail="An error where the files say that the model is for this medium, and a plain question shows it.",
    affects=Use.CHAT,
)
WRONG_KIND = Kind(
    "placeholder-of-other-kind",
    Severity.ERROR,
    "A part leaves another medium's placeholder, so the processor fills the wrong slots or raises.",
    "Write each medium's own placeholder.",
    detail="An error where the files say that the model is for this medium.",
    affects=Use.CHAT,
)
TEXT_LOST = Kind(
    "text-beside-media-lost",
    Severity.WARNING,
    "Text in a message with media is lost, so the model never sees what was asked.",
    "Loop over all the parts of a message, and write each text.",
    affects=Use.CHAT,
)
KINDS = (DROPPED, REPEATED, WRONG_KIND, TEXT_LOST)

_SENSES = {"image": Use.SEE, "audio": Use.HEAR}
_NAMES = {"image": r"image|img", "audio": r"audio|speech|sound", "video": r"video"}
_BOUNDARY = re.compile(r"start|begin|end|bos|eos|/", re.IGNORECASE)
_QUESTION, _REMARK = text_part("question_1"), text_part("remark_1")


def supported(chat_format: Format) -> dict[str, bool]:
    """Medium -> whether its parts leave a placeholder."""
    placed = {medium.kind for medium in chat_format.shared(_expected) if medium.placeholder}
    return {kind: kind in placed for kind in MEDIA}


def placeholder_findings(chat_format: Format) -> Iterator[Finding]:
    audit = chat_format.audit
    if audit.model.has_config and not audit.uses & {*_SENSES.values()} and not _declared(audit):
        return
    reported = set()
    for medium in chat_format.shared(_expected):
        for finding in _faults(medium):
            # The media mostly share the loop that is at fault.
            if (cause := (finding.kind, finding.subjects[-1], finding.severity)) not in reported:
                reported.add(cause)
                yield finding


def _declared(audit: Audit) -> dict[str, str]:
    """Medium -> the token that the model's config reserves for it."""
    return audit.shared(_reserved_tokens)


def _reserved_tokens(audit: Audit) -> dict[str, str]:
    found = {}
    for kind in MEDIA:
        ids = [id for each in audit.model.ids if (each.file, each.role) == (MODEL_CONFIG, kind) for id in each.ids]
        if ids and (text := next((token.text for token in audit.added if token.id in ids), None)):
            found[kind] = text
    return found


@dataclass
class _Medium:
    format: Format
    kind: str

    @cached_property
    def is_named(self) -> bool:
        """Whether the template's code looks for such parts."""
        compared = self.format.words.compared
        return any(part["type"] in compared for part in media_parts(self.kind))

    @property
    def is_sensed(self) -> bool:
        return _SENSES.get(self.kind) in self.format.audit.uses

    @property
    def is_expected(self) -> bool:
        if self.is_named or not self.is_sensed:
            return self.is_named
        # By place, so that a mended text of the template stands in for it.
        ours, given_media = self.format.template, self.format.audit.chat.for_media.template
        return (ours and ours.location) == (given_media and given_media.location)

    @property
    def is_left_to_code(self) -> bool:
        """Whether the repository's own Python may write the placeholder, outside the chat format."""
        return not self.is_named and (self.format.template is None or self.format.audit.model.has_own_processor)

    @cached_property
    def spellings(self) -> list[Part]:
        """Servers convert the OpenAI API's parts, so those count only where the template names them."""
        bare, usual, *others = media_parts(self.kind)
        return [usual, bare, *(part for part in others if part["type"] in self.format.words.compared)]

    @cached_property
    def part(self) -> Part:
        """The first spelling that works."""
        return next((part for part in self.spellings if self.added(_asking(part))), self.spellings[0])

    @cached_property
    def marks(self) -> Counter[str]:
        """What one part adds."""
        return self.added(_asking(self.part)) or Counter()

    @cached_property
    def placeholder(self) -> str | None:
        """The mark that stands for the medium, among those that frame it."""
        audit = self.format.audit
        if (reserved := _declared(audit).get(self.kind)) in self.marks:
            return reserved
        if reserved and not audit.model.has_own_processor and not any(map(self._may_be_expanded, self.marks)):
            return None
        inner = [mark for mark in self.marks if not _BOUNDARY.search(mark)]
        if not inner and len(self.marks) == 2 and len({_BOUNDARY.sub("", mark) for mark in self.marks}) == 1:
            return None  # An opening and a closing tag with nothing between them.
        named = [mark for mark in inner if re.search("|".join([*_NAMES.values(), "pad"]), mark, re.IGNORECASE)]
        return next(iter(named or inner or self.marks), None)

    def _may_be_expanded(self, mark: str) -> bool:
        """A processor of transformers looks for a token, or for a tag named for a medium, not for words."""
        is_named = not mark.isalpha() and re.search("|".join(_NAMES.values()), mark, re.IGNORECASE)
        return bool(is_named) or any(token.text == mark for token in self.format.audit.added)

    def added(self, given: Chat) -> Counter[str] | None:
        """The tags that media add, or else the words. None where it fails, prints the parts or loses the message."""
        rows = self.format.accepted([given, _without_media(given)])
        if len(rows) < 2 or re.search(r"""['"]type['"]: ['"](?:text|image|audio|video)""", rows[0][1] + rows[1][1]):
            return None
        (_, text), (bare, without) = rows
        if not all(marker in without for marker in _texts(bare)) and not self._is_transcriber:
            return None
        ours, theirs = (Counter(_unnumbered(tag[0]) for tag in self.format.tags(each)) for each in (text, without))
        return ours - theirs or Counter(_words(text)) - Counter(_words(without))

    @property
    def _is_transcriber(self) -> bool:
        """Such a template is meant to drop a user's text."""
        return Use.TRANSCRIBE in self.format.audit.uses


def _expected(chat_format: Format) -> list[_Medium]:
    return [medium for kind in MEDIA if (medium := _Medium(chat_format, kind)).is_expected]


def _faults(medium: _Medium) -> Iterator[Finding]:
    asked = _asking(medium.part)
    if medium.added(asked) is None or (not medium.placeholder and medium.is_left_to_code):
        return
    if not medium.placeholder:
        is_main = medium.is_sensed or (not medium.format.audit.model.has_config and medium.kind in _SENSES)
        yield _finding(DROPPED, medium, asked, "writes no placeholder for {}, so the model never gets it", is_main)
        return
    if other := _mistaken_for(medium):
        harm = f"writes the {other} placeholder {medium.placeholder!r} for {{}}, which the processor cannot fill"
        yield _finding(WRONG_KIND, medium, asked, harm, medium.is_sensed)
        return
    yield from (miscounts := list(_miscounts(medium)))
    # A message that is lost whole is one harm.
    yield from (lost for lost in _lost_text(medium) if all(lost.subjects != each.subjects for each in miscounts))


def _mistaken_for(medium: _Medium) -> str | None:
    reserved, placeholder = _declared(medium.format.audit), medium.placeholder or ""
    if placeholder == reserved.get(medium.kind) or re.search(_NAMES[medium.kind], " ".join(medium.marks), re.I):
        return None
    for other in MEDIA:
        # A model with no token for video takes it as a series of images.
        as_frames = (medium.kind, other) == ("video", "image") and bool(reserved) and "video" not in reserved
        if not as_frames and (placeholder == reserved.get(other) or re.search(_NAMES[other], placeholder, re.I)):
            return other
    return None


def _miscounts(medium: _Medium) -> Iterator[Finding]:
    placeholder = medium.placeholder or ""
    # A longer run is the template's own expansion into slots.
    each = count if (count := medium.marks[placeholder]) > 2 else 1
    for given in _shapes(medium):
        parts = sum(_is_media(part) for message in given.messages for part in _parts(message.get("content")))
        if (added := medium.added(given)) is None or (written := added[placeholder]) == parts * each:
            continue
        if written > parts * each:
            harm = f"writes {placeholder!r} {written} times for {{}}, so the processor has more slots than inputs"
            yield _finding(REPEATED, medium, given, harm, medium.is_sensed and count == 2)
        else:
            harm = f"writes {'only one' if written else 'no'} placeholder for {{}}, so the model does not get it all"
            yield _finding(DROPPED, medium, given, harm, is_main=False)
        return


def _lost_text(medium: _Medium) -> Iterator[Finding]:
    for given, text in medium.format.accepted(_shapes(medium)):
        kept = medium.format.text(_without_media(given)) or ""
        if any(marker in kept and marker not in text for marker in _texts(given)):
            yield _finding(TEXT_LOST, medium, given, "loses text of a message with {}", is_main=False)
            return


def _finding(kind: Kind, medium: _Medium, given: Chat, harm: str, is_main: bool) -> Finding:
    chat_format = medium.format
    fitted = chat_format.fitted(given)
    text = chat_format.text(fitted) or ""
    tags = [tag.span() for tag in chat_format.tags(text) if _unnumbered(tag[0]) == medium.placeholder]
    at = max([0, *(text.find(marker) for marker in _texts(given))])
    about = rf"""['"](?:input_)?{medium.kind}(?:_url)?['"]"""
    witness = chat_format.proof(fitted, tags[-1] if tags else (at, at), about=about)
    shape = given.shape.format(f"{'a' if medium.kind == 'video' else 'an'} {medium.kind} part")
    found = kind(
        f"{chat_format.name} {shape.join(harm.rsplit('{}', 1))}.",
        severity=Severity.ERROR if is_main else Severity.WARNING,
        subjects=[chat_format.label, medium.kind, given.shape.format("a part")],
        at=chat_format.place(witness),
        witness=witness,
    )
    # A transcriber is sent no conversations, but its audio goes through the template.
    return replace(found, affects=_SENSES[medium.kind]) if medium.is_sensed else found


def _asking(part: Part, shape: str = "{} in a question") -> Chat:
    return chat(shape, user(content=[part, _QUESTION])).prompted()


def _shapes(medium: _Medium) -> list[Chat]:
    """Simplest first. Each one's name has a gap for the part."""
    part = medium.part
    asked = _asking(part)
    shapes = [
        asked,
        chat("{} after the text", user(content=[_QUESTION, part])),
        chat("{} with no text", user(content=[part])),
        chat("{} between two texts", user(content=[_QUESTION, part, _REMARK])),
        chat("{} beside another", user(content=[part, part, _QUESTION])),
        chat("{} in a later question", user(2), assistant(), *asked.messages),
        chat("{} in an earlier question", *asked.messages, assistant(), user(2)),
        chat("{} in each of two questions", *asked.messages, assistant(), user(content=[part, _REMARK])),
        *(_asking(other, f"{{}} of type {other['type']!r}") for other in medium.spellings[2:] if other != part),
        *([_asking(medium.spellings[0], "{} as transformers writes it")] if part != medium.spellings[0] else []),
        chat("{} in a tool's result", user(), calling(call()), result(content=[part, _REMARK]), tools=[tool()]),
    ]
    return [each.prompted() for each in shapes]


def _without_media(given: Chat) -> Chat:
    def stripped(content: Sequence[Part]) -> list[Part]:
        return [part for part in content if not _is_media(part)] or [_QUESTION]

    rest = (
        {**each, "content": stripped(parts)} if (parts := _parts(each["content"])) else each for each in given.messages
    )
    return replace(given, messages=tuple(rest))


def _parts(content: object) -> list[Part]:
    return content if isinstance(content, list) else []


def _is_media(part: Part) -> bool:
    return bool(part["type"] != "text")


def _texts(given: Chat) -> list[str]:
    return markers([message["content"] for message in given.messages])


def _unnumbered(text: str) -> str:
    """Some formats count their media, as in `<|image_2|>`."""
    return re.sub(r"(?<!\d)\d(?!\d)", "1", text)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d]+", re.sub(r"\b[a-z]+_\d", " ", text))
