import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from tokaudit import Audit, Edit, Failure, Finding, Kind, Location, Severity, Skip, Use, Witness, check, listed, show
from tokaudit.catalog import causes
from tokaudit.facts.architectures import Head
from tokaudit.facts.labels import in_encoding
from tokaudit.facts.vocab import Vocab
from tokaudit.source.files.names import TOKENIZER_CONFIG, TOKENIZER_FILE

from .post_processor import Frame, file_frame, written_ids

TEXT = "a"
PREFIX_START = "<|startoftranscript|>"
PREFIX_SETTINGS = {"language": r"<\|([a-z]{2,3})\|>", "task": r"<\|(transcribe|translate)\|>"}
"""The settings from which Whisper's classes build the tokens before a text, and the token that each gives."""

FRAME_LOST = Kind(
    "frame-lost",
    Severity.ERROR,
    "The post-processor leaves out tokens that the class adds or an encoder needs, so the model gets text "
    "without them.",
    "Restore the post-processor.",
    detail="A warning for an encoder-decoder model whose class adds nothing either.",
)
FRAMES_DIFFER = Kind(
    "frames-differ",
    Severity.ERROR,
    "The class and tokenizer.json put different tokens around a text, so its ids depend on the program.",
    "Make the post-processor agree with the class and its settings.",
)
FLAG_NOT_FOLLOWED = Kind(
    "flag-not-followed",
    Severity.ERROR,
    "`add_bos_token` or `add_eos_token` says one thing and encoding does another, so programs give different ids.",
    "Make encoding follow the setting, or change the setting if the model was trained the other way.",
    detail="An error where a promised token is missing. A warning for a token that was not asked for, and where the "
    "file has a post-processor and the chat template writes the token.",
)
ADDED_TWICE = Kind(
    "added-twice",
    Severity.ERROR,
    "A text or a chat prompt gets the same token twice in a row, which the model did not see in training.",
    "Remove one of the two.",
)
WRONG_FRAME = Kind(
    "wrong-frame",
    Severity.WARNING,
    "Texts start or end with another token than the one that has that role, which can worsen results.",
    "Add the role's token there, or correct the role.",
)
EOS_AFTER_PROMPT = Kind(
    "eos-after-prompt",
    Severity.WARNING,
    "Each prompt gets an EOS at its end, so a model that continues text starts a new one instead.",
    "Turn `add_eos_token` off, and take the EOS out of the post-processor.",
    affects=Use.GENERATE,
)
CHAT_LACKS_BOS = Kind(
    "chat-lacks-bos",
    Severity.WARNING,
    "Plain text gets a BOS and a chat prompt does not, so the first token depends on the program that serves it.",
    "If the model was trained on chats with a BOS, start the template with {{ bos_token }}. Otherwise set "
    '"add_bos_token": false, and take it out of the post_processor.',
    detail="transformers and vLLM add nothing to a rendered chat. llama.cpp and Ollama add the BOS, and so does a "
    "trainer that passes the rendered text to the tokenizer. A note where the repository's own processor may add it.",
    affects=Use.CHAT,
)
DOUBLE_BOS = Kind(
    "double-bos",
    Severity.NOTE,
    "The chat template writes the BOS and `tok(text)` adds another, so a rendered chat gets two.",
    "Tokenize with apply_chat_template, or pass add_special_tokens=False with rendered text.",
)


@check(
    "framing",
    group="catalogue",
    kinds=[
        FRAME_LOST,
        FRAMES_DIFFER,
        FLAG_NOT_FOLLOWED,
        ADDED_TWICE,
        WRONG_FRAME,
        EOS_AFTER_PROMPT,
        DOUBLE_BOS,
        CHAT_LACKS_BOS,
    ],
)
def framing(audit: Audit) -> Iterator[Finding]:
    """BOS and EOS are added as declared, and once.

    Most models were trained with fixed tokens around each text, such as `<s>` first or `[SEP]` last, and get worse
    without them, with no error. Three places decide on them: the `post_processor` of `tokenizer.json`, `add_bos_token`
    and `add_eos_token` in `tokenizer_config.json`, and the class. Each loader reads only some, so make them agree.
    For a transcriber the worst is a warning, since it encodes only its fine-tuning labels.
    """
    written, seen = file_frame(audit), _loaded_frame(audit)
    if (frame := seen or written) is None:
        if audit.options.static:
            raise Skip("There is no tokenizer.json, and --static loads no tokenizer.")
        return
    audit.measure(before=list(frame.before), after=list(frame.after))
    if any(audit.vocabulary.get(each.text) != each.id and not each.is_padding for each in written_ids(audit)):
        return  # `token-ids` reports that, and every comparison here would repeat it.
    # Each of these would also trip the ones after it.
    cause = (
        _twice(audit, frame)
        or _lost(audit, written, seen)
        or _flags(audit, frame)
        or _differ(audit, written, seen)
        or _wrong(audit, frame)
    )
    findings = [cause, _eos_after_prompt(audit, frame), _in_chat(audit, frame)]
    yield from (in_encoding(audit, finding) for finding in findings if finding)


def _loaded_frame(audit: Audit) -> Frame | None:
    if not (tokenizer := audit.loaded):
        return None
    whole, bare = tokenizer.path(TEXT), tokenizer.path.bare(TEXT)
    if isinstance(whole, Failure) or isinstance(bare, Failure) or not bare:
        return None
    if not (starts := [start for start in range(len(whole)) if whole[start : start + len(bare)] == bare]):
        return None
    # An unknown text matches the frame too, where the unknown token doubles as BOS and EOS.
    start = starts[len(starts) // 2]
    return Frame(tuple(whole[:start]), tuple(whole[start + len(bare) :]))


def _twice(audit: Audit, frame: Frame) -> Finding | None:
    if not (ids := [a for side in (frame.before, frame.after) for a, b in pairwise(side) if a == b]):
        return None
    return ADDED_TWICE(
        f"Every text gets {_spelled(audit, ids)} twice in a row, which the model did not see in training.",
        fix=f"Make {_framing_source(audit)}{'' if audit.library else ', or the class,'} add it once.",
        subjects=_pieces(audit, ids),
        at=_place(audit),
        witness=_witness(audit),
    )


def _needed(audit: Audit, written: Frame, seen: Frame | None) -> tuple[list[int], Severity]:
    """The ids that the post-processor has to add, and how grave it is if it does not."""
    roles = audit.vocab.roles
    if seen and seen.ids and not written.ids:
        return list(seen.ids), Severity.ERROR
    if Use.GENERATE not in audit.uses and {"cls_token", "sep_token"} <= roles.keys():
        return [roles["cls_token"].id, roles["sep_token"].id], Severity.ERROR
    if not written.ids and audit.model.has_head(Head.MASKED_LM):
        spelled = map(audit.vocabulary.get, ("[CLS]", "[SEP]", "<s>", "</s>"))  # No file names the class's defaults.
        return [id for id in spelled if id is not None][:2], Severity.ERROR
    needs_eos = not written.ids and audit.model.is_encoder_decoder and "eos_token" in roles
    return [roles["eos_token"].id] if needs_eos else [], Severity.WARNING


def _lost(audit: Audit, written: Frame | None, seen: Frame | None) -> Finding | None:
    if written is None:
        return None
    needed, severity = _needed(audit, written, seen)
    if not (missing := [id for id in needed if id not in written.ids]):
        return None
    who, built = "encoding gives", None
    if seen and set(missing) <= set(seen.ids):
        who, built = "programs that read the file directly give", audit.tokenizer.pipeline.get("post_processor")
    leading = seen.before if seen and seen.ids and not written.ids else needed[:-1]
    return FRAME_LOST(
        f"The post_processor of {TOKENIZER_FILE} does not add {_spelled(audit, missing)}, so {who} the model text "
        "without the markers that it was trained with.",
        fix=f"Restore the post_processor: a TemplateProcessing step that adds {_spelled(audit, needed)}.",
        severity=severity,
        subjects=_pieces(audit, missing),
        at=_place(audit),
        witness=_witness(audit, with_file=True),
        edits=[Edit(TOKENIZER_FILE, ("post_processor",), built, reframes=True)] if built else [],
        stands_at=[causes.frame_lacks("first" if id in leading else "last" for id in missing)],
    )


def _unfollowed(audit: Audit, frame: Frame) -> tuple[dict[str, str], Severity]:
    """Each setting that encoding does not follow, with what happens instead."""
    faults, severity = {}, Severity.WARNING
    for role, side, verb in (("bos_token", frame.before, "starts"), ("eos_token", frame.after, "ends")):
        flag, token = audit.files.get(TOKENIZER_CONFIG, key := f"add_{role}"), audit.vocab.roles.get(role)
        if flag is False and token and token in map(audit.vocab.roles.get, ("cls_token", "sep_token")):
            continue  # RoBERTa inherits the setting from GPT-2, and adds the token in its other role.
        if flag is True and not token and audit.loaded and not side:
            faults[key] = f"{key} is true, but there is no {role}"
        elif token and isinstance(flag, bool) and flag != (token.id in side):
            faults[key] = f"{key} is {str(flag).lower()}, but {'no' if flag else 'every'} text {verb} with {token.text}"
            in_template = any(role in t.source or token.text in t.source for t in audit.declared.templates)
            if flag and not (in_template and audit.files.get(TOKENIZER_FILE, "post_processor")):
                severity = Severity.ERROR
    return faults, severity


def _flags(audit: Audit, frame: Frame) -> Finding | None:
    faults, severity = _unfollowed(audit, frame)
    if not faults:
        return None
    fix = (
        f"Make the post_processor of {TOKENIZER_FILE} do" if TOKENIZER_FILE in audit.files else "Use a class that does"
    )
    said = f"In {TOKENIZER_CONFIG}, {listed(faults.values())}, so programs that follow the setting give other ids."
    if TOKENIZER_FILE in audit.files and not audit.library:
        said += (
            f" transformers 5 ignores it where there is a {TOKENIZER_FILE}. Some classes of transformers 4, such as "
            "LlamaTokenizerFast in 4.57.6, follow it."
        )
    ends = {"add_bos_token": "first", "add_eos_token": "last"}
    return FLAG_NOT_FOLLOWED(
        said,
        fix=f"{fix} what {listed(faults)} says, or change the setting if the model was trained the other way.",
        severity=severity,
        subjects=faults,
        at=audit.files.locate(TOKENIZER_CONFIG, next(iter(faults))),
        also=[_place(audit)],
        witness=_witness(audit),
        stands_at=[causes.frame_lacks(ends[key] for key in faults if audit.files.get(TOKENIZER_CONFIG, key))],
    )


def _differ(audit: Audit, written: Frame | None, seen: Frame | None) -> Finding | None:
    if written is None or seen is None or written == seen:
        return None
    ours, theirs = (" ".join([*_pieces(audit, f.before), "TEXT", *_pieces(audit, f.after)]) for f in (seen, written))
    return FRAMES_DIFFER(
        f"{audit.tokenizer.class_name} encodes a text as {ours}, and the post_processor of {TOKENIZER_FILE} as "
        f"{theirs}, so some programs give the model other ids than it was trained on.",
        fix=_agreement(audit.vocab, written, seen),
        subjects=_pieces(audit, sorted({*seen.ids} ^ {*written.ids} or {*seen.ids})),
        at=_place(audit),
        witness=_witness(audit, with_file=True),
    )


def _agreement(vocab: Vocab, written: Frame, seen: Frame) -> str:
    if PREFIX_START not in map(vocab.piece, seen.before):
        return f"Make the post_processor agree with add_bos_token, add_eos_token and the class in {TOKENIZER_CONFIG}."
    prefix = "".join(vocab.piece(id) or "" for id in written.before)
    found = {key: re.search(pattern, prefix) for key, pattern in PREFIX_SETTINGS.items()}
    values = [f'"{key}": "{match[1]}"' if match else f'"{key}": null' for key, match in found.items()]
    if "<|notimestamps|>" not in prefix:
        values.append('"predict_timestamps": true')
    return (
        f"The class builds this prefix from `language`, `task` and `predict_timestamps`. If {TOKENIZER_FILE} "
        "is right, set "
        f"{listed(values)} in {TOKENIZER_CONFIG}. Otherwise load the tokenizer with those of training, and save it."
    )


def _wrong(audit: Audit, frame: Frame) -> Finding | None:
    sides = ((frame.before, "starts", "bos_token", "cls_token"), (frame.after, "ends", "eos_token", "sep_token"))
    # Language and task tokens have no role, and may stand anywhere.
    has_role = {token.id for token in audit.vocab.roles.values()}
    for side, verb, *roles in sides:
        wanted = {audit.vocab.roles[role].id: role for role in roles if role in audit.vocab.roles}
        strays = [id for id in side if id in has_role or not audit.vocab.is_marker(id)]
        if wanted and strays and not wanted.keys() & {*side}:
            id, role = next(iter(wanted.items()))
            return WRONG_FRAME(
                f"Every text {verb} with {_spelled(audit, side)}, though {role} is {_spelled(audit, [id])}.",
                fix=f"Make {_framing_source(audit)} add {_spelled(audit, [id])} there, or correct {role}.",
                subjects=_pieces(audit, strays),
                at=_place(audit),
                witness=_witness(audit),
            )
    return None


def _eos_after_prompt(audit: Audit, frame: Frame) -> Finding | None:
    eos = audit.vocab.roles.get("eos_token")
    if not eos or eos.id not in frame.after or not audit.model.has_head(Head.CAUSAL_LM):
        return None
    return EOS_AFTER_PROMPT(
        f"Every prompt gets {eos.text} at its end, so the model starts a new text instead of continuing it.",
        fix=f"Unless the model is for embeddings, set add_eos_token to false and take {eos.text} out of the "
        "post_processor.",
        subjects=[eos.text],
        at=_place(audit),
        witness=_witness(audit),
    )


def _in_chat(audit: Audit, frame: Frame) -> Finding | None:
    if not (tokenizer := audit.loaded) or not tokenizer.has_chat:
        return None
    chat, as_text = tokenizer.paths["chat"], tokenizer.paths["chat-text"]
    (ids,) = chat.encode([TEXT], may_fail=True)
    if isinstance(ids, Failure) or not ids:
        return None
    first, bos = _spelled(audit, ids[:1]), audit.vocab.roles.get("bos_token")
    at = audit.template_location
    if bos and ids[:2] == [bos.id, bos.id]:
        return ADDED_TWICE(
            f"Every chat prompt starts with the BOS {first} twice, which the model did not see in training.",
            fix="Make the template write bos_token once.",
            subjects=[first],
            at=at,
            witness=show(TEXT, chat),
        )
    if bos and bos.id in frame.before and bos.id not in ids and not tokenizer.is_native and Use.GENERATE in audit.uses:
        return CHAT_LACKS_BOS(
            f"tok(text) starts with the BOS {bos.text}, and the chat template writes none, so transformers and vLLM "
            "give the model another prompt than llama.cpp and Ollama do.",
            severity=Severity.NOTE if audit.model.has_own_processor else None,
            subjects=[bos.text],
            at=at,
            witness=show(TEXT, chat, as_text),
        )
    if ids[0] not in frame.before:
        return None
    # A native library's chat path adds the BOS where the template writes none.
    if tokenizer.is_native and as_text.encode([TEXT], may_fail=True) == [ids]:
        return None
    call, fix = "tok(text)", DOUBLE_BOS.remedy
    if audit.declared.is_gguf:
        call, fix = "llama_tokenize", "Use llama-server's chat endpoint, or pass add_special=false with rendered text."
    elif audit.library:
        call, fix = audit.library, f"Let {audit.library} encode the conversation itself, and not the rendered text."
    return DOUBLE_BOS(
        f"A rendered chat that is passed to {call} starts with two BOS tokens: the template writes {first}, and "
        "the tokenizer adds another.",
        fix=fix,
        subjects=[first],
        at=at,
        witness=show(TEXT, chat, as_text),
    )


def _pieces(audit: Audit, ids: Iterable[int]) -> list[str]:
    return [audit.vocab.piece(id) or str(id) for id in ids]


def _spelled(audit: Audit, ids: Iterable[int]) -> str:
    return listed(_pieces(audit, ids))


def _framing_source(audit: Audit) -> str:
    if audit.declared.is_gguf:
        return f"the BOS and EOS settings of {audit.declared.base_file}"
    return f"the post_processor of {TOKENIZER_FILE}"


def _place(audit: Audit) -> Location | None:
    if audit.declared.is_gguf and (file := audit.declared.base_file):
        return Location(file)
    return (
        audit.files.locate(TOKENIZER_FILE, "post_processor") if TOKENIZER_FILE in audit.files else audit.code.location
    )


def _witness(audit: Audit, with_file: bool = False) -> Witness | None:
    if not (tokenizer := audit.loaded):
        return None
    raw = audit.reference if with_file else None
    return show(TEXT, tokenizer.path, *([raw.path] if raw else []))
