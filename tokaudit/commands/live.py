"""A tokenizer object in the caller's memory is audited as it would be saved, in a temporary folder."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from tokaudit.core.errors import TokauditError, UsageError
from tokaudit.core.finding import Finding
from tokaudit.core.tempdirs import private_root
from tokaudit.report.model import AuditResult, each_finding


class LiveTokenizer(Protocol):
    """A tokenizer or a processor of transformers."""

    def save_pretrained(self, save_directory: str, /) -> object: ...


Auditable = str | os.PathLike[str] | LiveTokenizer


@dataclass(frozen=True)
class _Saved:
    folder: str
    name: str
    variable: str
    """What snippets call the object."""


class LiveTargets:
    """Saves objects, and then keeps their folders, which are soon gone, out of all that the caller reads."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._saved: list[_Saved] = []

    def __bool__(self) -> bool:
        return bool(self._saved)

    def target(self, given: Auditable, variable: str = "tokenizer") -> str:
        """The target as the command would take it. Raises UsageError for what is no path and no tokenizer."""
        if isinstance(given, str | os.PathLike):
            return os.fspath(given)
        name = _name(given)
        folder = str(self._stack.enter_context(private_root()))
        try:
            given.save_pretrained(folder)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise UsageError(f"{name} is audited as it would be saved, and save_pretrained failed: {cause}") from error
        if repeats := sum(each.name.startswith(name) for each in self._saved):
            name += f" #{repeats + 1}"
        self._saved.append(_Saved(folder, name, variable))
        return folder

    def named(self, text: str) -> str:
        for each in self._saved:
            text = text.replace(each.folder, each.name)
        return text

    def shown(self, result: AuditResult) -> AuditResult:
        checks = each_finding(result.checks, self._finding)
        checks = tuple(replace(check, reason=check.reason and self.named(check.reason)) for check in checks)
        reason = result.reason and self.named(result.reason)
        return replace(result, target=self.named(result.target), reason=reason, checks=checks)

    def _finding(self, finding: Finding) -> Finding:
        script = finding.reproduce
        for each in self._saved:
            if repr(each.folder) in script:
                folder = f"{each.variable}_folder"
                saving = f"# `{each.variable}` is the object that was audited: {each.name!a}.\nimport tempfile\n"
                saving += f"{folder} = tempfile.mkdtemp()\n{each.variable}.save_pretrained({folder})\n\n"
                script = saving + script.replace(repr(each.folder), folder)
        return replace(finding, message=self.named(finding.message), fix=self.named(finding.fix), reproduce=script)


@contextmanager
def live_targets() -> Iterator[LiveTargets]:
    with ExitStack() as stack:
        live = LiveTargets(stack)
        try:
            yield live
        except TokauditError as error:
            error.args = (live.named(str(error)),)
            raise


def _name(given: Any) -> str:
    """A model has `save_pretrained` too, and would write gigabytes, so a vocabulary is asked for as well."""
    tokenizer = given if hasattr(given, "get_vocab") else getattr(given, "tokenizer", None)
    kind = type(given).__name__
    if isinstance(given, type) or not (hasattr(given, "save_pretrained") and hasattr(tokenizer, "get_vocab")):
        what = f"the class {given.__name__}" if isinstance(given, type) else f"an object of type {kind}"
        raise UsageError(
            f"A target is a Hub id, a path, or a loaded tokenizer or processor of transformers, not {what}. "
            "Save another library's tokenizer to a file, and give its path."
        )
    origin = getattr(tokenizer, "name_or_path", None)
    return f"{origin} ({kind} in memory)" if origin else f"{kind} in memory"
