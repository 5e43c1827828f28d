"""The ids that a GGUF file gives to BOS, EOS and the other roles, and what its template makes of them."""

import re
from collections.abc import Iterator

from tokaudit import Audit, Finding, Kind, Severity, Tokenizer, listed, show
from tokaudit.catalog import causes
from tokaudit.facts.gguf import BYTE, CONVERT, NORMAL, PREFIX, Gguf, set_command
from tokaudit.facts.markers import CONTROL_SHAPE, TAG

UNSET = (-1, 2**32 - 1)
"""Converters write either for a role that the model lacks."""
_ENDS = re.compile(r"(?i)</s>|.*(?:end|eos|eot|eom|eod|return).*")
_OPENS = re.compile(r"(?i)<s>|[<\[|｜]+(?:unk|cls|mask|bos|(?:im_)?start\w*|begin[\w▁]*)[>\]|｜]+")
_WRITES_BOS = re.compile(r"\{\{[^}]*\bbos_token\b")
_DEFAULT_ID = 11
"""What llama.cpp takes for the BOS or the EOS of a "gpt2" vocabulary that names none."""

ID_OUT_OF_RANGE = Kind(
    "id-out-of-range",
    Severity.ERROR,
    "A role's id names no token, so llama.cpp falls back on a default id, which may be any token.",
    "Set each to its id in the source, with `gguf-set-metadata`.",
    detail="An error for BOS, EOS and the end of a turn, else a warning.",
)
WRONG_EOS = Kind(
    "wrong-eos",
    Severity.ERROR,
    "EOS falls to plain text or to a token such as `<s>`, so generation stops in the wrong place.",
    f"Set {PREFIX}eos_token_id to the source's EOS.",
)
WRONG_BOS = Kind(
    "wrong-bos",
    Severity.ERROR,
    "BOS falls to plain text, which llama.cpp then puts before every prompt.",
    f"Set {PREFIX}bos_token_id to the source's BOS, or add_bos_token to false if it has none.",
)
DOUBTFUL_ADD_BOS = Kind(
    "doubtful-add-bos",
    Severity.WARNING,
    "The rest of the file speaks against `add_bos_token`, so plain prompts may gain or lose a first token.",
    "Audit the source repository with `--gguf FILE`, which settles it.",
)
TEMPLATE_LOST = Kind(
    "template-lost",
    Severity.ERROR,
    "A chat template is announced and empty, so chats get a format that the model may never have seen.",
    "Copy the source's template in with gguf-new-metadata --chat-template-config tokenizer_config.json.",
)
TEMPLATE_WITHOUT_BOS = Kind(
    "template-without-bos",
    Severity.WARNING,
    "The template writes `bos_token`, which has no id, so llama.cpp may write an arbitrary token there.",
    f"{CONVERT}, with bos_token set in tokenizer_config.json, or take bos_token out of the template.",
)
KINDS = (ID_OUT_OF_RANGE, WRONG_EOS, WRONG_BOS, DOUBTFUL_ADD_BOS, TEMPLATE_LOST, TEMPLATE_WITHOUT_BOS)


def out_of_range(gguf: Gguf) -> Iterator[Finding]:
    keys = [key.removeprefix(PREFIX) for key in gguf.metadata if key.startswith(PREFIX) and key.endswith("_token_id")]
    ids = {key: id for key in keys if (id := gguf.get(key, int)) is not None and not 0 <= id < len(gguf.tokens)}
    if strays := {key: id for key, id in ids.items() if id not in UNSET or key == "eos_token_id"}:
        used = strays.keys() & {"eos_token_id", "eot_token_id", "bos_token_id"}
        yield ID_OUT_OF_RANGE(
            f"{listed(f'{PREFIX}{key} is {id}' for key, id in strays.items())}, and the file has "
            f"{len(gguf.tokens):,} tokens, so llama.cpp falls back on a default id, which may be any token.",
            fix=f"Set each to its id in the source, as in: {set_command(gguf.file, next(iter(strays)), 'ID')}",
            severity=Severity.ERROR if used else Severity.WARNING,
            subjects=[PREFIX + key for key in strays],
            at=gguf.at,
            script=gguf.showing(*strays, tokens="len(value('tokens'))"),
        )


def wrong_eos(gguf: Gguf) -> Iterator[Finding]:
    if gguf.model == "bert":  # An encoder never stops.
        return
    closers = [text for text in gguf.tokens if text[:1] in "<[" and TAG.fullmatch(text) and _ENDS.fullmatch(text)]
    closers = [text for text in closers if not gguf.is_merged(text)]
    closers.sort(key=lambda text: (text not in gguf.template, not re.search("(?i)</s>|eos|end.?of.?text", text)))
    if (eos := gguf.role("eos")) is None:
        if "eos_token_id" in gguf or not _has_default(gguf) or gguf.tokens[_DEFAULT_ID] in closers:
            return
        eos, what = _DEFAULT_ID, f"is missing, so llama.cpp takes id {_DEFAULT_ID}, {gguf.tokens[_DEFAULT_ID]}"
    elif _is_text(gguf, eos):
        what = f"is {eos}, the plain text {gguf.tokens[eos]}"
    elif closers and _OPENS.fullmatch(gguf.tokens[eos]):
        what = f"is {eos}, {gguf.tokens[eos]}, which ends nothing"
    else:
        return
    likely = (
        f", probably {closers[0]}: {set_command(gguf.file, 'eos_token_id', gguf.ids[closers[0]])}" if closers else "."
    )
    yield WRONG_EOS(
        f"{PREFIX}eos_token_id {what}: generation stops at that token, and may run past the real end.",
        fix=f"Set it to the source's EOS{likely}" if "eos_token_id" in gguf else f"{CONVERT}, with eos_token set.",
        subjects=[f"{PREFIX}eos_token_id"],
        at=gguf.at,
        script=gguf.showing("eos_token_id", token=f"value('tokens')[{eos}]"),
    )


def wrong_bos(gguf: Gguf, llama: Tokenizer | None) -> Iterator[Finding]:
    if not gguf.get("add_bos_token", bool) or not _has_default(gguf):
        return
    if (bos := gguf.role("bos")) is None and "bos_token_id" in gguf:
        return
    if _is_text(gguf, bos := _DEFAULT_ID if bos is None else bos):
        witness = show("a", llama.path) if llama else None
        yield WRONG_BOS(
            f"{PREFIX}add_bos_token is true and bos_token_id names no marker, so llama.cpp puts the plain text "
            f"{gguf.tokens[bos]} (id {bos}) before every prompt.",
            subjects=[f"{PREFIX}bos_token_id"],
            at=gguf.at,
            witness=witness,
            script="" if witness else gguf.showing("add_bos_token", "bos_token_id"),
        )


def _adds_first(tokenizer: Tokenizer) -> bool | None:
    framed, bare = tokenizer.path("a"), tokenizer.path.bare("a")
    return framed[:1] != bare[:1] if isinstance(framed, list) and isinstance(bare, list) else None


def _against_setting(gguf: Gguf, adds: bool, bos: int) -> str | None:
    text = gguf.tokens[bos]
    if _WRITES_BOS.search(gguf.template):
        return None if adds else f"the chat template starts prompts with {text}"
    if adds and bos == gguf.role("eos"):
        return f"{text} is also the EOS, and such models seldom start with it"
    if adds and re.search(re.escape(text) + r"(?:user|assistant|['\"] *[+~] *message)", gguf.template):
        return f"the chat template opens every turn with {text} itself"
    if not adds and gguf.model == "llama" and text == "<s>" and not gguf.template:
        return f"nearly all SentencePiece models are trained with {text} first"
    return None


def doubtful_bos(audit: Audit, gguf: Gguf, llama: Tokenizer | None) -> Iterator[Finding]:
    """Only the source can settle this, but the rest of the file may speak against `add_bos_token`."""
    adds, bos = gguf.get("add_bos_token", bool), gguf.role("bos")
    if adds is None or bos is None or gguf.model not in ("llama", "gpt2"):
        return
    if not (why := _against_setting(gguf, adds, bos)):
        return
    sources = [audit.loaded, audit.reference] if llama and not audit.declared.is_gguf else []
    if any(adds == _adds_first(each) for each in sources if each):
        return
    witness = show("a", llama.path) if llama else None
    yield DOUBTFUL_ADD_BOS(
        f"{PREFIX}add_bos_token is {str(adds).lower()}, though {why}, so plain prompts may "
        f"{'gain a' if adds else 'lose their'} first token.",
        fix=f"Audit the source repository with --gguf {gguf.file}, which settles it. To change it: "
        f"{set_command(gguf.file, 'add_bos_token', int(not adds))}",
        subjects=[f"{PREFIX}add_bos_token"],
        at=gguf.at,
        witness=witness,
        script="" if witness else gguf.showing("add_bos_token", "bos_token_id", "eos_token_id"),
        follows=[causes.gguf_key(gguf.file, "add_bos_token")],
    )


def templates(gguf: Gguf) -> Iterator[Finding]:
    """What a template needs from the metadata. Its own faults are `chat-template`'s."""
    key = "tokenizer.chat_template"
    names = gguf.metadata.get(f"{key}s")
    keys = [key] * (key in gguf.metadata)
    keys += [f"{key}.{name}" for name in names if isinstance(name, str)] if isinstance(names, list | tuple) else []
    if lost := [each for each in keys if not (isinstance(source := gguf.metadata.get(each), str) and source.strip())]:
        yield TEMPLATE_LOST(
            f"The file announces a chat template and holds no text for it in {listed(lost)}, so chats get a default "
            "format that the model may never have seen.",
            subjects=lost,
            at=gguf.at,
            script=gguf.showing(*lost),
        )
    if gguf.model == "gpt2" and _WRITES_BOS.search(gguf.template) and "bos_token_id" not in gguf:
        yield TEMPLATE_WITHOUT_BOS(
            f"The chat template writes bos_token, and {PREFIX}bos_token_id is missing, so llama.cpp may write its "
            "default, token 11, in that place.",
            subjects=[f"{PREFIX}bos_token_id"],
            at=gguf.at,
            script=gguf.showing("bos_token_id", key),
        )


def _has_default(gguf: Gguf) -> bool:
    return gguf.model == "gpt2" and len(gguf.tokens) > _DEFAULT_ID


def _is_text(gguf: Gguf, id: int) -> bool:
    text, kind = gguf.tokens[id], gguf.type_of(id)
    is_marker = CONTROL_SHAPE.fullmatch(text) or (TAG.fullmatch(text) and not gguf.is_merged(text))
    return gguf.model in ("llama", "gpt2") and (kind == BYTE or (kind == NORMAL and not is_marker))
