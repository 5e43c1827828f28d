from collections.abc import Iterator, Sequence
from dataclasses import replace

from tokaudit import Audit, Blocked, Failure, Finding, Kind, Severity, Skip, Template, Use, Witness, check, listed

from . import markers, messages, rust_engine, turns
from .markers import rendered_markers, written_markers
from .messages import disordered, dropped, failures, keeps_text
from .rust_engine import minijinja
from .syntax import COMPILE, Broken, literals, named, parse, place, reading
from .trial import Trial
from .turns import generation_prompt, prefixes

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
)
NO_DEFAULT = Kind(
    "no-default",
    Severity.ERROR,
    "There are named templates and none is `default`, so a plain conversation raises.",
    "Name the template for plain chat 'default', or save it as chat_template.jinja.",
)
NEEDS_PARTS = Kind(
    "needs-parts",
    Severity.WARNING,
    "The template takes content only as a list of parts, so a message that is a plain string is lost or fails.",
    "Add a branch: {% if message['content'] is string %}{{ message['content'] }}{% else %}…",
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
        *messages.KINDS,
        *turns.KINDS,
        *rust_engine.KINDS,
    ],
)
def chat_template(audit: Audit) -> Iterator[Finding]:
    """The chat template compiles, keeps every message and frames it soundly.

    The template writes every prompt, and a wrong one rarely raises: the model just answers worse. Each named template,
    the copy in `chat_template.json` and a class's Python framing are tried at a fixed date, on conversations with and
    without a system turn, with many turns, tools, reasoning and lists of parts. A shape that a template refuses with
    `raise_exception`, or fails on and never mentions, is no fault. `--static` finds `syntax`, `copies-differ`,
    `no-default` and `marker-not-token`.
    """
    templates, tokenizer = audit.declared.templates, audit.loaded
    if not templates and not (tokenizer and tokenizer.has_chat):
        raise Skip("The tokenizer has no chat template." if tokenizer else "The files hold no chat template.")
    used = {template.name: template for template in reversed(templates)}
    audit.measure(templates=sorted(used))
    if templates and "default" not in used:
        yield _no_default(templates)
    distinct = {template.source: template for template in templates}
    parsed = {source: parse(template) for source, template in distinct.items()}

    trials: list[Trial] = []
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
        if in_use and tokenizer and (tokenizer.has_chat or not tokenizer.is_native):
            explicit = len(used) > 1 or template.name != "default" or "tokenizer" not in template.used_by
            trials.append(Trial(audit, tokenizer, template, explicit))
        elif in_use:
            yield from written_markers(audit, template, literals(tree))
    if tokenizer and not templates:
        trials.append(Trial(audit, tokenizer, None, explicit=False))

    # Copies and named templates mostly share their text, and with it their faults.
    reported: set[tuple[str, Severity, tuple[str, ...]]] = set()
    for trial in trials:
        for found in _tried(trial):
            if (cause := (found.kind, found.severity, found.subjects)) not in reported:
                reported.add(cause)
                # An embedder or a transcriber may have a template, and is sent no conversations.
                yield found if found.kind == messages.RENDER_FAILS.name else replace(found, affects=Use.CHAT)


def _tried(trial: Trial) -> Iterator[Finding]:
    stuck = any(isinstance(result, Failure) and result.kind != "raised" for _, result in trial.rows)
    if not stuck and not keeps_text(trial) and keeps_text(in_parts := replace(trial, as_parts=True)):
        yield _needs_parts(trial)
        trial = in_parts
    if trial.label == "default":
        failed = {probe.family for probe, result in trial.rows if isinstance(result, Failure)}
        trial.audit.measure(conversations=len(trial.rows), shapes_not_taken=sorted(failed))
    options = trial.audit.options
    reviewed = options.selects("template-safety") and (options.profile or options.names("template-safety"))
    if trial.exhausted and trial.template and reviewed:
        raise Blocked(f"{trial.name} does not finish. Mend what the `template-safety` check reports.")
    yield from failures(trial)
    yield from (losses := list(dropped(trial)))
    yield from disordered(trial)
    if trial.tokenizer.traits.encodes:
        yield from rendered_markers(trial)
    yield from generation_prompt(trial)
    if not any(loss.severity is Severity.ERROR for loss in losses):  # A turn that goes missing is no prefix either.
        yield from prefixes(trial)
    yield from minijinja(trial)


def _syntax(template: Template, broken: Broken, in_use: bool) -> Finding:
    harm = "every chat request that uses it fails" if in_use else "programs that read this copy cannot chat"
    return SYNTAX(
        f"{named(template)} does not compile, so {harm}: {broken.reason}.",
        fix=f"Correct the template at its line {broken.line}.",
        severity=Severity.ERROR if in_use else Severity.WARNING,
        subjects=[template.name],
        at=place(template, broken.line),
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
    if not (tokenizer := audit.loaded):
        return None
    ours, theirs = (Trial(audit, tokenizer, template, explicit=True) for template in (first, copy))
    for probe, text in ours.rendered:
        if (other := theirs.by_key.get(probe.key)) and other[1] != text:
            python = ours.call(probe, len(probe.messages), reading(copy))
            return ours.witness({first.location.file: probe}, (copy.location.file, other[1], python))
    return None


def _needs_parts(trial: Trial) -> Finding:
    return NEEDS_PARTS(
        f"{trial.name} takes content only as a list of parts, so a message that is a plain string is lost or fails.",
        subjects=[trial.label],
        at=trial.at,
        witness=trial.witness({"rendered": trial.rows[0][0]}),
    )
