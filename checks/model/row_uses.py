"""Which embedding rows the model must be able to read and to write."""

from dataclasses import dataclass

from tokaudit import Audit, Location, Use
from tokaudit.facts.stops import stops


@dataclass(frozen=True)
class RowUses:
    """The ids whose rows matter."""

    stops: frozenset[int]
    ends: frozenset[int]
    """The stops that close an answer. The model must be able to write one of them."""
    read: frozenset[int]
    """What every prompt or plain conversation holds."""
    occasional: frozenset[int]
    """What only reasoning and tool calls hold."""
    stop_place: Location | None


def row_uses(audit: Audit) -> RowUses:
    generates = Use.GENERATE in audit.uses
    setting = stops(audit) if generates else None
    stop_ids = frozenset(setting.ids if setting else _ids(audit, "eos_token") if generates else ())
    turn_end = [token.id for each in audit.chat.endings[:1] for token in each.tokens]
    closers = stop_ids.intersection(turn_end)
    if not closers and setting and setting.file in audit.inherited:  # The base's stops know nothing of a new format.
        closers = frozenset(turn_end[-1:])
    read = _markers_read(audit)
    # A padding row gets no gradient from being read.
    idle = _ids(audit, "pad_token", "unk_token")
    return RowUses(
        stops=stop_ids | closers,
        ends=closers or stop_ids,
        read=frozenset(read - idle),
        occasional=frozenset({token.id for token in audit.chat.inside_answers} - read - idle),
        stop_place=setting.at(audit) if setting else None,
    )


def _markers_read(audit: Audit) -> set[int]:
    """Those around every text, and those in the plain prompts."""
    markers = {token.id: token.text for token in (*audit.added, *audit.controls) if token.text.strip()}
    (framed,) = audit.tokenizer.path.encode(["a"], may_fail=True)
    read = {id for id in framed if id in markers} if isinstance(framed, list) else set()
    prompts = "\0".join(audit.plain_prompts)
    controls = {token.id for token in audit.controls}
    return read | {id for id, text in markers.items() if (id in controls or text[0] in "<[") and text in prompts}


def _ids(audit: Audit, *roles: str) -> set[int]:
    return {token.id for role, token in audit.tokenizer.roles.items() if role in roles}


def harmless_twins(audit: Audit, uses: RowUses, id: int) -> set[int]:
    """A stop's twin that stops too, and a pad token that was added as a copy."""
    return {pad for pad in _ids(audit, "pad_token") if pad > id} | (uses.stops if id in uses.stops else set())
