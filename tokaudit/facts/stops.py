"""Which ids stop generation, and whether the model ever writes one."""

from tokaudit.core.finding import Use
from tokaudit.facts.audit import Audit
from tokaudit.facts.chat.turns import Ending
from tokaudit.facts.config_ids import Setting
from tokaudit.source.files.names import GENERATION_CONFIG, MODEL_CONFIG, TOKENIZER_CONFIG

_STOPS_AT = "stops_at_"


def stops(audit: Audit) -> Setting | None:
    """The ids at which generation stops. generation_config.json wins over config.json."""
    if audit.traits.chooses_stops and (tokenizer := audit.loaded):
        # Such a library may also stop at the end-of-turn token, and at tokens that it knows by name.
        ids = [int(key.removeprefix(_STOPS_AT)) for key in tokenizer.settings if key.startswith(_STOPS_AT)]
        key = "tokenizer.ggml.eos_token_id" if audit.declared.is_gguf else "eos_token_id"
        return Setting(str(tokenizer.file), (key,), "eos", tuple(ids))
    given = (each for each in audit.model.ids if each.role == "eos" and not each.is_restated)
    return next((each for each in given if each.file != TOKENIZER_CONFIG), None)


def exported_stops(audit: Audit) -> list[Setting]:
    """Those of each export: the setting in its folder that lists the most, since its runtime may take any."""
    given = sorted((e for e in audit.model.ids if e.role == "eos" and e.is_restated), key=lambda each: len(each.ids))
    return list({(each.file.rpartition("/")[0], _is_generic(each)): each for each in given}.values())


def _is_generic(setting: Setting) -> bool:
    """Whether it is a copy of transformers' configs, and not a runtime's own file."""
    return setting.file.endswith((f"/{MODEL_CONFIG}", f"/{GENERATION_CONFIG}"))


def unstopped(found: list[Ending], ids: tuple[int, ...]) -> list[Ending]:
    return [each for each in found if each.tokens and not any(token.id in ids for token in each.tokens)]


def misses_eos(audit: Audit, stop: Setting) -> bool:
    """Whether a model that has no chat format stops at no marker, though its tokenizer has an EOS."""
    eos, tokenizer = audit.vocab.roles.get("eos_token"), audit.loaded
    if not eos or (tokenizer.has_chat if tokenizer else audit.declared.templates or audit.code.reference):
        return False
    return eos.id not in stop.ids and not any(map(audit.vocab.is_marker, stop.ids))


def never_stops(audit: Audit) -> Setting | None:
    """The setting that `stop-tokens` reports as an error, if there is one."""
    if not (stop := stops(audit)) or Use.GENERATE not in audit.uses:
        return None
    return stop if unstopped(audit.chat.endings, stop.ids) or misses_eos(audit, stop) else None
