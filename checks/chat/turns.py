"""Whether the generation prompt opens an assistant turn, and earlier turns stay as they were written."""

import re
from collections.abc import Iterator

from tokaudit import Finding, Kind, Severity

from .trial import PLAIN, Probe, Trial, after, said, shared_length

_REASONING = re.compile(r"think|thought|reason|channel", re.IGNORECASE)
_ASSISTANT = re.compile(r"assistant|model|bot", re.IGNORECASE)

GENERATION_PROMPT_IGNORED = Kind(
    "generation-prompt-ignored",
    Severity.WARNING,
    "`add_generation_prompt` adds nothing, though assistant turns have a header, so the model may go on as the user.",
    "End the template with the assistant's header, under {% if add_generation_prompt %}.",
)
GENERATION_PROMPT_ALWAYS = Kind(
    "generation-prompt-always",
    Severity.WARNING,
    "The template opens an assistant turn even without `add_generation_prompt`, so training texts end in an "
    "empty turn.",
    "Write the last assistant header only under {% if add_generation_prompt %}.",
)
GENERATION_PROMPT_DIFFERS = Kind(
    "generation-prompt-differs",
    Severity.WARNING,
    "The generation prompt is not how an assistant turn starts, which can worsen answers.",
    "Write the same text under add_generation_prompt as before an assistant message's content.",
    detail="A note if it only opens reasoning, or ends with a marker and leaves the line break after it to the model.",
)
PREFIX_UNSTABLE = Kind(
    "prefix-unstable",
    Severity.NOTE,
    "A turn is written differently once another follows, which defeats prefix caches and loss masks.",
    "Unless the model was trained so, write a turn the same whether or not it is the last.",
)
KINDS = (GENERATION_PROMPT_IGNORED, GENERATION_PROMPT_ALWAYS, GENERATION_PROMPT_DIFFERS, PREFIX_UNSTABLE)


def generation_prompt(trial: Trial) -> Iterator[Finding]:
    found = [fault for probe, _ in trial.rendered if probe.prompt and (fault := _prompt_fault(trial, probe))]
    if found:
        yield max(found, key=lambda fault: fault.severity.rank)


def _prompt_fault(trial: Trial, probe: Probe) -> Finding | None:
    shape, count, _ = probe.key
    keys = [probe.key, (shape, count, False), (shape, count + 1, False)]
    if shape not in PLAIN or not all(key in trial.by_key for key in keys):
        return None
    (_, prompted), (unprompted, bare), (answered, whole) = (trial.by_key[key] for key in keys)
    question, answer = answered.messages[-2:]
    lead, _, ending = whole.rpartition(said(answer)[0])
    asked, closed, opened = (after(question, text) for text in (prompted, bare, lead))
    if asked is None or closed is None or opened is None:  # A dropped message has its own finding.
        return None
    shown = {"prompt": probe, "answered": answered}
    if asked == closed:
        if header := _header(opened, closed):
            return GENERATION_PROMPT_IGNORED(
                f"{trial.name} ignores add_generation_prompt, though assistant turns start with {header!r}, "
                "so the model may go on as the user instead of answering.",
                fix=f"End the template with: {{% if add_generation_prompt %}}{{{{ {header!r} }}}}{{% endif %}}",
                subjects=[trial.label],
                at=trial.at,
                witness=trial.witness(shown),
            )
        if _ASSISTANT.search(ending) and _ASSISTANT.search(closed):
            return GENERATION_PROMPT_ALWAYS(
                f"{trial.name} opens an assistant turn even when add_generation_prompt is false, "
                "so every training text ends in an empty turn.",
                subjects=[trial.label],
                at=trial.at,
                witness=trial.witness({"no prompt": unprompted, "answered": answered}),
            )
        return None
    # A last space belongs to the answer's first word, so a prompt rightly leaves it out.
    added = asked[shared_length(asked, closed) :].rstrip(" ")
    if opened.rstrip(" ").endswith(added):
        return None
    common = shared_length(asked, opened)
    if reasons := bool(_REASONING.search(asked[common:] + " " + opened[common:])):
        if opened.startswith(asked):
            return None
        what = "The generation prompt is no prefix of the finished turn, as it opens reasoning"
    elif leaves_break := opened.rstrip() == asked and asked.endswith((">", "]")):
        what = "The model has to write the line break that starts its answer"
    else:
        what = f"{trial.name} asks for an answer in another form than it writes one, which can worsen answers"
    return GENERATION_PROMPT_DIFFERS(
        f"{what}: add_generation_prompt ends the prompt with {asked[-80:]!r}, but an answer follows {opened[-80:]!r}.",
        severity=Severity.NOTE if reasons or leaves_break else Severity.WARNING,
        subjects=[trial.label],
        at=trial.at,
        witness=trial.witness(shown),
    )


def _header(opened: str, closed: str) -> str:
    """What stands before an answer, and is not yet there once the user's turn is closed."""
    if "".join(closed.split()).startswith("".join(opened.split())):
        return ""
    return opened.removeprefix(closed)


def prefixes(trial: Trial) -> Iterator[Finding]:
    eos = trial.tokenizer.roles.get("eos_token")
    for probe, text in trial.rendered:
        shape, count, prompt = probe.key
        later = trial.by_key.get((shape, count + 1, False))
        if prompt or not later:
            continue
        # Some templates close a finished conversation with EOS, which is no part of its last turn.
        if later[1].startswith(text) or (eos and later[1].startswith(text.rstrip().removesuffix(eos.text))):
            continue
        start = shared_length(text, later[1])
        yield PREFIX_UNSTABLE(
            "Earlier turns change as a chat grows, so prefix caches and loss masks break: "
            f"{text[start : start + 30]!r} becomes {later[1][start : start + 30]!r} when a message is added. "
            f"{trial.name} does this.",
            subjects=[trial.label],
            at=trial.at,
            witness=trial.witness({"before": probe, "after": later[0]}),
        )
        return
