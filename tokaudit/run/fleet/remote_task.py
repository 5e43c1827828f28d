"""One target to audit on another machine, with the paths that must mean the same there."""

import os
import socket
from contextlib import chdir
from dataclasses import dataclass, field, replace
from tempfile import TemporaryDirectory

from tokaudit.core.options import Options
from tokaudit.core.userfiles import expanded
from tokaudit.report.model import AuditResult
from tokaudit.run.fleet.target_runner import TargetRunner, WorkedOut
from tokaudit.source.target.spec import split_commit


@dataclass(frozen=True)
class RemoteTask:
    name: str
    directory: str
    """The user's working directory."""
    local: dict[str, str]
    """Each name that is a file or a folder for the user -> its absolute path."""
    part: int | None = None
    """Where it is not the audit, but the checks' work on one file of the corpus, that file's place."""
    worked_out: WorkedOut = field(default_factory=dict)
    """What the tasks for the parts gave."""

    @classmethod
    def of(cls, name: str, options: Options) -> "RemoteTask":
        names = [name, *(path for _, path in _files(options))]
        local = {each: path for each in names if (path := _found(each))}
        return cls(name, os.getcwd(), local)  # noqa: PTH109

    def run(self, runner: TargetRunner, options: Options) -> list[AuditResult] | WorkedOut | str:
        """The audits, or what is wrong whatever the target. It changes the working directory, so it runs in a job."""
        with TemporaryDirectory() as empty, chdir(self.directory if os.access(self.directory, os.X_OK) else empty):
            for option, name in _files(options):
                if why := self._unreachable(name):
                    return f"{option} {why}"
            if why := self._unreachable(self.name):
                return [AuditResult(target=self.name, reason=why)]
            if self.part is not None:
                return runner.work_on(self.name, options, self.part)
            if self.worked_out and options.corpus_content:
                options = replace(options, corpus_content=replace(options.corpus_content, worked_out=self.worked_out))
            return runner.audit(self.name, options)

    def _unreachable(self, name: str) -> str | None:
        """Without this, a folder that the worker lacks would be looked for on the Hub."""
        if name not in self.local or _found(name) == self.local[name]:
            return None
        return (
            f"{name} is not reachable from the Dask worker on {socket.gethostname()}. "
            f"Mount it at {self.local[name]} on every worker, or run without --dask."
        )


def _files(options: Options) -> list[tuple[str, str]]:
    """A corpus travels in the options, and the config and the baseline are applied by the client."""
    given = [("--base", options.base), ("--gguf", options.gguf), ("--python", options.python)]
    return [(option, name) for option, name in given if name] + [("--plugin", name) for name in options.plugin]


def _found(name: str) -> str | None:
    # The os.path functions answer for any string, where Path's raise on an overlong one.
    path = expanded(name) if name.strip() and "\0" not in name else ""
    if path and not os.path.exists(path) and (at_commit := split_commit(name)):  # noqa: PTH110
        path = at_commit[0]
    return os.path.abspath(path) if os.path.exists(path) else None  # noqa: PTH100, PTH110
