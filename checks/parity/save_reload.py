import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress
from textwrap import indent

from tokaudit import (
    Audit,
    Blocked,
    Finding,
    Kind,
    LoadFailure,
    Location,
    Need,
    Severity,
    Tokenizer,
    Witness,
    check,
    counted,
    listed,
    printing,
    script,
)
from tokaudit.catalog import causes
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.loaders import with_loader
from tokaudit.compare.mismatch import OWN_PROMPT
from tokaudit.compare.side import Side
from tokaudit.compare.texts import spread
from tokaudit.facts.plain_class import class_required, is_transformers_5, plain_class_edits, use_the_file
from tokaudit.facts.working_release import LAST_OF_4
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

HARM = "so a fine-tuned checkpoint feeds its model other ids than it was trained on"
_SURVIVE = (
    "Decide which of the two is right, and publish files that load that way and survive a save. In a class of your "
    "own, pass every setting on to `super().__init__`, which is what gets saved."
)

RELOAD_FAILS = Kind(
    "reload-fails",
    Severity.ERROR,
    "The tokenizer cannot be saved, or what it saves does not load, so a fine-tuned checkpoint has none.",
    "Make `save_vocabulary` write every file that the class reads, or mend the setting that the error names.",
    detail="A warning where a repository's class has no `save_vocabulary` at all, which at least fails at once.",
)
MOVED_IDS = Kind(
    "moved-ids",
    Severity.ERROR,
    "A token changes its id or disappears in a save, so a fine-tuned checkpoint reads the wrong token.",
    _SURVIVE,
    detail="A warning where only special tokens that no vocabulary file has move, and real text keeps its ids.",
)
DIFFERENT_IDS = Kind(
    "different-ids",
    Severity.ERROR,
    "A text gets other ids after a save, so a fine-tuned checkpoint gets input that it was not trained on.",
    _SURVIVE,
    detail="BOS and EOS count. An error on ordinary text or a chat prompt, and a warning on edge text.",
)
DIFFERENT_PROMPT = Kind(
    "different-prompt",
    Severity.ERROR,
    "The chat template writes something else after a save, or is lost, so chats reach the model changed.",
    _SURVIVE,
)
DIFFERENT_TEXT = Kind(
    "different-text",
    Severity.WARNING,
    "The same ids decode to other text after a save, so a fine-tuned checkpoint prints its answers differently.",
    _SURVIVE,
)
DIFFERENT_SETTINGS = Kind(
    "different-settings",
    Severity.WARNING,
    "A role such as `eos_token`, the padding or the length limit changes in a save, so a checkpoint differs.",
    _SURVIVE,
)
KINDS = (RELOAD_FAILS, MOVED_IDS, DIFFERENT_IDS, DIFFERENT_PROMPT, DIFFERENT_TEXT, DIFFERENT_SETTINGS)


@check("save-reload", needs=[Need.RELOAD], group="catalogue", kinds=KINDS)
def save_reload(audit: Audit) -> Iterator[Finding]:
    """Saving and reloading changes nothing.

    Every fine-tuning run ends with `save_pretrained`. If the saved tokenizer differs from the one that was loaded, the
    model is served with other ids than it was trained on. The tokenizer is saved beside the model's config in a
    worker's scratch folder, loaded again with `AutoTokenizer`, and compared with the original.
    """
    before, after = audit.tokenizer, audit.reloaded
    if isinstance(after, LoadFailure):
        yield _failure(audit, after)
        return
    sides = Side(audit, before, "original"), Side(audit, after, "reloaded")
    pair = Comparison(*sides, Allowances(by_piece=True), may_fail=False)
    yield from _moved_ids(audit, pair, after)
    yield from _settings(audit, pair, after)
    if prompt := pair.prompts.mismatch():
        yield DIFFERENT_PROMPT(
            f"Saving and reloading changes or loses the chat template's prompt, {HARM}",
            fix=_fix(audit),
            subjects=["chat_template"],
            at=_place(audit),
            witness=prompt.witness,
        )
    audit.require_steady_ids()
    yield from _different_ids(audit, pair, after)
    yield from _different_text(audit, pair)


def _failure(audit: Audit, failure: LoadFailure) -> Finding:
    if failure.exception == "PermissionError":
        raise Blocked(f"Saving needs something that a confined worker may not do: {failure.message}")
    attempt = indent(audit.reloader.recipe.setup, "    ")
    fix = f"Mend or delete the entry of {TOKENIZER_CONFIG} that the error names."
    if audit.tokenizer.is_repository_code:
        fix = "Make save_vocabulary write every file that the class reads, and keep its arguments plain JSON values."
    elif audit.files.get(TOKENIZER_CONFIG, "fast_tokenizer_files"):
        fix = (
            f'Publish the file in use as {TOKENIZER_FILE}, and delete "fast_tokenizer_files": a save writes only '
            f"{TOKENIZER_FILE}."
        )
    return RELOAD_FAILS(
        f"{audit.tokenizer.class_name} cannot be saved and loaded again, so a fine-tuned checkpoint has no working "
        f"tokenizer: {failure.message}",
        fix=f"{fix} {audit.release_advice(failure)}".strip(),
        severity=Severity.WARNING if failure.exception == "NotImplementedError" else Severity.ERROR,
        subjects=[audit.tokenizer.class_name],
        at=Location(*failure.frames[-1]) if failure.frames else _place(audit),
        script=f"try:\n{attempt}\nexcept Exception as error:\n    print(repr(error))",
    )


def _moved_ids(audit: Audit, pair: Comparison, after: Tokenizer) -> Iterator[Finding]:
    ours, theirs = audit.tokenizer.vocabulary, after.vocabulary
    if found := pair.vocabulary():
        moved = sorted(found.subjects, key=ours.__getitem__)
        changes = (f"{piece} ({ours[piece]} to {theirs.get(piece, 'none')})" for piece in moved)
        is_minor = _made_up(audit).issuperset(moved) and _keeps_real_text(audit, pair)
        harm = "which no vocabulary file has, though real text keeps its ids" if is_minor else HARM
        yield MOVED_IDS(
            f"Saving and reloading changes the id of {counted(len(moved), 'token')}, {harm}: {listed(changes)}",
            fix=_list_them(audit) if is_minor else _fix(audit),
            severity=Severity.WARNING if is_minor else Severity.ERROR,
            follows=[causes.made_up_tokens(moved)] if is_minor else [],
            subjects=moved,
            at=audit.declared.locate(moved[0]) or _place(audit),
            script=_printing(audit.tokenizer, after, [f"get_vocab().get({moved[0]!r})"]),
        )


def _made_up(audit: Audit) -> set[str]:
    """The special tokens whose ids transformers makes up on each load."""
    if audit.tokenizer.is_repository_code:  # The class may define tokens itself.
        return set()
    declared = audit.declared
    named = [*map(dict.values, declared.special.values()), *declared.listed_special.values()]
    named.append(tuple(token.text for token in audit.tokenizer.roles.values()))
    return {text for texts in named for text in texts if text and audit.vocab.is_made_up(text)}


def _keeps_real_text(audit: Audit, pair: Comparison) -> bool:
    """By id and with BOS and EOS, since a token that no text spells may still frame every text, or part its words."""
    own = [f"{piece} {piece}" for piece in spread(list(audit.declared.base))]
    texts = [*filter(audit.is_ordinary, [*spread(audit.corpus()), *own]), *audit.plain_prompts]
    results = zip(*(path.encode(texts, may_fail=True) for path in pair.framed.paths), strict=True)
    kept = [old == new for old, new in results if isinstance(old, list)]
    return bool(kept) and all(kept)


def _list_them(audit: Audit) -> str:
    return f"List each special token in {audit.declared.base_file} with its id from training, or stop naming it."


def _settings(audit: Audit, pair: Comparison, after: Tokenizer) -> Iterator[Finding]:
    if found := pair.settings():
        keys, (old, new) = sorted(found.subjects), (side.settings for side in pair.sides)
        changes = listed(f"{key} from {old.get(key)} to {new.get(key)}" for key in keys)
        yield DIFFERENT_SETTINGS(
            f"Saving and reloading changes {changes}, so a fine-tuned checkpoint does not behave like the original",
            fix=_fix(audit),
            subjects=keys,
            at=audit.files.locate(TOKENIZER_CONFIG, keys[0]) if TOKENIZER_CONFIG in audit.files else None,
            script=_printing(audit.tokenizer, after, ["model_input_names" if key == "keys" else key for key in keys]),
        )


def _worst_difference(audit: Audit, pair: Comparison) -> tuple[str, Witness, Severity] | None:
    """What gets other ids, in words, and the proof."""
    if prompts := list(compress(audit.plain_prompts, pair.bare.differs(audit.plain_prompts))):
        # A marker and the word after it make a shorter witness that is still the template's own text.
        markers = [re.escape(token.text) for token in audit.controls if token.text in prompts[0]]
        headers = re.findall(rf"(?:{'|'.join(markers) or '(?!)'})\s*\w+", prompts[0])
        return OWN_PROMPT, pair.show(next(compress(headers, pair.bare.differs(headers)), prompts[0])), Severity.ERROR
    cut = pair.ids()
    if not (cut and cut.severity is Severity.ERROR) and (framed := pair.framing()) and framed.witness:
        return "the tokens that are added around every text", framed.witness, Severity.ERROR
    edge = "text with outer spaces, added tokens or unusual characters"
    return (cut.shown_by(edge), cut.witness, cut.severity) if cut and cut.witness else None


def _different_ids(audit: Audit, pair: Comparison, after: Tokenizer) -> Iterator[Finding]:
    if not (difference := _worst_difference(audit, pair)):
        return
    before, (where, shown, severity) = audit.tokenizer, difference
    steps = [step for step in ("normalizer", "pre_tokenizer") if before.pipeline.get(step) != after.pipeline.get(step)]
    why, fix = _unsaved(audit, after, shown) or (
        f"{after.class_name} comes back with another {listed(steps)}" if steps else "",
        _fix(audit),
    )
    # A step that a class makes up shows on a plain word as well, where a library that lacks the markers can judge it.
    probes = [shown.text or "", *(["Hello"] if steps else [])]
    departed = _departed_files(audit, probes) if before.pipeline else []
    can_swap = steps and severity is Severity.ERROR and TOKENIZER_FILE in audit.files and not departed
    follows = list(map(causes.encodes_otherwise, departed))
    if severity is Severity.WARNING and not steps and (shown.text or "").strip() in _made_up(audit):
        where, why, fix = "text that spells a special token", "no vocabulary file has that token", _list_them(audit)
        follows.append(causes.made_up_tokens([(shown.text or "").strip()]))
    yield DIFFERENT_IDS(
        f"Saving and reloading changes the ids of {where}, {HARM}" + (f": {why}" if why else ""),
        fix=fix,
        severity=severity,
        subjects=[before.class_name],
        at=_place(audit),
        witness=shown,
        edits=plain_class_edits(audit) if can_swap else (),
        follows=follows,
    )


def _departed_files(audit: Audit, texts: list[str]) -> list[str | None]:
    """Those that encode one of these texts otherwise than the class: tokenizer.json, or model files without one."""
    libraries = []
    for loader in audit.other_loaders:
        with suppress(Blocked):  # Unlike `audit.others`, this leaves the check free to pass.
            if isinstance(other := loader.outcome, Tokenizer) and other.is_native and not other.traits.is_conversion:
                libraries.append(other)
    references = [other for other in libraries if other.traits.is_reference]
    return [other.file for other in references or libraries if any(with_loader(audit, other).bare.differs(texts))]


def _unsaved(audit: Audit, after: Tokenizer, shown: Witness) -> tuple[str, str] | None:
    """The cause and its fix, where transformers 5 leaves a setting out of the config that it saves."""
    before, config = audit.tokenizer, audit.files.json(TOKENIZER_CONFIG)
    if not is_transformers_5(audit):
        return None
    why = f"transformers 5 leaves {{}} out of the saved {TOKENIZER_CONFIG}, and {LAST_OF_4} does not"
    schemes = [step.get("prepend_scheme") for each in (before, after) for step in each.steps("pre_tokenizer")]
    if config.get("legacy") and schemes == ["always", "first"]:
        return why.format('"legacy": true'), _fix(audit)
    flags = [f"{key}={config[key]}" for key in ("add_bos_token", "add_eos_token") if isinstance(config.get(key), bool)]
    if flags and before.is_repository_code and before.path.bare(shown.text or "") == after.path.bare(shown.text or ""):
        keys = listed(flag.partition("=")[0] for flag in flags)
        return why.format(keys), f"Give {before.class_name}.__init__ the defaults {listed(flags)}."
    return None


def _different_text(audit: Audit, pair: Comparison) -> Iterator[Finding]:
    if (found := pair.decoding()) and found.witness:
        shown = {
            id
            for ids in pair.first.program.encode(found.found.failing if found.found else ())
            if isinstance(ids, list)
            for id in ids
        }
        fix = _fix(audit)
        if found.subjects and (tokens := listed(token.text for token in audit.controls if token.id in shown)):
            fix = (
                f'Give {tokens} the same "special" flag in {TOKENIZER_FILE} and in added_tokens_decoder of '
                f"{TOKENIZER_CONFIG}."
            )
        yield DIFFERENT_TEXT(
            f"Saving and reloading changes the text that the same ids decode to{found.manner}, so a fine-tuned "
            "checkpoint prints its answers differently",
            fix=fix,
            subjects=[audit.tokenizer.class_name],
            at=_place(audit),
            witness=found.witness,
        )


def _printing(before: Tokenizer, after: Tokenizer, members: Sequence[str]) -> str:
    names = [f"{each.recipe.variable}.{member}" for member in members for each in (before, after)]
    return script([before, after], *(printing(name, name) for name in names))


def _place(audit: Audit) -> Location | None:
    return (audit.code.location if audit.tokenizer.is_repository_code else None) or audit.class_setting


def _fix(audit: Audit) -> str:
    if audit.tokenizer.is_repository_code and not (audit.tokenizer.pipeline and TOKENIZER_FILE in audit.files):
        return "Pass every setting on to super().__init__, and make save_vocabulary write all that the class reads."
    if class_required(audit):
        name = audit.tokenizer.class_name
        return (
            f"Keep {name}. Save it, correct the saved files until they give the ids from training, and publish those."
        )
    start = f"If {TOKENIZER_FILE} gives the ids from training," if TOKENIZER_FILE in audit.files else ""
    return f"{start or f'Publish a {TOKENIZER_FILE} that gives the ids from training, and'} {use_the_file(audit)}."
