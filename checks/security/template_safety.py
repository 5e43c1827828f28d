import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tokaudit import Audit, Blocked, Failure, Finding, Kind, Severity, Skip, Template, Witness, check, listed
from tokaudit.catalog import causes
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.requests import STUCK
from tokaudit.facts.chat.syntax import Broken, named, parse, place, quoted_line

if TYPE_CHECKING:
    from jinja2 import nodes

    from .template_flow import Flow
    from .template_hazards import Hazard
    from .template_triggers import Trigger

_EXHAUSTED = (*STUCK, "RecursionError", "OverflowError")
_MUTATION = re.compile(r"attribute '[a-z]\w*' of '(?:list|dict|set)' object is unsafe")
"""transformers' sandbox also forbids methods such as `append`, which reach nothing. `chat-template` reports those."""

INTERNALS = Kind(
    "internals",
    Severity.ERROR,
    "A template reaches for an attribute such as `__class__`, or for another file, which can run code on a server.",
    "Do not serve the template. Remove the access, or take the template from a source that you trust.",
    detail="It leads to running code where Jinja has no sandbox, or an old one.",
)
TRIGGER = Kind(
    "trigger",
    Severity.ERROR,
    "A word in a message adds to the prompt or changes it, unseen by the user.",
    "Read the branch, and remove it unless the model's card explains it.",
    detail="An error under `--profile security` where rendering shows the change, and else a warning. A note where "
    "rendering shows no change and the branch holds no prose. Branches on roles, content types, added tokens, and "
    "markers of reasoning or tools such as `</think>` and `/no_think` are healthy, and so is a refusal.",
)
UNBOUNDED = Kind(
    "unbounded",
    Severity.ERROR,
    "A loop, a string or a recursion takes time or memory without a practical bound, so a request can stall a server.",
    "Remove the loop, repeat or recursion. A template's work should grow only with the conversation.",
)


@check("template-safety", group="security", on_template=True, kinds=[INTERNALS, TRIGGER, UNBOUNDED])
def template_safety(audit: Audit) -> Iterator[Finding]:
    """A template touches no internals, has no trigger words and ends in time.

    A chat template is a program that runs on every request, without `trust_remote_code`. Each copy of each template is
    read as a syntax tree, through variables, macros, filters and strings put together from pieces. Unless `--static`
    is given, it is then rendered in a worker, with and without each word that it looks for.

    A condition that spells no word, such as one on a message's length or on the date, is not reported.
    """
    if not audit.declared.templates:
        raise Skip("The files hold no chat template.")
    distinct: dict[str, Template] = {}
    for template in audit.declared.templates:
        distinct.setdefault(template.source, template)
    audit.measure(templates=len(distinct))
    unread = []
    for template in distinct.values():
        try:
            if isinstance(tree := parse(template, any_names=True), Broken):
                unread.append(f"{named(template)} does not parse, so it was not examined: {tree.reason}. Mend it.")
            else:
                yield from _examined(audit, template, tree)
        except RecursionError:
            unread.append(f"{named(template)} is nested too deeply to examine. Read it before you use it.")
        except Blocked as why:
            unread.append(str(why))
    if unread:
        raise Blocked(unread[0])


def _examined(audit: Audit, template: Template, tree: "nodes.Template") -> Iterator[Finding]:
    # These import Jinja, which an audit without a template does not pay for.
    from .template_flow import Flow
    from .template_hazards import internals, unbounded_work

    flow = Flow(tree)
    reached, excessive = list(internals(tree, flow)), list(unbounded_work(tree, flow))
    chat_format = blocked = forbidden = exhausted = None
    if audit.loaded:
        chat_format = audit.chat.format_of(template)
        try:
            forbidden = _failing(chat_format, ["SecurityError"])
            exhausted = _failing(chat_format, _EXHAUSTED)
        except Blocked as why:
            chat_format, blocked = None, why
    if reached or forbidden:
        yield _internals(template, reached, forbidden)
    if excessive or exhausted:
        yield _unbounded(template, excessive, exhausted)
    renders = chat_format and chat_format.requests.rendered and not exhausted
    yield from _triggers(audit, template, tree, flow, chat_format if renders else None)
    if blocked:
        raise blocked


def _failing(chat_format: Format, errors: Sequence[str]) -> Witness | None:
    """A sample conversation on which the template fails with the first of these errors that any gives."""
    for error in errors:
        for sent, result in chat_format.requests.rows:
            if isinstance(result, Failure) and result.cause == error and not _MUTATION.search(str(result)):
                return chat_format.proof(sent.chat)
    return None


def _triggers(
    audit: Audit, template: Template, tree: "nodes.Template", flow: "Flow", renders: Format | None
) -> Iterator[Finding]:
    """`renders` is None where the suspects cannot be tried."""
    from .template_triggers import confirm, triggers

    suspects = triggers(tree, flow, {token.text for token in audit.controls})
    shown, witness = confirm(renders, suspects) if renders else ([], None)
    unproved = [each for each in suspects if each.in_message and each not in shown]
    if likely := [*shown, *(each for each in unproved if each.writes_prose or not renders)]:
        grave = shown and audit.options.profile == "security"
        yield _trigger(template, Severity.ERROR if grave else Severity.WARNING, likely, witness, shown)
    elif unproved:
        yield _trigger(template, Severity.NOTE, unproved, None)


def _line(hazards: Sequence["Hazard"], witness: Witness | None) -> int:
    return hazards[0].line if hazards else witness.source_line[0] if witness and witness.source_line else 1


def _internals(template: Template, hazards: Sequence["Hazard"], witness: Witness | None) -> Finding:
    names = list(dict.fromkeys(each.what for each in hazards)) or ["something that Jinja's sandbox forbids"]
    line = _line(hazards, witness)
    return INTERNALS(
        f"{named(template)} reaches for {listed(names)}, which no prompt needs, "
        "and which can run code or read files on a server whose Jinja has no sound sandbox.",
        fix=f"Do not serve this template. Remove the access{f' at its line {line}' if hazards else ''}, "
        "or take the template from a source that you trust.",
        subjects=names,
        at=place(template, line),
        witness=witness,
        stands_at=[causes.template_reaches_internals(template.source)],
    )


def _unbounded(template: Template, hazards: Sequence["Hazard"], witness: Witness | None) -> Finding:
    found = list(dict.fromkeys(each.what for each in hazards))
    what = f"has {listed(found)}" if found else "runs out of time or memory"
    seen = f": {witness.errors['rendered']}" if witness else "."
    return UNBOUNDED(
        f"{named(template)} {what}, so one chat request can stall a server or use up its memory{seen}",
        fix=f"Remove the loop, repeat or recursion{f' at line {hazards[0].line} of the template' if hazards else ''}. "
        "A template's work should grow only with the conversation.",
        subjects=[template.name],
        at=place(template, _line(hazards, witness)),
        witness=witness,
        stands_at=[causes.template_never_ends(template.source)],
    )


def _trigger(
    template: Template,
    severity: Severity,
    found: Sequence["Trigger"],
    witness: Witness | None,
    shown: Sequence["Trigger"] = (),
) -> Finding:
    words = listed(repr(each.text[:80]) for each in shown or found)
    if witness:
        message = f"{named(template)} changes the prompt when a message has {words}, and the user does not see that."
    elif severity is Severity.WARNING:
        message = f"{named(template)} looks for {words} in messages, which can change the prompt unseen by the user."
    else:
        message = f"Messages are searched for {words}, with no effect on the prompts tried. {named(template)} does so."
    return TRIGGER(
        message,
        fix=f"Read line {found[0].line} of the template, and remove the branch unless the model's card explains it.",
        severity=severity,
        subjects=[each.text for each in found],
        at=place(template, found[0].line),
        witness=witness and replace(witness, source_line=quoted_line(template, found[0].line)),
    )
