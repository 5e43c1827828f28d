import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tokaudit import Audit, Failure, Finding, Kind, Need, Severity, Use, check, printing, script
from tokaudit.core.wording import shared_length
from tokaudit.facts.chat.format import GENERATION_TAG, Format, Span
from tokaudit.facts.chat.reasoning import REASONING, THOUGHT
from tokaudit.facts.chat.syntax import reading
from tokaudit.programs.worker.transformers_internals import import_statement
from tokaudit_corpora.chats import (
    CALL,
    EXCHANGE,
    QUESTION,
    TWO_EXCHANGES,
    WITH_SYSTEM,
    Chat,
    assistant,
    call,
    calling,
    chat,
    result,
    tool,
    user,
)

from .each_format import for_each_format

NO_MASK = Kind(
    "no-mask",
    Severity.NOTE,
    "The template has no `{% generation %}` block, so a trainer needs one of its own for assistant-only loss.",
    "`tokaudit training-template TARGET` prints one that writes the same text, and marks each answer.",
    detail="TRL swaps in a training template for each template that it knows by its exact text, and raises on others.",
    affects=Use.CHAT,
    usual="there is no assistant mask",
)
MISSES_ANSWER = Kind(
    "mask-misses-answer",
    Severity.WARNING,
    "The assistant mask misses an answer, its reasoning or its tool calls, so training does not teach them.",
    "Put all that the assistant writes inside {% generation %}, and keep that block out of macros and {% set %} "
    "blocks, where transformers misplaces it.",
    detail="A note where only the answers before the last are left out, which some trainers want.",
    affects=Use.CHAT,
)
MISSES_TURN_END = Kind(
    "mask-misses-turn-end",
    Severity.WARNING,
    "The marker that ends an assistant's turn is outside the mask, so the model never learns to stop.",
    "Move {% endgeneration %} to after the marker that ends the turn.",
    affects=Use.CHAT,
)
COVERS_PROMPT = Kind(
    "mask-covers-prompt",
    Severity.WARNING,
    "The assistant mask covers text that the model is given, so training teaches it to write that too.",
    "Keep only what the assistant writes inside {% generation %}: start the block after its header.",
    detail="A note where it covers only the assistant's own header.",
    affects=Use.CHAT,
)
UNAVAILABLE = Kind(
    "mask-unavailable",
    Severity.WARNING,
    "The template marks the assistant's text, but asking the tokenizer for the mask raises.",
    "Ship a tokenizer.json and a class built on it: the mask needs each token's offsets.",
    affects=Use.CHAT,
)

_INSTEAD = "For assistant-only loss, `tokaudit training-template` makes one that has."
_WITHOUT_TEMPLATE = "To train on answers only, give the trainer pairs of a prompt and its completion."
_END_GENERATION = r"\{%[-+]?\s*endgeneration"
_WRITTEN = {"answer_1": "an answer", "answer_2": "an answer", THOUGHT: "reasoning", "remark_1": "text beside a call"}
_CALLED = {"function_1": "a tool call", "datum_1": "a call's arguments", "datum_2": "a second call"}
_GIVEN = {
    "question_1": "a user's message",
    "question_2": "a user's message",
    "rule_1": "the system message",
    "purpose_1": "the list of tools",
    "result_1": "a tool's result",
}
_TOOLS = [tool(), tool(2)]
_SHAPES = (
    EXCHANGE,
    TWO_EXCHANGES,
    WITH_SYSTEM,
    chat("reasoning", user(), assistant(reasoning_content=THOUGHT), enable_thinking=True),
    CALL,
    CALL.first(1).then(calling(call(), content="remark_1"), result(), assistant()),
    chat("two calls at once", user(), calling(call(), call(2)), tools=_TOOLS),
)
_PRINT_MASK = """\
import json
{import_renderer}
(text,), (spans,) = render_jinja_template(
    [{messages!r}], chat_template={source}, return_assistant_tokens_mask=True, **{keywords}
)
print("mask", [text[start:end] for start, end in spans])"""


@check(
    "training-mask",
    needs=[Need.TOKENIZER],
    group="catalogue",
    on_template=True,
    kinds=[NO_MASK, MISSES_ANSWER, MISSES_TURN_END, COVERS_PROMPT, UNAVAILABLE],
)
def training_mask(audit: Audit) -> Iterator[Finding]:
    """The assistant mask covers what the model must learn, its turn end included, and nothing else.

    With `return_assistant_tokens_mask`, which TRL's `assistant_only_loss` uses, only the tokens that overlap a
    `{% generation %}` block count towards the loss. A wrong mask raises nothing, and shows only in the trained model.
    It is tried on one and two exchanges, a system message, reasoning, and tool calls with their results.
    """
    yield from for_each_format(audit, _findings)


@dataclass(frozen=True)
class _Masked:
    chat: Chat
    text: str
    mask: tuple[Span, ...]

    def covers(self, span: Span) -> bool:
        return all(self.touches((at, at + 1)) for at in range(*span))

    def touches(self, span: Span) -> bool:
        return any(max(start, span[0]) < min(end, span[1]) for start, end in self.mask)

    def places(self, marker: str, start: int = 0) -> list[Span]:
        return [found.span() for found in re.compile(marker).finditer(self.text, start)]


def _findings(chat_format: Format) -> Iterator[Finding]:
    audit = chat_format.audit
    is_default = chat_format is audit.chat.formats[0]
    rows = list(_masked(chat_format)) if chat_format.has_mask else []
    if is_default:
        example = next((row for row in rows if row.chat.shape == TWO_EXCHANGES.shape), None)
        text = chat_format.text(TWO_EXCHANGES) or chat_format.text(QUESTION) or ""
        spans = [list(span) for span in example.mask] if example else []
        audit.measure(supports={"mask": any(row.mask for row in rows)}, example={"text": text, "mask": spans})
    if not chat_format.has_mask:
        if is_default:
            yield _no_mask(chat_format)
        return
    yield from _unavailable(chat_format)
    missed = _gravest(_missed(chat_format, row) for row in rows)
    yield from missed
    # A block that is misplaced as a whole misses the turn end and covers other text for the same reason.
    if not any(each.severity is Severity.WARNING and each.subjects[-1] == "an answer" for each in missed):
        yield from _gravest(_open_end(chat_format, row) for row in rows)
        yield from _gravest(_covered(chat_format, row) for row in rows)


def _no_mask(chat_format: Format) -> Finding:
    lack, fix = "gives no assistant mask, so a trainer must find the answers itself.", _WITHOUT_TEMPLATE
    if chat_format.template:
        lack, fix = "has no {% generation %} block, so its assistant mask is empty. " + _INSTEAD, ""
    return NO_MASK(
        f"{chat_format.name} {lack}",
        fix=fix,
        subjects=[chat_format.label],
        at=chat_format.at,
        witness=chat_format.proof(chat_format.fitted(EXCHANGE)),
    )


def _masked(chat_format: Format) -> Iterator[_Masked]:
    for given, text in chat_format.accepted(_SHAPES):
        if (mask := chat_format.mask(given)) is not None:
            yield _Masked(given, text, mask)


@dataclass(frozen=True)
class _Fault:
    kind: Kind
    format: Format
    row: _Masked
    span: Span
    what: str
    harm: str
    severity: Severity = Severity.WARNING

    def finding(self) -> Finding:
        chat_format, given = self.format, self.row.chat
        witness = chat_format.proof(
            given, self.span, about=_END_GENERATION if self.kind is MISSES_TURN_END else GENERATION_TAG
        )
        tokens = {role: token.text for role, token in chat_format.tokenizer.roles.items()}
        source = reading(chat_format.template) if chat_format.template else None
        shown = _PRINT_MASK.format(
            import_renderer=import_statement("render_jinja_template"),
            messages=list(given.messages),
            source=source,
            keywords={**tokens, **given.keywords},
        )
        return self.kind(
            f"{chat_format.name} {self.harm}.",
            severity=self.severity,
            subjects=[chat_format.label, self.what],
            at=chat_format.place(witness),
            witness=replace(witness, script=f"{witness.script}\n{shown}"),
        )


def _gravest(faults: Iterator[_Fault | None]) -> list[Finding]:
    found = [fault for fault in faults if fault]
    return [max(found, key=lambda fault: fault.severity.rank).finding()] if found else []


def _missed(chat_format: Format, row: _Masked) -> _Fault | None:
    # A function's name is also in the list of tools and in its result, so one masked place is enough.
    asked = row.text.find("question_1") + 1
    faults = []
    for marker, what in (_WRITTEN | _CALLED).items():
        places = row.places(marker, asked if marker in _CALLED else 0)
        if not places or any(map(row.covers, places)) or (marker == "function_1" and "datum_1" not in row.text):
            continue
        last = "answer_2" if "answer_2" in row.text else "answer_1"
        if marker != last and row.chat.shape == TWO_EXCHANGES.shape and any(map(row.covers, row.places(last))):
            harm = "keeps only the last answer in the assistant mask, so training skips the earlier ones"
            faults.append(_Fault(MISSES_ANSWER, chat_format, row, places[0], "earlier answers", harm, Severity.NOTE))
        else:
            harm = f"leaves {what} outside the assistant mask, so assistant-only training does not teach it"
            faults.append(_Fault(MISSES_ANSWER, chat_format, row, places[0], what, harm))
    if faults and _masks_only_the_end(chat_format, row):
        return None
    return next(iter(faults), None)


def _masks_only_the_end(chat_format: Format, row: _Masked) -> bool:
    """Whether a call is missed only for being in an earlier turn, which two plain exchanges show as well."""
    if "result_1" not in row.text or not any(map(row.covers, row.places("answer_1"))):
        return False
    plain = _Masked(TWO_EXCHANGES, chat_format.text(TWO_EXCHANGES) or "", chat_format.mask(TWO_EXCHANGES) or ())
    return bool(places := plain.places("answer_1")) and not plain.covers(places[0])


def _open_end(chat_format: Format, row: _Masked) -> _Fault | None:
    for marker, what in (("answer_1", "an answer"), ("answer_2", "an answer"), ("datum_1", "a tool call")):
        if not (places := row.places(marker)) or not row.covers(places[-1]):
            continue
        if marker == "datum_1" and len(row.chat.messages) > 2:  # Where a result's turn starts is not known.
            continue
        for tag in _closing_tags(chat_format, row, places[-1][1], is_call=marker == "datum_1"):
            if not row.touches(tag.span()):
                harm = (
                    f"leaves {tag[0]!r}, which ends {what}, outside the assistant mask, "
                    "so assistant-only training never teaches the model to stop"
                )
                return _Fault(MISSES_TURN_END, chat_format, row, tag.span(), what, harm)
    return None


def _closing_tags(chat_format: Format, row: _Masked, start: int, is_call: bool) -> list[re.Match[str]]:
    """The tags after `start` that the model has to write. Where no tag closes a turn, it stops at the next one's."""
    if not (turns := chat_format.turns):
        return []

    def names(text: str) -> list[str]:
        return [tag[0] for tag in chat_format.tags(text)]

    end = at if (at := row.text.find("question_2", start)) >= 0 else len(row.text)
    tags = [tag for tag in chat_format.tags(row.text) if start <= tag.start() < end]
    last, between = names(turns.after_answer), names(turns.before_question)
    # An EOS after the whole conversation, and a header that is written unasked, close no turn.
    header = names(turns.before_answer)[1:]
    closers = [name for name, other in zip(last[1:], between[1:], strict=False) if name == other and name not in header]
    if not is_call:
        return tags[: 1 + len(closers)]
    ends = [index for index, tag in enumerate(tags) if tag[0] in (*last[:1], *closers)]
    return tags[: ends[0] + 1 + len(closers)] if ends else [tag for tag in tags if tag[0] not in last]


def _covered(chat_format: Format, row: _Masked) -> _Fault | None:
    for marker, what in _GIVEN.items():
        if span := next(filter(row.touches, row.places(marker)), None):
            harm = f"puts {what} inside the assistant mask, so assistant-only training teaches the model to write it"
            return _Fault(COVERS_PROMPT, chat_format, row, span, what, harm)
    if row.chat.shape != EXCHANGE.shape or not (turns := chat_format.turns):
        return None
    prompt = (chat_format.text(QUESTION.prompted()) or "").partition(f"question_1{turns.after_question}")[2]
    start = row.text.find("question_1") + len(f"question_1{turns.after_question}")
    span = start, start + len(header := prompt[: shared_length(prompt, row.text[start:])].rstrip())
    # A tag that opens reasoning is the model's to write in some modes.
    if header and not REASONING.search(header.split()[0]) and row.covers(span):
        harm = "puts the assistant's header inside the mask, though the generation prompt gives it to the model"
        return _Fault(COVERS_PROMPT, chat_format, row, span, "the header", harm, Severity.NOTE)
    return None


def _unavailable(chat_format: Format) -> Iterator[Finding]:
    tokenizer = chat_format.tokenizer
    if tokenizer.is_native or chat_format.explicit or "chat" not in tokenizer.paths:
        return
    given, keywords = chat_format.fitted(EXCHANGE), {"return_dict": True, "return_assistant_tokens_mask": True}
    conversations = [given.conversation, given.using(**keywords).conversation]
    plain, masked = tokenizer.paths["chat"].encode(conversations, may_fail=True)
    if isinstance(masked, Failure) and masked.kind == "raised" and not isinstance(plain, Failure):
        asking = f"{tokenizer.recipe.variable}.apply_chat_template({list(given.messages)!r}, **{keywords})"
        yield UNAVAILABLE(
            f"{chat_format.name} has {{% generation %}} blocks, but {tokenizer.class_name} cannot give the assistant "
            f"mask: {masked}",
            subjects=[chat_format.label],
            at=chat_format.at,
            script=script([tokenizer], printing("mask", asking, raises=True)),
        )
