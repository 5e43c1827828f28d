"""Markers that pair in one conversation pair in all: each turn, call or block is opened once and closed once."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, permutations

from tokaudit import Kind, Severity, Use
from tokaudit.facts.chat.format import Format, Span
from tokaudit.facts.chat.reasoning import REASONING
from tokaudit.facts.chat.requests import PROSE, is_prompted
from tokaudit_corpora.chats import QUESTION, TWO_EXCHANGES, markers
from tokaudit_corpora.requests import QUOTING, TOOLS

from .faults import Fault, Rendered

TURN_UNBALANCED = Kind(
    "turn-unbalanced",
    Severity.WARNING,
    "A turn or a block is left open or closed twice, so the model reads a frame that it was never trained on.",
    "Open each turn once and close it once, whichever role comes before it and after it.",
    detail="Markers pair where their names say so, or where they take turns in a plain conversation. Results may sit "
    "inside the assistant's turn, a call may end its turn with a marker of its own, and reasoning may lack its opener.",
    affects=Use.CHAT,
)
ROUND_UNBALANCED = replace(TURN_UNBALANCED)
"""The same kind, as `tool-calling` reports it."""

_SIDE = re.compile(r"=.*|begin|start|open|end|close|stop|[\W_]")
_QUOTED = re.compile(r"""[a-z,] ["'`(]?(<[^<>\s]+>|\[/?[A-Z_]+\])["'`)]?[ ,.]""")
"""A marker that a sentence of the instructions names by itself."""
_MOST_MARKERS = 100
_HEADER = 20
"""The most characters between a marker and the text that it opens."""
Tags = Sequence[re.Match[str]]


@dataclass(frozen=True)
class Frame:
    openers: frozenset[str]
    closer: str
    is_turn: bool = False
    """Whether it frames every role's turn. Such a turn may end in another marker."""
    is_learnt: bool = False
    """Whether only their places pair the two. Parts and reasoning may then repeat one of them."""
    may_lack_opener: bool = False


def unbalanced(rendered: Rendered) -> Iterator[Fault]:
    chat_format, request, text, leaves = rendered
    is_odd = "uu" in request.turns or request.turns.lstrip("s").startswith("a")  # Few formats have a frame for it.
    if (
        is_odd
        or QUOTING in request.traits
        or PROSE in request.traits
        or ("t" in request.turns and not chat_format.tools.knows_results)
    ):
        return
    tags, eos = chat_format.tags(text), chat_format.tokenizer.roles.get("eos_token")
    if eos and not is_prompted(request.chat) and [each[0] for each in tags[-2:]] == [eos.text] * 2:
        tags.pop()  # A finished conversation may end with one more.
    start = min((text.find(leaf.text) for leaf in leaves if leaf.part == "text"), default=0)
    quoted = {each.start(1) for each in _QUOTED.finditer(text)}
    tags = [tag for tag in tags if tag.start() not in quoted]
    is_finished = request.turns.endswith("a")
    found = [
        fault
        for frame in chat_format.shared(_frames)
        if not frame.is_learnt or request.traits <= {TOOLS}
        for fault in _faults(frame, tags, start, is_finished)
    ]
    kind, harm = ROUND_UNBALANCED if TOOLS in request.traits else TURN_UNBALANCED, "that it was never trained on"
    for what, span, marker in (found or list(_bad_ending(rendered, tags)))[:1]:
        says, subject = f"{what}, so the model reads a frame {harm}", f"{request.chat.shape} ({marker})"
        yield Fault(kind, request, f"unbalanced {marker}", says, subject, mark=span, about=re.escape(marker))


def are_pair(first: str, second: str) -> bool:
    """Whether two markers are named as the sides of one thing, as `[INST]` and `[/INST]` are."""
    stem = _SIDE.sub("", first.lower())
    return first != second and first[0] == second[0] and bool(stem) and stem == _SIDE.sub("", second.lower())


def _frames(chat_format: Format) -> list[Frame]:
    plain = chat_format.text(chat_format.given(TWO_EXCHANGES)) or ""
    names = _names(chat_format, plain)
    whole = _whole_frame(chat_format, plain)
    texts = (text for sent, text in chat_format.requests.rendered if PROSE not in sent.traits)
    written = list(dict.fromkeys(name for text in texts for name in _names(chat_format, text)))[:_MOST_MARKERS]
    frames = [whole] if whole else []
    for closer in (*written, *sorted(_known_closers(chat_format, plain) - {*written})):
        openers = {each for each in written if are_pair(each, closer) and _opens(each, closer)}
        is_bos = (
            names
            and names[0] in openers
            and names.count(names[0]) == 1
            and len(names) > 1
            and plain.startswith(names[0])
        )
        if openers and not (is_bos and names.count(closer) != 1) and not (whole and closer == whole.closer):
            is_turn = names.count(closer) >= len(TWO_EXCHANGES.messages)
            frames.append(Frame(frozenset(openers), closer, is_turn, may_lack_opener=bool(REASONING.search(closer))))
    turns, last = len(TWO_EXCHANGES.messages), _names(chat_format, plain.rpartition("answer_2")[2])
    for pair in permutations(
        [name for name in dict.fromkeys(names) if names.count(name) >= turns and name not in last], 2
    ):
        # The last turns, since a default system prompt may be what is wrong.
        if (
            not any(map(closes, pair))
            and names.index(pair[0]) < names.index(pair[1])
            and [name for name in names if name in pair][-2 * turns :] == [*pair] * turns
        ):
            frames.append(Frame(frozenset(pair[:1]), pair[1], is_turn=True, is_learnt=True))
    return frames


def _known_closers(chat_format: Format, plain: str) -> set[str]:
    """The vocabulary's ends for the blocks that a plain conversation opens. BOS opens none, nor does a sentence."""
    roles = {token.text for token in chat_format.tokenizer.roles.values()}
    opened = (tag[0] for tag in chat_format.tags(plain) if not re.search(r"\w \w+ \Z", plain[: tag.start()][-40:]))
    ends = {f"</{name[1:]}" for name in opened if name not in roles}
    return ends & {token.text for token in chat_format.audit.added} - roles


def _opens(opener: str, closer: str) -> bool:
    return not closes(opener) and (closes(closer) or (opener.startswith("<|") and closer.endswith("|>")))


def closes(marker: str) -> bool:
    return bool(re.search(r"/|(?<![a-z])(end|close|stop)(?![a-z])", marker.lower()))


def _whole_frame(chat_format: Format, plain: str) -> Frame | None:
    """The markers around every turn of a plain conversation, if it balances them."""
    if not (gaps := re.fullmatch(r"(.*)question_1(.*)answer_1(.*)question_2.*", plain, re.DOTALL)):
        return None
    lead, asked, answered = (_names(chat_format, gap) for gap in gaps.groups())
    alone = (chat_format.text(chat_format.given(QUESTION)) or "").partition("question_1")[2]
    if _names(chat_format, alone)[:1] != asked[:1]:
        return None
    while len(asked) > 1 and closes(asked[1]) and asked[1] in answered:  # A text block ends inside the turn.
        asked = asked[1:]
    if len(asked) < 2 or (closer := asked[0]) not in answered:
        return None
    for_user = [each for each in answered[answered.index(closer) :] if each in lead and each != closer]
    frame = Frame(frozenset({asked[1], *for_user[:1]}), closer, is_turn=True)
    return (
        frame
        if for_user
        and not any(span[0] > gaps.end(1) for _, span, _ in _faults(frame, chat_format.tags(plain), gaps.end(1)))
        else None
    )


def _faults(frame: Frame, tags: Tags, start: int, is_finished: bool = False) -> Iterator[tuple[str, Span, str]]:
    """`start` is where the first message is. The instructions before it may quote one marker of a pair."""
    quoted = {tag[0] for tag in tags if tag.start() < start}
    judges_all = (frame.is_turn and len(frame.openers) == 1) or (
        frame.closer in quoted and bool(frame.openers & quoted)
    )
    has_roles = frame.is_turn and len(frame.openers) > 1
    is_open: bool | None = None if has_roles else False
    inside: list[re.Match[str]] = []
    for tag in tags:
        name, is_judged = tag[0], judges_all or tag.start() > start
        if name in frame.openers:
            is_closed = frame.is_turn and _ends_otherwise(inside, tag)
            if is_judged and is_open and not is_closed:
                what = f"leaves a turn open: {name} starts the next with no {frame.closer} before it"
                yield what, tag.span(), frame.closer
            # One that the instructions only quote is not open, and one that starts the first message is.
            is_open, inside = True if is_judged or frame.is_turn or start - tag.end() < _HEADER else None, []
        elif name == frame.closer:
            if is_judged and is_open is False and not frame.may_lack_opener:
                yield f"closes a turn twice: {name} comes where no turn is open", tag.span(), name
            is_open, inside = False, []
        elif not is_open and has_roles:  # This may be the opener of another role.
            is_open = None
        else:
            inside.append(tag)
    if is_open and is_finished and not frame.is_turn:
        last = next(tag for tag in reversed(tags) if tag[0] in frame.openers)
        yield f"leaves a block open: no {frame.closer} follows {last[0]}", last.span(), frame.closer


def _ends_otherwise(inside: Tags, opener: re.Match[str]) -> bool:
    """Whether the turn ends in a marker of its own, as `<|eom_id|>`, which is not just the end of a block in it."""
    if not inside or opener.string[inside[-1].end() : opener.start()].strip():
        return False
    return not any(are_pair(each[0], inside[-1][0]) for each in inside)


def _bad_ending(rendered: Rendered, tags: Tags) -> Iterator[tuple[str, Span, str]]:
    """What needs no frame: an answer ends as answers do, and a prompt does not end as they do."""
    chat_format, text, last = rendered.format, rendered.text, rendered.request.chat.messages[-1]
    if not (turns := chat_format.turns) or not (ends := _names(chat_format, turns.after_answer)):
        return
    end, at_end = ends[0], (len(text), len(text))
    for one, other in pairwise(tags) if ends.count(end) == 1 else ():
        if one[0] == other[0] == end and not text[one.end() : other.start()].strip():
            yield f"closes a turn twice: {end} comes twice in a row", other.span(), end
    if is_prompted(rendered.request.chat):
        asked = chat_format.text(QUESTION.prompted()) or end
        # An answer that was moved past the last message closes the turn, and that move is the finding.
        final = max(rendered.leaves, key=lambda leaf: leaf.place(text), default=None)
        is_moved = final and final.part == "text" and rendered.request.chat.messages[final.message] is not last
        if not is_moved and text.rstrip().endswith(end) and not asked.rstrip().endswith(end):
            yield f"opens no turn for the answer after the last {end}", at_end, "add_generation_prompt"
    elif not last.get("tool_calls") and (said := markers(last.get("content"))):
        _, is_written, rest = text.rpartition(said[-1])
        if is_written and not chat_format.tags(rest):
            yield f"leaves the last turn open: no {end} follows the answer", at_end, end


def _names(chat_format: Format, text: str) -> list[str]:
    return [tag[0] for tag in chat_format.tags(text)]
