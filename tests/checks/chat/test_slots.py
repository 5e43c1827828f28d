import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended

CONFIG, PROCESSOR, IMAGES = "config.json", "processor_config.json", "preprocessor_config.json"
TOWER = {"image_size": 56, "patch_size": 14}
CLIP = {"size": {"shortest_edge": 56}, "crop_size": {"height": 56, "width": 56}}
SQUARE = {"size": {"height": 56, "width": 56}}
LLAVA = {"patch_size": 14, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
GRID = {"image_grid_pinpoints": [[112, 112]]}
GEMMA_TOKENS = {"image_token": "<image>", "boi_token": "<boi>", "eoi_token": "<eoi>"}
# The config, the image processor and the processor of a sound model; its slots; and a change that breaks it.
MODELS = {
    "llava": (
        {"vision_config": TOWER},
        {"image_processor_type": "CLIPImageProcessor", **CLIP},
        {"processor_class": "LlavaProcessor", **LLAVA},
        16,
        (PROCESSOR, {"num_additional_image_tokens": 0}),
    ),
    "llava_next": (
        {"vision_config": TOWER, **GRID},
        {"image_processor_type": "LlavaNextImageProcessor", **CLIP, **GRID},
        {"processor_class": "LlavaNextProcessor", **LLAVA},
        88,
        (PROCESSOR, {"vision_feature_select_strategy": "full"}),
    ),
    "qwen3_vl": (
        {"vision_config": {"patch_size": 16}},
        {"image_processor_type": "Qwen2VLImageProcessor", "patch_size": 16},
        {"processor_class": "Qwen3VLProcessor"},
        144,
        (IMAGES, {"patch_size": 14}),
    ),
    "gemma3": (
        {"vision_config": TOWER, "mm_tokens_per_image": 4},
        {"image_processor_type": "Gemma3ImageProcessor", **SQUARE},
        {"processor_class": "Gemma3Processor", "image_seq_length": 4},
        4,
        (PROCESSOR, {"image_seq_length": 256}),
    ),
    "paligemma": (
        {"vision_config": TOWER},
        {"image_processor_type": "SiglipImageProcessor", "image_seq_length": 16, **SQUARE},
        {"processor_class": "PaliGemmaProcessor"},
        16,
        (IMAGES, {"image_seq_length": 256}),
    ),
    "idefics3": (
        {"vision_config": TOWER, "scale_factor": 2},
        {
            "image_processor_type": "Idefics3ImageProcessor",
            "size": {"longest_edge": 112},
            "max_image_size": {"longest_edge": 56},
        },
        {"processor_class": "Idefics3Processor", "image_seq_len": 4},
        20,
        (PROCESSOR, {"image_seq_len": 169}),
    ),
}


def model(path, model_type="llava"):
    config, images, processor, *_ = MODELS[model_type]
    repo = tiny.byte_level(path)
    id, *_ = map(repo.add_token, GEMMA_TOKENS.values())
    repo.set("tokenizer_config.json", chat_template=None, bos_token="<|im_start|>", extra_special_tokens=GEMMA_TOKENS)
    key = "image_token_id" if model_type in ("qwen3_vl", "idefics3") else "image_token_index"
    repo.set(CONFIG, model_type=model_type, **config, **{key: id})
    return repo.set(IMAGES, **images).set(PROCESSOR, **processor)


@pytest.mark.parametrize("model_type", MODELS)
def test_the_processor_counts_as_the_config_does(tmp_path, model_type):
    *_, count, (file, change) = MODELS[model_type]
    result = run_check("media", repo := model(tmp_path, model_type))
    assert (result.status, result.findings, result.measures["processor"]) == ("pass", (), f"image: {count} slots")
    (finding,) = run_check("media", repo.set(file, **change)).findings
    assert (finding.kind, finding.severity, finding.location.file) == ("slot-count", "error", file)
    assert [(edit.file, *edit.keys) for edit in finding.edits] == [(file, *change)]


def test_a_missing_patch_size_raises_and_is_mended(tmp_path):
    repo = model(tmp_path).set(PROCESSOR, patch_size=None)
    assert kinds(run_check("media", repo)) == {"processor-raises": "error"}
    assert mended(mend(repo, "media")) == {"processor-raises"}


def test_slots_of_another_token(tmp_path):
    repo = model(tmp_path)
    (finding,) = run_check("media", repo.set(CONFIG, image_token_index=repo.id_of("<boi>"))).findings
    assert finding.kind == "slot-count" and "finds no slot" in finding.message


@pytest.mark.parametrize(
    ("file", "change"),
    [(PROCESSOR, {"auto_map": {"AutoProcessor": "own.Processor"}}), (CONFIG, {"model_type": "of_tomorrow"})],
)
def test_a_processor_that_cannot_be_built_here_is_said_to_be_untried(tmp_path, file, change):
    result = run_check("media", model(tmp_path).set(file, **change))
    assert (result.status, result.findings) == ("pass", ())
    assert result.measures["processor"].startswith("image: not tried: ")
    (caveat,) = result.caveats
    assert caveat.startswith("The processor was not tried on image input: ")


def test_only_the_medium_that_needs_torchvision_is_said_to_be_untried(tmp_path):
    repo = model(tmp_path, "qwen3_vl")
    assert run_check("media", repo).caveats == ()
    result = run_check("media", repo.set(CONFIG, video_token_id=repo.add_token("<video>")))
    assert result.status == "pass"
    assert result.caveats == ("The processor was not tried on video input: it needs torchvision.",)


def test_a_sound_is_expanded_into_the_configs_token(tmp_path):
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", chat_template=None)
    repo.set(CONFIG, model_type="qwen2_audio", audio_token_index=repo.add_token("<|AUDIO|>"))
    repo.set(IMAGES, feature_extractor_type="WhisperFeatureExtractor", processor_class="Qwen2AudioProcessor")
    result = run_check("media", repo)
    assert not result.findings and result.measures["processor"].startswith("audio: 25 slots")
    repo.set(CONFIG, audio_token_index=repo.add_token("<|sound|>"))
    assert kinds(run_check("media", repo)) == {"slot-count": "warning"}
