"""What it takes to declare transformers' plain class, which runs tokenizer.json as it is written."""

import json
from collections.abc import Iterator
from contextlib import suppress

from tokaudit.core.edit import Edit
from tokaudit.core.errors import Blocked
from tokaudit.core.finding import Use
from tokaudit.core.wording import listed
from tokaudit.facts.architectures import pads_left
from tokaudit.facts.audit import Audit
from tokaudit.facts.infilling import fill_token
from tokaudit.facts.pairs import differing_input
from tokaudit.programs.failure import Failure
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.source.files.names import MODEL_CONFIG, TOKENIZER_CONFIG, TOKENIZER_FILE

PLAIN_CLASS = "PreTrainedTokenizerFast"
PLAIN_CLASSES = (PLAIN_CLASS, "TokenizersBackend")
PREFIX_KEYS = ("src_lang", "tgt_lang", "language", "task")
"""Keys from which a class makes the first ids of a text."""


def is_transformers_5(audit: Audit) -> bool:
    """Whether classes build their own pipeline. Those of transformers 4 run the file's."""
    return not (audit.transformers_version or "4.").startswith("4.")


def class_adds_behaviour(audit: Audit) -> bool:
    """Whether the loaded class does something for its callers that no tokenizer.json can."""
    config = audit.files.json(TOKENIZER_CONFIG)
    # The class brings a fill token even to a model that never learned infilling.
    infills = fill_token(audit) and (config.get("fill_token") or "▁<PRE>" in audit.declared.base)
    return bool(infills) or any(map(config.get, PREFIX_KEYS)) or class_required(audit)


def takes_more_than_text(tokenizer: Tokenizer) -> bool:
    """Whether its class asks for another input too, such as `boxes`."""
    return any(key.startswith("takes_") for key in tokenizer.settings)


def class_required(audit: Audit) -> bool:
    """Whether the plain class would lose its way of decoding, as with CTC, or an input."""
    tokenizer = audit.tokenizer
    does_more = "decodes_itself" in tokenizer.settings or takes_more_than_text(tokenizer)
    return does_more and not tokenizer.is_repository_code


def is_plain(audit: Audit) -> bool:
    """Whether the plain class is both declared and in use, so that advising it would change nothing."""
    declared = audit.declared.tokenizer_class
    return audit.tokenizer.class_name in PLAIN_CLASSES and bool(declared and declared[0] in PLAIN_CLASSES)


def use_the_file(audit: Audit) -> str:
    """A clause of advice."""
    if audit.tokenizer.is_repository_code:
        return (
            f"derive {audit.tokenizer.class_name} from {PLAIN_CLASS} and give it no __init__ of its own, since only "
            f"then does transformers 5 load {TOKENIZER_FILE} as it is"
        )
    if class_required(audit):
        return (
            f"make the settings of {TOKENIZER_CONFIG} agree with it, and keep {audit.tokenizer.class_name}, "
            "which does more"
        )
    if is_plain(audit):
        return f"remove any setting of {TOKENIZER_CONFIG} that overrides it"
    if obstacle := audit.shared(_obstacle):
        return f"first {obstacle}. Only then is it safe to declare {PLAIN_CLASS}, which loads {TOKENIZER_FILE} as it is"
    return f"{declaring(audit)}, which loads {TOKENIZER_FILE} as it is"


def declaring(audit: Audit) -> str:
    """Every edit, since the class alone would change the padding or the model's inputs."""
    edits = list(_declaration(audit))
    settings = listed(f'"{each.keys[0]}": {json.dumps(each.value)}' for each in edits if each.file == TOKENIZER_CONFIG)
    also = f", and that class in {MODEL_CONFIG}" if any(each.file == MODEL_CONFIG for each in edits) else ""
    return f"set {settings} in {TOKENIZER_CONFIG}{also}"


def plain_class_edits(audit: Audit) -> tuple[Edit, ...]:
    """What `use_the_file` takes. None where something else depends on the class."""
    needs_class = (
        audit.code.reference or audit.files.get(TOKENIZER_CONFIG, "processor_class") or class_adds_behaviour(audit)
    )
    return () if needs_class or audit.shared(_obstacle) else tuple(_declaration(audit))


def _declaration(audit: Audit) -> Iterator[Edit]:
    yield Edit(TOKENIZER_CONFIG, ("tokenizer_class",), PLAIN_CLASS)
    if audit.files.get(MODEL_CONFIG, "tokenizer_class"):
        yield Edit(MODEL_CONFIG, ("tokenizer_class",), PLAIN_CLASS)
    # What the old class supplied by default now has to be written down.
    named = {role for roles in audit.declared.special.values() for role in roles}
    defaults: dict[str, object] = {role: t.text for role, t in audit.tokenizer.roles.items() if role not in named}
    if _loses_left_padding(audit):
        defaults["padding_side"] = "left"
    if "model_input_names" not in audit.files.json(TOKENIZER_CONFIG):
        # The plain class returns token_type_ids under transformers 4, which generate() refuses, and none under 5.
        types = ["token_type_ids"] if audit.model.segments > 1 else []
        defaults["model_input_names"] = ["input_ids", *types, "attention_mask"]
    yield from (Edit(TOKENIZER_CONFIG, (key,), value, preserves=True) for key, value in defaults.items())


def _obstacle(audit: Audit) -> str | None:
    """What the file lacks that the class makes up for. The tokenizers library shows what the plain class would do."""
    file = None
    with suppress(Blocked):  # The asking check is still free to pass.
        file = as_written(audit)
    return (_lost_frame(audit, file) or _lost_text(audit, file)) if file else None


def as_written(audit: Audit) -> Tokenizer | None:
    """tokenizer.json, run as it is. Where that could not be tried, this raises, and `audit.reference` is None."""
    outcomes = (loader.outcome for loader in audit.other_loaders if loader.traits.is_reference)
    return next((each for each in outcomes if isinstance(each, Tokenizer)), None)


def _lost_frame(audit: Audit, file: Tokenizer) -> str | None:
    tokenizer = audit.tokenizer
    own, written = (each.path.encode([""], may_fail=True)[0] for each in (tokenizer, file))
    if isinstance(own, Failure) or isinstance(written, Failure):
        return None
    if own != written or (Use.GENERATE not in audit.uses and differing_input(tokenizer, file)):
        return f"make the post_processor of {TOKENIZER_FILE} add what {tokenizer.class_name} adds around texts"
    for role in ("bos_token", "eos_token"):  # Under transformers 4 a class obeys these, and the plain class does not.
        flag, token = audit.files.get(TOKENIZER_CONFIG, f"add_{role}"), tokenizer.roles.get(role)
        if token and flag is True and token.id not in written:
            return f"make the post_processor of {TOKENIZER_FILE} add {token.text}, as add_{role} says"
    return None


def _lost_text(audit: Audit, file: Tokenizer) -> str | None:
    texts = list(filter(audit.is_ordinary, audit.texts)) if Use.DECODE in audit.uses else []
    rows = zip(texts, *(each.roundtrip(texts, may_fail=True) for each in (audit.tokenizer, file)), strict=True)
    lost = min(((text, got) for text, own, got in rows if own == text != got), key=lambda r: len(r[0]), default=None)
    return lost and f"mend {TOKENIZER_FILE}, which gives {lost[0]!r} back as {str(lost[1])!r}"


def _loses_left_padding(audit: Audit) -> bool:
    is_written = audit.files.get(TOKENIZER_CONFIG, "padding_side") or audit.files.get(TOKENIZER_FILE, "padding")
    return not is_written and pads_left(audit.tokenizer.class_name)
