"""Whether the generation prompt opens an assistant turn, and earlier turns stay as they were written."""

import re
from collections.abc import Iterator
from dataclasses import replace
from string import ascii_letters

from tokaudit import Finding, Kind, Severity
from tokaudit.core.wording import shared_length
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.proofs import parting, relabelled
from tokaudit.facts.chat.reasoning import REASONING
from tokaudit.facts.chat.requests import after
from tokaudit.facts.markers import TAG
from tokaudit_corpora import requests
from tokaudit_corpora.chats import QUESTION, assistant, call, calling, tool
from tokaudit_corpora.requests import TOOLS, Request

from .faults import Fault, Rendered

_WRITTEN = re.compile("datum_1|thought_1")
_NO_TEXT = re.compile(
    rf"[<\[][^<>\s]*(?:{REASONING.pattern})[^<>\s]*[>\]]|\w*(?:{REASONING.pattern})\w*|<\|message\|>|\s", re.IGNORECASE
)
"""What opens or closes reasoning."""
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
    Severity.ERROR,
    "The generation prompt is not how an assistant turn starts, which can worsen answers.",
    "Write the same text under add_generation_prompt as before an assistant message's content.",
    detail="An error where it lacks the role that an assistant's turn names, and else a warning. A note if it only "
    "opens reasoning, or ends with a marker and leaves the line break after it to the model. "
    "It may stop early where the model has a choice, as of a recipient. It must be a prefix in ids as well as in text.",
)
PREFIX_UNSTABLE = Kind(
    "prefix-unstable",
    Severity.NOTE,
    "A turn is written differently once another follows, which defeats prefix caches and loss masks.",
    "Unless the model was trained so, write a turn the same whether or not it is the last.",
)
PROMPT_KINDS = (GENERATION_PROMPT_IGNORED, GENERATION_PROMPT_ALWAYS, GENERATION_PROMPT_DIFFERS)


def generation_prompt(rendered: Rendered) -> Iterator[Fault]:
    """A prompt is a prefix of its finished turn, and goes as far as the model has no choice."""
    chat_format, request, whole, leaves = rendered
    answered, before = request.chat, request.chat.first(-1)
    own = [whole.rfind(leaf.text) for leaf in leaves if leaf.message == len(before.messages)]
    if answered.messages[-1]["role"] != "assistant" or not request.traits <= {TOOLS} or min(own, default=-1) < 0:
        return
    prompt, bare, lead = chat_format.as_given(before.prompted()), chat_format.as_given(before), whole[: min(own)]
    asked, closed, opened = (after(before.messages[-1], text) for text in (prompt, bare, lead))
    if asked is None or closed is None or opened is None:  # A dropped message has its own finding.
        return
    fault = Fault(
        GENERATION_PROMPT_DIFFERS,
        Request(replace(before, shape=answered.shape).prompted(), request.traits),
        "prompt",
        beside=("answered", answered),
        about="add_generation_prompt",
        label="prompt",
    )
    is_answer, end = not answered.messages[-1].get("tool_calls"), len(prompt)
    if is_answer and not request.traits and closed.startswith(asked):
        if (opens := _ASSISTANT.search(closed)) and _ASSISTANT.search(whole[min(own) :].partition("_")[2]):
            says = (
                "opens an assistant turn even when add_generation_prompt is false, so training texts end in an empty "
                "turn"
            )
            mark = parting(chat_format, bare, "", len(bare) - len(closed) + opens.start())
            unprompted = Request(replace(before, shape=answered.shape))
            yield replace(
                fault, kind=GENERATION_PROMPT_ALWAYS, request=unprompted, says=says, mark=mark, label="no prompt"
            )
            return
        if header := _header(opened, asked):
            says = f"ignores add_generation_prompt, though assistant turns start with {header!r}, "
            says += "so the model may go on as the user instead of answering"
            fix = f"End the template with {header!r} where add_generation_prompt is true. "
            fix += f"In Jinja: {{% if add_generation_prompt %}}{{{{ {header!r} }}}}{{% endif %}}"
            yield replace(fault, kind=GENERATION_PROMPT_IGNORED, says=says, mark=(end, end), fix=fix)
            return
    if chat_format.label != "default":  # A named template may end each prompt with instructions of its own.
        return
    if found := _departure(
        chat_format, prompt, lead, asked, opened, is_answer and asked != closed and not request.traits
    ):
        what, severity = found
        if not request.traits and _ASSISTANT.search(opened) and not _ASSISTANT.search(asked):
            what, severity = "opens a turn for another role than the assistant's", Severity.ERROR
        start = max(min(shared_length(prompt, lead), end - len(asked)), end - 80)
        start = min(start, shared_length(prompt, lead))
        says = f"{what}: the prompt has {prompt[start : start + 80]!r} where the turn has {lead[start : start + 80]!r}"
        yield replace(fault, says=says, severity=severity, mark=parting(chat_format, prompt, lead))
    elif cut := _merged_across(chat_format, prompt, whole):
        says = f"ends its generation prompt inside a token of the finished turn, {cut!r}, so the model is asked with "
        says += "other ids than it is trained on, and a mask that is made by length is off"
        fix = "End the prompt at a token's edge: leave out its last whitespace, or write no more of it in the turn."
        yield replace(fault, says=says, mark=(end, end), fix=fix)


def _departure(
    chat_format: Format, prompt: str, lead: str, asked: str, opened: str, must_reach: bool
) -> tuple[str, Severity] | None:
    """`lead` is the finished text up to the answer. `asked` and `opened` are the ends of both, after the question."""
    other_form = "asks for an answer in another form than it writes one, which can worsen answers"
    # A last space belongs to the answer's first word, so a prompt rightly leaves it out.
    if lead.startswith(prompt.rstrip(" ")):
        rest = lead[len(prompt) :].rstrip(" ")
        if not (rest and must_reach) or REASONING.search(rest) or _leaves_a_choice(chat_format, asked, opened):
            return None
        if rest.isspace() and asked.endswith((">", "]")):
            return "leaves the line break that starts an answer to the model", Severity.NOTE
        return other_form, Severity.WARNING
    if _parts_at_a_stand_in(chat_format, prompt, lead):
        return None
    cut = len(prompt[: chat_format.shared_length(prompt, lead)].rstrip(ascii_letters))
    rests = prompt[cut:], lead[cut:]
    if REASONING.search("".join(rests)) and not _NO_TEXT.sub("", rests[0]):
        return "opens reasoning in the generation prompt, which so is no prefix of the finished turn", Severity.NOTE
    return other_form, Severity.WARNING


def _merged_across(chat_format: Format, prompt: str, whole: str) -> str | None:
    """The token of the finished turn inside which the prompt ends."""
    tokenizer = chat_format.tokenizer
    if not tokenizer.traits.encodes or not whole.startswith(prompt) or chat_format.audit.randomness():
        return None
    asked, finished = tokenizer.encode([prompt, whole])
    if not (isinstance(asked, list) and isinstance(finished, list)) or finished[: len(asked)] == asked:
        return None
    return "".join(map(tokenizer.spelling, finished[shared_length(asked, finished) :][:1]))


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
    others = [tag for tag in tags if tag not in stand_ins]
    return len(others) == 1 and bool(TAG.fullmatch(others[0])) and not _ASSISTANT.search(others[0])


def _header(opened: str, closed: str) -> str:
    """What stands before an answer, and is not yet there once the user's turn is closed."""
    if "".join(closed.split()).startswith("".join(opened.split())):
        return ""
    return opened.removeprefix(closed)


def prefixes(chat_format: Format) -> Iterator[Finding]:
    eos = chat_format.tokenizer.roles.get("eos_token")
    usual = (sent.chat for sent, _ in chat_format.requests.rendered if sent.traits <= {TOOLS, requests.REASONING})
    grown_ones = [each.using(add_generation_prompt=False) for each in usual if each.messages[:-1]]
    pairs = [(each.first(-1), each) for each in grown_ones if each.messages[-2]["role"] != "system"]
    texts = iter(chat_format.render([each for pair in pairs for each in pair]))
    for (probe, longer), text, grown in zip(pairs, texts, texts, strict=False):
        if not (isinstance(text, str) and isinstance(grown, str)):
            continue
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
