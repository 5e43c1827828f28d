import re
from collections.abc import Iterator
from dataclasses import replace

from tokaudit import Audit, Finding, Kind, Need, Severity, Use, check, listed
from tokaudit.core.wording import shared_length
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.reasoning import REASONING, THOUGHT, ReasoningForm, ReasoningSupport, Setting
from tokaudit.facts.chat.switches import USUAL_SWITCHES, Switch
from tokaudit_corpora.chats import (
    CALL,
    EXCHANGE,
    QUESTION,
    Chat,
    assistant,
    chat,
    result,
    system,
    tool,
    user,
)

from .each_format import for_each_format
from .hidden_tags import REMEDY, hidden_tags

FINAL_DROPPED = Kind(
    "final-reasoning-dropped",
    Severity.WARNING,
    "The template cuts reasoning from the last assistant turn, so fine-tuning teaches the model not to reason.",
    "Cut reasoning only from turns before the last user message.",
    detail="Given where the template knows reasoning, and no way of giving it survives under any switch.",
    affects=Use.CHAT,
)
PARTLY_DROPPED = Kind(
    "reasoning-partly-dropped",
    Severity.WARNING,
    "The last assistant turn keeps its reasoning only in some forms, or only without tools.",
    "Write the reasoning of every turn after the last user message, in each form that the template reads.",
    detail="A note where only inline tags are cut and a field works, which is how servers send reasoning.",
    affects=Use.CHAT,
)
SWITCH_IGNORED = Kind(
    "switch-ignored",
    Severity.WARNING,
    "The template reads a reasoning switch, but its value changes nothing, so callers cannot steer the model.",
    "Test the variable's value where the prompt is written, and set it only if it is not defined.",
    detail="Also given where the switch stops working once there is a system message or a tool.",
    affects=Use.CHAT,
)
PROMPT_NOT_PREFIX = Kind(
    "switched-prompt-differs",
    Severity.WARNING,
    "With a reasoning switch set, the generation prompt is no prefix of the finished turn.",
    "Under each value of the switch, start an assistant's turn with what add_generation_prompt writes.",
    detail="A note where the two differ only in which reasoning tags they have, as is usual.",
    affects=Use.CHAT,
)
HISTORY_DIFFERS = Kind(
    "switched-history-differs",
    Severity.NOTE,
    "With reasoning off, the prompt has an empty block that earlier turns lack, so prefix caches miss the last answer.",
    "Unless the model was trained without it, write the empty block in earlier turns too.",
    affects=Use.CHAT,
)
TAGS_SPECIAL = Kind(
    "reasoning-tags-special",
    Severity.WARNING,
    "The tags around reasoning are special, so `skip_special_tokens` runs it into the answer before a parser sees it.",
    REMEDY,
    detail="Given where a pair of tags encloses the reasoning, and the repository declares no parser of its own.",
    affects=Use.CHAT,
)

_LATER = chat("a later answer", user(), assistant(2), user(2), assistant())
_AFTER_RESULT = chat("an answer after a tool's result", *CALL.messages, result(), assistant(), tools=[tool()])
_DOCUMENTS = chat("documents", user(), documents=[{"title": "title_1", "text": "text_1"}]).prompted()
_PROMPTS = (
    QUESTION.prompted(),
    chat("a system message", system(), user()).prompted(),
    chat("tools", user(), tools=[tool()]).prompted(),
)


@check(
    "reasoning",
    needs=[Need.TOKENIZER],
    group="catalogue",
    on_template=True,
    kinds=[FINAL_DROPPED, PARTLY_DROPPED, SWITCH_IGNORED, PROMPT_NOT_PREFIX, HISTORY_DIFFERS, TAGS_SPECIAL],
)
def reasoning(audit: Audit) -> Iterator[Finding]:
    """Reasoning survives in the last turn, its switch works, and prompts stay prefixes with it on and off.

    A trainer renders finished turns, so the model cannot learn reasoning that the template cuts from the last one.
    Cutting it from earlier turns is by design. Reasoning is given in each way that the template's code suggests: as a
    field such as `reasoning_content`, as a content part, and between tags of any spelling. Its switches are the
    variables that it leaves to the caller, such as `enable_thinking` and `reasoning_effort`.
    """
    yield from for_each_format(audit, _findings)


def _findings(chat_format: Format) -> Iterator[Finding]:
    support = chat_format.reasoning
    losses = list(_losses(support))
    if chat_format is chat_format.audit.chat.formats[0]:
        chat_format.audit.measure(supports=chat_format.supports("reasoning"))
    yield from losses
    for way in [way for way in support.known if support.fate(EXCHANGE, way)][:1]:
        found = hidden_tags(chat_format, TAGS_SPECIAL, "Reasoning", way.added_to(EXCHANGE), THOUGHT)
        yield from (each for each in found if each.severity is Severity.WARNING)  # `special-atomicity` has the note.
    yield from _ignored_switches(support)
    yield from _prompts(support, is_cut=bool(losses))


def _losses(support: ReasoningSupport) -> Iterator[Finding]:
    known = support.known
    for shape in (EXCHANGE, _LATER):
        fates = {way: support.fate(shape, way) for way in known}
        if (lost := [way for way in known if fates[way] is False]) and not any(fates.values()):
            message = (
                f"cuts reasoning from the last assistant turn, when it is given {listed(lost)}, "
                "so fine-tuning with it teaches the model to answer without reasoning"
            )
            yield _loss(FINAL_DROPPED, support.format, shape, lost[0], message)
            return
    kept = [way for way in known if support.fate(EXCHANGE, way)]
    cut = [way for way in support.own if support.fate(EXCHANGE, way) is False]
    if not any(way.form == "field" for way in kept) and (way := next((w for w in cut if w.form == "field"), None)):
        message = f"reads reasoning {way}, but drops it from the last answer, where it survives only {listed(kept)}"
        yield _loss(PARTLY_DROPPED, support.format, EXCHANGE, way, message)
        return
    for shape in (CALL, _AFTER_RESULT):
        if kept and {support.fate(shape, way) for way in kept} - {None} == {False}:
            message = f"keeps the reasoning of a plain answer, but drops that of {shape.shape} in the last turn"
            yield _loss(PARTLY_DROPPED, support.format, shape, kept[0], message)
            return
    if way := next((each for each in cut if each.form == "inline"), None):
        message = f"cuts reasoning {way} even from the last turn, so a trainer has to give it {listed(kept)}"
        yield _loss(PARTLY_DROPPED, support.format, EXCHANGE, way, message, Severity.NOTE)


def _loss(
    kind: Kind, chat_format: Format, shape: Chat, way: ReasoningForm, message: str, severity: Severity | None = None
) -> Finding:
    given = chat_format.fitted(way.added_to(shape))
    text = chat_format.text(given) or ""
    at = max(text.rfind("answer_1"), text.rfind("function_1"), 0)
    witness = chat_format.proof(given, (at, at), about=re.escape(way.key.strip()))
    return kind(
        f"{chat_format.name} {message}.",
        severity=severity,
        subjects=[chat_format.label, way.key.strip()],
        at=chat_format.place(witness),
        witness=witness,
    )


def _ignored_switches(support: ReasoningSupport) -> Iterator[Finding]:
    chat_format = support.format
    for switch in support.switches if chat_format.template else ():
        if not (shape := _unswitched(support, switch)):
            continue
        (one, _), *_, (other, _) = chat_format.accepted(shape.using(**setting) for setting in switch.settings)
        first, last = (_spelled({switch.name: each.keywords[switch.name]}) for each in (one, other))
        witness = chat_format.proof(one, None, (last, other), about=rf"\b{switch.name}\b")
        when = f" in a conversation with {shape.shape}" if shape in _PROMPTS[1:] else ""
        yield SWITCH_IGNORED(
            f"{chat_format.name} writes the same prompt for {first} and {last}{when}, so the switch does nothing"
            f"{' there' if when else ''}.",
            subjects=[chat_format.label, switch.name],
            at=chat_format.place(witness),
            witness=witness,
        )


def _unswitched(support: ReasoningSupport, switch: Switch) -> Chat | None:
    """A conversation on which the switch should have an effect, and has none."""
    if switch.name in USUAL_SWITCHES or (switch in support.working and not switch.is_for_history):
        shapes: tuple[Chat, ...] = _PROMPTS if switch in support.working else _PROMPTS[:1]
        idle = (shape for shape in shapes if support.differs(switch, shape) is False)
        return next((shape for shape in idle if _accepts(support.format, switch, shape)), None)
    pasts = [
        past.prompted()
        for way in support.own
        for past in (way.added_to(EXCHANGE).then(user(2)), way.added_to(CALL).then(result(), assistant(), user(2)))
    ]
    lasts = [way.added_to(shape) for way in support.own for shape in (EXCHANGE, CALL)]
    if any(support.differs(switch, shape) for shape in (*_PROMPTS, *pasts, *lasts, _DOCUMENTS)):
        return None
    shapes = tuple(pasts) if switch.is_for_history else _PROMPTS[:1]
    return next((shape for shape in shapes if _accepts(support.format, switch, shape)), None)


def _accepts(chat_format: Format, switch: Switch, shape: Chat) -> bool:
    return len(chat_format.accepted(shape.using(**setting) for setting in switch.settings)) > 1


def _prompts(support: ReasoningSupport, is_cut: bool) -> Iterator[Finding]:
    """The gravest fault of any setting. `chat-template` reports on the prompt with no switch set."""
    found = [
        fault
        for switch in support.working
        for setting in switch.settings
        if (fault := _prompt_fault(support, setting, is_cut))
    ]
    if found:
        yield max(found, key=lambda fault: fault.severity.rank)


def _prompt_fault(support: ReasoningSupport, setting: Setting, is_cut: bool) -> Finding | None:
    chat_format = support.format
    asked, answered = QUESTION.prompted().using(**setting), EXCHANGE.using(**setting)
    prompt, plain = chat_format.text(asked), chat_format.text(answered)
    if not prompt or not plain or "answer_1" not in plain:
        return None
    prompt, lead = prompt.rstrip(" "), plain.partition("answer_1")[0].rstrip(" ")
    if prompt == lead:
        following = answered.then(user(2))
        history = chat_format.text(following) or prompt
        has_block = REASONING.search(prompt.partition("question_1")[2])
        if history.startswith(prompt) or not has_block or "question_1" not in prompt[: shared_length(prompt, history)]:
            return None
        harm = "so a prefix cache misses from there on"
        return _mismatch(HISTORY_DIFFERS, chat_format, asked, following, f"an earlier turn lacks that, {harm}")
    known = support.known
    on_new_line = [replace(way, opener=f"{way.opener}\n") for way in known if way.opener]
    reasoned = [way.added_to(answered) for way in (*known, *on_new_line)]
    finished = [plain, *(text for _, text in chat_format.accepted(reasoned))]
    if any(text.startswith(prompt) for text in finished):
        return None
    is_default = prompt == (chat_format.text(QUESTION.prompted()) or "").rstrip(" ")
    if is_default and (is_cut or plain == chat_format.text(EXCHANGE)):
        return None
    ours, theirs = ([tag[0] for tag in chat_format.tags(text)] for text in (prompt, lead))
    only_adds_block = prompt.startswith(lead) and REASONING.search(prompt[len(lead) :])
    is_usual = only_adds_block or (ours != theirs and all(REASONING.search(tag) for tag in {*ours} ^ {*theirs}))
    harm = "the finished turn starts otherwise, so the model is asked in a form that it is not trained on"
    return _mismatch(PROMPT_NOT_PREFIX, chat_format, asked, answered, harm, Severity.NOTE if is_usual else None)


def _mismatch(
    kind: Kind, chat_format: Format, asked: Chat, later: Chat, harm: str, severity: Severity | None = None
) -> Finding:
    asked, later = chat_format.fitted(asked), chat_format.fitted(later)
    prompt = chat_format.text(asked) or ""
    start = chat_format.shared_length(prompt, chat_format.text(later) or "")
    setting = {name: value for name, value in asked.keywords.items() if name != "add_generation_prompt"}
    witness = chat_format.proof(asked, (start, len(prompt)), ("finished", later), about="|".join(setting))
    return kind(
        f"{chat_format.name} ends the prompt for {_spelled(setting)} with {prompt[start:][-80:]!r}, but {harm}.",
        severity=severity,
        subjects=[chat_format.label, *setting],
        at=chat_format.place(witness),
        witness=witness,
    )


def _spelled(setting: Setting) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in setting.items())
