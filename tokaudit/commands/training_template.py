"""A template that writes the same text as a target's, and marks each answer. It is proved before it is given."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

from tokaudit.commands.vectors.reference import reference
from tokaudit.core.errors import Blocked
from tokaudit.core.options import Options
from tokaudit.facts.chat.answers import ANSWERING, MARK, Span
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.leaves import leaves
from tokaudit.facts.chat.requests import PROSE
from tokaudit.facts.training import BLOCK_TAG, showing_mask, shown_mask
from tokaudit.programs.failure import Failure
from tokaudit.run.session import Session
from tokaudit.source.target.spec import parse_target
from tokaudit_corpora.chats import EXCHANGE, TWO_EXCHANGES, Chat


def training_template(session: Session, target: str, options: Options) -> tuple[str, int]:
    """With the number of conversations on which it was proved. Raises Blocked, with the reason, where it was not."""
    with session.opened(parse_target(target, options), options) as (audit, *_):
        reference(audit, target)
        if not (formats := audit.chat.formats) or not (template := formats[0].template):
            lack = "that compiles" if audit.declared.templates else "to start from"
            raise Blocked(f"{target} has no Jinja chat template {lack}. Give a .jinja file as the target.")
        chat_format = formats[0]
        if not chat_format.answers.headers or not chat_format.text(EXCHANGE):
            raise Blocked(f"{chat_format.name} writes no header by which an answer could be found.")
        chats = [*_conversations(chat_format)]
        if chat_format.has_mask and not any(_objections(chat_format, template.source, chats)):
            return template.source, len(chats)
        if why := next(_objections(chat_format, source := _wrapped(chat_format, template.source), chats), None):
            raise Blocked(f"No training template could be proved for {target}: {why}. Mark its answers by hand.")
        return source, len(chats)


def _wrapped(chat_format: Format, source: str) -> str:
    answers = chat_format.answers
    values = {
        # Jinja drops the line break that ends a template, and transformers misplaces a mask in a macro.
        "ORIGINAL": BLOCK_TAG.sub(r"\1\2with\3", source.removesuffix("\n")),
        "MARK": repr(MARK),
        "HEADERS": repr(list(answers.headers)),
        "PROMPTS": " else ".join(_choice(*each) for each in answers.prompts),
        "CLOSERS": repr(list(answers.closers)),
        "ANSWERING": repr(list(ANSWERING)),
        "HOW_OFTEN": ", 1" * answers.repeats_header,
    }
    frame = files(__package__).joinpath("training_template.jinja").read_text("utf-8")
    return re.sub("@([A-Z_]+)@", lambda found: values[found[1]], frame)


def _choice(setting: Mapping[str, Any], prompts: Sequence[str]) -> str:
    return repr(list(prompts)) + "".join(f" if {name} == {value!r}" for name, value in setting.items())


def _conversations(chat_format: Format) -> Iterator[tuple[Chat, bool]]:
    """Every generated request that it renders, and an exchange under each switch. Each says if it has markers."""
    yield from ((sent.chat, PROSE not in sent.traits) for sent, _ in chat_format.requests.rendered)
    switched = (EXCHANGE.using(**setting) for each in chat_format.switches for setting in each.settings)
    yield from ((chat, True) for chat, _ in chat_format.accepted(switched))


def _objections(chat_format: Format, source: str, chats: Sequence[tuple[Chat, bool]]) -> Iterator[str]:
    tokenizer, sent = chat_format.tokenizer, [chat.conversation for chat, _ in chats]
    originals = tokenizer.render_undated(sent, chat_format.template.source if chat_format.template else None)
    shown = tokenizer.render_undated(sent, showing_mask(source))
    for (chat, has_markers), text, result in zip(chats, originals, shown, strict=True):
        written, mask = shown_mask(str(result))
        if isinstance(text, str) and written != text:
            yield f"on {chat.shape}, it would not write the same text"
        elif has_markers and written == text and (why := next(_mask_faults(chat_format, chat, written, mask), None)):
            yield f"on {chat.shape}, its mask {why}"
    # That was a copy which shows its mask. transformers has to find the same in the template itself.
    sent = [chat_format.fitted(TWO_EXCHANGES).conversation]
    (trace,), (result,) = tokenizer.trace(sent, source), tokenizer.render_undated(sent, showing_mask(source))
    if isinstance(trace, Failure) or (trace.text, list(trace.mask)) != shown_mask(str(result)):
        yield "transformers would misplace its mask"


def _mask_faults(chat_format: Format, chat: Chat, text: str, mask: Sequence[Span]) -> Iterator[str]:
    """It is held to the messages and to the original's own prefixes, and not to how the answers were found."""
    inside = [text[start:end] for start, end in mask]
    outside = "\0".join(
        text[end:start] for (_, end), (start, _) in zip([(0, 0), *mask], [*mask, (None, 0)], strict=True)
    )
    asked = next((index for index, each in enumerate(chat.messages) if each["role"] == "user"), 0)
    for leaf in (each for each in leaves(chat) if each.part != "name" and each.text in text):
        is_own = leaf.message >= 0 and chat.messages[leaf.message]["role"] in ANSWERING
        is_masked = any(leaf.text in each for each in inside)
        if is_own and not is_masked and leaf.message > asked:  # A greeting answers nothing.
            yield "would miss part of an answer"
        if not is_own and leaf.text not in outside:
            yield "would cover a part of the prompt"
    if "thought_1" in outside:
        yield "would miss the reasoning"
    if chat.messages[-1]["role"] in ANSWERING and mask and not chat.keywords.get("add_generation_prompt"):
        yield from _edge_faults(chat_format, chat, text, mask[-1])


def _edge_faults(chat_format: Format, chat: Chat, text: str, last: Span) -> Iterator[str]:
    """The last answer starts where its prompt ends, and takes in the marker that closes it."""
    prompt, bare = chat_format.as_given(chat.first(-1).prompted()), chat_format.as_given(chat.first(-1))
    if (
        prompt != bare
        and text.startswith(prompt)
        and text[min(len(prompt), last[0]) : max(len(prompt), last[0])].strip()
    ):
        yield "would not start where the generation prompt ends"
    turns = chat_format.turns
    ends = [tag[0] for tag in chat_format.tags(turns.after_answer)][:1] if turns else []
    if ends and not chat.messages[-1].get("tool_calls") and text.find(ends[0], last[0]) >= last[1]:
        yield f"would miss {ends[0]}, which ends the turn"
