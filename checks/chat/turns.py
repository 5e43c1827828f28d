"""Whether the generation prompt opens an assistant turn, and earlier turns stay as they were written."""

import re
from collections.abc import Iterator
from dataclasses import replace
from string import ascii_letters
from typing import NamedTuple

from tokaudit import Finding, Kind, Severity
from tokaudit.core.wording import shared_length
from tokaudit.facts.chat.format import Format, Span
from tokaudit.facts.chat.proofs import parting, relabelled
from tokaudit.facts.chat.samples import MORE_SYSTEM, PLAIN, after, is_prompted
from tokaudit.facts.markers import TAG
from tokaudit_corpora.chats import QUESTION, Chat, assistant, call, calling, said, tool

_REASONING = re.compile(r"think|thought|reason|channel", re.IGNORECASE)
_WRITTEN = re.compile("value_1|thought_1")
_ASSISTANT = re.compile(r"assistant|model|bot", re.IGNORECASE)

GENERATION_PROMPT_IGNORED = Kind(
    "generation-prompt-ignored",
    Severity.WARNING,
    "`add_generation_prompt` adds nothing, though assistant turns have a header, so the model may go on as the user.",
    "End the template with the assistant's header where add_generation_prompt is true.",
)
GENERATION_PROMPT_ALWAYS = Kind(
    "generation-prompt-always",
    Severity.WARNING,
    "The template opens an assistant turn even without `add_generation_prompt`, so training texts end in an "
    "empty turn.",
    "Write the last assistant header only where add_generation_prompt is true.",
)
GENERATION_PROMPT_DIFFERS = Kind(
    "generation-prompt-differs",
    Severity.WARNING,
    "The generation prompt is not how an assistant turn starts, which can worsen answers.",
    "Write the same text under add_generation_prompt as before an assistant message's content.",
    detail="A note if it only opens reasoning, or ends with a marker and leaves the line break after it to the model. "
    "It may stop early where the model has a choice, as of a recipient.",
)
PREFIX_UNSTABLE = Kind(
    "prefix-unstable",
    Severity.NOTE,
    "A turn is written differently once another follows, which defeats prefix caches and loss masks.",
    "Unless the model was trained so, write a turn the same whether or not it is the last.",
)
KINDS = (GENERATION_PROMPT_IGNORED, GENERATION_PROMPT_ALWAYS, GENERATION_PROMPT_DIFFERS, PREFIX_UNSTABLE)


class _Fault(NamedTuple):
    """A finding without its proof, which is made for the worst one only."""

    kind: Kind
    severity: Severity
    message: str
    chat: Chat
    mark: Span
    answered: Chat
    fix: str = ""


def generation_prompt(chat_format: Format) -> Iterator[Finding]:
    found = [
        fault
        for probe, _ in chat_format.samples.rendered
        if is_prompted(probe) and (fault := _prompt_fault(chat_format, probe))
    ]
    if found:
        worst = max(found, key=lambda fault: fault.severity.rank)
        proof = chat_format.proof(worst.chat, worst.mark, ("answered", worst.answered), about="add_generation_prompt")
        yield worst.kind(
            worst.message,
            fix=worst.fix or worst.kind.remedy,
            severity=worst.severity,
            subjects=[chat_format.label],
            at=chat_format.place(proof),
            witness=relabelled(proof, "prompt" if is_prompted(worst.chat) else "no prompt"),
        )


def _prompt_fault(chat_format: Format, probe: Chat) -> _Fault | None:
    shape, count = probe.shape, len(probe.messages)
    rows = [
        chat_format.samples.beginning(shape, count, True),
        chat_format.samples.beginning(shape, count),
        chat_format.samples.beginning(shape, count + 1),
    ]
    if shape not in PLAIN or None in rows:
        return None
    (_, prompted), (unprompted, bare), (answered, whole) = filter(None, rows)
    question, answer = answered.messages[-2:]
    lead, _, ending = whole.rpartition(said(answer)[0])
    asked, closed, opened = (after(question, text) for text in (prompted, bare, lead))
    if asked is None or closed is None or opened is None:  # A dropped message has its own finding.
        return None
    end = len(prompted)
    if asked == closed:
        header = _header(opened, closed)
        opens = _ASSISTANT.search(ending) and _ASSISTANT.search(closed)
        if opens and not _ASSISTANT.search(opened[shared_length(opened, closed) :]):
            message = (
                f"{chat_format.name} opens an assistant turn even when add_generation_prompt is false, "
                "so every training text ends in an empty turn."
            )
            mark = parting(chat_format, bare, "", end - len(closed) + opens.start())
            return _Fault(GENERATION_PROMPT_ALWAYS, Severity.WARNING, message, unprompted, mark, answered)
        if not header:
            return None
        message = (
            f"{chat_format.name} ignores add_generation_prompt, though assistant turns start with {header!r}, "
            "so the model may go on as the user instead of answering."
        )
        fix = f"End the template with {header!r} where add_generation_prompt is true. "
        fix += f"In Jinja: {{% if add_generation_prompt %}}{{{{ {header!r} }}}}{{% endif %}}"
        return _Fault(GENERATION_PROMPT_IGNORED, Severity.WARNING, message, probe, (end, end), answered, fix)
    # A last space belongs to the answer's first word, so a prompt rightly leaves it out.
    added = asked[shared_length(asked, closed) :].rstrip(" ")
    if opened.rstrip(" ").endswith(added) or _parts_at_a_stand_in(chat_format, asked, opened):
        return None
    common = shared_length(asked, opened)
    word = len(asked[:common].rstrip(ascii_letters)) if opened[common:].strip() and asked[common:] else common
    reasons = bool(_REASONING.search(asked[word:] + " " + opened[word:]))
    if opened.startswith(asked) and (reasons or _leaves_a_choice(chat_format, asked, opened)):
        return None
    if leaves_break := opened.rstrip() == asked and asked.endswith((">", "]")):
        what = "The model has to write the line break that starts its answer"
    elif reasons:
        what = "The generation prompt is no prefix of the finished turn, as it opens reasoning"
    else:
        what = f"{chat_format.name} asks for an answer in another form than it writes one, which can worsen answers"
    message = f"{what}: add_generation_prompt ends the prompt with {asked[-80:]!r}, "
    message += f"but an answer follows {opened[-80:]!r}."
    severity = Severity.NOTE if reasons or leaves_break else Severity.WARNING
    mark = parting(chat_format, prompted, "", end - len(asked) + common)
    return _Fault(GENERATION_PROMPT_DIFFERS, severity, message, probe, mark, answered)


def _leaves_a_choice(chat_format: Format, asked: str, opened: str) -> bool:
    """Whether a call or reasoning goes on from the prompt otherwise than an answer does."""
    question = chat_format.given(QUESTION)
    others = [question.using(tools=[tool()]).then(calling(call(as_string=each))) for each in (False, True)]
    others.append(question.then(assistant(reasoning_content="thought_1")))
    turns = (text.partition("question_1")[2] for _, text in chat_format.accepted(others))
    head = opened.rstrip()
    return any(each.startswith(asked) and not each.startswith(head) and _WRITTEN.search(each) for each in turns)


def _parts_at_a_stand_in(chat_format: Format, one: str, other: str) -> bool:
    """Without a tokenizer, `eos_token` may well be the very marker that the other text spells out."""
    if chat_format.tokenizer.traits.encodes:
        return False
    tags = [text[slice(*parting(chat_format, text, rest))] for text, rest in ((one, other), (other, one))]
    stand_ins = {token.text for token in chat_format.tokenizer.roles.values()}
    return all(TAG.fullmatch(tag) for tag in tags) and len(stand_ins.intersection(tags)) == 1


def _header(opened: str, closed: str) -> str:
    """What stands before an answer, and is not yet there once the user's turn is closed."""
    if "".join(closed.split()).startswith("".join(opened.split())):
        return ""
    return opened.removeprefix(closed)


def prefixes(chat_format: Format) -> Iterator[Finding]:
    eos = chat_format.tokenizer.roles.get("eos_token")
    for probe, text in chat_format.samples.rendered:
        # Merging two user messages, or gathering the system messages, has to rewrite a turn.
        if is_prompted(probe) or probe.shape in ("repeated-role", *MORE_SYSTEM):
            continue
        if not (later := chat_format.samples.beginning(probe.shape, len(probe.messages) + 1)):
            continue
        longer, grown = later
        # Some templates close a finished conversation with EOS, which is no part of its last turn.
        if grown.startswith(text) or (eos and grown.startswith(text.rstrip().removesuffix(eos.text))):
            continue
        if _parts_at_a_stand_in(chat_format, text, grown):
            continue
        mark = parting(chat_format, text, grown)
        proof, start = chat_format.proof(probe, mark, ("after", longer)), mark[0]
        yield PREFIX_UNSTABLE(
            "Earlier turns change as a chat grows, so prefix caches and loss masks break: "
            f"{text[start : start + 30]!r} becomes {grown[start : start + 30]!r} when a message is added. "
            f"{chat_format.name} does this.",
            subjects=[chat_format.label],
            at=chat_format.place(proof),
            witness=replace(relabelled(proof, "before"), messages=list(longer.messages)),
        )
        return
