"""Opens two targets, lists what changed between them, and decides whether any of it breaks."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from tokaudit.corpus import read_corpus
from tokaudit.diffing.model import Change, Diff, Difference, changes
from tokaudit.diffing.prompts import PromptSearch, decodings
from tokaudit.diffing.search import BreakSearch
from tokaudit.diffing.side import Side
from tokaudit.diffing.tables import merge_changes, score_changes, token_changes
from tokaudit.engines.engine import LoadFailure
from tokaudit.engines.loaders import Loader
from tokaudit.engines.tokenizer import Tokenizer
from tokaudit.errors import Blocked, TokauditError, UsageError
from tokaudit.masking import masked
from tokaudit.options import Options
from tokaudit.report.finding import Witness
from tokaudit.session import Session
from tokaudit.target.spec import Target, parse_target
from tokaudit.vectors.reference import reference


def compare(old: str, new: str, options: Options, session: Session, names: tuple[str, str] | None = None) -> Diff:
    """Raises Unavailable or Blocked where a side cannot be had or loaded. `names` are shown for `old` and `new`."""
    options = replace(options, corpus_content=read_corpus(options.corpus))
    targets = _targets((old, new), options)
    with ExitStack() as stack:
        try:
            opened = [stack.enter_context(session.opened(target, options)) for target in targets]
            before, after = (
                Side(name, audit, snapshot, reference(audit, name))
                for name, (audit, snapshot, *_) in zip(map(masked, names or (old, new)), opened, strict=True)
            )
            if before.is_lone_template or after.is_lone_template:
                return _of_templates(before, after)
            return _with_breaks(before, after, _listed_changes(before, after))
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


def _of_templates(old: Side, new: Side) -> Diff:
    """Where a side has no ids to compare."""
    prompts, sides = PromptSearch(old, new), {"old": old, "new": new}
    notes = list(prompts.differences())
    silent = [side for name, side in sides.items() if name not in prompts.rendering]
    gaps = [f"{side.name} has no chat template." for side in silent if not side.tokenizer.has_chat]
    return Diff(
        old=old.described,
        new=new.described,
        notes=notes,
        gaps=gaps or [f"{side.name} renders no conversation. Run `tokaudit check` on it." for side in silent],
        templates=changes(old.templates, new.templates),
        conversations=len(prompts.compared),
        templates_only=True,
    )


def _listed_changes(old: Side, new: Side) -> Diff:
    tokens = token_changes(old.tokenizer, new.tokenizer)
    # Between two formats, what only one of them can store is no change.
    formats_differ = old.tokenizer.name != new.tokenizer.name
    flags = [] if formats_differ else changes(old.flags, new.flags)
    shared = old.tokenizer.vocabulary.keys() & new.tokenizer.vocabulary.keys()
    steps = changes(old.pipeline, new.pipeline, shared_only=formats_differ)
    in_use = [(step.name, step.old, step.new) for step in steps]
    return Diff(
        old=old.described,
        new=new.described,
        added=tokens.added,
        removed=tokens.removed,
        moved=tokens.moved,
        merges=merge_changes(old, new),
        scores=score_changes(old, new),
        specials=[
            *changes(old.roles, new.roles, shared_only=formats_differ),
            *changes(old.stops, new.stops, shared_only=True),
            *(replace(change, name=f"flags of {change.name}") for change in flags if change.name in shared),
        ],
        pipeline=[
            s for s in steps if " in " not in s.name or (s.name.partition(" in ")[0], s.old, s.new) not in in_use
        ],
        templates=changes(old.templates, new.templates),
        files=sorted(change.name for change in changes(old.snapshot.hashes, new.snapshot.hashes)),
    )


def _with_breaks(old: Side, new: Side, listed: Diff) -> Diff:
    breaks: list[Difference] = []
    notes: list[Difference] = []
    gaps: list[str] = []
    prompts = PromptSearch(old, new)
    searches = [BreakSearch((old, new), old.tokenizer, new.tokenizer, listed)]
    try:
        for found in searches[0].breaks():
            breaks.append(found)  # One by one, so that they are kept if a worker then fails.
        for pair in () if breaks else _other_pairs(old, new, listed, gaps):
            searches.append(BreakSearch((old, new), *pair, listed))
            breaks += searches[-1].breaks()
            if breaks:
                break
        breaks += [] if any(each.kind == "text" for each in breaks) else _lost_ids(old, new, listed)
        notes += prompts.differences()
    except Blocked as why:
        gaps.append(str(why))
    breaks += [_role_break(change) for change in listed.specials if change.name in ("bos_token", "eos_token")]
    comparisons = [comparison for search in searches for comparison in search.comparisons]
    gaps += dict.fromkeys(comparison.gap for comparison in comparisons if comparison.gap)
    changed = {merge.file for merge in listed.merges if merge.old is not None}
    if not breaks and changed and changed.isdisjoint(list(new.merges)[:1]):
        message = f"The merges in {min(changed)} changed. No loader that ran reads that copy, but other programs do."
        notes.append(Difference("unread-copy", message))
    elif not breaks and not gaps and (listed.scores or changed):
        notes.append(
            Difference("no-effect", "Merges or scores changed, but no text was found whose ids depend on that.")
        )
    texts = len({text for comparison in comparisons for text in comparison.compared})
    return replace(listed, breaks=breaks, notes=notes, gaps=gaps, texts=texts, conversations=len(prompts.compared))


def _other_pairs(old: Side, new: Side, listed: Diff, gaps: list[str]) -> Iterator[tuple[Tokenizer, Tokenizer]]:
    """The other loaders of both sides whose file changed. Servers read files that AutoTokenizer passes over."""
    theirs = {loader.name: loader for loader in new.audit.other_loaders}
    for loader in old.audit.other_loaders:
        if (other := theirs.get(loader.name)) and any(loader.file in (None, file) for file in listed.files):
            try:
                yield _loaded(loader, old), _loaded(other, new)
            except Blocked as why:
                gaps.append(str(why))


def _loaded(loader: Loader, side: Side) -> Tokenizer:
    if isinstance(outcome := loader.outcome, LoadFailure):
        raise Blocked(f"{side.name} did not load under {loader.name}: {outcome.message}")
    return outcome


def _lost_ids(old: Side, new: Side, listed: Diff) -> Iterator[Difference]:
    """A model emits ids that no text encodes to, so those have to keep their meaning too."""
    if lost := [change.old for change in (*listed.moved, *listed.removed) if change.old is not None]:
        sides = {"old": old.tokenizer, "new": new.tokenizer}
        results = {name: each.decode([lost[:1]], may_fail=True)[0] for name, each in sides.items()}
        witness = decodings(results, Witness(ids=lost[:1]))
        yield Difference("ids", f"Id {lost[0]} no longer stands for the same token.", witness)


def _role_break(change: Change) -> Difference:
    old, new = (f"{each['token']} ({each['id']})" if each else "none" for each in (change.old, change.new))
    return Difference("role", f"The {change.name[:3].upper()} token was {old} and is {new}.")
