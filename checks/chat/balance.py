"""Whether each turn is opened once and closed once, by the markers that the template uses in plain conversations."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tokaudit import Finding, Kind, Severity, Use
from tokaudit.facts.chat.format import Format, Span
from tokaudit_corpora.chats import QUESTION, TWO_EXCHANGES, Chat, markers

TURN_UNBALANCED = Kind(
    "turn-unbalanced",
    Severity.WARNING,
    "A turn is left open or closed twice, so the model reads a frame that it was never trained on.",
    "Open each turn once and close it once, whichever role comes before it and after it.",
    detail="The markers are learned from a plain conversation. Results may sit inside the assistant's turn, and a "
    "call may end its turn with a marker of its own.",
    affects=Use.CHAT,
)

_SIDE = re.compile(r"begin|start|open|end|close|stop|[\W_]")


class Fault(NamedTuple):
    what: str
    span: Span
    marker: str


@dataclass(frozen=True)
class Frame:
    """The markers around a turn."""

    openers: frozenset[str]
    closer: str
    whole: bool
    """Whether they frame every role's turn, and not only one role's."""


def unbalanced(chat_format: Format, chats: Iterable[Chat]) -> Iterator[Finding]:
    """One finding at most, on the shortest of these conversations that shows it."""
    rows = chat_format.accepted(chats)
    frames = _frames(chat_format, rows)

    def fault(chat: Chat, text: str) -> Fault | None:
        if chat.keywords.get("add_generation_prompt") and chat.messages[-1]["role"] == "assistant":
            return None  # Shrinking can lead here, and no client asks for an answer to an answer.
        found = (each for frame in frames for each in _faults(chat_format, frame, text))
        return next(found, None) or _bad_ending(chat_format, chat, text)

    faulty = [chat for chat, text in rows if fault(chat, text)]
    if (shortest := chat_format.find(faulty, fault)) and (first := fault(*shortest)):
        chat = shortest[0]
        witness = chat_format.proof(chat, first.span, about=re.escape(first.marker))
        roles = ", ".join(message["role"] for message in chat.messages)
        yield TURN_UNBALANCED(
            f"{chat_format.name} {first.what}, so the model reads a frame that it was never trained on. "
            f"It shows on the roles {roles}.",
            subjects=[f"{chat_format.label}: {each.shape}" for each in faulty],
            at=chat_format.place(witness),
            witness=witness,
        )


def are_pair(first: str, second: str) -> bool:
    """Whether two markers are named as the sides of one thing, as `[INST]` and `[/INST]` are."""
    stem = _SIDE.sub("", first.lower())
    return first != second and bool(stem) and stem == _SIDE.sub("", second.lower())


def _frames(chat_format: Format, rows: list[tuple[Chat, str]]) -> list[Frame]:
    # A template for tool use may take its tools for granted.
    for keywords in ({}, *({"tools": chat.keywords["tools"]} for chat, _ in rows[:1] if "tools" in chat.keywords)):
        if plain := chat_format.text(TWO_EXCHANGES.using(**keywords)):
            break
    else:
        return []
    gaps = re.fullmatch(r"(.*)question_1(.*)answer_1(.*)question_2.*", plain, re.DOTALL)
    if not gaps:
        return []
    lead, asked, answered = (_names(chat_format, gap) for gap in gaps.groups())
    ending = _names(chat_format, (chat_format.text(QUESTION.using(**keywords)) or "").partition("question_1")[2])
    whole = _whole_frame(lead, asked, answered) if ending[:1] == asked[:1] else None
    # Markers that a plain conversation does not balance are no frame, unless their names say so.
    if whole and not any(_faults(chat_format, whole, plain)):
        frames = [whole]
    else:
        frames = [*_pairs(answered, asked), *_pairs(asked, answered)]
    for _, text in rows:
        if around := re.search(r"value_1(.*)result_1(.*)answer_1", text, re.DOTALL):
            before, after = (_names(chat_format, gap) for gap in around.groups())
            frames += _pairs([each for each in before if each not in (*asked, *answered)], after)
            break
    return frames


def _whole_frame(lead: list[str], asked: list[str], answered: list[str]) -> Frame | None:
    """From the markers before a question, between it and its answer, and between that and the next question."""
    while len(asked) > 1 and _closes(asked[1]) and asked[1] in answered:  # A text block ends inside the turn.
        asked = asked[1:]
    if len(asked) < 2 or (closer := asked[0]) not in answered:
        return None
    for_user = [each for each in answered[answered.index(closer) :] if each in lead and each != closer]
    return Frame(frozenset({asked[1], for_user[0]}), closer, whole=True) if for_user else None


def _pairs(before: list[str], after: list[str]) -> Iterator[Frame]:
    """Those that open before a message and close after it."""
    for index, opener in enumerate(before):
        closer = next((each for each in after if are_pair(opener, each) or each == opener), opener)
        if closer != opener and closer not in before[index:] and not _closes(opener):
            yield Frame(frozenset({opener}), closer, whole=False)


def _closes(marker: str) -> bool:
    return bool(re.search(r"/|(?<![a-z])(end|close|stop)(?![a-z])", marker.lower()))


def _faults(chat_format: Format, frame: Frame, text: str) -> Iterator[Fault]:
    tags = chat_format.tags(text)
    # The instructions before the first message may quote a marker.
    start = min((text.find(each) for each in markers(text) if each.startswith(("question", "rule"))), default=0)
    is_open: bool | None = None
    inside: list[re.Match[str]] = []
    for tag in tags:
        name, judged = tag[0], tag.start() > start
        if name in frame.openers:
            if judged and is_open and not (frame.whole and _ends_otherwise(inside, tag)):
                what = f"leaves a turn open: {name} starts the next with no {frame.closer} before it"
                yield Fault(what, tag.span(), frame.closer)
            is_open, inside = True, []
        elif name == frame.closer:
            if judged and is_open is False:
                yield Fault(f"closes a turn twice: {name} comes where no turn is open", tag.span(), name)
            is_open, inside = False, []
        elif not is_open and len(frame.openers) > 1:  # Each role has its own opener, and this may be another role's.
            is_open = None
        else:
            inside.append(tag)


def _ends_otherwise(inside: list[re.Match[str]], opener: re.Match[str]) -> bool:
    """Whether the turn ends in a marker of its own, as `<|eom_id|>`, which is not just the end of a block in it."""
    if not inside or opener.string[inside[-1].end() : opener.start()].strip():
        return False
    return not any(are_pair(each[0], inside[-1][0]) for each in inside)


def _bad_ending(chat_format: Format, chat: Chat, text: str) -> Fault | None:
    """What needs no frame: an answer ends as answers do, and a prompt does not end as they do."""
    if not (turns := chat_format.turns) or not (ends := _names(chat_format, turns.after_answer)):
        return None
    end, last, tags = ends[0], chat.messages[-1], chat_format.tags(text)
    if ends.count(end) == 1:
        for one, other in pairwise(tags):
            if one[0] == other[0] == end and not text[one.end() : other.start()].strip():
                return Fault(f"closes a turn twice: {end} comes twice in a row", other.span(), end)
    at_end = (len(text), len(text))
    if chat.keywords.get("add_generation_prompt"):
        asked = chat_format.text(QUESTION.prompted()) or end
        if text.rstrip().endswith(end) and not asked.rstrip().endswith(end):
            return Fault(f"opens no turn for the answer after the last {end}", at_end, "add_generation_prompt")
    elif last["role"] == "assistant" and not last.get("tool_calls"):
        said = markers(last.get("content"))
        if said and said[-1] in text and not chat_format.tags(text.rpartition(said[-1])[2]):
            return Fault(f"leaves the last turn open: no {end} follows the answer", at_end, end)
    return None


def _names(chat_format: Format, text: str) -> list[str]:
    return [tag[0] for tag in chat_format.tags(text)]
