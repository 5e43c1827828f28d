"""Whether the real processor expands a placeholder into the slots that the model fills with features."""

from collections.abc import Iterator, Mapping

from tokaudit import Audit, Edit, Expansion, Finding, Kind, Location, Severity, Use, counted, listed, printing
from tokaudit.catalog import causes
from tokaudit.facts.config_ids import Setting
from tokaudit.facts.vocab import Vocab
from tokaudit.source.files.names import MODEL_CONFIG, TOKENIZER_CONFIG
from tokaudit_corpora.chats import MEDIA

from .image_features import image_features

PROCESSOR, PREPROCESSOR = "processor_config.json", "preprocessor_config.json"
_OF_IMAGE_PROCESSOR = ("patch_size", "temporal_patch_size", "merge_size")

SLOT_COUNT = Kind(
    "slot-count",
    Severity.ERROR,
    "The processor expands a placeholder into more or fewer slots than the model has features, so the model raises.",
    "Give the processor's config the sizes that config.json has.",
    detail="The count is known for LLaVA, LLaVA-NeXT, Qwen-VL, GLM-4V, Gemma 3, PaliGemma, Idefics3, SmolVLM and "
    "InternVL. For other models, and for sound, it is a warning where the slots have another id than the config's.",
)
PROCESSOR_RAISES = Kind(
    "processor-raises",
    Severity.ERROR,
    "The processor cannot be built, or raises on one plain image or sound.",
    "Correct the processor's config, or save the processor again.",
    detail="A note for an architecture whose count is not known, since its processor may want another call. "
    "No finding where it only lacks a library such as torch: a caveat then says so.",
)
KINDS = (SLOT_COUNT, PROCESSOR_RAISES)


def applies(audit: Audit) -> bool:
    """Whether the model has a processor and a token for it to expand. Where it has only one, a caveat says so."""
    has_processor = (PROCESSOR in audit.files or PREPROCESSOR in audit.files) and not audit.library
    has_token = MODEL_CONFIG in audit.files and bool(_reserved(audit))
    if has_processor != has_token:
        lacking = "the config reserves no token for it" if has_processor else "transformers has no processor to load"
        audit.measure(processor=f"not tried: {lacking}")
        if audit.uses & {Use.SEE, Use.HEAR}:
            audit.caveat(f"The processor was not tried: {lacking}.")
    return has_processor and has_token


def _reserved(audit: Audit) -> dict[str, Setting]:
    found = (each for each in reversed(audit.model.ids) if each.file == MODEL_CONFIG and each.ids[0] >= 0)
    return {each.role: each for each in found if each.role in MEDIA}


def slots(audit: Audit) -> Iterator[Finding]:
    outcomes: dict[str, str] = {}
    untried: dict[str, list[str]] = {}
    for medium, slot in sorted(_reserved(audit).items()):
        if isinstance(got := _expansion(audit, medium), str):
            outcomes[medium] = f"not tried: {got}"
            untried.setdefault(got, []).append(medium)
        else:
            outcomes[medium], finding = _tried(audit, medium, slot, got)
            yield from filter(None, [finding])
    for why, media in untried.items():
        audit.caveat(f"The processor was not tried on {listed(media)} input: {why.removesuffix('.')}.")
    audit.measure(processor="; ".join(f"{medium}: {outcome}" for medium, outcome in outcomes.items()))


def _has_own_code(audit: Audit) -> bool:
    classes = ("AutoProcessor", "AutoImageProcessor", "AutoFeatureExtractor")
    files = (PROCESSOR, PREPROCESSOR, TOKENIZER_CONFIG)
    own = (audit.files.get(file, "auto_map", name) for file in files for name in classes)
    return any(own) or any(map(audit.model.auto_classes.get, classes))


def _expansion(audit: Audit, medium: str) -> Expansion | str:
    """What the processor makes of one input, or why it was not tried."""
    if audit.code.reference or _has_own_code(audit):
        return "it needs the repository's own code"
    if medium == "video":
        return "it needs torchvision"
    # Gemma 3's placeholder is the token that opens an image.
    opens = medium == "image" and audit.model.type == "gemma3"
    got = audit.expansion(medium, "boi_token" if opens else f"{medium}_token")
    return got.untried or got


def _tried(audit: Audit, medium: str, slot: Setting, got: Expansion) -> tuple[str, Finding | None]:
    features = image_features(got.config, got.pixels) if medium == "image" else None
    wrong = (
        {key: value for key, value in features.settings.items() if got.settings.get(key) != value} if features else {}
    )
    places = {key: _place(audit, key) for key in wrong} if got.settings else {}
    advice = listed(f'"{key}": {_spelled(wrong[key])} in {place.file}' for key, place in places.items())
    fix = f"Set {advice}, as {MODEL_CONFIG} implies." if advice else ""
    edits = [Edit(at.file, at.keys, wrong[key]) for key, at in places.items() if at.file in audit.files]
    present = [audit.files.locate(at.file, *at.keys) for at in places.values() if at.file in audit.files]
    at = present[0] if present else Location(PROCESSOR if PROCESSOR in audit.files else PREPROCESSOR)
    id, given = slot.ids[0], "an image" if medium == "image" else "a sound"
    script = f"{got.setup}\n{printing('slots', f'expand().count({id})', raises=bool(got.error))}"
    if got.error:
        return f"raised {got.error}", PROCESSOR_RAISES(
            f"The processor raises when it is given {given}: {got.error}",
            fix=fix or f"Correct {at.file}, or save the processor again.",
            severity=Severity.ERROR if features else Severity.NOTE,
            subjects=[medium],
            at=at,
            script=script,
            edits=edits if len(edits) == len(places) else [],
        )
    written, vocab = got.counts.get(id, 0), audit.vocab
    outcome = counted(written, "slot")
    if not written and (other := _repeated(vocab, got.counts)) is not None:
        return outcome, SLOT_COUNT(
            f"The processor expands {given} into {got.counts[other]:,} of {vocab.describe(other)}, but {slot} is "
            f"{vocab.describe(id)}, so the model finds no slot for it.",
            fix=f"Make the processor's {medium}_token the token of {slot}, or correct that id.",
            severity=Severity.ERROR if features else Severity.WARNING,
            subjects=[medium],
            at=slot.at(audit),
            script=script,
            follows=[causes.wrong_placeholder(str(slot))],
        )
    if not features or features.count is None:
        audit.caveat(f"The processor's {medium} slots were not compared: this architecture's count is not known.")
        return f"{outcome}, not compared: this architecture's count is not known", None
    if written == features.count:
        return outcome, None
    return outcome, SLOT_COUNT(
        f"The processor expands {given} into {outcome} of {vocab.describe(id)}, but the model that "
        f"{MODEL_CONFIG} describes makes {features.count:,} features of it, so it raises on every prompt with {given}.",
        fix=fix or f"Give the processor's config the image size and the {medium} token that {MODEL_CONFIG} has.",
        subjects=[medium],
        at=at,
        also=[audit.files.locate(MODEL_CONFIG, "vision_config")],
        script=script,
        edits=edits if len(edits) == len(places) else [],
    )


def _repeated(vocab: Vocab, counts: Mapping[int, int]) -> int | None:
    """The marker that the processor wrote most often, if more than twice."""
    return max((id for id in counts if counts[id] > 2 and vocab.is_marker(id)), key=counts.__getitem__, default=None)


def _place(audit: Audit, key: str) -> Location:
    """Where a setting is, else where it belongs. transformers 5 nests the image processor's in the processor's."""
    own, nested = Location(PROCESSOR, None, (key,)), Location(PROCESSOR, None, ("image_processor", key))
    inner = nested if audit.files.get(PROCESSOR, "image_processor") else Location(PREPROCESSOR, None, (key,))
    model_type = audit.model.type
    is_inner = model_type == "paligemma" or (key in _OF_IMAGE_PROCESSOR and not model_type.startswith("llava"))
    return inner if is_inner else own


def _spelled(value: int | str) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)
