"""Opens two targets, lists what changed between them, and decides whether any of it breaks."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from tokaudit.commands.diff.draft import drafts
from tokaudit.commands.diff.model import Described, Diff, Difference
from tokaudit.commands.vectors.reference import reference
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.mismatch import Aspect, Mismatch
from tokaudit.compare.side import Side
from tokaudit.compare.tables import Change, changes
from tokaudit.core.errors import Blocked, TokauditError, UsageError
from tokaudit.core.masking import masked
from tokaudit.core.options import Options
from tokaudit.programs.failure import LoadFailure
from tokaudit.programs.loaders import Loader
from tokaudit.programs.probing.search import Ordinary, shrink
from tokaudit.run.session import Session
from tokaudit.source.corpus.reading import read_corpus
from tokaudit.source.target.spec import Target, parse_target

_NEW_TOKENS = Allowances(new_tokens=True)
_SHRUNK_STARTS = 4
_SEE_CHECK = "Run `tokaudit check` on it."


def compare(old: str, new: str, options: Options, session: Session, names: tuple[str, str] | None = None) -> Diff:
    """Raises Unavailable or Blocked where a side cannot be had or loaded. `names` are shown for `old` and `new`."""
    # With a selection, no loader starts before it is asked for.
    options = replace(options, corpus_content=read_corpus(options.corpus), select=("load",))
    targets, shown = _targets((old, new), options), [masked(name) for name in names or (old, new)]
    with ExitStack() as stack:
        try:
            audits = [stack.enter_context(session.opened(target, options)).audit for target in targets]
            rows = zip(audits, shown, ("old", "new"), strict=True)
            first, second = (Side(audit, reference(audit, name), label) for audit, name, label in rows)
            comparison = Comparison(first, second, _NEW_TOKENS)
            diff = Diff(
                old=_described(first, shown[0]),
                new=_described(second, shown[1]),
                templates=changes(first.templates, second.templates),
            )
            if first.is_lone_template or second.is_lone_template:
                diff = _of_templates(comparison, diff)
            elif not options.deep and _differ_only_in_templates(first, second):
                diff = _with_prompts(comparison, diff)
            else:
                diff = _with_breaks(comparison, _with_tables(comparison, diff))
            breaks, notes = ([_without_row(each, first) for each in found] for found in (diff.breaks, diff.notes))
            return replace(diff, breaks=breaks, notes=notes)
        except TokauditError as error:  # Raised through `opened`, it would end the session's launcher too.
            refusal = error
    raise refusal


def _targets(names: tuple[str, str], options: Options) -> list[Target]:
    """`--revision` is for each Hub target that names none itself."""
    targets = [parse_target(name, replace(options, revision=None)) for name in names]
    unpinned = [bool(target.repo_id) and target.revision is None for target in targets]
    if options.revision is not None and not any(unpinned):
        raise UsageError(
            "--revision is for a Hub target without a revision of its own, and neither is one. Leave it out."
        )
    return [
        parse_target(name, options) if free else each for name, each, free in zip(names, targets, unpinned, strict=True)
    ]


def _described(side: Side, name: str) -> Described:
    program, revision = side.program, side.audit.snapshot.revision
    rows = side.audit.rows.count if side.audit.rows else None
    return Described(name, revision, program.path.name, program.class_name, len(program.vocabulary), rows)


def _without_row(difference: Difference, side: Side) -> Difference:
    quotes = side.audit.row_quotes
    if not (difference.witness and (row := quotes.source(difference.witness))):
        return difference
    arguments = {key: value for key, value in difference.arguments.items() if isinstance(value, bool)}
    message = f"{difference.message} It shows on {row.place}."
    return Difference(difference.kind, message, quotes.witness(difference.witness, row), arguments)


def _of_templates(comparison: Comparison, diff: Diff) -> Diff:
    """Where a side has no ids to compare."""
    sides = {diff.old.target: comparison.first, diff.new.target: comparison.second}
    if lacking := [name for name, side in sides.items() if not side.program.has_chat]:
        return replace(diff, gaps=[f"{name} has no chat template." for name in lacking], templates_only=True)
    notes, prompts = list(_prompt_notes(comparison)), comparison.prompts
    silent = [name for name, side in sides.items() if side.label not in prompts.rendering]
    gaps = [f"{name} renders no conversation. {_SEE_CHECK}" for name in silent]
    return replace(diff, notes=notes, gaps=gaps, conversations=len(prompts.compared), templates_only=True)


def _differ_only_in_templates(old: Side, new: Side) -> bool:
    """One class on the same files gives the same ids, so no text needs to be tried."""

    def rest(side: Side) -> dict[str, object]:
        files, hashes = side.audit.files, side.audit.snapshot.hashes
        holders = {each.location.file for each in side.audit.declared.templates}
        kept = {name: files.json(name) | {"chat_template": None} for name in holders if name.endswith(".json")}
        return {name: kept.get(name, digest) for name, digest in hashes.items() if name in kept or name not in holders}

    kinds = {(side.program.class_name, side.release, side.program.is_repository_code) for side in (old, new)}
    is_built_in = len(kinds) == 1 and not old.program.is_repository_code
    return is_built_in and old.templates != new.templates and rest(old) == rest(new)


def _with_prompts(comparison: Comparison, diff: Diff) -> Diff:
    hashes = (side.audit.snapshot.hashes for side in comparison.sides)
    diff = replace(diff, files=sorted(each.name for each in changes(*hashes)), draft=drafts(comparison))
    try:
        return replace(diff, notes=list(_prompt_notes(comparison)), conversations=len(comparison.prompts.compared))
    except Blocked as why:
        return replace(diff, gaps=[f"{why} {_SEE_CHECK}"])


def _with_tables(comparison: Comparison, diff: Diff) -> Diff:
    (old, new), tokens, texts = comparison.sides, comparison.tokens, comparison.texts
    formats_differ = old.format != new.format
    flags = [] if formats_differ else changes(old.flags, new.flags)
    shared = old.program.vocabulary.keys() & new.program.vocabulary.keys()
    in_use = [(step.name, step.old, step.new) for step in texts.steps]
    return replace(
        diff,
        added=list(tokens.added),
        removed=list(tokens.removed),
        moved=list(tokens.moved),
        merges=texts.merges,
        scores=texts.scores,
        specials=[
            *changes(old.roles, new.roles, shared_only=formats_differ),
            *changes(old.stops, new.stops, shared_only=True),
            *(replace(change, name=f"flags of {change.name}") for change in flags if change.name in shared),
        ],
        pipeline=[
            step
            for step in texts.steps
            if " in " not in step.name or (step.name.partition(" in ")[0], step.old, step.new) not in in_use
        ],
        files=texts.files,
    )


def _with_breaks(main: Comparison, diff: Diff) -> Diff:
    breaks: list[Difference] = []
    notes: list[Difference] = []
    gaps: list[str] = []
    compared = [main]
    try:
        _add_breaks(main, "", breaks, notes)
        for other in () if breaks else _other_loaders(main, gaps):
            compared.append(other)
            _add_breaks(other, f" under {other.first.program.name}", breaks, notes)
            if breaks:
                break
        if not any(each.kind == "text" for each in breaks) and (lost := main.vocabulary()):
            id = main.first.program.vocabulary[lost.subjects[0]]
            breaks.append(Difference("ids", f"Id {id} no longer stands for the same token.", main.show_decoded([id])))
        notes += _prompt_notes(main)
        diff = replace(diff, draft=drafts(main))
    except Blocked as why:
        gaps.append(f"{why} {_SEE_CHECK}")
    breaks += [_role_break(change) for change in diff.specials if change.name in ("bos_token", "eos_token")]
    gaps += dict.fromkeys(f"{gap} {_SEE_CHECK}" for each in compared if (gap := each.bare.gap or each.framed.gap))
    notes += [] if breaks else _without_effect(main, diff, is_complete=not gaps)
    texts = len({text for each in compared for text in each.bare.compared})
    return replace(diff, breaks=breaks, notes=notes, gaps=gaps, texts=texts, conversations=len(main.prompts.compared))


def _add_breaks(comparison: Comparison, under: str, breaks: list[Difference], notes: list[Difference]) -> None:
    """One by one, so that they are kept if a worker then fails."""
    comparison.require_running()
    if cut := comparison.ids() or comparison.failures():
        breaks += _text_breaks(comparison, cut, under)
    if framed := comparison.framing():
        message = f"The ids added around {framed.framed}, such as BOS and EOS, changed{under}."
        breaks.append(Difference("framing", message, framed.witness))
    if decoded := comparison.decoding():
        how = " id by id" if decoded.aspect is Aspect.STREAM else ""
        if decoded.keeper is comparison.first:
            breaks.append(Difference("decoding", f"A text no longer decodes{how} to itself{under}.", decoded.witness))
        elif not any(each.kind == "decoding" for each in notes):
            notes.append(Difference("decoding", f"The same ids decode{how} to other text{under}.", decoded.witness))


def _text_breaks(comparison: Comparison, cut: Mismatch, under: str) -> Iterator[Difference]:
    """The shortest text of any sort, and an ordinary one where that is blank or unusual."""
    assert cut.found
    fails = comparison.bare.changed
    starts = [text for text in sorted(cut.found.failing, key=len)[:_SHRUNK_STARTS] if fails([text])[0]]
    shortest = min((shrink(text, fails) for text in starts), key=lambda t: (len(t), not t.isalnum()), default=None)
    witness = cut.witness if shortest is None else comparison.show(shortest)
    yield Difference("text", f"A text encodes differently{under}.", witness)
    if shortest and not (shortest.strip() and Ordinary(())(shortest.strip())) and cut.found.ordinary:
        yield Difference("ordinary-text", f"So does ordinary text{under}.", cut.witness)


def _prompt_notes(comparison: Comparison) -> Iterator[Difference]:
    found = comparison.prompts.mismatch() or comparison.prompts.changed_refusal()
    if not (found and found.witness and found.chat):
        return
    which = "".join(f" by {name}" for name in found.subjects)
    if found.witness.results:
        how = "gets other ids from apply_chat_template, so chat prompts change"
    elif len(found.witness.errors) > 1:
        how = f"is refused with another error{which}"
    else:
        how = f"is rendered differently{which}, so chat prompts change"
    arguments = {key: value for key, value in found.chat.conversation.items() if key != "messages"}
    yield Difference("prompt", f"A conversation {how}.", replace(found.witness, keywords={}), arguments)


def _without_effect(comparison: Comparison, diff: Diff, is_complete: bool) -> Iterator[Difference]:
    changed = {merge.file for merge in diff.merges if merge.old is not None}
    if changed and changed.isdisjoint(list(comparison.second.merges)[:1]):
        message = f"The merges in {min(changed)} changed. No loader that ran reads that copy, but other programs do."
        yield Difference("unread-copy", message)
    elif is_complete and (diff.scores or changed):
        yield Difference("no-effect", "Merges or scores changed, but no text was found whose ids depend on that.")


def _other_loaders(main: Comparison, gaps: list[str]) -> Iterator[Comparison]:
    """The other loaders of both sides whose file changed. Servers read files that AutoTokenizer passes over."""
    old, new = main.sides
    theirs = {loader.name: loader for loader in new.audit.other_loaders}
    for loader in old.audit.other_loaders:
        if (other := theirs.get(loader.name)) and any(loader.file in (None, file) for file in main.texts.files):
            try:
                yield Comparison(_loaded(loader, old), _loaded(other, new), _NEW_TOKENS)
            except Blocked as why:
                gaps.append(str(why))


def _loaded(loader: Loader, side: Side) -> Side:
    if isinstance(outcome := loader.outcome, LoadFailure):
        raise Blocked(f"The {side.name} tokenizer did not load under {loader.name}: {outcome.message}")
    return replace(side, program=outcome)


def _role_break(change: Change) -> Difference:
    old, new = (f"{each['token']} ({each['id']})" if each else "none" for each in (change.old, change.new))
    return Difference("role", f"The {change.name[:3].upper()} token was {old} and is {new}.")
