import pytest

from tokaudit.source.snapshot.model import Snapshot, Tensor
from tokaudit.source.snapshot.rows import config_rows, embedding_rows, rows_conflict, weight_rows

EMBED = "model.embed_tokens.weight"


def tensors(rows):
    return {name: Tensor((count, 4), "model.safetensors") for name, count in rows.items()}


@pytest.mark.parametrize(
    ("config", "path"),
    [
        ({"vocab_size": 9, "text_config": None}, "vocab_size"),
        ({"vocab_size": 5, "text_config": {"vocab_size": 9}}, "text_config.vocab_size"),
        ({"vocab_size": 5, "padded_vocab_size": 9}, "padded_vocab_size"),
        ({"thinker_config": {"text_config": {"vocab_size": 9}}}, "thinker_config.text_config.vocab_size"),
        ({"decoder": {"vocab_size": 5}, "text_encoder": {"vocab_size": 9}}, "text_encoder.vocab_size"),
        ({"vision_config": {"vocab_size": 5}, "n_vocab": 9}, "n_vocab"),
        ({"vocab_size": 7, "additional_vocab_size": 2}, "vocab_size"),
    ],
)
def test_config_rows(config, path):
    rows = config_rows(config)
    assert (rows.count, str(rows)) == (9, f"config.json's {path}")


@pytest.mark.parametrize("value", [None, True, "9", 0, -1, 1.5, [9]])
def test_only_a_positive_integer_is_a_size(value):
    assert config_rows({"vocab_size": value, "decoder": value, "audio_config": {"vocab_size": 5}}) is None


@pytest.mark.parametrize(
    ("name", "others"),
    [
        (EMBED, {"lm_head.weight": 20, "talker.embed_tokens.weight": 20, "model.embed_tokens_per_layer.weight": 20}),
        ("lm_head.weight", {"encoder.embed_positions.weight": 20}),
        ("decoder.embed_tokens.weight", {"encoder.embed_tokens.weight": 20}),
    ],
)
def test_weight_rows_ignore_look_alikes(name, others):
    assert weight_rows(tensors(others | {name: 9}), {"vocab_size": 9}).keys == (name,)


def test_the_option_beats_the_weights_which_beat_the_config(tmp_path):
    def rows(tables, option):
        found = embedding_rows(Snapshot(tmp_path, "model", {}, (), tensors(tables), None), {"vocab_size": 7}, option)
        return found.count, str(found)

    assert rows({EMBED: 8}, 9) == (9, "--vocab-size")
    assert rows({EMBED: 8}, None) == (8, f"{EMBED} in model.safetensors")
    assert rows({"wpe.weight": 8}, None) == (7, "config.json's vocab_size")


@pytest.mark.parametrize(
    ("config", "head", "conflict"),
    [
        ({"vocab_size": 16}, 16, False),
        ({}, 16, False),
        ({"vocab_size": 13, "pad_vocab_size_multiple": 8}, 16, False),
        ({"vocab_size": 13}, 13, False),
        ({"vocab_size": 13, "decoder_vocab_size": 16}, 16, False),
        ({"vocab_size": 13}, 16, True),
        ({"vocab_size": 20}, 20, True),
        ({"vocab_size": 5, "pad_vocab_size_multiple": 8}, 16, True),
        ({"vocab_size": 13, "audio_vocab_size": 16, "vision_config": {"vocab_size": 16}}, 16, True),
    ],
)
def test_conflicts(config, head, conflict):
    found = rows_conflict(tensors({EMBED: 16, "lm_head.weight": head}), config)
    assert [rows.count for rows in found or ()] == ([16, config["vocab_size"]] if conflict else [])
