"""The weights have a row too few, and the config does not show it. No failure to read them may make that a pass."""

import json
import os
from types import SimpleNamespace

import pytest
from huggingface_hub import file_download
from huggingface_hub.utils import _http

from support import gguf_files, tiny
from support.mock_hub import mock_hub, safetensors_header
from tokaudit import audit

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
ALWAYS = 99


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for module in (file_download, _http):  # The client's own waits.
        monkeypatch.setattr(module, "time", SimpleNamespace(**vars(module.time) | {"sleep": lambda seconds: None}))
    with mock_hub(tmp_path / "home") as hub:
        yield hub


@pytest.fixture
def model(tmp_path):
    repo = tiny.byte_level(tmp_path / "model")
    return repo.write(WEIGHTS, safetensors_header({"wte.weight": (len(repo.vocabulary()) - 1, 4)}))


def contents(repo):
    return {path.name: path.read_bytes() for path in repo.path.iterdir()}


def static(*targets, **options):
    return audit(*targets, static=True, select="id-range", **options).audits[0]


def is_blocked(result, words):
    return result.verdict == "incomplete" and words in result.check("id-range").reason


@pytest.mark.parametrize("fault", ["drop", "cut", "short", 503])
def test_a_header_is_asked_for_again_and_then_blocks(hub, model, fault):
    hub.publish("org/name", contents(model))
    hub.faults = [(WEIGHTS, fault)] * 5
    assert static("org/name").verdict == "fail"
    hub.faults = [(WEIGHTS, fault)] * 6
    assert is_blocked(static("org/name"), "--vocab-size")
    assert hub.waits == [1, 2, 4, 8, 8] * 2


@pytest.mark.parametrize("fault", ["drop", "cut", 503])
def test_so_does_an_index(hub, model, fault):
    files = contents(model)
    files |= {"a.safetensors": files.pop(WEIGHTS), INDEX: json.dumps({"weight_map": {"wte.weight": "a.safetensors"}})}
    hub.publish("org/name", files)
    hub.faults = [(INDEX, fault)] * 999
    assert is_blocked(static("org/name"), "could not be read from the weights")
    hub.faults = [(INDEX, fault)]
    assert static("org/name").verdict == "fail"


def test_a_mirror_that_ignores_ranges_blocks(hub, model):
    hub.publish("org/name", contents(model))
    hub.ranges = False
    assert is_blocked(static("org/name"), "ignores range requests")
    assert static("org/name", vocab_size=len(model.vocabulary())).verdict == "pass"


def test_a_blocked_audit_is_not_cached(hub, model, tmp_path):
    hub.publish("org/name", contents(model))
    targets = ("org/name", tiny.byte_level(tmp_path / "other"))
    hub.refusals = {WEIGHTS: (403, None)}
    for _ in range(2):
        result = static(*targets, jobs=1)
        assert (result.verdict, result.cached) == ("incomplete", False)
    hub.refusals = {}
    assert static(*targets, jobs=1).verdict == "fail"


def test_offline_without_weights_goes_by_the_config(hub, model):
    hub.publish("org/name", contents(model))
    static("org/name")
    result = static("org/name", offline=True).check("id-range")
    assert (result.status, result.measures["rows_from"]) == ("pass", "config.json's vocab_size")


@pytest.mark.parametrize("own_tokenizer", [True, False])
@pytest.mark.parametrize("failing", ["org/base/", "org/lora/"])
def test_neither_an_adapters_weights_nor_its_bases_are_passed_over(hub, model, failing, own_tokenizer):
    commits = {"org/base/": hub.publish("org/base", contents(model))}
    files = {name: data for name, data in contents(model).items() if own_tokenizer and name.startswith("tokenizer")}
    files["adapter_config.json"] = json.dumps({"base_model_name_or_path": "org/base"})
    commits["org/lora/"] = hub.publish("org/lora", files | {f"adapter_{WEIGHTS}": safetensors_header({"a": (8, 4)})})
    assert static("org/lora").verdict == "fail"
    hub.faults = [(f"{commits[failing]}/{name}", "drop") for name in (WEIGHTS, f"adapter_{WEIGHTS}")] * ALWAYS
    assert is_blocked(static("org/lora"), "could not be read from the weights")


def test_a_later_part_of_a_gguf_model_blocks(hub, tmp_path):
    first = gguf_files.write(tmp_path / "first.gguf").read_bytes()
    second = gguf_files.write(tmp_path / "second.gguf", rows=9).read_bytes()
    hub.publish("org/name", {"m-00001-of-00002.gguf": first, "m-00002-of-00002.gguf": second})
    assert static("org/name").verdict == "fail"
    hub.faults = [("m-00002", "drop")] * ALWAYS
    assert is_blocked(static("org/name"), "could not be read from the weights")


@pytest.mark.parametrize("spoil", [lambda data: data[:-5], lambda data: data[:-5] + bytes(5)])
def test_a_damaged_header_blocks(model, spoil):
    model.write(WEIGHTS, spoil((model.path / WEIGHTS).read_bytes()))
    assert is_blocked(static(model), f"{WEIGHTS} is damaged")


def test_weights_that_may_not_be_opened_block(model):
    (model.path / WEIGHTS).chmod(0)
    # Root reads them all the same.
    assert static(model).verdict == ("fail" if os.access(model.path / WEIGHTS, os.R_OK) else "incomplete")


def test_weights_that_were_never_fetched_leave_the_rows_to_the_config(model):
    assert static(model.write(WEIGHTS, "version https://git-lfs.github.com/spec/v1\n")).verdict == "pass"
    (model.remove(WEIGHTS).path / WEIGHTS).symlink_to("absent")
    assert static(model).verdict == "pass"
