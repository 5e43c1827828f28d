"""Where two checks can see one cause, one keeps quiet, but only in an audit where the other reports it."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from tokaudit import Audit, Blocked, LoadFailure, Tokenizer
from tokaudit.compare.loaders import with_loader


def parity_shows(audit: Audit, files: Collection[str], moved: Collection[str]) -> bool:
    """Whether `loader-parity` reports all these tokens as moved in one of these files, with a witness."""
    if not (audit.options.selects("loader-parity/moved-ids") and audit.loaded):
        return False
    pairs = (with_loader(audit, other) for other in audit.others.values() if other.file in files)
    found = (each.vocabulary(change.token for change in each.tokens.moved) for each in pairs)
    return any(each and each.witness and {*moved} <= {*each.subjects} for each in found)


def departs_from_files(audit: Audit, texts: Sequence[str]) -> bool:
    """Whether the class encodes one of these otherwise than tokenizer.json does, or the model file without one."""
    libraries = []
    for loader in audit.other_loaders:
        with suppress(Blocked):  # Unlike `audit.others`, this leaves the asking check free to pass.
            if isinstance(other := loader.outcome, Tokenizer) and other.is_native and not other.traits.is_conversion:
                libraries.append(other)
    references = [other for other in libraries if other.traits.is_reference]
    return any(any(with_loader(audit, other).bare.differs(texts)) for other in references or libraries)


def load_names(audit: Audit, file: str, tokens: Collection[str]) -> bool:
    """Whether `load` quotes a library that refuses this file for all these tokens."""
    if audit.options.static or not audit.options.selects("load/file-rejected") or audit.files.problems:
        return False
    outcomes = (loader.outcome for loader in audit.other_loaders if loader.file == file)
    return any(isinstance(why, LoadFailure) and all(f"`{t}`" in why.message for t in tokens) for why in outcomes)
