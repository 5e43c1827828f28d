from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tokaudit import Audit, Blocked, Failure, Finding, Kind, Severity, Skip, Template, Use, Witness, check, listed
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.proofs import joined, parting, relabelled
from tokaudit.facts.chat.requests import STUCK
from tokaudit.facts.chat.syntax import Broken, literals, named, parse, place, quoted_line, reading
from tokaudit.programs.worker.transformers_internals import COMPILE

from . import markers, rust_engine
from .balance import TURN_UNBALANCED
from .each_format import for_each_format
from .equal_inputs import SPELLING_MATTERS
from .failures import PARTS_FAIL, REFUSES_PLAIN, RENDER_FAILS
from .faults import findings
from .laws import faults
from .losses import MESSAGE_DROPPED, MESSAGE_ORDER, MESSAGE_REPEATED
from .markers import rendered_markers, written_markers
from .modelfile import modelfiles
from .own_inputs import NEEDS_PARTS, lost_pair, needs_parts
from .reading_back import PARTS_AS_REPR, PYTHON_VALUE
from .rust_engine import minijinja
from .turns import GENERATION_PROMPT_ALWAYS, PREFIX_UNSTABLE, PROMPT_KINDS, prefixes

_OF_REQUESTS = (
    *(RENDER_FAILS, REFUSES_PLAIN, PARTS_AS_REPR, PARTS_FAIL, MESSAGE_DROPPED, MESSAGE_REPEATED, MESSAGE_ORDER),
    *(PYTHON_VALUE, SPELLING_MATTERS, *PROMPT_KINDS),
)

SYNTAX = Kind(
    "syntax",
    Severity.ERROR,
    "The template does not compile, so every chat request that uses it fails.",
    "Correct the template at the line that the error names.",
    detail="A warning for a copy that transformers does not use.",
)
COPIES_DIFFER = Kind(
    "copies-differ",
    Severity.WARNING,
    "Two files hold different templates of one name, so the prompt depends on which file a program reads.",
    "Keep the one that the model was trained with, and delete the other or make it the same.",
    detail="A Modelfile is such a copy: it must have the template's markers, and stop at none inside an answer.",
)
NO_DEFAULT = Kind(
    "no-default",
    Severity.ERROR,
    "There are named templates and none is `default`, so a plain conversation raises.",
    "Name the template for plain chat 'default', or save it as chat_template.jinja.",
)


@check(
    "chat-template",
    group="catalogue",
    on_template=True,
    kinds=[
        SYNTAX,
        COPIES_DIFFER,
        NO_DEFAULT,
        NEEDS_PARTS,
        *markers.KINDS,
        *_OF_REQUESTS,
        PREFIX_UNSTABLE,
        TURN_UNBALANCED,
        *rust_engine.KINDS,
    ],
)
def chat_template(audit: Audit) -> Iterator[Finding]:
    """The chat template compiles, keeps every message and frames it soundly.

    The template writes every prompt, and a wrong one rarely raises: the model just answers worse. Each named template,
    the copy in `chat_template.json` and a class's Python framing are held to the [laws](contribute.md#the-laws) on
    generated requests, at a fixed date. A shape that a template refuses with `raise_exception`, or fails on and never
    reads, is no fault. A reranker's template is sent a query and a document. `--static` finds `syntax`,
    `copies-differ`, `no-default` and `marker-not-token`. A template alone has no vocabulary to judge its markers by.
    """
    templates, tokenizer = audit.declared.templates, audit.loaded
    if not templates and not (tokenizer and tokenizer.has_chat):
        raise Skip("The tokenizer has no chat template." if tokenizer else "The files hold no chat template.")
    used = {template.name: template for template in reversed(templates)}
    audit.measure(templates=sorted(used))
    if templates and "default" not in used:
        yield _no_default(templates)
    renders = bool(tokenizer and (tokenizer.has_chat or not tokenizer.is_native))
    yield from _copies(audit, used, renders)
    if not renders or not audit.chat.formats:
        return
    if audit.model.embedder.sends_pairs and not audit.chat.formats[0].is_stuck:
        yield from lost_pair(audit.chat.formats[0])
        return
    stuck = next((each for each in audit.chat.formats if each.is_stuck), None)
    for found in _unfinished(stuck) if stuck else for_each_format(audit, _tried):
        # An embedder or a transcriber may have a template, and is sent no conversations.
        yield found if found.kind == RENDER_FAILS.name else replace(found, affects=Use.CHAT)


def _copies(audit: Audit, used: Mapping[str, Template], renders: bool) -> Iterator[Finding]:
    """What the source of each copy shows. `used` has the copy that transformers takes for each name."""
    templates = audit.declared.templates
    distinct = {template.source: template for template in templates}
    parsed = {source: parse(template) for source, template in distinct.items()}
    seen: set[tuple[str, str]] = set()
    for template in templates:
        if (template.name, template.source) in seen:
            continue
        seen.add((template.name, template.source))
        first, tree = used[template.name], parsed[template.source]
        in_use = template is first or bool(template.used_by)
        if isinstance(tree, Broken):
            yield _syntax(template, tree, in_use)
            continue
        if template is not first:
            # Trees are compared, since comments and trimmed whitespace change no prompt.
            if isinstance(original := parsed[first.source], Broken) or tree == original:
                continue
            yield _copies_differ(audit, first, template)
        if in_use and not renders:
            yield from written_markers(audit, template, literals(tree))


def _unfinished(chat_format: Format) -> Iterator[Finding]:
    yield from findings(chat_format, faults(chat_format), [RENDER_FAILS])
    raise Blocked(f"{chat_format.name} does not finish, so nothing else was tried. Mend that first.")


def _tried(chat_format: Format) -> Iterator[Finding]:
    audit, requests = chat_format.audit, chat_format.requests
    finishes = not any(isinstance(why, Failure) and why.cause in STUCK for _, why in requests.rows)
    if chat_format.label == "default" and chat_format is audit.chat.formats[0]:
        audit.measure(conversations=len(requests.rows), not_taken=len(requests.rows) - len(requests.rendered))
        if finishes and requests.rendered:
            audit.measure(supports=chat_format.supports("system", "parts"))
    yield from needs_parts(chat_format)
    yield from (found := list(findings(chat_format, faults(chat_format), _OF_REQUESTS)))
    if not finishes:  # Each further conversation could cost another wait.
        return
    if chat_format.tokenizer.traits.encodes:
        yield from rendered_markers(chat_format)
        yield from modelfiles(chat_format, COPIES_DIFFER) if chat_format.label == "default" else ()
    # A turn that goes missing, or one too many at the end, upsets the prefixes and the balance too.
    if not any(each.severity is Severity.ERROR or each.kind == GENERATION_PROMPT_ALWAYS.name for each in found):
        yield from prefixes(chat_format)
        yield from findings(chat_format, faults(chat_format), [TURN_UNBALANCED])
    yield from minijinja(chat_format)


def _syntax(template: Template, broken: Broken, in_use: bool) -> Finding:
    harm = "every chat request that uses it fails" if in_use else "programs that read this copy cannot chat"
    return SYNTAX(
        f"{named(template)} does not compile, so {harm}: {broken.reason}.",
        fix=f"Correct the template at its line {broken.line}.",
        severity=Severity.ERROR if in_use else Severity.WARNING,
        subjects=[template.name],
        at=place(template, broken.line),
        witness=Witness(source_line=line) if (line := quoted_line(template, broken.line)) else None,
        script="import json\n" + COMPILE.format(source=reading(template)),
    )


def _no_default(templates: Sequence[Template]) -> Finding:
    names = sorted({template.name for template in templates})
    return NO_DEFAULT(
        f"No chat template is named 'default' (there is only {listed(map(repr, names))}), "
        "so apply_chat_template raises on a plain conversation.",
        fix="Put the template for plain chat under the key tokenizer.chat_template."
        if templates[0].location.file.endswith(".gguf")
        else NO_DEFAULT.remedy,
        subjects=names,
        at=templates[0].location,
    )


def _copies_differ(audit: Audit, first: Template, copy: Template) -> Finding:
    files = first.location.file, copy.location.file
    which = "chat templates" if first.name == "default" else f"chat templates named {first.name!r}"
    return COPIES_DIFFER(
        f"{files[0]} and {files[1]} hold different {which}, so the prompt depends on which file a program reads. "
        f"transformers' tokenizer uses {files[0]}.",
        subjects=files,
        at=copy.location,
        also=[first.location],
        witness=_difference(audit, first, copy),
    )


def _difference(audit: Audit, first: Template, copy: Template) -> Witness | None:
    """The simplest conversation that two copies write differently."""
    if not audit.loaded:
        return None
    ours, theirs = map(audit.chat.format_of, (first, copy))
    if theirs.is_stuck:
        return None
    rows = [(sent.chat, text) for sent, text in ours.requests.rendered]
    for (chat, text), other in zip(rows, theirs.render([chat for chat, _ in rows]), strict=True):
        if isinstance(other, str) and other != text:
            proof = relabelled(ours.proof(chat, parting(ours, text, other)), first.location.file)
            second = relabelled(theirs.proof(chat, parting(theirs, other, text)), copy.location.file)
            return joined(ours, replace(proof, source_line=None), second)
    return None
