"""What it takes to declare transformers' plain class, which runs tokenizer.json as it is written."""

from collections.abc import Iterator

from tokaudit import Audit, Edit

from ..serving.infilling import fill_token

FILE, CONFIG, MODEL = "tokenizer.json", "tokenizer_config.json", "config.json"
PLAIN_CLASS = "PreTrainedTokenizerFast"
PLAIN_CLASSES = (PLAIN_CLASS, "TokenizersBackend")
LAST_OF_4 = "4.57.6"
PREFIX_KEYS = ("src_lang", "tgt_lang", "language", "task")
"""Keys from which a class makes the first ids of a text."""
PAD_LEFT = ("CodeLlama", "Cohere", "Ergo", "Gemma", "Llama", "Siglip2", "XLNet")
"""The classes, less `Tokenizer`, that pad on the left unless told otherwise. A test holds this to transformers."""


def is_transformers_5(audit: Audit) -> bool:
    """Whether classes build their own pipeline. Those of transformers 4 run the file's."""
    return not (audit.transformers_version or "4.").startswith("4.")


def does_more(audit: Audit) -> bool:
    """Whether the loaded class does something for its callers that no tokenizer.json can."""
    config = audit.files.json(CONFIG)
    # The class brings a fill token even to a model that never learned infilling.
    infills = fill_token(audit) and (config.get("fill_token") or "▁<PRE>" in audit.declared.base)
    return bool(infills) or any(map(config.get, PREFIX_KEYS)) or must_stay(audit)


def must_stay(audit: Audit) -> bool:
    """Whether the plain class would lose its way of decoding, as with CTC, or an input such as `boxes`."""
    tokenizer = audit.tokenizer
    is_special = any(key == "decodes_itself" or key.startswith("takes_") for key in tokenizer.settings)
    return is_special and not tokenizer.is_repository_code


def is_plain(audit: Audit) -> bool:
    """Whether the plain class is both declared and in use, so that advising it would change nothing."""
    declared = audit.declared.tokenizer_class
    return audit.tokenizer.class_name in PLAIN_CLASSES and bool(declared and declared[0] in PLAIN_CLASSES)


def use_the_file(audit: Audit) -> str:
    """A clause of advice."""
    if audit.tokenizer.is_repository_code:
        return (
            f"derive {audit.tokenizer.class_name} from {PLAIN_CLASS} and give it no __init__ of its own, since only "
            f"then does transformers 5 load {FILE} as it is"
        )
    if must_stay(audit):
        return f"make the settings of {CONFIG} agree with it, and keep {audit.tokenizer.class_name}, which does more"
    if is_plain(audit):
        return f"remove any setting of {CONFIG} that overrides it"
    return f"{declaring(audit)}, which loads {FILE} as it is"


def declaring(audit: Audit) -> str:
    side = ' and "padding_side": "left"' if _loses_left_padding(audit) else ""
    both = f" and in {MODEL}" if audit.files.get(MODEL, "tokenizer_class") else ""
    return f'set "tokenizer_class": "{PLAIN_CLASS}"{side} in {CONFIG}{both}'


def plain_class_edits(audit: Audit) -> Iterator[Edit]:
    """What `use_the_file` takes. None where something else depends on the class."""
    config = audit.files.json(CONFIG)
    if audit.code.reference or config.get("processor_class") or does_more(audit):
        return
    yield Edit(CONFIG, ("tokenizer_class",), PLAIN_CLASS)
    if audit.files.get(MODEL, "tokenizer_class"):
        yield Edit(MODEL, ("tokenizer_class",), PLAIN_CLASS)
    # What the old class supplied by default now has to be written down.
    named = {role for roles in audit.declared.special.values() for role in roles}
    yield from (Edit(CONFIG, (role,), token.text) for role, token in audit.tokenizer.roles.items() if role not in named)
    if _loses_left_padding(audit):
        yield Edit(CONFIG, ("padding_side",), "left")
    if "model_input_names" not in config:
        # The plain class returns token_type_ids under transformers 4, which generate() refuses, and none under 5.
        segments = audit.files.get(MODEL, "type_vocab_size")
        types = ["token_type_ids"] if type(segments) is int and segments > 1 else []
        yield Edit(CONFIG, ("model_input_names",), ["input_ids", *types, "attention_mask"])


def _loses_left_padding(audit: Audit) -> bool:
    if audit.files.get(CONFIG, "padding_side") or audit.files.get(FILE, "padding"):  # Either overrides every class.
        return False
    return audit.tokenizer.class_name.removesuffix("Fast").removesuffix("Tokenizer") in PAD_LEFT
