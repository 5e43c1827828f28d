"""What every path and runtime of a target makes of one text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tokaudit.commands.vectors.reference import require_tokenizer
from tokaudit.core.errors import Blocked, Skip
from tokaudit.core.finding import Witness
from tokaudit.core.options import Options
from tokaudit.facts.audit import Audit
from tokaudit.programs.failure import Failure, LoadFailure
from tokaudit.programs.paths import EncodePath
from tokaudit.programs.probing.witnesses import show
from tokaudit.programs.runtime_names import named_runtimes
from tokaudit.programs.trust import Confirm
from tokaudit.run.runner import Progress
from tokaudit.run.session import Session
from tokaudit.source.target.spec import parse_target

if TYPE_CHECKING:
    from tokaudit.programs.inference import RequestedRuntime


@dataclass(frozen=True)
class Encoded:
    witness: Witness
    missing: Mapping[str, str]
    """For each loader that could not run, why."""
    agree: bool
    """Whether the paths that take plain text give the same pieces, BOS and EOS aside."""


def encode(
    target: str, text: str, options: Options, *, confirm: Confirm | None = None, progress: Progress | None = None
) -> Encoded:
    named_runtimes(options.runtime)  # A wrong name is refused before the wait.
    with Session(progress, confirm) as session, session.opened(parse_target(target, options), options) as (audit, *_):
        require_tokenizer(audit, target)
        paths, missing = _paths(audit)
        witness = show(text, *paths)
        plain = [path for path in paths if not path.takes_conversations]
        bare = show(text, *(path.bare for path in plain))
        agree = _agree(audit, plain, witness, bare)
        for requested in audit.runtimes:
            name = requested.declaration.name
            label = f"{name} server" if name in witness.results else name
            try:
                ids = _in_runtime(requested, text)
            except (Blocked, Skip) as why:
                missing |= {label: str(why)} if requested.is_named or isinstance(why, Blocked) else {}
                continue
            agree = agree and ids in bare.results.values()
            if isinstance(ids, Failure):
                witness = replace(witness, errors={**witness.errors, label: str(ids)})
            else:
                pieces = {**witness.pieces, label: list(map(plain[0].tokenizer.spelling, ids))} if plain else {}
                witness = replace(witness, results={**witness.results, label: ids}, pieces=pieces)
        return Encoded(witness, missing, agree)


def _paths(audit: Audit) -> tuple[list[EncodePath], dict[str, str]]:
    """Those of every loader, and the reason for each loader that could not run."""
    paths: list[EncodePath] = []
    missing = {}
    for loader in (None, *audit.other_loaders):  # Merely asking for the main one may be blocked.
        try:
            outcome = (loader or audit.loader).outcome
        except Blocked as why:
            outcome = LoadFailure(str(why))
        if isinstance(outcome, LoadFailure):
            missing[loader.name if loader else audit.library or "transformers"] = outcome.message
        else:
            paths += outcome.paths.values()
    return paths, missing


def _agree(audit: Audit, paths: Sequence[EncodePath], framed: Witness, bare: Witness) -> bool:
    """transformers' own paths must give the same ids. Other loaders need only the same pieces, without BOS and EOS."""
    own = [path for path in paths if path.tokenizer is audit.loaded and not audit.library]
    ids = {str(framed.results.get(path.name)) for path in own}
    pieces = {str(bare.pieces.get(path.name, bare.results.get(path.name))) for path in paths}
    return len(ids) <= 1 and len(pieces) <= 1 and not bare.errors


def _in_runtime(requested: "RequestedRuntime", text: str) -> list[int] | Failure:
    """Without BOS and EOS, which some runtimes leave to their caller."""
    with requested.running() as runtime:
        if not runtime.file:
            raise Skip(f"{runtime.name} reads only the chat template here, and no vocabulary.")
        return runtime.load_failure or runtime.encode([text])[0]
