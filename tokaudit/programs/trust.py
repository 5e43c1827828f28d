"""Decides whether a repository's code may run, and remembers what happened to it."""

from collections.abc import Callable, Mapping

from tokaudit.core.errors import Blocked
from tokaudit.core.options import Options

Confirm = Callable[[str], bool]
Layers = Mapping[str, str | None]


class Trust:
    def __init__(self, options: Options) -> None:
        self._forbidden, self.granted = options.no_remote_code, options.trust_remote_code
        self.outcome = "none"
        self.layers: Layers = {}

    def refuse_early(self, unavailable: str | None) -> None:
        """Raises Blocked for code that no worker may run, or that could not be fetched for the reason `unavailable`."""
        if self._forbidden:
            raise self._refusal("The tokenizer is the repository's own code, and --no-remote-code forbids running it.")
        if unavailable:
            raise self._refusal(unavailable)

    def ask(self, layers: Layers, confirm: Confirm) -> None:
        if gaps := _gaps(layers):
            self.granted = confirm(
                f"The tokenizer is the repository's own code, which cannot be confined here ({gaps}). "
                "Run it with your privileges?"
            )

    def admit(self, layers: Layers, runs_code: bool) -> None:
        """Raises Blocked unless this worker may go on to load."""
        self.layers = layers
        if not runs_code:
            return
        if (gaps := _gaps(layers)) and not self.granted:
            raise self._refusal(
                f"The tokenizer is the repository's own code, which cannot be confined here ({gaps}). "
                "Pass --trust-remote-code to run it anyway."
            )
        if self.outcome != "trusted":
            self.outcome = "trusted" if gaps else "confined"

    def _refusal(self, message: str) -> Blocked:
        if self.outcome == "none":
            self.outcome = "refused"
        return Blocked(message)


def _gaps(layers: Layers) -> str:
    return "; ".join(f"{layer}: {why}" for layer, why in layers.items() if why is not None)
