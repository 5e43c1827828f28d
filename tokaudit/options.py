"""The plain-data request that, with a snapshot, decides an audit's result."""

from dataclasses import dataclass

from tokaudit.errors import UsageError
from tokaudit.report.finding import Severity


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `tokaudit check`, under the same names."""

    revision: str | None = None
    subfolder: str | None = None
    offline: bool = False
    vocab_size: int | None = None

    select: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    static: bool = False
    deep: bool = False
    seed: int = 0

    fail_on: Severity = Severity.ERROR

    trust_remote_code: bool = False
    no_remote_code: bool = False
    timeout: float | None = None

    def __post_init__(self) -> None:
        for name in ("select", "skip"):
            object.__setattr__(self, name, _comma_separated(getattr(self, name)))
        if self.fail_on not in list(Severity):
            raise UsageError(f"--fail-on takes error, warning or note, not {self.fail_on!r}.")
        object.__setattr__(self, "fail_on", Severity(self.fail_on))
        if self.trust_remote_code and self.no_remote_code:
            raise UsageError("--trust-remote-code and --no-remote-code exclude each other. Give one of them.")
        if self.static and self.deep:
            raise UsageError("--static loads no tokenizer, so --deep has nothing to search. Give one of them.")
        if self.vocab_size is not None and not (isinstance(self.vocab_size, int) and self.vocab_size > 0):
            raise UsageError("--vocab-size is the number of embedding rows. Give a positive number.")
        if not isinstance(self.seed, int):
            raise UsageError("--seed is a whole number.")
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise UsageError("--timeout is in seconds. Give a positive number.")


def _comma_separated(values: str | tuple[str, ...]) -> tuple[str, ...]:
    joined = values if isinstance(values, str) else ",".join(values)
    return tuple(name for part in joined.split(",") if (name := part.strip()))
