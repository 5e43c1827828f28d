"""Whether a Rust server writes the prompt that transformers writes."""

from collections.abc import Iterator

from tokaudit import Blocked, Failure, Finding, Kind, Severity

from .messages import described
from .syntax import reading
from .trial import Trial, shared_length

_SETUP = r"""import json, re
import minijinja
def raise_exception(message):
    raise ValueError(message)
chat = re.sub(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})", r"\1with\2", SOURCE)
rust = minijinja.Environment(templates={"chat": chat}, trim_blocks=True, lstrip_blocks=True, pycompat=True)
rust.add_filter("tojson", lambda value, ensure_ascii=False, **how: json.dumps(value, ensure_ascii=ensure_ascii, **how))
rust.add_global("raise_exception", raise_exception)
rust.add_global("strftime_now", lambda format: now.strftime(format))
# As literals they become minijinja's own values, without Python's methods.
values = {"tools": None, "documents": None, "messages": messages, **KEYWORDS}
outer = "".join("{%% set %s = %r %%}" % pair for pair in values.items()) + "{% include 'chat' %}" """

_REMEDY = "Use Jinja's own filters in place of Python's methods, and write values other than text with tojson."
_ENGINE = (
    "minijinja runs with `pycompat`, trimmed blocks, `raise_exception`, `strftime_now` and transformers' `tojson`."
)
MINIJINJA_FAILS = Kind(
    "minijinja-fails",
    Severity.WARNING,
    "The template fails under minijinja, so Rust servers cannot answer.",
    _REMEDY,
    detail=_ENGINE,
)
MINIJINJA_DIFFERS = Kind(
    "minijinja-differs",
    Severity.WARNING,
    "The template writes other text under minijinja, so Rust servers send the model another prompt.",
    _REMEDY,
    detail=_ENGINE,
)
KINDS = (MINIJINJA_FAILS, MINIJINJA_DIFFERS)


def minijinja(trial: Trial) -> Iterator[Finding]:
    if not trial.template:
        return
    # A template that does not know parts prints the list itself, and each language has its own way to.
    rows = [(probe, text) for probe, text in trial.rendered if "{'type': 'text'" not in text]
    results = trial.tokenizer.render_minijinja([probe.conversation for probe, _ in rows], trial.template.source)
    for (probe, text), result in zip(rows, results, strict=True):
        if result == text:
            continue
        if isinstance(result, Failure):
            if result.cause in ("ModuleNotFoundError", "ImportError"):
                raise Blocked(f"The template was not tried with minijinja ({result}). Run: pip install minijinja")
            kind, what = MINIJINJA_FAILS, f"fails on {described(probe)} under minijinja"
            harm = f"cannot answer it: {result}"
        else:
            start = shared_length(text, result)
            kind, what = MINIJINJA_DIFFERS, f"writes {described(probe)} differently under minijinja"
            harm = f"send another prompt: {result[start : start + 30]!r} in place of {text[start : start + 30]!r}."
        before, _, rest = _SETUP.rstrip().replace("KEYWORDS", repr(probe.keywords)).partition("SOURCE")
        setup = before + reading(trial.template) + rest
        roles = {role: token.text for role, token in trial.tokenizer.roles.items()}
        python = f"rust.render_str(outer, **{roles if trial.tokenizer.is_native else 'tok.special_tokens_map'})"
        yield kind(
            f"{trial.name} {what}, so Rust servers such as text-generation-inference {harm}",
            subjects=[trial.label],
            at=trial.at,
            witness=trial.witness({"transformers": probe}, ("minijinja", result, python), setup=setup),
        )
        return
