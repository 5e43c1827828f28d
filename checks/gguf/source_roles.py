"""BOS, EOS and the chat template of a GGUF file, against its source's."""

from collections.abc import Iterator

from tokaudit import (
    Audit,
    Failure,
    Finding,
    Severity,
    Tokenizer,
    Witness,
    finding,
    listed,
    printing,
    script,
    show,
    warning,
)

from ..ids.config_ids import settings
from .metadata import PREFIX, Gguf, setting

SAMPLE = "a"


def named(source: Tokenizer) -> str:
    return source.file or f"the source's {source.class_name}"


def roles(audit: Audit, gguf: Gguf, llama: Tokenizer) -> Iterator[Finding]:
    """A converter may take each id from any of the source's configs, so each of those is right."""
    for role in ("eos", "bos"):
        ours, theirs = audit.tokenizer.roles.get(f"{role}_token"), llama.roles.get(f"{role}_token")
        ids = {id for each in settings(audit) if each.role == role for id in each.ids} | ({ours.id} if ours else set())
        if not ids or gguf.model == "bert" or (f"{role}_token_id" in gguf and gguf.role(role) is None):
            continue
        wanted = ours.id if ours else min(ids)
        if role == "eos":
            stops = any(llama.settings.get(f"stops_at_{id}") for id in ([ours.id] if ours else ids))
            if theirs and theirs.id in ids and stops:
                continue
            severe = not (stops and theirs and theirs.id in llama.special_ids and _is_known_stop(theirs.text))
            harm = "generation stops at the wrong token" if severe else "programs that stop only at that id run on"
        elif not theirs or theirs.id in ids:
            continue
        else:
            severe = bool(llama.settings.get("add_bos_token")) or "bos_token" in gguf.template
            harm = "prompts start with the wrong token" if severe else "programs that add a BOS add the wrong one"
        pieces = audit.tokenizer.pieces
        yield finding(
            Severity.ERROR if severe else Severity.WARNING,
            f"gguf-{role}",
            f"The {role.upper()} of {gguf.file} is {f'{theirs.text} ({theirs.id})' if theirs else 'unset'}, and the "
            f"source's is {pieces.get(wanted, 'id')} ({wanted}), so {harm}.",
            fix=f"Convert the model again, or run: {setting(gguf.file, f'{role}_token_id', wanted)}",
            subjects=[f"{PREFIX}{role}_token_id"],
            at=gguf.at,
            script=gguf.showing(f"{role}_token_id"),
        )


def framing(audit: Audit, gguf: Gguf, source: Tokenizer, llama: Tokenizer) -> Iterator[Finding]:
    """Where the source's own loaders add different ids, either is right here."""
    ours, theirs = _frame(source), _frame(llama)
    if not ours or not theirs or theirs in (ours, _frame(audit.tokenizer)):
        return
    sides = zip(("add_bos_token", "add_eos_token"), ours, theirs, strict=True)
    # Another id in the same place is the role's fault, which has its own finding.
    flags = {key: bool(one) for key, one, other in sides if len(one) != len(other)}
    if not flags and any(roles(audit, gguf, llama)):
        return
    changes = listed(f"{PREFIX}{key} to {str(value).lower()}" for key, value in flags.items())
    yield finding(
        Severity.ERROR,
        "gguf-framing",
        f"llama.cpp on {gguf.file} adds {_spelled(llama, theirs)}, and {named(source)} adds {_spelled(source, ours)}, "
        "so every plain prompt differs from what the model was trained on.",
        fix=f"Convert the model again, or set {changes or 'the ids of BOS, EOS and the separator as in the source'}.",
        subjects=[PREFIX + key for key in flags] or [gguf.file],
        at=gguf.at,
        witness=show(SAMPLE, source.path, llama.path),
    )


def template(audit: Audit, gguf: Gguf, llama: Tokenizer) -> Iterator[Finding]:
    source = audit.tokenizer
    if not source.has_chat or source.is_native:
        return
    fix = "Convert the model again, or copy the template in with gguf-new-metadata --chat-template-config."
    if not gguf.template:
        yield warning(
            "gguf-template",
            f"{gguf.file} has no chat template and its source has one, so llama.cpp formats chats as ChatML, whatever "
            "the model was trained on.",
            fix=fix,
            subjects=["tokenizer.chat_template"],
            at=gguf.at,
            script=gguf.showing("tokenizer.chat_template"),
        )
    elif all(gguf.template != each.source for each in audit.declared.templates):
        chats = [each for each in audit.conversations.values() if each["messages"]]
        for chat, ours, theirs in zip(chats, source.render_undated(chats), llama.render_undated(chats), strict=True):
            if isinstance(ours, str) and ours != theirs:
                extras = {key: value for key, value in chat.items() if key != "messages"}
                lines = [f"messages = {chat['messages']!r}"]
                for each, got in ((source, ours), (llama, theirs)):
                    rendered = each.recipe.expression("render", f"messages, **{extras!r}")
                    lines.append(printing(each.name, rendered, isinstance(got, Failure)))
                yield warning(
                    "gguf-template",
                    f"The chat template of {gguf.file} writes a conversation differently from its source's, so the "
                    "model gets another prompt under llama.cpp.",
                    fix=f"{fix} Keep it if it was changed on purpose.",
                    subjects=["tokenizer.chat_template"],
                    at=gguf.at,
                    witness=Witness(messages=chat["messages"], decoded={"chat": ours, llama.name: str(theirs)}),
                    script=script([source, llama], *lines),
                )
                return


def _is_known_stop(text: str) -> bool:
    return text in ("</s>", "<eos>") or "end" in text.lower()


def _frame(tokenizer: Tokenizer) -> tuple[list[int], list[int]] | None:
    """The ids that go before a text and after it."""
    (framed,), (bare,) = tokenizer.path.encode([SAMPLE]), tokenizer.path.bare.encode([SAMPLE])
    if isinstance(framed, Failure) or isinstance(bare, Failure):
        return None
    start = next((at for at in range(len(framed)) if framed[at : at + len(bare)] == bare), None)
    return None if start is None else (framed[:start], framed[start + len(bare) :])


def _spelled(tokenizer: Tokenizer, frame: tuple[list[int], list[int]]) -> str:
    sides = zip(frame, ("before", "after"), strict=True)
    parts = [f"{listed(f'{tokenizer.spelling(id)} ({id})' for id in ids)} {side} a text" for ids, side in sides if ids]
    return " and ".join(parts) or "nothing to a text"
