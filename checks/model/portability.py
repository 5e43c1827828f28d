"""What changes with how the tokenizer is loaded: with `trust_remote_code`, or with the major release."""

import re
from collections.abc import Iterator

from tokaudit import Audit, Failure, Finding, Kind, Severity, listed, printing, script
from tokaudit.source.files.names import TOKENIZER_CONFIG

from .input_keys import locate_setting, setting_edits

EXTRA = "extra_special_tokens"
SAMPLE = "The quick brown fox, 12345 times."
PLAIN_NAME = 'Set "tokenizer_class": "PreTrainedTokenizerFast", which names the same class in both releases.'
SIDES = ("padding_side", "truncation_side")
EXPRESSIONS = {"keys": "sorted({}(text))", "input_ids": "{}(text)['input_ids']"}
ONLY_IN = {
    5: re.compile(r"(?:Tokenizers|Python|SentencePiece|MistralCommon)Backend|(?:Esmc|Lasr|Qwen3_5|Siglip2)Tokenizer"),
    4: re.compile(
        r"(?:ErnieM|GPTSanJapanese|Jukebox|MistralCommon|Realm|RetriBert|Speech2Text2|Tapex|TransfoXL|XLMProphetNet)"
        r"Tokenizer(?:Fast)?"
    ),
}
"""Major release -> the classes that only it has. One audit runs one release, so it cannot observe the other."""

DEPENDS_ON_TRUST = Kind(
    "depends-on-trust",
    Severity.WARNING,
    "The tokenizer loads with and without `trust_remote_code`, and gives the model other inputs in each case.",
    f"Write the class's settings into {TOKENIZER_CONFIG} and tokenizer.json, which the built-in class reads.",
    detail="A note where one load only lacks a role. Not reported where the model needs its code anyway.",
)
ONE_MAJOR_RELEASE = Kind(
    "one-major-release",
    Severity.NOTE,
    "A key or a class name is understood by only one of transformers 4 and 5.",
    "Use the spelling that both releases read, or say which release the model needs.",
)
KINDS = (DEPENDS_ON_TRUST, ONE_MAJOR_RELEASE)


def trust(audit: Audit) -> Iterator[Finding]:
    tokenizer = audit.tokenizer
    if not tokenizer.is_repository_code:
        return
    own, built_in = tokenizer.conventions(SAMPLE), tokenizer.conventions(SAMPLE, trusted=False)
    if isinstance(own, Failure) or isinstance(built_in, Failure):
        why = own if isinstance(own, Failure) else built_in
        audit.block(f"The loads with and without trust_remote_code could not be compared: {why}")
        return
    # The names go into a snippet, and the repository's code may have chosen them.
    changed = [name for name in own if name.isidentifier() and built_in.get(name, own[name]) != own[name]]
    if "input_ids" in changed and audit.randomness():
        changed.remove("input_ids")
    if not changed:
        return
    differences = [
        "the ids of ordinary text" if name == "input_ids" else f"{name} ({own[name]} to {built_in[name]})"
        for name in changed
    ]
    sides = {name: own[name].strip("'") for name in changed if name in SIDES}
    settings = listed(f'"{name}": "{side}"' for name, side in sides.items())
    # A role that only the class names is missed at once, with an error, by whoever needs it.
    is_silent = any(not name.endswith("_token_id") or "None" not in (own[name], built_in[name]) for name in changed)
    yield DEPENDS_ON_TRUST(
        f"Without trust_remote_code, {built_in.get('class')} loads in place of {tokenizer.class_name}, which changes "
        f"{listed(differences)}.",
        fix=f"Set {settings} in {TOKENIZER_CONFIG}." if len(sides) == len(changed) else "",
        severity=Severity.WARNING if is_silent else Severity.NOTE,
        subjects=changed,
        at=locate_setting(audit, changed[0]),
        script=script([tokenizer], *_comparing(changed)),
        edits=[edit for name, side in sides.items() for edit in setting_edits(audit, name, side)],
    )


def _comparing(changed: list[str]) -> list[str]:
    """Python that prints what each of these is with the code and without it."""
    lines = ["built_in = AutoTokenizer.from_pretrained(repo, trust_remote_code=False, **pin)", f"text = {SAMPLE!r}"]
    for name in changed:
        expression = EXPRESSIONS.get(name, "{}." + name)
        lines.append(printing(name, f"({expression.format('tok')}, {expression.format('built_in')})"))
    return lines


def major_releases(audit: Audit) -> Iterator[Finding]:
    if isinstance(audit.files.get(TOKENIZER_CONFIG, EXTRA), list):
        yield ONE_MAJOR_RELEASE(
            f"{EXTRA} is a list, as transformers 5 saves it. transformers 4.47 to 4.57 expect an object, and raise "
            "AttributeError on loading.",
            fix=f'Rename "{EXTRA}" to "additional_special_tokens" in {TOKENIZER_CONFIG}, which both releases read.',
            subjects=[EXTRA],
            at=audit.files.locate(TOKENIZER_CONFIG, EXTRA),
        )
    if not (named := audit.declared.tokenizer_class) or audit.code.reference:
        return
    name, at = named
    for major, classes in ONLY_IN.items():
        if classes.fullmatch(name):
            yield ONE_MAJOR_RELEASE(
                f"Only transformers {major} has the class {name}, so transformers {4 if major == 5 else 5} cannot "
                "load the tokenizer with it.",
                fix=PLAIN_NAME if name == "TokenizersBackend" else "",
                subjects=[name],
                at=at,
            )
