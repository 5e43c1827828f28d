"""BOS, EOS and the chat template of a GGUF file, against its source's."""

from collections.abc import Collection, Iterator

from tokaudit import Audit, Finding, Kind, Program, Severity, Tokenizer, listed, show
from tokaudit.catalog import causes
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.side import Frame, Side
from tokaudit.facts.gguf import PREFIX, Gguf, set_command
from tokaudit_corpora.chats import Chat

SAMPLE = "a"

GGUF_BOS = Kind(
    "gguf-bos",
    Severity.ERROR,
    "The GGUF file's BOS is no id that the source gives that role, so prompts start with the wrong token.",
    f"Convert the model again, or set {PREFIX}bos_token_id to the source's.",
    detail="A warning where llama.cpp adds no BOS.",
)
GGUF_EOS = Kind(
    "gguf-eos",
    Severity.ERROR,
    "The GGUF file's EOS is no id that the source gives that role, so generation stops at the wrong token.",
    f"Convert the model again, or set {PREFIX}eos_token_id to the source's.",
    detail="A warning where llama.cpp stops at the right token anyway.",
)
GGUF_FRAMING = Kind(
    "gguf-framing",
    Severity.ERROR,
    "Only one of the GGUF file and its source adds a BOS or an EOS, so every plain prompt differs.",
    f"Convert the model again, or set {PREFIX}add_bos_token and add_eos_token as in the source.",
)
GGUF_TEMPLATE = Kind(
    "gguf-template",
    Severity.WARNING,
    "The GGUF file's chat template is missing, or writes another prompt than its source's.",
    "Convert the model again, or copy the template in with gguf-new-metadata --chat-template-config.",
)
KINDS = (GGUF_BOS, GGUF_EOS, GGUF_FRAMING, GGUF_TEMPLATE)


def named(source: Program) -> str:
    return source.file or f"the source's {source.class_name}"


def roles(audit: Audit, gguf: Gguf, llama: Tokenizer) -> Iterator[Finding]:
    """A converter may take each id from any of the source's configs, so each of those is right."""
    for role, kind in (("eos", GGUF_EOS), ("bos", GGUF_BOS)):
        ours, theirs = audit.tokenizer.roles.get(f"{role}_token"), llama.roles.get(f"{role}_token")
        ids = {id for each in audit.model.ids if each.role == role for id in each.ids} | ({ours.id} if ours else set())
        if not ids or gguf.model == "bert" or (f"{role}_token_id" in gguf and gguf.role(role) is None):
            continue
        wanted = ours.id if ours else min(ids)
        fault = _eos_fault(llama, ids, [ours.id] if ours else ids) if role == "eos" else _bos_fault(gguf, llama, ids)
        if not fault:
            continue
        severity, harm = fault
        pieces = audit.tokenizer.pieces
        yield kind(
            f"The {role.upper()} of {gguf.file} is {f'{theirs.text} ({theirs.id})' if theirs else 'unset'}, and the "
            f"source's is {pieces.get(wanted, 'id')} ({wanted}), so {harm}.",
            fix=f"Convert the model again, or run: {set_command(gguf.file, f'{role}_token_id', wanted)}",
            severity=severity,
            subjects=[f"{PREFIX}{role}_token_id"],
            at=gguf.at,
            script=gguf.showing(f"{role}_token_id"),
        )


def _eos_fault(llama: Tokenizer, right: Collection[int], stops: Collection[int]) -> tuple[Severity, str] | None:
    """`right` are the ids that may be its EOS, and generation must end at one of `stops`."""
    eos, does_stop = llama.roles.get("eos_token"), any(llama.settings.get(f"stops_at_{id}") for id in stops)
    if eos and does_stop and eos.id in right:
        return None
    if eos and does_stop and eos.id in llama.special_ids and _is_known_stop(eos.text):
        return Severity.WARNING, "programs that stop only at that id run on"
    return Severity.ERROR, "generation stops at the wrong token"


def _bos_fault(gguf: Gguf, llama: Tokenizer, right: Collection[int]) -> tuple[Severity, str] | None:
    if not (bos := llama.roles.get("bos_token")) or bos.id in right:
        return None
    if llama.settings.get("add_bos_token") or "bos_token" in gguf.template:
        return Severity.ERROR, "prompts start with the wrong token"
    return Severity.WARNING, "programs that add a BOS add the wrong one"


def framing(audit: Audit, gguf: Gguf, source: Tokenizer, llama: Tokenizer) -> Iterator[Finding]:
    """Where the source's own loaders add different ids, either is right here."""
    pair = Comparison(Side(audit, source), Side(audit, llama), Allowances(readings=[audit.tokenizer]))
    ours, theirs = (side.frame(SAMPLE) for side in pair.sides)
    if not ours or not theirs or not pair.framing():
        return
    sides = zip(("add_bos_token", "add_eos_token"), ours, theirs, strict=True)
    # Another id in the same place is the role's fault, which has its own finding.
    flags = {key: bool(one) for key, one, other in sides if len(one) != len(other)}
    if not flags and any(roles(audit, gguf, llama)):
        return
    changes = listed(f"{PREFIX}{key} to {str(value).lower()}" for key, value in flags.items())
    yield GGUF_FRAMING(
        f"llama.cpp on {gguf.file} adds {_spelled(llama, theirs)}, and {named(source)} adds {_spelled(source, ours)}, "
        "so every plain prompt differs from what the model was trained on.",
        fix=f"Convert the model again, or set {changes or 'the ids of BOS, EOS and the separator as in the source'}.",
        subjects=[PREFIX + key for key in flags] or [gguf.file],
        at=gguf.at,
        witness=show(SAMPLE, source.path, llama.path),
        stands_at=[causes.gguf_key(gguf.file, key) for key in flags],
    )


def template(audit: Audit, gguf: Gguf, llama: Tokenizer) -> Iterator[Finding]:
    source = audit.tokenizer
    if not source.has_chat or source.is_native:
        return
    if not gguf.template:
        yield GGUF_TEMPLATE(
            f"{gguf.file} has no chat template and its source has one, so llama.cpp formats chats as ChatML, whatever "
            "the model was trained on.",
            subjects=["tokenizer.chat_template"],
            at=gguf.at,
            script=gguf.showing("tokenizer.chat_template"),
        )
    elif all(gguf.template != each.source for each in audit.declared.templates):
        chats = [Chat.of(*row) for row in audit.conversations.items() if row[1]["messages"]]
        taken = [each for each in chats if isinstance(source.render_undated([each.conversation])[0], str)]
        if found := Comparison(Side(audit, source, "chat"), Side(audit, llama)).prompts.mismatch(taken):
            yield GGUF_TEMPLATE(
                f"The chat template of {gguf.file} writes a conversation differently from its source's, so the "
                "model gets another prompt under llama.cpp.",
                fix=f"{GGUF_TEMPLATE.remedy} Keep it if it was changed on purpose.",
                subjects=["tokenizer.chat_template"],
                at=gguf.at,
                witness=found.witness,
            )


def _is_known_stop(text: str) -> bool:
    return text in ("</s>", "<eos>") or "end" in text.lower()


def _spelled(tokenizer: Tokenizer, frame: Frame) -> str:
    sides = zip(frame, ("before", "after"), strict=True)
    parts = [f"{listed(f'{tokenizer.spelling(id)} ({id})' for id in ids)} {side} a text" for ids, side in sides if ids]
    return " and ".join(parts) or "nothing to a text"
