import json

import pytest

from tokaudit.core.errors import Unavailable
from tokaudit.source.snapshot.shards import checkpoints
from tokaudit.source.target.folder import FolderSource

INDEX, FIRST, SECOND = "model.safetensors.index.json", "a.safetensors", "é.safetensors"


def weight_map(folder, index):
    for name, text in {FIRST: "", SECOND: "", INDEX: index}.items():
        (folder / name).write_text(text)
    return next(checkpoints(FolderSource(folder))).weight_map


@pytest.mark.parametrize("style", [{"indent": 2}, {"separators": (",", ":")}])
def test_an_index_gives_every_shard_and_table_but_not_every_expert(tmp_path, style):
    experts = {f"layers.{number // 500}.experts.{number}.weight": FIRST for number in range(1000)}
    homes = {"embed.weight": FIRST, **experts, "layers.0.experts.7.weight": SECOND, "v2.head.weight": FIRST}
    found = weight_map(tmp_path, json.dumps({"weight_map": homes, "metadata": {"format": "pt"}}, **style))
    assert found.items() <= homes.items() and len(found) < 9
    assert {"embed.weight", "v2.head.weight"} <= found.keys() and set(found.values()) == {FIRST, SECOND}


@pytest.mark.parametrize("index", ["{}", '{"weight_map": {"a": 1}}', '{"weight_map": {"a": "a.safetensors",'])
def test_a_damaged_index_cannot_vouch_for_the_shards(tmp_path, index):
    with pytest.raises(Unavailable, match="is damaged"):
        weight_map(tmp_path, index)
    assert weight_map(tmp_path, "version https://git-lfs.github.com/spec/v1") == {}
