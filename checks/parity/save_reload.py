import re
from collections.abc import Iterator, Sequence
from itertools import compress
from textwrap import indent

from tokaudit import (
    Audit,
    Blocked,
    EncodePath,
    Finding,
    Kind,
    LoadFailure,
    Location,
    Need,
    Severity,
    Tokenizer,
    Witness,
    answered,
    check,
    counted,
    listed,
    printing,
    script,
    show,
    show_decoded,
)

from ..ids.config_ids import is_made_up
from ..serving.infilling import without_infilling
from .comparison import OWN_PROMPT, Comparison
from .overlap import departs_from_files
from .plain_class import CONFIG, FILE, LAST_OF_4, is_transformers_5, must_stay, plain_class_edits, use_the_file

HARM = "so a fine-tuned checkpoint feeds its model other ids than it was trained on"
MOST_TEXTS = 400
MADE_UP = "token-ids/unknown-special-token"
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
    "A role such as `eos_token`, or the length limit, changes in a save, so a checkpoint behaves differently.",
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
    pair = Comparison(before, after)
    yield from _moved_ids(audit, pair)
    yield from _settings(audit, after)
    yield from _prompt(audit, after)
    audit.require_steady_ids()
    yield from _different_ids(audit, pair)
    if before.vocabulary == after.vocabulary:
        yield from _different_text(audit, after)


def _failure(audit: Audit, failure: LoadFailure) -> Finding:
    if failure.message.startswith("PermissionError"):
        raise Blocked(f"Saving needs something that a confined worker may not do: {failure.message}")
    attempt = indent(audit.reloader.recipe.setup, "    ")
    fix = f"Mend or delete the entry of {CONFIG} that the error names."
    if audit.tokenizer.is_repository_code:
        fix = "Make save_vocabulary write every file that the class reads, and keep its arguments plain JSON values."
    elif audit.files.get(CONFIG, "fast_tokenizer_files"):
        fix = f'Publish the file in use as {FILE}, and delete "fast_tokenizer_files": a save writes only {FILE}.'
    return RELOAD_FAILS(
        f"{audit.tokenizer.class_name} cannot be saved and loaded again, so a fine-tuned checkpoint has no working "
        f"tokenizer: {failure.message}",
        fix=f"{fix} {audit.release_advice(failure.message)}".strip(),
        severity=Severity.WARNING if failure.message.startswith("NotImplementedError") else Severity.ERROR,
        subjects=[audit.tokenizer.class_name],
        at=Location(*failure.frames[-1]) if failure.frames else _place(audit),
        script=f"try:\n{attempt}\nexcept Exception as error:\n    print(repr(error))",
    )


def _moved_ids(audit: Audit, pair: Comparison) -> Iterator[Finding]:
    ours, theirs = pair.first.vocabulary, pair.second.vocabulary
    if ours != theirs and (moved := [piece for piece, id in ours.items() if theirs.get(piece) != id]):
        changes = (f"{piece} ({ours[piece]} to {theirs.get(piece, 'none')})" for piece in moved)
        is_minor = _made_up(audit).issuperset(moved) and _keeps_real_text(audit, pair)
        harm = "which no vocabulary file has, though real text keeps its ids" if is_minor else HARM
        yield MOVED_IDS(
            f"Saving and reloading changes the id of {counted(len(moved), 'token')}, {harm}: {listed(changes)}",
            fix=_list_them(audit) if is_minor else _fix(audit),
            severity=Severity.WARNING if is_minor else Severity.ERROR,
            same_as=[MADE_UP] if is_minor else [],
            subjects=moved,
            at=audit.declared.locate(moved[0]) or _place(audit),
            script=_printing(pair.first, pair.second, [f"get_vocab().get({moved[0]!r})"]),
        )


def _made_up(audit: Audit) -> set[str]:
    """The special tokens whose ids transformers makes up on each load."""
    if audit.tokenizer.is_repository_code:  # The class may define tokens itself.
        return set()
    declared = audit.declared
    named = [*map(dict.values, declared.special.values()), *declared.listed_special.values()]
    named.append(tuple(token.text for token in audit.tokenizer.roles.values()))
    return {text for texts in named for text in texts if text and is_made_up(audit, text)}


def _keeps_real_text(audit: Audit, pair: Comparison) -> bool:
    """By id and with BOS and EOS, since a token that no text spells may still frame every text, or part its words."""
    own = [f"{piece} {piece}" for piece in _spread(audit, list(audit.declared.base))]
    texts = [*filter(audit.is_ordinary, [*_spread(audit, audit.corpus()), *own]), *audit.plain_prompts]
    results = zip(*(each.path.encode(texts, may_fail=True) for each in (pair.first, pair.second)), strict=True)
    kept = [old == new for old, new in results if isinstance(old, list)]
    return bool(kept) and all(kept)


def _list_them(audit: Audit) -> str:
    return f"List each special token in {audit.declared.base_file} with its id from training, or stop naming it."


def _settings(audit: Audit, after: Tokenizer) -> Iterator[Finding]:
    def facts(tokenizer: Tokenizer) -> dict[str, object]:
        roles = {role: token.text for role, token in tokenizer.roles.items()}
        return {**roles, "model_max_length": tokenizer.settings.get("model_max_length")}

    old, new = facts(audit.tokenizer), facts(after)
    if keys := sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
        changes = listed(f"{key} from {old.get(key)} to {new.get(key)}" for key in keys)
        yield DIFFERENT_SETTINGS(
            f"Saving and reloading changes {changes}, so a fine-tuned checkpoint does not behave like the original",
            fix=_fix(audit),
            subjects=keys,
            at=audit.files.locate(CONFIG, keys[0]) if CONFIG in audit.files else None,
            script=_printing(audit.tokenizer, after, keys),
        )


def _prompt(audit: Audit, after: Tokenizer) -> Iterator[Finding]:
    before = audit.tokenizer
    if not before.has_chat:
        return
    for chat, old, new in zip(
        audit.plain_chats, *(t.render(audit.plain_chats, may_fail=True) for t in (before, after)), strict=True
    ):
        # A template that prints the time differs from itself.
        if isinstance(old, str) and re.sub(r"\d", "", old) != re.sub(r"\d", "", str(new)):
            paths = (EncodePath(name, each, "chat") for name, each in (("original", before), ("reloaded", after)))
            yield DIFFERENT_PROMPT(
                f"Saving and reloading changes or loses the chat template's prompt, {HARM}",
                fix=_fix(audit),
                subjects=["chat_template"],
                at=_place(audit),
                witness=show(chat, *paths),
            )
            return


def _different_ids(audit: Audit, pair: Comparison) -> Iterator[Finding]:
    before, after = pair.first, pair.second
    same_table = before.vocabulary == after.vocabulary

    def witness(text: str, bare: bool = True) -> Witness:
        paths = (before.path.using("original"), after.path.using("reloaded"))
        return show(text, *(path.bare if bare else path for path in paths))

    texts = without_infilling(audit, [*_spread(audit, audit.texts), *_spread(audit, audit.around_sample)])
    found = audit.find(pair.differs, texts if same_table else texts + pair.unmatched_texts)
    prompts = list(compress(audit.plain_prompts, pair.differs(audit.plain_prompts)))
    framed = answered(["Hello"], before.path.encode(["Hello"]), after.path.encode(["Hello"]))
    severity = Severity.ERROR
    if prompts:
        # A marker and the word after it make a shorter witness that is still the template's own text.
        markers = [re.escape(token.text) for token in audit.controls if token.text in prompts[0]]
        headers = re.findall(rf"(?:{'|'.join(markers) or '(?!)'})\s*\w+", prompts[0])
        where, shown = OWN_PROMPT, witness(next(compress(headers, pair.differs(headers)), prompts[0]))
    elif found and found.ordinary:
        where, shown = "ordinary text", witness(found.text)
    elif any(len(old) != len(new) or (same_table and old != new) for _, old, new in framed):
        where, shown = "the tokens that are added around every text", witness("Hello", bare=False)
    elif found:
        severity, shown = Severity.WARNING, witness(found.text)
        where = "text with outer spaces, added tokens or unusual characters"
    else:
        return
    steps = [step for step in ("normalizer", "pre_tokenizer") if before.pipeline.get(step) != after.pipeline.get(step)]
    why, fix = _unsaved(audit, after, shown) or (
        f"{after.class_name} comes back with another {listed(steps)}" if steps else "",
        _fix(audit),
    )
    # A step that a class makes up shows on a plain word as well, where a library that lacks the markers can judge it.
    probes = [shown.text or "", *(["Hello"] if steps else [])]
    is_repeat = bool(before.pipeline) and departs_from_files(audit, probes)
    can_swap = steps and severity is Severity.ERROR and FILE in audit.files and not is_repeat
    same_as = ["loader-parity/different-ids"] if is_repeat else []
    if severity is Severity.WARNING and not steps and (shown.text or "").strip() in _made_up(audit):
        where, why, fix = "text that spells a special token", "no vocabulary file has that token", _list_them(audit)
        same_as.append(MADE_UP)
    yield DIFFERENT_IDS(
        f"Saving and reloading changes the ids of {where}, {HARM}" + (f": {why}" if why else ""),
        fix=fix,
        severity=severity,
        subjects=[before.class_name],
        at=_place(audit),
        witness=shown,
        edits=plain_class_edits(audit) if can_swap else (),
        same_as=same_as,
    )


def _unsaved(audit: Audit, after: Tokenizer, shown: Witness) -> tuple[str, str] | None:
    """The cause and its fix, where transformers 5 leaves a setting out of the config that it saves."""
    before, config = audit.tokenizer, audit.files.json(CONFIG)
    if not is_transformers_5(audit):
        return None
    why = f"transformers 5 leaves {{}} out of the saved {CONFIG}, and {LAST_OF_4} does not"
    schemes = [step.get("prepend_scheme") for each in (before, after) for step in each.steps("pre_tokenizer")]
    if config.get("legacy") and schemes == ["always", "first"]:
        return why.format('"legacy": true'), _fix(audit)
    flags = [f"{key}={config[key]}" for key in ("add_bos_token", "add_eos_token") if isinstance(config.get(key), bool)]
    if flags and before.is_repository_code and before.path.bare(shown.text or "") == after.path.bare(shown.text or ""):
        keys = listed(flag.partition("=")[0] for flag in flags)
        return why.format(keys), f"Give {before.class_name}.__init__ the defaults {listed(flags)}."
    return None


def _different_text(audit: Audit, after: Tokenizer) -> Iterator[Finding]:
    before = audit.tokenizer
    texts = [*_spread(audit, audit.corpus()), *(f"a{token.text}b" for token in audit.controls[:MOST_TEXTS])]
    rows = [ids for _, ids in answered(texts, before.path.bare.encode(texts))]
    for keywords in ({}, {"skip_special_tokens": True}):
        decoded = answered(rows, *(each.decode(rows, may_fail=True, **keywords) for each in (before, after)))
        if failing := [ids for ids, old, new in decoded if old != new]:
            fix = _fix(audit)
            shown = {id for ids in failing for id in ids}
            if keywords and (tokens := listed(token.text for token in audit.controls if token.id in shown)):
                fix = f'Give {tokens} the same "special" flag in {FILE} and in added_tokens_decoder of {CONFIG}.'
            yield DIFFERENT_TEXT(
                "Saving and reloading changes the text that the same ids decode to, so a fine-tuned checkpoint "
                "prints its answers differently",
                fix=fix,
                subjects=[before.class_name],
                at=_place(audit),
                witness=show_decoded(min(failing, key=len), before, after, **keywords),
            )
            return


def _spread(audit: Audit, texts: Sequence[str]) -> Sequence[str]:
    # An odd step, so that texts which come in fours are sampled in each of their shapes.
    return texts if audit.options.deep else texts[:: len(texts) // MOST_TEXTS | 1]


def _printing(before: Tokenizer, after: Tokenizer, members: Sequence[str]) -> str:
    names = [f"{each.recipe.variable}.{member}" for member in members for each in (before, after)]
    return script([before, after], *(printing(name, name) for name in names))


def _place(audit: Audit) -> Location | None:
    return (audit.code.location if audit.tokenizer.is_repository_code else None) or audit.class_setting


def _fix(audit: Audit) -> str:
    if audit.tokenizer.is_repository_code and not (audit.tokenizer.pipeline and FILE in audit.files):
        return "Pass every setting on to super().__init__, and make save_vocabulary write all that the class reads."
    if must_stay(audit):
        name = audit.tokenizer.class_name
        return (
            f"Keep {name}. Save it, correct the saved files until they give the ids from training, and publish those."
        )
    start = f"If {FILE} gives the ids from training," if FILE in audit.files else ""
    return f"{start or f'Publish a {FILE} that gives the ids from training, and'} {use_the_file(audit)}."
