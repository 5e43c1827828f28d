"""What the commands do, as functions."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from tokaudit.auditing.runner import Progress
from tokaudit.auditing.witnesses import show
from tokaudit.auditor import Auditor
from tokaudit.engines.engine import LoadFailure
from tokaudit.engines.paths import EncodePath
from tokaudit.engines.trust import Confirm
from tokaudit.errors import Blocked, UsageError
from tokaudit.options import Options
from tokaudit.report.finding import Witness
from tokaudit.report.model import Report
from tokaudit.target.spec import parse_target


def audit(target: str | os.PathLike[str], *more: str | os.PathLike[str], **options: Any) -> Report:
    """Audit a Hub id or a folder. The keywords are the options of `tokaudit check`, such as `vocab_size=32000`.

    A target that cannot be had is an audit with the verdict `unavailable`. A wrong option raises UsageError.
    """
    known = [field.name for field in fields(Options)]
    if unknown := sorted(options.keys() - set(known)):
        raise UsageError(f"There is no option named {unknown[0]}. Choose from: {', '.join(known)}.")
    for field in fields(Options):
        # The string "false", as from an environment variable, is true, and would let code run unconfined.
        if isinstance(field.default, bool) and not isinstance(value := options.get(field.name, False), bool):
            raise UsageError(f"{field.name} takes True or False, not {value!r}.")
    return run([os.fspath(each) for each in (target, *more)], Options(**options))


def run(
    targets: Sequence[str], options: Options, *, progress: Progress | None = None, confirm: Confirm | None = None
) -> Report:
    with Auditor(progress, confirm) as auditor:
        return Report(tuple(auditor.audit(target, options) for target in targets))


@dataclass(frozen=True)
class Encoded:
    witness: Witness
    missing: Mapping[str, str]
    """For each loader that could not run, why."""
    agree: bool
    """Whether the paths that take plain text give the same pieces, BOS and EOS aside."""


def encode(target: str, text: str, options: Options, *, confirm: Confirm | None = None) -> Encoded:
    with Auditor(confirm=confirm) as auditor, auditor.opened(parse_target(target, options), options) as (view, *_):
        paths: list[EncodePath] = []
        missing: dict[str, str] = {}
        for loader in (None, *view.other_loaders):
            try:
                outcome = (loader or view.loader).outcome
            except Blocked as why:
                outcome = LoadFailure(str(why))
            if isinstance(outcome, LoadFailure):
                missing[loader.name if loader else "transformers"] = outcome.message
            else:
                paths += outcome.paths.values()
        witness = show(text, *paths)
        plain = [path for path in paths if not path.takes_conversations]
        own = {str(witness.results.get(path.name)) for path in plain if path.tokenizer.name == "transformers"}
        bare = show(text, *(path.bare for path in plain))
        across = {str(bare.pieces.get(path.name, bare.results.get(path.name))) for path in plain}
        return Encoded(witness, missing, len(own) <= 1 and len(across) <= 1 and not bare.errors)
