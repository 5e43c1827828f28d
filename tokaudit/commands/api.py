"""`audit` and `diff` for Python callers, and the run that `audit` shares with `tokaudit check`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from tokaudit.catalog.registry import Check, Need
from tokaudit.catalog.selection import checks_for
from tokaudit.commands.live import Auditable, LiveTargets, live_targets
from tokaudit.core.errors import TokauditError, UsageError
from tokaudit.core.options import NAMES, Options
from tokaudit.core.wording import listed
from tokaudit.programs.launcher import Launcher
from tokaudit.programs.trust import Confirm
from tokaudit.report.model import AuditResult, Report
from tokaudit.run.auditor import Cache, audit_named
from tokaudit.run.gate.config import Config, configured
from tokaudit.run.gate.judge import Gate
from tokaudit.run.runner import Progress
from tokaudit.run.session import Session
from tokaudit.source.corpus.reading import Corpus, audited_corpus
from tokaudit.source.snapshot.template import given_template, may_be_lone
from tokaudit.source.target.spec import parse_target

if TYPE_CHECKING:
    from tokaudit.commands.diff.model import Diff

_DIFF_OPTIONS = (
    *("revision", "subfolder", "offline", "follow_symlinks", "base", "seed", "deep", "corpus"),
    *("trust_remote_code", "no_remote_code", "timeout"),
)


def audit(target: Auditable, *more: Auditable, **options: Any) -> Report:
    """Audit a Hub id, a folder, or a loaded tokenizer or processor of transformers as it would be saved.

    The keywords are the options of `tokaudit check`, such as `vocab_size=32000`. `base` may be loaded too.
    A target that cannot be had is an audit with the verdict `unavailable`. A wrong option raises UsageError.
    No config is read unless `config` names one. `str(report)` is the text report, and a notebook shows the HTML one.
    """
    from tokaudit.commands.printable import PrintableReport

    with live_targets() as live:
        given = _given(options, NAMES, live)
        targets = [live.target(each) for each in (target, *more)]
        if live and given.get("dask"):
            raise UsageError("A cluster cannot read a tokenizer in this process's memory. Leave out dask, or save it.")
        chosen, config = configured(given, targets=targets)
        report = run(targets, chosen, config, shown=live.shown)
    return PrintableReport(report.audits, report.notices, chosen.fail_on)


def diff(old: Auditable, new: Auditable, **options: Any) -> "Diff":
    """Say whether `new` can take the place of `old`. Each is what `audit` takes, and `str(result)` is the text report.

    The keywords are the options of `tokaudit diff`, such as `deep=True`. A wrong one raises UsageError, and a side
    that cannot be had or loaded raises TokauditError.
    """
    from tokaudit.commands.diff.compare import compare
    from tokaudit.commands.printable import PrintableDiff

    with live_targets() as live:
        chosen = Options(**_given(options, _DIFF_OPTIONS, live))
        before, after = live.target(old), live.target(new)
        with Session() as session:
            result = compare(before, after, chosen, session, (live.named(before), live.named(after)))
    return PrintableDiff(**vars(result))


def _given(options: Mapping[str, Any], names: Sequence[str], live: LiveTargets) -> dict[str, Any]:
    if unknown := sorted(options.keys() - set(names)):
        raise UsageError(f"There is no option named {unknown[0]}. Choose from: {', '.join(names)}.")
    for field in fields(Options):
        # The string "false", as from an environment variable, is true, and would let code run unconfined.
        if isinstance(field.default, bool) and not isinstance(value := options.get(field.name, False), bool):
            raise UsageError(f"{field.name} takes True or False, not {value!r}.")
    given = {name: value for name, value in options.items() if value is not None}
    return given | {"base": live.target(given["base"], "base_tokenizer")} if "base" in given else given


def run(
    targets: Sequence[str],
    options: Options,
    config: Config | None = None,
    *,
    progress: Progress | None = None,
    confirm: Confirm | None = None,
    done: Callable[[str], None] = lambda target: None,
    shown: Callable[[AuditResult], AuditResult] = lambda result: result,
    launcher: Launcher | None = None,
) -> Report:
    """`options` and `config` are what `configured` returns. `done` hears of each finished target of several.

    `shown` renames each result before the gate, since a baseline knows a target by its name.
    `launcher` is one that the caller has started early.
    """
    is_fleet = len(targets) != 1 or options.dask
    if launcher and (is_fleet or options.static):
        launcher.close()
    with Session(progress, confirm, launcher) as session:
        # The import of transformers is most of a template's audit, so it runs during that of the checks.
        with suppress(TokauditError):
            if not is_fleet and may_be_lone(parse_target(targets[0], options)):
                session.warm_up(options, lone_template=True)
        checks = checks_for(options)
        gate = Gate(options, config or Config())
        # Read once and now: a pipe cannot be read again, and a wrong file should cost no wait.
        corpus = audited_corpus(options, progress)
        options = replace(options, corpus_content=corpus, template_content=given_template(options))
        if is_fleet:
            from tokaudit.run.fleet.dispatch import audit_fleet

            audits = [each for own in audit_fleet(targets, options, done, progress, confirm) for each in own]
        else:
            audits = audit_named(session, targets[0], options, cache=_cache(session, targets[0], options))
    report = gate.judge(list(map(shown, audits)))
    return replace(report, notices=(*report.notices, _corpus_notice(corpus, checks, report))) if corpus.rows else report


def _cache(session: Session, target: str, options: Options) -> Cache | None:
    if options.static:  # Reading the files alone is as fast as making a key of them.
        return None
    from tokaudit.run.fleet.cache import cache_for

    with suppress(TokauditError):  # Most audits find nothing stored, and wait longest for these imports.
        session.warm_up(options, may_be_lone(parse_target(target, options)))
    return cache_for(options)


def _corpus_notice(corpus: Corpus, checks: Sequence[Check], report: Report) -> str:
    """That rows were read must not be taken to mean that they were checked."""
    readers = [check.id for check in checks if Need.CORPUS in check.needs]
    if any(each.id in readers and each.ran for audit in report.audits for each in audit.checks):
        return corpus.notice
    return f"{corpus.notice} They were not checked row by row, since {listed(readers)} did not run to its end."
