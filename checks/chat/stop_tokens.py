from collections.abc import Iterator

from tokaudit import Audit, Edit, Finding, Kind, Severity, Skip, Token, Use, Witness, check, listed, show
from tokaudit.facts.chat.turns import Ending, next_turn_token
from tokaudit.facts.config_ids import Setting, overriding
from tokaudit.facts.stops import exported_stops, misses_eos, stops, unstopped
from tokaudit.source.files.names import GENERATION_CONFIG, MODEL_CONFIG, TOKENIZER_CONFIG

TURN_END_NOT_A_STOP = Kind(
    "turn-end-not-a-stop",
    Severity.ERROR,
    "The token that ends an assistant's turn is no stop id, so generation runs on past the end of the turn.",
    "Add its id to `eos_token_id`, which may be a list.",
    detail="A warning where no config gives a stop id.",
)
EOS_NOT_A_STOP = Kind(
    "eos-not-a-stop",
    Severity.ERROR,
    "A model without a chat format stops only at ordinary text or at an id that has no token, and never at its EOS.",
    "Set `eos_token_id` to the id of `eos_token`.",
)
STOP_BEFORE_ANSWER = Kind(
    "stop-before-answer",
    Severity.ERROR,
    "The model has to write a stop token before its answer, so answers are empty.",
    "Take that id out of the stop ids.",
)
STOP_SUPPRESSED = Kind(
    "stop-suppressed",
    Severity.ERROR,
    "`suppress_tokens` forbids every stop id, so each answer runs on to the length limit.",
    "Take the stop ids out of `suppress_tokens`.",
)
NO_TURN_END = Kind(
    "no-turn-end",
    Severity.WARNING,
    "The chat format puts no token after an answer, and what opens the next turn is no stop either.",
    "If the model ends its answers with eos_token, make the template write that. If it opens the next turn instead, "
    "add that marker's id to `eos_token_id`.",
    detail="The files cannot show which of the two the model was trained on, so `fix` makes no edit.",
    affects=Use.CHAT,
)
NO_STOP = Kind(
    "no-stop",
    Severity.WARNING,
    "generation_config.json has no valid `eos_token_id` and hides that of config.json, so generation may never stop.",
    "Copy `eos_token_id` from config.json.",
    detail="A note where the repository's own model wraps a text model, to which it may leave generation.",
)
PAD_IS_EOS = Kind(
    "pad-is-eos",
    Severity.NOTE,
    "The padding token also ends a text, so fine-tuning code that masks padding teaches the model not to stop.",
    "Before fine-tuning, set pad_token to a token that is not used otherwise.",
)


@check(
    "stop-tokens",
    group="catalogue",
    kinds=[TURN_END_NOT_A_STOP, EOS_NOT_A_STOP, STOP_BEFORE_ANSWER, STOP_SUPPRESSED, NO_TURN_END, NO_STOP, PAD_IS_EOS],
)
def stop_tokens(audit: Audit) -> Iterator[Finding]:
    """What ends an assistant's turn stops generation.

    A chat model ends its answer with the token that closed answers in training. If that id is not in `eos_token_id`,
    generation runs on to the length limit, and the model invents the user's next turn. The token is found by rendering
    an answer and a tool call, with the template or the repository's own code, so `--static` leaves it out. The stop ids
    come from `generation_config.json`, else `config.json`, else the tokenizer's `eos_token`. Encoders are skipped.
    An adapter that has neither file is judged with its base's.
    An export's own config, such as `genai_config.json`, is held to the same.
    For a GGUF file they are all the ids at which llama.cpp stops.
    """
    if Use.GENERATE not in audit.uses:
        raise Skip("The model writes no text, so it has no stop token.")
    vocab, found = audit.vocab, audit.chat.endings
    stop = stops(audit) or next(iter(exported_stops(audit)), None)
    if audit.library and not audit.declared.templates and not (stop and stop.file in (MODEL_CONFIG, GENERATION_CONFIG)):
        raise Skip("There is no chat template or generation config, so nothing shows what should stop the model.")
    if why := audit.base_unreadable:
        audit.block(why)
    eos = vocab.roles.get("eos_token")
    ids = stop.ids if stop else (eos.id,) if eos else ()
    ends = [each.tokens[-1] for each in found if each.tokens]
    audit.measure(stop_ids=list(ids), turn_ends=[token.text for token in ends])

    if missed := unstopped(found, ids):
        yield _turn_end_not_a_stop(audit, stop, ids, missed)
    elif stop and vocab.are_known and eos and misses_eos(audit, stop):
        yield _eos_not_a_stop(audit, stop, eos)
    for export in exported_stops(audit) if not missed else ():
        if unheeded := unstopped(found, export.ids):
            yield _turn_end_not_a_stop(audit, export, export.ids, unheeded)
    if found and not found[0].tokens:
        yield from _no_turn_end(audit, found[0], ids, eos)
    if stop and found and (early := [token for token in found[0].before if token.id in ids]):
        yield _stop_before_answer(audit, stop, found[0], early[0])
    yield from _suppressed(audit, ids)
    if not audit.traits.chooses_stops:  # These concern transformers' generation and fine-tuning.
        yield from _hidden_stop(audit, stop)
        yield from _pad_is_eos(audit, ends, eos)


def _eos_not_a_stop(audit: Audit, stop: Setting, eos: Token) -> Finding:
    fix = overriding(audit, stop, eos.id) or f"Set {listed(_copies(audit, stop, [eos.id]))} to {eos.id}."
    return EOS_NOT_A_STOP(
        f"The model never stops: it ends a text with {eos.text} ({eos.id}), but {stop} is "
        f"{listed(map(audit.vocab.describe, stop.ids))}.",
        fix=_rowless(audit, [eos]) or fix,
        subjects=[eos.text],
        at=stop.at(audit),
        edits=_stop_edits(audit, stop, stop.ids, [eos]),
    )


def _hidden_stop(audit: Audit, stop: Setting | None) -> Iterator[Finding]:
    if stop and stop.file != GENERATION_CONFIG and audit.model.has_generation_settings:
        unset = audit.model.generation("eos_token_id").value in (None, [])
        fault = "no eos_token_id" if unset else "an eos_token_id that is no integer or list of integers"
        is_inner = any(each.role == "eos" and len(each.keys) > 1 for each in audit.model.ids)
        is_own = any(name.startswith("AutoModel") for name in audit.model.auto_classes)
        yield NO_STOP(
            f"{GENERATION_CONFIG} has {fault}, and is read instead of {MODEL_CONFIG}, so generate() may never stop.",
            fix=f'Put "eos_token_id": {list(stop.ids)} in {GENERATION_CONFIG}.',
            severity=Severity.NOTE if is_inner and is_own else None,
            subjects=["eos_token_id"],
            at=audit.files.locate(GENERATION_CONFIG),
            edits=[Edit(GENERATION_CONFIG, ("eos_token_id",), list(stop.ids) if stop.is_list else stop.ids[0])],
        )


def _pad_is_eos(audit: Audit, ends: list[Token], eos: Token | None) -> Iterator[Finding]:
    if (pad := audit.vocab.roles.get("pad_token")) and pad.id in {token.id for token in ends or filter(None, [eos])}:
        yield PAD_IS_EOS(
            f"pad_token is {pad.text}, which also ends {'a turn' if ends else 'a text'}. Fine-tuning code that masks "
            "padding by id masks that end too, and the model unlearns stopping.",
            subjects=[pad.text],
            at=audit.files.locate(TOKENIZER_CONFIG, "pad_token") if TOKENIZER_CONFIG in audit.files else None,
            script="" if TOKENIZER_CONFIG in audit.files else _roles_script(audit),
        )


def _turn_end_not_a_stop(audit: Audit, stop: Setting | None, ids: tuple[int, ...], missed: list[Ending]) -> Finding:
    ends = [each.tokens[-1] for each in missed]
    what = listed(f"{each.turn} with {end.text} ({end.id})" for each, end in zip(missed, ends, strict=True))
    given = listed(map(audit.vocab.describe, ids)) or "not set"
    wanted = list(
        dict.fromkeys(
            [
                *(end.id for end in ends),
                *(id for id in ids if audit.vocab.is_marker(id) and not audit.vocab.has_no_row(id)),
            ]
        )
    )
    source = stop or "no config gives a stop id and the tokenizer's eos_token"
    fix = f'Put "eos_token_id": {wanted} in {GENERATION_CONFIG}.'
    if stop:
        fix = f"Set {listed(_copies(audit, stop, wanted))} to {wanted}."
    if stop and audit.traits.chooses_stops:
        source = f"what {audit.library} stops at"
    if stop and audit.declared.is_gguf:
        fix = f"Set tokenizer.ggml.eot_token_id, or else {stop}, to {ends[0].id}."
    elif stop:
        fix = overriding(audit, stop, wanted) or fix
    return TURN_END_NOT_A_STOP(
        f"The model ends {what}, but {source} is {given}, so generation runs on past the end of the turn.",
        fix=_rowless(audit, ends) or fix,
        severity=Severity.ERROR if stop else Severity.WARNING,
        subjects=[end.text for end in ends],
        at=stop.at(audit) if stop else audit.files.locate(TOKENIZER_CONFIG, "eos_token"),
        witness=_witness(audit, missed[0]),
        edits=_stop_edits(audit, stop, ids, ends),
    )


def _rowless(audit: Audit, ends: list[Token]) -> str | None:
    """The fix where stopping at these tokens would not help, since the model cannot write them."""
    if not (past := [end.text for end in ends if audit.vocab.has_no_row(end.id)]):
        return None
    return (
        f"The model has no row for {listed(past)}. End with the token that it was trained with, or resize the "
        "embeddings and train the new row before you make it a stop."
    )


def _no_turn_end(audit: Audit, ending: Ending, ids: tuple[int, ...], eos: Token | None) -> Iterator[Finding]:
    token, strings = next_turn_token(audit.chat.default, ending), audit.model.generation("stop_strings").value
    strings = strings if isinstance(strings, list) else [strings]
    if (token and token.id in ids) or any(
        isinstance(s, str) and s.strip() and s.strip() in ending.opener for s in strings
    ):
        return
    opener = token.text if token else repr(ending.opener[:40])
    stop_at = f"add {token.id} to eos_token_id" if token else "add that to stop_strings, or its id to eos_token_id,"
    if token and audit.vocab.has_no_row(token.id):
        stop_at = "add that to stop_strings"
    otherwise = f" If it writes {opener} instead, {stop_at} in {GENERATION_CONFIG}." if ending.opener else ""
    unstopped_at = f", and generation does not stop at {opener}, which opens the next turn" if ending.opener else ""
    yield NO_TURN_END(
        f"The chat format puts no token after an answer{unstopped_at}, so a model that is trained on it never stops.",
        fix=f"If the model ends its answers with {eos.text if eos else 'an EOS'}, make the template write that after "
        f"an answer.{otherwise}",
        subjects=["chat_template"],
        at=audit.template_location,
        witness=_witness(audit, ending),
    )


def _stop_edits(audit: Audit, stop: Setting | None, ids: tuple[int, ...], ends: list[Token]) -> list[Edit]:
    """Adds `ends` to the stop ids, which are `ids` so far."""
    if audit.traits.chooses_stops or any(audit.vocab.agreed_id(end.text) != end.id for end in ends):
        return []
    # Ids among which there is no control token were meant for another vocabulary.
    kept = ids if any(map(audit.vocab.is_marker, ids)) else ()
    wanted = list(dict.fromkeys([*kept, *(end.id for end in ends)]))
    value = wanted if len(wanted) > 1 else wanted[0]
    if stop:
        return [Edit(each.file, each.keys, value) for each in _copies(audit, stop, wanted)]
    return [Edit(audit.model.generation_file, ("eos_token_id",), value)]


def _copies(audit: Audit, stop: Setting, wanted: list[int]) -> list[Setting]:
    """The setting in use, and each that repeats it and would be left without the tokenizer's own EOS."""
    eos = audit.vocab.roles.get("eos_token")
    is_stale = not eos or eos.id not in stop.ids or not {*stop.ids} <= {*wanted}
    same = (each for each in audit.model.ids if each.role == "eos" and each.ids == stop.ids and each != stop)
    return [stop, *(each for each in same if is_stale and each.file not in audit.inherited)]


def _stop_before_answer(audit: Audit, stop: Setting, ending: Ending, token: Token) -> Finding:
    source = audit.library if audit.traits.chooses_stops else stop
    kept = [id for id in stop.ids if id not in {each.id for each in ending.before}]
    conversation = ending.before[token]
    still_stops = any(each.id in kept for each in ending.tokens) and not audit.traits.chooses_stops
    return STOP_BEFORE_ANSWER(
        f"The model writes {token.text} ({token.id}) before its answer, and {source} stops there, "
        "so answers are empty.",
        fix=f"Give the EOS, EOT and EOM ids of {stop.file} to other tokens."
        if audit.declared.is_gguf
        else f"Take {token.id} out of {stop}.",
        subjects=[token.text],
        at=stop.at(audit),
        witness=show(conversation, audit.tokenizer.paths["chat"]),
        edits=[Edit(stop.file, stop.keys, kept)] if still_stops else [],
    )


def _suppressed(audit: Audit, ids: tuple[int, ...]) -> Iterator[Finding]:
    banned = audit.model.generation("suppress_tokens").value
    if ids and isinstance(banned, list) and all(id in banned for id in ids):
        yield STOP_SUPPRESSED(
            f"suppress_tokens in {GENERATION_CONFIG} forbids {listed(map(audit.vocab.describe, ids))}, and "
            "nothing else stops generation, so every answer runs on to the length limit.",
            fix=f"Take {listed(ids)} out of suppress_tokens.",
            subjects=[audit.vocab.piece(id) or id for id in ids],
            at=audit.files.locate(GENERATION_CONFIG, "suppress_tokens"),
            edits=[Edit(GENERATION_CONFIG, ("suppress_tokens",), [id for id in banned if id not in ids])],
        )


def _witness(audit: Audit, ending: Ending) -> Witness:
    return show(ending.conversation, audit.tokenizer.paths["chat"])


def _roles_script(audit: Audit) -> str:
    if not (tokenizer := audit.loaded):
        return "print((folder / 'special_tokens_map.json').read_text('utf-8'))"
    return f"{tokenizer.recipe.setup}\nprint({tokenizer.recipe.variable}.special_tokens_map)"
