import pytest

from support import tiny
from support.auditing import kinds, run_check

IMAGE = "{% elif p.type == 'image' %}"
SEES = {"vision_config": {}}


def template(branches=IMAGE + "<image>", parts="m.content"):
    return (
        "{% for m in messages %}<|im_start|>{{ m.role }}:{% if m.content is string %}{{ m.content }}{% else %}"
        "{% for p in " + parts + " %}{% if p.type == 'text' %}{{ p.text }}" + branches + "{% endif %}{% endfor %}"
        "{% endif %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"
    )


def alone(path, source):
    (file := path / "chat_template.jinja").write_text(source, "utf-8")
    return run_check("media", file)


def in_model(path, source, config):
    repo = tiny.byte_level(path).set("tokenizer_config.json", chat_template=source).set("config.json", **config)
    return run_check("media", repo)


HEALTHY = {
    "one-tag": template(),
    "framed": template(IMAGE + "<|vision_start|><|slot|><|vision_end|>"),
    "opening-tag-alone": template(IMAGE + "<start_of_image>"),
    "numbered": template(IMAGE + "<|image_{{ loop.index }}|>"),
    "expanded": template(IMAGE + "{{ '<patch>' * 16 }}"),
    "words": template(IMAGE + " (picture) "),
    "refusal": template(IMAGE + "{{ raise_exception('No images') }}"),
    "text-only": template(""),
}
FAULTY = {
    "dropped": (template(IMAGE), "media-dropped", "error"),
    "audio-dropped": (template(IMAGE + "<image>{% elif p.type == 'audio' %}"), "media-dropped", "error"),
    "video-dropped": (template(IMAGE + "<image>{% elif p.type == 'video' %}"), "media-dropped", "warning"),
    "empty-frame": (template(IMAGE + "<|vision_start|><|vision_end|>"), "media-dropped", "error"),
    "first-part-only": (template(IMAGE + "{{ '<image>' if loop.first }}"), "media-dropped", "warning"),
    "named-spelling": (template(IMAGE + "<image>{% elif p.type == 'image_url' %}"), "media-dropped", "warning"),
    "twice": (template(IMAGE + "<image><image>"), "placeholder-repeated", "warning"),
    "other-kind": (
        template(IMAGE + "<image>{% elif p.type == 'audio' %}<image>"),
        "placeholder-of-other-kind",
        "warning",
    ),
    "text-lost": (
        template(parts="m.content | selectattr('type', 'eq', 'image') | list or m.content"),
        "text-beside-media-lost",
        "warning",
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_sound_template_has_no_finding(tmp_path, name):
    result = alone(tmp_path, HEALTHY[name])
    assert (result.status, kinds(result)) == ("pass", {})
    assert result.measures["supports"]["image"] == (name not in ("refusal", "text-only"))


@pytest.mark.parametrize("name", FAULTY)
def test_a_defect_is_found_at_its_line(tmp_path, name):
    source, kind, severity = FAULTY[name]
    result = alone(tmp_path, source)
    assert kinds(result) == {kind: severity}
    assert result.findings[0].witness.source_line


@pytest.mark.parametrize(
    ("source", "config", "expected"),
    [
        (template(""), SEES, {"media-dropped": "error"}),
        (template(IMAGE + "<image><image>"), SEES, {"placeholder-repeated": "error"}),
        (template(IMAGE + "<video>"), SEES, {"placeholder-of-other-kind": "error"}),
        (template(), SEES, {}),
        (template(IMAGE), {}, {}),
    ],
)
def test_the_level_follows_what_the_model_is_for(tmp_path, source, config, expected):
    assert kinds(in_model(tmp_path, source, config)) == expected


def test_the_processors_template_is_the_one_that_gets_images(tmp_path):
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", chat_template=template(""))
    repo.set("config.json", **SEES).write("chat_template.json", {"chat_template": template()})
    result = run_check("media", repo)
    assert not result.findings and result.measures["supports"]["image"]


@pytest.mark.parametrize(
    ("written", "own_processor", "found"),
    [
        ("<reminder>You cannot see this.</reminder>", False, {"media-dropped": "error"}),
        ("<start_of_image>", False, {}),
        ("<image>", False, {}),
        ("No image here.", False, {"media-dropped": "error"}),
        ("(picture)", True, {}),
    ],
)
def test_words_are_no_placeholder_where_a_token_is_reserved(tmp_path, written, own_processor, found):
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", chat_template=template(IMAGE + written))
    repo.add_token("<start_of_image>")
    repo.set("config.json", image_token_id=repo.add_token("<|image|>"), **SEES)
    if own_processor:
        repo.write("processor_config.json", {"auto_map": {"AutoProcessor": "own.Processor"}})
    assert kinds(run_check("media", repo)) == found
